"""Hold samples and their times in a byte or two for both, and give back every bit of them.

Each becomes the step from the one before. The history's packing is smaller, but it rounds, and it
takes ten times as long. Checkpoints hold these bytes, so they are a stored form.
"""

import struct
import zlib

import numpy as np

from vitalgate_edge.arrays import Array

# Sensors send whole numbers or short decimals.
_SCALES = 10.0 ** np.arange(7)
_TRIED_VALUES = 16
# The scale that made float32 values whole, the count, the first number and the usual step. An int8
# for each number follows: its step less the usual one, or `_IS_WIDE`. Then come the wide ones.
_HEAD = struct.Struct("<dIqq")
_IS_WIDE = -128
# In place of a scale: the numbers are the bits of float64; or the values follow as they were.
_BITS, _UNCHANGED = 0, -1


def squeeze_times(times_s: bytes) -> bytes:
    """Of float64. Their steps differ only by rounding, so they are worth deflating."""
    return zlib.compress(_as_steps(np.frombuffer(times_s, np.int64), _BITS), 1)


def unsqueeze_times(squeezed: bytes) -> bytes:
    return unsqueeze(zlib.decompress(squeezed))


def squeeze_values(values: bytes) -> bytes:
    """Of float32. Those that are no short decimals stay as they are."""
    numbers = np.frombuffer(values, np.float32)
    with np.errstate(invalid="ignore", over="ignore"):
        tried = numbers[:_TRIED_VALUES, None]
        fits = (np.rint(tried * _SCALES) / _SCALES).astype(np.float32) == tried
        scale = _SCALES.item(fits.all(0).argmax())
        whole = np.rint(numbers.astype(float) * scale).astype(np.int64)
    if _as_values(whole, scale) == values:
        return _as_steps(whole, scale)
    return _HEAD.pack(_UNCHANGED, 0, 0, 0) + values


def unsqueeze(squeezed: bytes) -> bytes:
    scale, count, first, usual = _HEAD.unpack_from(squeezed)
    if scale == _UNCHANGED:
        return squeezed[_HEAD.size :]
    steps = np.frombuffer(squeezed, np.int8, count, _HEAD.size).astype(np.int64)
    if wide := squeezed[_HEAD.size + count :]:
        places = (steps == _IS_WIDE).nonzero()[0]
        steps[places] = np.frombuffer(wide, f"<i{len(wide) // len(places)}")
    steps += usual
    steps[0] = first
    return steps.cumsum().tobytes() if scale == _BITS else _as_values(steps.cumsum(), scale)


def _as_values(whole: Array, scale: float) -> bytes:
    values: Array = (whole / scale).astype(np.float32)
    return values.tobytes()


def _as_steps(whole: Array, scale: float) -> bytes:
    first, steps = whole.item(0), np.zeros(len(whole), np.int64)
    usual = (whole.item(-1) - first) // max(2, len(whole) - 1)
    steps[1:] = whole[1:] - whole[:-1] - usual
    narrow = steps.astype(np.int8)
    narrow[narrow != steps] = _IS_WIDE
    wide = steps[narrow == _IS_WIDE]
    kind = next(kind for kind in ("<i2", "<i4", "<i8") if (wide.astype(kind) == wide).all())
    head = _HEAD.pack(scale, len(whole), first, usual)
    return b"".join([head, narrow.tobytes(), wide.astype(kind).tobytes()])
