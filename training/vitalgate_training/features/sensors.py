"""Tell which channels are the three axes of one sensor, from their names."""

import re
from collections.abc import Sequence

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.model.card import Input


def sensor_axes(inputs: Sequence[Input]) -> Array:
    """[channels, channels]: whether two are among three axes, such as `acc_x`, `acc_y`, `acc_z`."""
    stems = [re.sub(r"[\W_]+[^\W_]+$|[xyzXYZ]$", "", channel.name) for channel in inputs]
    same = np.equal.outer(stems, stems)
    return np.asarray(same & (same.sum(0) == 3) | np.eye(len(inputs), dtype=bool))
