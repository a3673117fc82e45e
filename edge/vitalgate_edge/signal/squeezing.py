"""Hold samples and their times in about a byte each, and give back every bit of them.

Each becomes the step from the one before. The history's packing is smaller, but it rounds, and it
takes ten times as long. Checkpoints hold these bytes, so they are a stored form.
"""

import msgspec
import numpy as np
from msgspec import Struct

from vitalgate_edge.arrays import Array

# Sensors send whole numbers or short decimals.
_SCALES = 10.0 ** np.arange(7)
_TRIED_VALUES = 16
_IS_WIDE = -128


class _Steps(Struct, array_like=True, gc=False):
    scale: float
    """What made float32 values whole. With 0 they are float64, and their bits are the numbers."""
    first: int
    usual: int
    narrow: bytes
    """int8: how far each step is from the usual one, or `_IS_WIDE`."""
    wide_type: str
    wide: bytes


_encode, _decode = msgspec.msgpack.Encoder().encode, msgspec.msgpack.Decoder(_Steps | bytes).decode


def squeeze_times(times_s: bytes) -> bytes:
    """Of float64."""
    return _encode(_steps(np.frombuffer(times_s, np.int64), 0))


def squeeze_values(values: bytes) -> bytes:
    """Of float32. Those that are no short decimals stay as they are."""
    numbers = np.frombuffer(values, np.float32)
    with np.errstate(invalid="ignore", over="ignore"):
        tried = numbers[:_TRIED_VALUES, None]
        fits = (np.rint(tried * _SCALES) / _SCALES).astype(np.float32) == tried
        scale = _SCALES.item(fits.all(0).argmax())
        whole = np.rint(numbers.astype(float) * scale).astype(np.int64)
    is_exact = _as_values(whole, scale) == values
    return _encode(_steps(whole, scale) if is_exact else values)


def unsqueeze(squeezed: bytes) -> bytes:
    if isinstance(steps := _decode(squeezed), bytes):
        return steps
    narrow = np.frombuffer(steps.narrow, np.int8)
    whole = narrow.astype(np.int64)
    whole[narrow == _IS_WIDE] = np.frombuffer(steps.wide, steps.wide_type)
    whole += steps.usual
    whole[0] = steps.first
    whole = whole.cumsum()
    return _as_values(whole, steps.scale) if steps.scale else whole.tobytes()


def _as_values(whole: Array, scale: float) -> bytes:
    values: Array = (whole / scale).astype(np.float32)
    return values.tobytes()


def _steps(whole: Array, scale: float) -> _Steps:
    first, steps = whole.item(0), np.zeros_like(whole)
    usual = (whole.item(-1) - first) // max(2, len(whole) - 1)
    steps[1:] = whole[1:] - whole[:-1] - usual
    narrow = steps.astype(np.int8)
    narrow[narrow != steps] = _IS_WIDE
    wide = steps[narrow == _IS_WIDE]
    kind = next(kind for kind in ("<i2", "<i4", "<i8") if (wide.astype(kind) == wide).all())
    return _Steps(scale, first, usual, narrow.tobytes(), kind, wide.astype(kind).tobytes())
