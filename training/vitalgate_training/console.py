"""What a command says beside its result: notices, and progress bars for long work."""

import multiprocessing
import operator
import sys
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from tqdm import tqdm

Item = TypeVar("Item")

_QUIET_FOR_S, _LINE_EVERY_S = 1.0, 15.0
_SOURCES_NAMED = 5

_listeners: list[list[str]] = []
_counted: list[str] = []
_tallies: list[dict[str, Counter[str]]] = []


def tell(notice: str) -> None:
    """Say what was left out or assumed."""
    if _listeners:
        _listeners[-1].append(notice)
    else:
        print(f"vitalgate: {notice}", file=sys.stderr)


def tally(source: str, notice: str, count: int = 0) -> None:
    """Say something of one file or recording. `count` takes the place of `{count}`."""
    with tallying() as held:
        held[notice][source] += count


@contextmanager
def tallying() -> Iterator[dict[str, Counter[str]]]:
    """Hold back `tally`, so that each notice is given once for a whole folder.

    Work that will be done again clears what is held, or it would be counted twice.
    """
    _tallies.append(defaultdict(Counter))
    try:
        yield _tallies[-1]
    finally:
        for notice, counts in _tallies.pop().items():
            if _tallies:
                _tallies[-1][notice].update(counts)
                continue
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
    """The same items, with their count on stderr unless the work is brief.

    A terminal gets a bar. A notebook or a log gets a line now and then.
    """
    # Workers share the terminal, and would draw over each other.
    if multiprocessing.parent_process():
        yield from iterable
        return
    if not sys.stderr.isatty():
        yield from _with_lines(iterable, description, total or operator.length_hint(iterable))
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


def _with_lines(iterable: Iterable[Item], description: str, total: int) -> Iterator[Item]:
    """Only for the outermost work, such as the folds and not the steps within each."""
    is_outermost, began_s = not _counted and total != 1, time.monotonic()
    said_s = began_s
    _counted.append(description)
    try:
        for done, item in enumerate(iterable, 1):
            yield item
            if is_outermost and (now_s := time.monotonic()) - said_s >= _LINE_EVERY_S:
                said_s, count = now_s, f"{done:,} of {total:,}" if total else f"{done:,}"
                line = f"vitalgate: {description}: {count} done in {now_s - began_s:,.0f} s"
                print(line, file=sys.stderr)
    finally:
        _counted.pop()
