"""The shape of the typical beat, and how far each beat is from it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_export.graph import Tensor
from vitalgate_training.features.beats.detection import Beats, earlier, later
from vitalgate_training.features.beats.kinds import ECG
from vitalgate_training.features.beats.rhythm import Rhythm, soft_log
from vitalgate_training.features.beats.summaries import Measure, correlation, summarised
from vitalgate_training.features.moments import Features, log

# A part is described by this many of its slowest cosines; the core by twice as many.
_COSINES = 6
_OUTLINE_POINTS = 40


@dataclass(frozen=True)
class _Part:
    """One part of every beat, without its level and its slope: [windows, slots, cosines]."""

    waves: Tensor
    floor: Tensor | float
    """The power below which a wave is too faint to have a shape."""

    @cached_property
    def power(self) -> Tensor:
        """For each slot."""
        return self.waves.reduce("SumSquare").reshape(0, 1, -1)

    @cached_property
    def directions(self) -> Tensor:
        return self.waves / (self.power + self.floor).op("Sqrt").reshape(0, -1, 1)

    def likeness(self, weights: Tensor) -> Tensor:
        """For each slot, its mean correlation with the other beats, which count by `weights`."""
        total = (weights @ self.directions).reshape(0, -1, 1)
        others = (self.directions @ total).reshape(0, 1, -1) - weights * self._own
        return others / (weights.reduce("Sum") - weights + 0.05)

    @cached_property
    def _own(self) -> Tensor:
        return self.power / (self.power + self.floor)

    def likeness_to_last(self) -> Tensor:
        last = self.directions.op("Pad", self.waves.graph.ints([0, 1, 0, 0, -1, 0]))
        return (self.directions * last).reduce("Sum").reshape(0, 1, -1)


def shape_features(rhythm: Rhythm) -> dict[str, Features]:
    quality, beats = rhythm.quality, rhythm.quality.beats
    kind, weights = beats.grid.kind, quality.beat_weights
    lags_s, waves = _cut_beats(beats)
    (core_name, *core_s), *others = kind.parts_s
    core = _Part(waves @ _basis(lags_s, core_s, 2 * _COSINES), 1e-9)
    alike = core.likeness(weights)
    # The typical beat is the mean of the quiet beats of the commonest shape.
    quiet = 1 - quality.beat_noise
    usual = weights * quiet * quiet * ((alike + 1) * 0.5).op("Pow", 8)
    usual = usual / (usual.reduce("Max") + 1e-6)
    typical = usual @ waves / (usual.reduce("Sum") + 1e-6)
    power = (typical @ _basis(lags_s, core_s, 2 * _COSINES)).reduce("SumSquare") + 1e-9

    unlike = _unlikeness(core.likeness(usual))
    size = Measure(log(core.power / power, 1e-3) * 0.5, weights)
    slopes = (core.waves * np.arange(2 * _COSINES)).reduce("SumSquare").reshape(0, 1, -1)
    sharpness = log(slopes / (core.power + 1e-9), 0.1) * 0.5
    sharpness -= Measure(sharpness, usual).mean()
    pairs, clean = rhythm.lateness.weights, weights * quiet * quiet
    early = rhythm.prematurity
    measures = {
        f"unlikeness of the {core_name}": Measure(unlike, weights),
        f"unlikeness of the {core_name} in quiet": Measure(unlike, clean),
        f"unlikeness to the last {core_name}": Measure(_unlikeness(core.likeness_to_last()), pairs),
        "log size": Measure(soft_log(size.values, 0.1), weights),
        "size of step in size": Measure(
            log((size.values - earlier(size.values)).op("Abs"), 0.02), pairs
        ),
        "sharpness": Measure(soft_log(sharpness, 0.1), clean),
        "prematurity of a usual beat": Measure(soft_log(early.values, 0.03), early.weights * usual),
    }
    if kind is ECG:
        odds = beats.near(beats.frames.ventricular)
        measures["log odds of a ventricular beat"] = Measure(odds, weights)
        measures["log odds of a ventricular beat in quiet"] = Measure(odds, clean)
    is_early = (early.values * 30 - 3).op("Sigmoid") * early.weights
    variation: Features = [
        *correlation("size and interval", size, rhythm.lateness, 1e-4),
        *correlation("successive sizes", size, Measure(*map(earlier, size)), 1e-4),
        (["log size of an early beat"], Measure(size.values, is_early).mean()),
        (["log size after an early beat"], Measure(later(size.values), is_early).mean()),
        (["unlikeness of an early beat"], Measure(unlike, is_early).mean()),
    ]
    outline = _outline(typical / power.op("Sqrt"), lags_s, beats)
    for name, *span_s in others:
        basis = _basis(lags_s, span_s, _COSINES)
        part = _Part(waves @ basis, power * 1e-5)
        common = (typical @ basis).reduce("SumSquare")
        scatter = (part.waves - typical @ basis).reduce("SumSquare").reshape(0, 1, -1)
        measures[f"unlikeness of the {name}"] = Measure(_unlikeness(part.likeness(usual)), clean)
        measures[f"log scatter of the {name}"] = Measure(log(scatter / power, 1e-5), weights)
        outline.append(([f"log power of the {name}"], log(common / power, 1e-5)))
        variation.append(
            ([f"likeness to the last {name}"], Measure(part.likeness_to_last(), pairs).mean())
        )
    return {
        "typical beat": outline,
        "beats' shapes": [*variation, *summarised(measures, beats.slots)],
    }


def _unlikeness(likeness: Tensor) -> Tensor:
    return log((1 - likeness).op("Relu"), 0.02)


def _cut_beats(beats: Beats) -> tuple[Array, Tensor]:
    """Times from a beat, and the wave at those times from each beat: [windows, slots, times]."""
    grid = beats.grid
    spans_s = np.array([span_s for _, *span_s in grid.kind.parts_s])
    lags = np.arange(*np.round(np.array([spans_s.min(), spans_s.max()]) * grid.rate_hz + [-3, 5]))
    shift = (beats.shift * grid.kind.stride).reshape(0, -1, 1)
    whole = shift.op("Floor")
    start = beats.frame.reshape(0, -1, 1) * grid.kind.stride + whole.cast(np.int64)
    places = (start + lags).op("Clip", 0, grid.samples - 1).reshape(0, 1, -1)
    cut = beats.wave.op("GatherElements", places, axis=2).reshape(0, beats.slots, -1)
    before, after = cut.slice(0, -1), cut.slice(1, len(lags))
    return lags[:-1] / grid.rate_hz, before + (after - before) * (shift - whole)


def _basis(lags_s: Array, span_s: list[float], count: int) -> Array:
    """[times, count]: orthonormal, slowest first, and blind to a level or a slope in the span."""
    place = (lags_s - span_s[0]) / np.ptp(span_s)
    curves = np.column_stack([place, np.cos(np.pi * np.outer(place, np.arange(count + 1)))])
    inside = (place >= 0) & (place <= 1)
    return np.asarray(np.linalg.qr(curves * inside[:, None])[0][:, 2:])


def _outline(typical: Tensor, lags_s: Array, beats: Beats) -> Features:
    """The height and the steepness of the typical beat, the same for either polarity."""
    kind, step_s = beats.grid.kind, lags_s[1] - lags_s[0]
    _, start_s, end_s = kind.parts_s[0]
    # Points lie closest around the core, where the wave is fastest.
    first, last = np.arcsinh(lags_s[[2, -3]] / end_s / 2)
    points_s = np.sinh(np.linspace(first, last, min(_OUTLINE_POINTS, len(lags_s) // 2))) * end_s * 2
    bells = np.exp(-2 * ((lags_s[:, None] - points_s) / np.gradient(points_s)) ** 2)
    bells /= bells.sum(0)
    onset = np.exp(-2 * ((lags_s - start_s) / step_s / 2) ** 2)
    heights = typical @ (bells - (onset / onset.sum())[:, None])
    slope = np.gradient(np.eye(len(lags_s)), axis=1)
    # An R wave is the tallest wave in its beat, and a pulse rises faster than it falls.
    telling = heights if kind is ECG else typical @ slope
    squares = telling * telling
    skew = (squares * telling).reduce("Sum") / (squares.reduce("Sum").op("Pow", 1.5) + 1e-9)
    upright = heights * (skew * 15).op("Tanh")
    steepness = (typical @ slope).op("Abs") @ bells
    return [
        ([f"height at {at_s * 1000:+.0f} ms" for at_s in points_s], soft_log(upright, 0.03)),
        ([f"log steepness at {at_s * 1000:+.0f} ms" for at_s in points_s], log(steepness, 2e-3)),
        (["lopsidedness of the beat"], skew.op("Abs")),
    ]
