"""Files of checksummed records. Damage costs the records that it touches, and no others.

A database would lose far more to a cut-off or scribbled file, and writes whole pages to add a row.
"""

import struct
from collections.abc import Iterable
from typing import Any, TypeVar
from zlib import crc32

import msgspec

T = TypeVar("T")

_MARK = b"\xf5vg1"
_HEADER = struct.Struct("<4sII")  # the mark, and the body's length and checksum


def framed(bodies: Iterable[bytes]) -> bytes:
    return b"".join(
        part for body in bodies for part in (_HEADER.pack(_MARK, len(body), crc32(body)), body)
    )


def salvage(content: bytes, decoder: "msgspec.msgpack.Decoder[T]") -> tuple[list[T], int]:
    """Every record that is whole, and the number of bytes that are in none."""
    records: list[Any] = []
    view, start, whole_bytes = memoryview(content), 0, 0
    while 0 <= (start := content.find(_MARK, start)) <= len(content) - _HEADER.size:
        _, length, checksum = _HEADER.unpack_from(content, start)
        end = start + _HEADER.size + length
        body = view[start + _HEADER.size : end]
        try:
            if end > len(content) or crc32(body) != checksum:
                raise ValueError
            records.append(decoder.decode(body))
        except ValueError:
            start += 1
        else:
            whole_bytes, start = whole_bytes + end - start, end
    return records, len(content) - whole_bytes
