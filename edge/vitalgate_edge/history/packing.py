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
    decimals: int
    firsts: list[int]
    """What each round of differences left out."""
    step: int
    width: int
    """The bytes of each difference."""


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
    channels = np.ascontiguousarray(values.T)
    holes = np.isnan(channels)
    if has_holes := holes.any():
        # A hole repeats the value before it, which costs nothing.
        known = np.where(holes, holes.argmin(1)[:, None], np.arange(len(times_s)))
        channels = np.take_along_axis(channels, np.maximum.accumulate(known, 1), 1)
        channels[holes.all(1)] = 0
    whole, decimals = np.empty((1 + len(channels), len(times_s))), [_TIME_DECIMALS]
    whole[0], whole[1:] = np.rint(times_s * 10**_TIME_DECIMALS), np.rint(channels)
    for at, is_whole in enumerate((whole[1:] == channels).all(1).tolist()):
        decimals.append(0 if is_whole else _decimals(channels[at]))
        if not is_whole:
            whole[1 + at] = np.rint(channels[at].astype(float) * 10 ** decimals[-1])
    if len(times_s) < 3 or max(decimals) > _MOST_DECIMALS or np.abs(whole).max() > _LARGEST_WHOLE:
        return pack_rows(times_s.tolist(), values.tobytes())
    columns, planes = _differences(whole.astype(np.int64), decimals)
    if has_holes:
        planes.append(np.packbits(holes).tobytes())
    # Each plane ends a block, so that it gets a code of its own.
    deflater = zlib.compressobj(strategy=zlib.Z_RLE)
    body = [deflater.compress(plane) + deflater.flush(zlib.Z_BLOCK) for plane in planes]
    return _encode(_Packed(len(times_s), columns, b"".join(body) + deflater.flush()))


def pack_samples(times_s: Array, values: Array, is_table: bool) -> tuple[float, float, int, bytes]:
    """The start, end, size and content of a chunk."""
    packed = pack_rows(times_s.tolist(), values.tobytes()) if is_table else pack(times_s, values)
    return float(times_s[0]), float(times_s[-1]), values.size, packed


def unpack(content: bytes) -> tuple[Array, Array]:
    """Times [samples] and values [samples, channels], as float64. Damage is a `ValueError`."""
    packed = _decode(content)
    count, columns = packed.count, []
    try:
        if not packed.columns:
            rows = np.frombuffer(packed.body, np.float32, offset=8 * count).reshape(count, -1)
            return np.frombuffer(packed.body, float, count), as_written(rows)
        rest = np.frombuffer(zlib.decompress(packed.body), np.uint8)
        for column in packed.columns:
            planes, rest = np.split(rest, [column.width * count])
            columns.append(_summed(column, planes.reshape(column.width, count)))
    except (zlib.error, OverflowError, IndexError) as error:
        raise ValueError(error) from None
    values = np.stack(columns[1:])
    if len(rest):
        values[np.unpackbits(rest, count=values.size).reshape(values.shape) > 0] = np.nan
    return columns[0], values.T


def as_written(values: Array) -> Array:
    """float32 as the float64 with the same shortest digits: 0.1, and not 0.10000000149."""
    return values.astype(str).astype(float)


def _decimals(numbers: Array) -> int:
    """The fewest that give the numbers back, or that are enough for their range."""
    wide, extremes = numbers.astype(float), math.ceil(len(numbers) / 200)
    # The range leaves out the extremes, so that one wild value blurs no others.
    inner = np.sort(wide)[extremes:-extremes]
    spread = float(inner[-1]) - float(inner[0]) if len(inner) else 0.0
    for decimals in range(_MOST_DECIMALS + 1):
        rounded = np.rint(wide * 10**decimals) / 10**decimals
        if spread * 10**decimals >= LEVELS or (rounded.astype(np.float32) == numbers).all():
            return decimals
    return _MOST_DECIMALS + 1


def _differences(whole: Array, decimals: list[int]) -> tuple[list[_Column], list[bytes]]:
    """Each row's differences, or theirs if those are smaller, as a plane for each byte."""
    steps, bends = np.zeros((2, *whole.shape), np.int64)
    steps[:, 1:] = whole[:, 1:] - whole[:, :-1]
    bends[:, 2:] = steps[:, 2:] - steps[:, 1:-1]
    is_smooth = np.abs(bends).sum(1) < np.abs(steps).sum(1)
    firsts = zip(whole[:, 0].tolist(), steps[:, 1].tolist(), is_smooth.tolist(), strict=True)
    steps[is_smooth] = bends[is_smooth]
    units = np.gcd.reduce(steps[:, :16], 1)
    for at in np.flatnonzero(units != 1):
        units[at] = np.gcd.reduce(steps[at]) or 1
        steps[at] //= units[at]
    folded = (steps << 1) ^ (steps >> 63)  # 0, -1, 1, -2 become 0, 1, 2, 3
    widths = [max(1, math.ceil(most.bit_length() / 8)) for most in folded.max(1).tolist()]
    columns = [
        _Column(places, [first, second][: 1 + twice], unit, width)
        for places, (first, second, twice), unit, width in zip(
            decimals, firsts, units.tolist(), widths, strict=True
        )
    ]
    digits = folded.view(np.uint8).reshape(*folded.shape, 8)
    return columns, [
        digits[at, :, byte].tobytes() for at, n in enumerate(widths) for byte in range(n)
    ]


def _summed(column: _Column, planes: Array) -> Array:
    folded = 256 ** np.arange(column.width) @ planes
    whole: Array = ((folded >> 1) ^ -(folded & 1)) * column.step
    for at, first in reversed(list(enumerate(column.firsts[:2]))):
        whole[at] = first
        whole = whole.cumsum()
    return np.divide(whole, 10.0**column.decimals)
