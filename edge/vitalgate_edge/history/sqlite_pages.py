"""Read the records of a damaged SQLite file page by page, following sqlite.org/fileformat2.html.

SQLite reaches a row through the file's header, its schema and a tree, so damage to any of those
hides rows that are whole. Its own recovery is not part of the library that Python loads. This
reader needs none of the three, so a damaged page costs only the rows that lay in it.
"""

import os
import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from vitalgate_edge.history.database import PAGE_BYTES

_TABLE_LEAF, _TABLE_BRANCH, _INDEX_LEAF, _INDEX_BRANCH = 13, 5, 10, 2
# From page 2 on, pages come in groups. The first says what each of the others is used for.
_GROUP_PAGES = PAGE_BYTES // 5 + 1
_ROOT, _FREE, _NOT_ROOT = 1, 2, 5
_LOCK_PAGE = 2**30 // PAGE_BYTES + 1
# How much of a record lies in its own page. The rest is in a chain of overflow pages.
_MOST_OF_ROW = PAGE_BYTES - 35
_MOST_OF_ENTRY, _LEAST_OF_EITHER = ((PAGE_BYTES - 12) * share // 255 - 23 for share in (64, 32))
_LINKED = PAGE_BYTES - 4
_INTEGER_BYTES = {1: 1, 2: 2, 3: 3, 4: 4, 5: 6, 6: 8}
_CONSTANTS = {0: None, 8: 0, 9: 1}
_LOG_HEADER_BYTES, _FRAME_HEADER_BYTES = 32, 24


class Record(NamedTuple):
    rowid: int | None
    """None for the entry of an index, which has the rowid as its last value."""
    values: list[Any]


class Pages:
    def __init__(self, path: Path) -> None:
        self._file = path.open("rb", buffering=0)
        self._logged = _committed_pages(Path(f"{path}-wal"))
        self._group = lru_cache(32)(self._read_group)
        self.count = max([path.stat().st_size // PAGE_BYTES, *self._logged])
        self.unreadable = 0
        """How many pages `records` has met that should have held some."""

    def close(self) -> None:
        self._file.close()

    def records(self, numbers: Iterable[int], with_blobs: bool) -> Iterator[Record]:
        """Those that start in these pages. Without blobs, one after other values may be cut."""
        for number in numbers:
            if (use := self._use_of(number)) == _FREE:
                continue
            page = self._page(number)
            if (kind := page[0]) not in (_TABLE_LEAF, _INDEX_LEAF, _INDEX_BRANCH):
                self.unreadable += kind != _TABLE_BRANCH and use in (_ROOT, _NOT_ROOT)
                continue
            first, count = 12 if kind == _INDEX_BRANCH else 8, int.from_bytes(page[3:5])
            for at in range(first, min(first + 2 * count, PAGE_BYTES), 2):
                with suppress(ValueError, IndexError, KeyError, struct.error):
                    yield self._record(page, int.from_bytes(page[at : at + 2]), with_blobs)

    def _record(self, page: bytes, at: int, with_blobs: bool) -> Record:
        size, at = _varint(page, at + 4 * (page[0] == _INDEX_BRANCH))
        rowid, most = None, _MOST_OF_ENTRY
        if page[0] == _TABLE_LEAF:
            (rowid, at), most = _varint(page, at), _MOST_OF_ROW
        local = size if size <= most else _LEAST_OF_EITHER + (size - _LEAST_OF_EITHER) % _LINKED
        local = local if local <= most else _LEAST_OF_EITHER
        content = page[at : at + local]
        types, start = _header(content)
        sizes = [_size_of(serial_type) for serial_type in types]
        if len(content) < local or start + sum(sizes) != size or (rowid or 0) >= 2**63:
            raise ValueError("not a record")
        lacks_only_blob = types[-1] % 2 == 0 and start < size - sizes[-1] <= local
        if local < size and (with_blobs or not lacks_only_blob):
            content += self._overflow(page[at + local : at + local + 4], size - local)
        values = []
        for serial_type, length in zip(types, sizes, strict=True):
            values.append(_value(serial_type, content[start : (start := start + length)]))
        return Record(rowid, values)

    def _overflow(self, link: bytes, size: int) -> bytes:
        parts: dict[int, bytes] = {}
        while len(parts) * _LINKED < size:
            if not 2 < (number := int.from_bytes(link)) <= self.count or number in parts:
                raise ValueError("the chain is broken")
            page = self._page(number)
            link, parts[number] = page[:4], page[4:]
        return b"".join(parts.values())[:size]

    def _use_of(self, number: int) -> int | None:
        """The header and the groups' first pages hold no records, and so count as free."""
        first = number - (number - 2) % _GROUP_PAGES
        first += first == _LOCK_PAGE
        if number <= max(first, 1):
            return _FREE
        entry = self._page(first)[5 * (number - first - 1) :][:5]
        return None if entry[0] == _FREE and any(entry[1:]) else entry[0]

    def _page(self, number: int) -> bytes:
        group, place = divmod(number - 2, _GROUP_PAGES)
        return self._logged.get(number) or self._group(group)[place]

    def _read_group(self, group: int) -> list[bytes]:
        content = self._read(2 + group * _GROUP_PAGES, _GROUP_PAGES)
        return [content[at : at + PAGE_BYTES] for at in range(0, len(content), PAGE_BYTES)]

    def _read(self, first: int, count: int) -> bytes:
        """What the disk cannot give is zeros."""
        try:
            content = os.pread(self._file.fileno(), count * PAGE_BYTES, (first - 1) * PAGE_BYTES)
        except OSError:
            each = range(first, first + count) if count > 1 else []
            content = b"".join(self._read(number, 1) for number in each)
        return content.ljust(count * PAGE_BYTES, b"\0")


def _committed_pages(log: Path) -> dict[int, bytes]:
    """The pages in the write-ahead log, which are newer than the file's."""
    content = log.read_bytes() if log.exists() else b""
    committed: dict[int, bytes] = {}
    pending, step = {}, _FRAME_HEADER_BYTES + PAGE_BYTES
    for at in range(_LOG_HEADER_BYTES, len(content) - step + 1, step):
        number, is_commit, salts = struct.unpack_from(">II8s", content, at)
        if salts != content[16:24]:  # it is from before the log last started over
            break
        pending[number] = content[at + _FRAME_HEADER_BYTES : at + step]
        if is_commit:  # the field is the file's length in pages
            committed |= {key: page for key, page in pending.items() if key <= is_commit}
            pending = {}
    return committed


def _varint(content: bytes, at: int) -> tuple[int, int]:
    """The number, and where it ends."""
    number = 0
    for end in range(at, at + 8):
        number = number << 7 | content[end] & 127
        if content[end] < 128:
            return number, end + 1
    return number << 8 | content[at + 8], at + 9


def _header(content: bytes) -> tuple[list[int], int]:
    """The serial type of each value, and where the values start."""
    (end, at), types = _varint(content, 0), []
    while at < end:
        serial_type, at = _varint(content, at)
        types.append(serial_type)
    return types, end


def _size_of(serial_type: int) -> int:
    if serial_type >= 12:
        return (serial_type - 12) // 2
    return 8 if serial_type == 7 else _INTEGER_BYTES.get(serial_type, 0)


def _value(serial_type: int, content: bytes) -> Any:
    if serial_type >= 12:
        return content.decode(errors="replace") if serial_type % 2 else content
    if serial_type == 7:
        return struct.unpack(">d", content)[0]
    return int.from_bytes(content, signed=True) if content else _CONSTANTS[serial_type]
