"""Windows as another person, sensor or radio link might have given them."""

import numpy as np
from scipy.spatial.transform import Rotation

from vitalgate_edge.arrays import Array
from vitalgate_training.fitting.loss import LOSSY_WINDOWS, with_holes

# Standard deviations: of the logarithms of gain and speed, and of a turn about each axis.
_GAIN, _SPEED, _TILT_RADIANS = 0.15, 0.1, 0.2


def augmented(x: Array, sensors: list[Array], events: bool, random: np.random.Generator) -> Array:
    """A changed copy of [windows, channels, samples]; `sensors` has the channels of three axes."""
    x = x.copy() if events else _at_other_speeds(x, random)
    x *= np.exp(random.normal(0, _GAIN, (len(x), 1, 1))).astype(np.float32)
    for axes in sensors:
        turns = Rotation.from_rotvec(random.normal(0, _TILT_RADIANS, (len(x), 3)))
        x[:, axes] = turns.as_matrix().astype(np.float32) @ x[:, axes]
    lossy = random.random(len(x)) < LOSSY_WINDOWS
    x[lossy] = with_holes(x[lossy], random)
    return x


def _at_other_speeds(x: Array, random: np.random.Generator) -> Array:
    """Stretched about the middle, and mirrored where that runs past an end."""
    last = x.shape[2] - 1
    speeds = np.exp(random.normal(0, _SPEED, (len(x), 1, 1)))
    places = last - np.abs(last - np.abs((np.arange(last + 1) - last / 2) * speeds + last / 2))
    before = places.astype(int).clip(0, last - 1)
    low, high = (np.take_along_axis(x, before + side, 2) for side in (0, 1))
    return np.asarray(low + (high - low) * (places - before).astype(np.float32))
