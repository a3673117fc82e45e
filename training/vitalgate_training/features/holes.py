"""Bridge the holes in a signal, for a spectrum or a filter, which cannot leave samples out."""

import numpy as np

from vitalgate_export.graph import Tensor
from vitalgate_training.features.moments import WindowMoments, true_at

# How fast a line sags, against the mean square of the signal's steps.
_FADING = 0.5


def bridged(signal: WindowMoments, sagging: bool = True) -> Tensor:
    """The standardised signal, with each hole crossed by a line that may sag toward the mean.

    The sharp edges of an empty hole would spread a spectrum's peaks over all its bands. The line
    sags more, the faster the signal changes, and it never swings, so it adds no beat or stride.
    The work is done on the missing samples alone, and costs little where there are none.
    """
    graph, width = signal.mean.graph, signal.samples + 2

    def pick(source: Tensor, indices: Tensor) -> Tensor:
        return source.op("Gather", indices)

    z, holed = signal.standardised, signal.present.holed
    channels, masks = z.reshape(-1, signal.samples), signal.present.patterns.mask
    # With the mean at both ends of each channel, every hole lies between two values.
    ends = graph.ints([0, 1, 0, 1])
    values = pick(channels, holed).op("Pad", ends).reshape(-1)
    missing = (1 - masks.slice(1, None, axis=0)).op("Pad", ends).reshape(-1).cast(bool)
    places = true_at(missing)
    opens, closes = (pick(missing, places + side).op("Not") for side in (-1, 1))
    hole = opens.cast(np.int64).op("CumSum", 0) - 1
    left = pick(places.op("Compress", opens, axis=0), hole) - 1
    right = pick(places.op("Compress", closes, axis=0), hole) + 1
    since, until = (places - left).cast(np.float32), (right - places).cast(np.float32)
    line = (pick(values, left) * until + pick(values, right) * since) / (since + until)
    if sagging:
        pace = pick(signal.step_moments.power.slice(0, 1).reshape(-1), pick(holed, places / width))
        line *= (since * until * pace * -_FADING).op("Exp")
    mended = values.op("ScatterElements", places, line).reshape(-1, width).slice(1, -1)
    replaced = channels.op("ScatterND", holed.reshape(-1, 1), mended)
    return replaced.op("Reshape", z.op("Shape", dtype=np.int64))


def stretched(x: Tensor, samples: int) -> Tensor:
    """Windows cut by time, with their events repeated evenly to fill the padding.

    A place then lasts about `1 / rate_hz`, so a spectrum has true frequencies, and its taper
    covers the events and not the padding.
    """
    is_present = x.op("Equal", x, dtype=bool).cast(np.float32)
    length = (is_present * np.arange(1, samples + 1)).reduce("Max").cast(np.int64)
    return x.op("GatherElements", length * np.arange(samples) / samples, axis=2)
