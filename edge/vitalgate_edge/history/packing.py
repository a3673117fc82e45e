"""Pack samples into a byte or two each: as small whole steps from one to the next, deflated.

Whole numbers and short decimals, which is what sensors send, come back exactly. Digits finer
than 1/8,192 of a channel's range are noise to any model, and are rounded off.
"""

import math
import zlib
from array import array
from collections.abc import Sequence

import msgspec
import numpy as np
from msgspec import Struct

from vitalgate_edge.arrays import Array

LEVELS = 2**13
_TIME_DECIMALS = 6
_MOST_DECIMALS = 15
_LARGEST_WHOLE = 2.0**53


class _Column(Struct, array_like=True):
    width: int
    """The bytes of each number."""
    decimals: int | None = None
    """None where the numbers are plain floats."""
    step: int = 1
    firsts: list[int] = []
    """What each round of differences left out."""
    has_holes: bool = False


class _Packed(Struct, array_like=True):
    count: int
    columns: list[_Column]
    """The times, and then each channel. Empty for rows, which are kept as they came."""
    body: bytes


_encode, _decode = msgspec.msgpack.Encoder().encode, msgspec.msgpack.Decoder(_Packed).decode


def pack_rows(times_s: Sequence[float], values: bytes) -> bytes:
    """Records keep every digit. They come as float32 [rows, columns]."""
    return _encode(_Packed(len(times_s), [], array("d", times_s).tobytes() + values))


def pack(times_s: Array, values: Array) -> bytes:
    """Takes float64 [samples] and float32 [samples, channels]."""
    deflater, columns, body = zlib.compressobj(strategy=zlib.Z_RLE), [], []
    for numbers in (times_s, *np.ascontiguousarray(values.T)):
        column, planes = _pack_column(numbers)
        columns.append(column)
        # Each plane ends a block, so that it gets a code of its own.
        body += [deflater.compress(plane) + deflater.flush(zlib.Z_BLOCK) for plane in planes]
    return _encode(_Packed(len(times_s), columns, b"".join(body) + deflater.flush()))


def unpack(content: bytes) -> tuple[Array, Array]:
    """Times [samples] and values [samples, channels], as float64. Damage is a `ValueError`."""
    packed = _decode(content)
    count, columns = packed.count, []
    if not packed.columns:
        rows = np.frombuffer(packed.body, np.float32, offset=8 * count).reshape(count, -1)
        return np.frombuffer(packed.body, float, count), as_written(rows)
    try:
        rest = np.frombuffer(zlib.decompress(packed.body), np.uint8)
        for column in packed.columns:
            size = column.width * (count - len(column.firsts))
            end = size + column.has_holes * math.ceil(count / 8)
            columns.append(_unpack_column(column, rest[:size], rest[size:end]))
            rest = rest[end:]
    except (zlib.error, TypeError, IndexError, OverflowError) as error:
        raise ValueError(error) from None
    return columns[0], np.stack(columns[1:], 1)


def as_written(values: Array) -> Array:
    """float32 as the float64 with the same shortest digits: 0.1, and not 0.10000000149."""
    return values.astype(str).astype(float)


def _pack_column(numbers: Array) -> tuple[_Column, list[bytes]]:
    holes = np.isnan(numbers)
    if has_holes := bool(holes.any()):
        # A hole repeats the value before it, which costs nothing.
        before = np.maximum.accumulate(np.where(holes, holes.argmin(), np.arange(len(holes))))
        numbers = np.zeros_like(numbers) if holes.all() else numbers[before]
    if rounded := _as_whole(numbers):
        decimals, whole = rounded
        column = _Column(0, decimals)
        numbers = _differences(whole, column)
    else:
        column = _Column(0)
    column.width, column.has_holes = numbers.itemsize, has_holes
    planes = [plane.tobytes() for plane in numbers.view(np.uint8).reshape(-1, column.width).T]
    return column, planes + [np.packbits(holes).tobytes()] * has_holes


def _as_whole(numbers: Array) -> tuple[int, Array] | None:
    """The fewest decimals that serve, and the numbers in that unit; None if none do."""
    wide, largest = numbers.astype(float), float(np.abs(numbers).max())
    enough = _TIME_DECIMALS if numbers.dtype == float else None
    for decimals in range(_MOST_DECIMALS + 1):
        if not largest * 10**decimals < _LARGEST_WHOLE:
            break
        whole = np.rint(wide * 10**decimals)
        if ((whole / 10**decimals).astype(numbers.dtype) == numbers).all():
            return decimals, whole.astype(np.int64)
        if decimals >= (enough := _enough_decimals(wide) if enough is None else enough):
            return decimals, whole.astype(np.int64)
    return None


def _enough_decimals(numbers: Array) -> int:
    """The range leaves out the extremes, so that one wild value blurs no others."""
    ordered, extremes = np.sort(numbers), math.ceil(len(numbers) / 200)
    spread = ordered[-1 - extremes] - ordered[extremes] if len(numbers) > 2 else 0
    return math.ceil(math.log10(LEVELS / spread)) if spread > 0 else _MOST_DECIMALS + 1


def _differences(whole: Array, column: _Column) -> Array:
    """Differences, and theirs if those are smaller, as the narrowest unsigned numbers."""
    column.firsts, steps = [int(whole[0])], whole[1:] - whole[:-1]
    bends = steps[1:] - steps[:-1]
    if len(bends) and np.abs(bends).sum() < np.abs(steps[1:]).sum():
        column.firsts.append(int(steps[0]))
        steps = bends
    if np.gcd.reduce(steps[:32]) != 1 and (step := int(np.gcd.reduce(steps))) > 1:
        column.step, steps = step, steps // step
    folded: Array = (steps << 1) ^ (steps >> 63)  # 0, -1, 1, -2 become 0, 1, 2, 3
    return folded.astype(np.min_scalar_type(int(folded.max(initial=0))))


def _unpack_column(column: _Column, planes: Array, holes: Array) -> Array:
    content = planes.reshape(column.width, -1).T.tobytes()
    if column.decimals is None:
        numbers = as_written(np.frombuffer(content, f"f{column.width}"))
    else:
        folded = np.frombuffer(content, f"u{column.width}").astype(np.int64)
        whole = ((folded >> 1) ^ -(folded & 1)) * column.step
        for first in reversed(column.firsts):
            whole = np.concatenate([[first], whole]).cumsum()
        numbers = whole / 10**column.decimals
    if column.has_holes:
        numbers[np.unpackbits(holes, count=len(numbers)).astype(bool)] = np.nan
    return numbers
