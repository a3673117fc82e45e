"""What a command says beside its result: notices, and progress bars for long work."""

import multiprocessing
import sys
import threading
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from tqdm import tqdm

Item = TypeVar("Item")

_QUIET_FOR_S = 1.0
_SOURCES_NAMED = 5

_listeners: list[list[str]] = []
_tallies: list[dict[str, Counter[str]]] = []


def tell(notice: str) -> None:
    """Say what was left out or assumed."""
    if _listeners:
        _listeners[-1].append(notice)
    else:
        print(f"vitalgate: {notice}", file=sys.stderr)


def tally(source: str, notice: str, count: int = 0) -> None:
    """Say something of one file or recording. `count` takes the place of `{count}`."""
    with tallying():
        _tallies[0].setdefault(notice, Counter())[source] += count


@contextmanager
def tallying() -> Iterator[None]:
    """Hold back `tally`, so that each notice is given once for a whole folder."""
    _tallies.append({})
    try:
        yield
    finally:
        for notice, counts in _tallies.pop().items():
            names = ", ".join(list(counts)[:_SOURCES_NAMED])
            more = " and more" if len(counts) > _SOURCES_NAMED else ""
            where = names if len(counts) == 1 else f"{len(counts):,} recordings ({names}{more})"
            tell(f"{where}: {notice.replace('{count}', f'{counts.total():,}', 1)}")


@contextmanager
def listening() -> Iterator[list[str]]:
    """Gather the notices instead of printing them."""
    _listeners.append([])
    try:
        yield _listeners[-1]
    finally:
        _listeners.pop()


def progress(
    iterable: Iterable[Item], description: str, total: int | None = None
) -> Iterator[Item]:
    """The same items, with a bar on stderr if that is a terminal and the work is not brief."""
    # Workers share the terminal, and would draw over each other.
    if not sys.stderr.isatty() or multiprocessing.parent_process():
        yield from iterable
        return
    bar = tqdm(iterable, description, total, leave=False, miniters=0, delay=_QUIET_FOR_S)
    done = threading.Event()

    def tick() -> None:
        """tqdm draws only between items, and one item can take minutes."""
        while not done.wait(_QUIET_FOR_S):
            bar.update(0)

    threading.Thread(target=tick, daemon=True).start()
    with bar:
        try:
            for item in iterable:
                yield item
                bar.update()
        finally:
            done.set()
