"""Progress bars for long work."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

from tqdm import tqdm

Item = TypeVar("Item")

_QUIET_FOR_S = 1.0


def progress(
    iterable: Iterable[Item], description: str, total: int | None = None
) -> Iterator[Item]:
    """The same items, with a bar on stderr if that is a terminal and the work is not brief."""
    yield from tqdm(iterable, description, total, leave=False, disable=None, delay=_QUIET_FOR_S)
