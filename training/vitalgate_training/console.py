"""What a command says beside its result: notices, and progress bars for long work."""

import multiprocessing
import sys
import threading
from collections.abc import Iterable, Iterator
from typing import TypeVar

from tqdm import tqdm

Item = TypeVar("Item")

_QUIET_FOR_S = 1.0


def tell(notice: str) -> None:
    """Say what was left out or assumed."""
    print(f"vitalgate: {notice}", file=sys.stderr)


def progress(
    iterable: Iterable[Item], description: str, total: int | None = None
) -> Iterator[Item]:
    """The same items, with a bar on stderr if that is a terminal and the work is not brief."""
    # Workers share the terminal, and would draw over each other.
    if not sys.stderr.isatty() or multiprocessing.parent_process():
        yield from iterable
        return
    bar, done = (
        tqdm(iterable, description, total, leave=False, miniters=0, delay=_QUIET_FOR_S),
        threading.Event(),
    )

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
