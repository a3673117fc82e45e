"""Refuse a file that its format's library cannot read."""

from collections.abc import Iterator
from contextlib import contextmanager

from vitalgate_edge.errors import UserError


@contextmanager
def reading(source: object, kind: str) -> Iterator[None]:
    try:
        yield
    except (UserError, MemoryError):
        raise
    except Exception as error:  # for a damaged file, libraries raise all kinds
        raise UserError(f"cannot read {source} as {kind}: {error}") from None
