"""What a model should know of its channels, so that it can read them from another source."""

import re

import numpy as np
from msgspec.structs import replace

from vitalgate_edge.arrays import Array
from vitalgate_edge.errors import UserError
from vitalgate_edge.model.card import Input
from vitalgate_edge.payloads.presets import STANDARD_GRAVITY
from vitalgate_training.datasets.dataset import Dataset
from vitalgate_training.readers.names import name_key
from vitalgate_training.readers.options import SECONDS_IN
from vitalgate_training.readers.units import scale_between

_AXIS = re.compile(r"(.*acc.*?) ?([xyz])")
_GRAVITY_IN = {"g": 1.0, "m/s^2": STANDARD_GRAVITY}
_GRAVITY_WITHIN = 0.1
_VALUES_JUDGED = 200_000


def scale_for(unit: str | None, wanted: Input, source: str) -> float:
    """What brings a column or channel to the model's unit."""
    of_intervals = next(
        (u for u, size_s in SECONDS_IN.items() if size_s == wanted.interval_s), None
    )
    if (scale := scale_between(unit, wanted_unit := wanted.unit or of_intervals)) is None:
        if wanted.signal:  # a heart's features ignore gain
            return 1.0
        raise UserError(
            f"{source} has {wanted.name!r} in {unit}, and the model in {wanted_unit}; convert it"
        )
    return scale


def described(dataset: Dataset) -> tuple[Input, ...]:
    """The inputs, with what the windows show: an accelerometer's unit, and merged channels."""
    inputs, window = list(dataset.inputs), dataset.window
    if window is None or window.events or len(inputs) < 2:
        return dataset.inputs
    x = dataset.x[:: max(1, dataset.x[:, 0].size // _VALUES_JUDGED)]
    for at, channel in enumerate(inputs):
        if channel.rate_hz is None and (step := _samples_per_reading(x[:, at])) >= 2:
            inputs[at] = replace(channel, min_rate_hz=window.rate_hz / step)
    sensors: dict[str, list[int]] = {}
    for at, channel in enumerate(inputs):
        if channel.unit is None and (axis := _AXIS.fullmatch(name_key(channel.name))):
            sensors.setdefault(axis[1], []).append(at)
    for axes in sensors.values():
        unit = _unit_by_gravity(x[:, axes]) if len(axes) == 3 else None
        for at in axes:
            inputs[at] = replace(inputs[at], unit=unit)
    return tuple(inputs)


def _samples_per_reading(x: Array) -> float:
    """Of [windows, samples] that were held or interpolated: the samples from one true reading
    to the next. Between those, the channel stands still or keeps its slope."""
    levels = np.unique(x[~np.isnan(x)])
    if len(levels) < 2:
        return len(x.T)
    rounding = max(2.5 * np.diff(levels).min(), 1e-6 * np.abs(levels).max())
    bends = np.abs(np.diff(x, 2)) > min(rounding, 0.1 * float(np.nanstd(x)))
    # A reading that falls between two samples bends the line twice, so two bends span a step.
    return max(_shortest_span(np.abs(np.diff(x)) > 0, 1), _shortest_span(bends, 2) - 1)


def _shortest_span(marked: Array, marks: int) -> float:
    """From a mark to the next, or the one after; the window's length where marks are rare."""
    windows, places = np.nonzero(marked)
    spans = (places[marks:] - places[:-marks])[windows[marks:] == windows[:-marks]]
    return float(np.quantile(spans, 0.1)) if len(spans) else marked.shape[1]


def _unit_by_gravity(axes: Array) -> str | None:
    """Over a window, a body's own accelerations cancel, and gravity is left."""
    lengths = np.linalg.norm(axes.mean(2), axis=1)
    if not len(lengths := lengths[~np.isnan(lengths)]):
        return None
    fits = (u for u, g in _GRAVITY_IN.items() if abs(np.median(lengths) / g - 1) < _GRAVITY_WITHIN)
    return next(fits, None)
