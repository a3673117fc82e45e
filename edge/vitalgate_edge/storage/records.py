"""Files of checksummed records. Damage costs the records that it touches, and no others.

A database would lose far more to a cut-off or scribbled file, and writes whole pages to add a row.
"""

import io
import struct
from collections.abc import Iterable, Iterator
from typing import BinaryIO, Generic, TypeVar
from zlib import crc32

import msgspec

T = TypeVar("T")

_MARK = b"\xf5vg1"
_HEADER = struct.Struct("<4sII")  # the mark, and the body's length and checksum
_SEARCH_BYTES = 4096
_encode_into = msgspec.msgpack.Encoder().encode_into


def framed(records: Iterable[object]) -> bytearray:
    content = bytearray()
    for record in records:
        content += bytes(_HEADER.size)
        body_at = len(content)
        _encode_into(record, content, body_at)
        checksum, length = crc32(memoryview(content)[body_at:]), len(content) - body_at
        _HEADER.pack_into(content, body_at - _HEADER.size, _MARK, length, checksum)
    return content


class Salvage(Generic[T]):
    """Gives every record of a file that is whole, one at a time."""

    def __init__(self, file: BinaryIO, decoder: "msgspec.msgpack.Decoder[T]") -> None:
        self._file, self._decode = file, decoder.decode
        self.damaged_bytes = 0
        """Those so far that are in no record."""

    def __iter__(self) -> Iterator[T]:
        file, start = self._file, 0
        size = file.seek(0, io.SEEK_END)
        while file.seek(start) < size:
            try:
                mark, length, checksum = _HEADER.unpack(file.read(_HEADER.size))
                end = start + _HEADER.size + length
                if mark != _MARK or end > size or crc32(body := file.read(length)) != checksum:
                    raise ValueError
                record = self._decode(body)
            except (ValueError, struct.error):
                file.seek(start + 1)
                found = file.read(_SEARCH_BYTES).find(_MARK)
                end = min(size, start + 1 + (found if found >= 0 else _SEARCH_BYTES - len(_MARK)))
                self.damaged_bytes += end - start
            else:
                yield record
            start = end


def salvage(content: bytes, decoder: "msgspec.msgpack.Decoder[T]") -> tuple[list[T], int]:
    """Every record that is whole, and the number of bytes that are in none."""
    records = Salvage(io.BytesIO(content), decoder)
    return list(records), records.damaged_bytes
