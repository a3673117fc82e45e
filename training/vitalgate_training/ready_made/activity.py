"""`activity`: what someone with a phone in a trouser pocket is doing."""

from pathlib import Path

import numpy as np
from numpy.random import Generator
from scipy.signal import butter, sosfiltfilt
from scipy.spatial.transform import Rotation

from vitalgate_edge.arrays import Array
from vitalgate_edge.model.card import About, Input, Window
from vitalgate_export.graph import Tensor, concat
from vitalgate_training.datasets.loading import DataOptions, load_for_training
from vitalgate_training.features.moments import moments
from vitalgate_training.ready_made.recipe import Front, Recipe
from vitalgate_training.ready_made.scores import Test
from vitalgate_training.ready_made.sources import MOTIONSENSE, Examples

_WINDOW = Window(samples=125, hop=50, rate_hz=25.0)
# A window's mean is gravity, in whatever unit. A mean shorter than this, in g, has none in it.
_LEAST_GRAVITY = 0.7
_TILT_DEGREES = 10
_WITHOUT_GRAVITY = 0.2


def _body_channels(x: Tensor) -> Tensor:
    """None changes with the unit, with iOS's signs, or with which way the phone faces."""
    mean = moments(x, _WINDOW.samples).mean
    size = mean.reduce("L2", 1).op("Max", _LEAST_GRAVITY)
    x, down = x / size, mean / size
    vertical = (x * down).reduce("Sum", 1)
    horizontal = ((x - down * vertical).reduce("SumSquare", 1) + 1e-4).op("Sqrt")
    # A phone's y axis is its long one, which lies along the thigh.
    return concat([vertical, horizontal, x.reduce("L2", 1), (x * down).slice(1, 2, axis=1)])


def without_gravity(x: Array, below_hz: float) -> Array:
    """A phone takes gravity out with its gyroscope's help. A filter comes close to that."""
    return np.asarray(x - sosfiltfilt(butter(2, below_hz, fs=_WINDOW.rate_hz, output="sos"), x))


def _examples(recordings: Path, random: Generator) -> Examples:
    options = DataOptions(window=_WINDOW.samples, hop=_WINDOW.hop)
    dataset = load_for_training(recordings / "motionsense", options, max_lost=0)
    tilts = random.normal(0, np.radians(_TILT_DEGREES), (len(dataset.x), 3))
    x = Rotation.from_rotvec(tilts).as_matrix() @ dataset.x
    x += random.normal(size=x.shape) * 0.006 * random.random((len(x), 1, 1)) ** 3
    for row in np.flatnonzero(random.random(len(x)) < _WITHOUT_GRAVITY):
        x[row] = without_gravity(x[row], random.uniform(0.2, 1.2))
    return Examples(x, np.asarray(dataset.labels), np.asarray(dataset.subjects))


RECIPE = Recipe(
    About(
        purpose="Sitting, standing, walking, jogging and stairs, from a phone in a trouser pocket.",
        limits=(
            "Not for a wrist, a chest or a bag, and not for falls. Anything else, such as cycling "
            "or a phone on a table, gets the nearest of its six classes.",
            "Without gravity it cannot tell sitting from standing, and its input must be in g.",
            "It learnt from 18 people with one kind of phone, and is untested on impaired gait.",
        ),
        data=(MOTIONSENSE,),
    ),
    tuple(Input(f"acc_{axis}", "g", may_rest=True) for axis in "xyz"),
    _WINDOW,
    _examples,
    tests=(Test("MotionSense, each person unseen", "motionsense", folds=4),),
    settings={"use_gain": True},
    front=Front(
        tuple(
            Input(name, may_rest=True)
            for name in ("vertical motion", "horizontal sway", "total acceleration", "thigh's tilt")
        ),
        _body_channels,
    ),
)
