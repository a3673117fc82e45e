"""The shape of the typical beat, and how far each beat is from it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_export.graph import Tensor, concat
from vitalgate_training.features.beats.detection import earlier, later
from vitalgate_training.features.beats.outline import beat_lags_s, cut_beats, outline
from vitalgate_training.features.beats.rhythm import Rhythm
from vitalgate_training.features.beats.summaries import Weighted, correlation, soft_log, summarised
from vitalgate_training.features.moments import Features, log

# A part is described by this many of its slowest cosines; the core by twice as many.
_COSINES = 6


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
    def _directions(self) -> Tensor:
        return self.waves / (self.power + self.floor).op("Sqrt").reshape(0, -1, 1)

    def likeness(self, weights: Tensor) -> Tensor:
        """For each slot, its mean correlation with the other beats, which count by `weights`."""
        total = (weights @ self._directions).reshape(0, -1, 1)
        own = weights * self.power / (self.power + self.floor)
        others = (self._directions @ total).reshape(0, 1, -1) - own
        return others / (weights.reduce("Sum") - weights + 0.05)

    def likeness_to_last(self) -> Tensor:
        last = self._directions.op("Pad", self.waves.graph.ints([0, 1, 0, 0, -1, 0]))
        return (self._directions * last).reduce("Sum").reshape(0, 1, -1)


class Shapes:
    """Sizes are relative to the typical beat's, and nothing depends on the signal's polarity."""

    def __init__(self, rhythm: Rhythm) -> None:
        self._rhythm, quality = rhythm, rhythm.quality
        self._beats, self._weights = quality.beats, quality.beat_weights
        self._kind, self._lags_s = self._beats.grid.kind, beat_lags_s(self._beats.grid)
        self._waves = cut_beats(self._beats)
        basis = _basis(self._lags_s, self._kind.parts[0].span_s, 2 * _COSINES)
        self._core = _Part(self._waves @ basis, 1e-9)
        quiet = 1 - quality.beat_noise
        self._quiet = self._weights * quiet * quiet
        # The typical beat is the mean of the quiet beats of the commonest shape.
        usual = self._quiet * ((self._core.likeness(self._weights) + 1) * 0.5).op("Pow", 8)
        self._usual = usual / (usual.reduce("Max") + 1e-6)
        self._typical = self._usual @ self._waves / (self._usual.reduce("Sum") + 1e-6)
        self._power = (self._typical @ basis).reduce("SumSquare") + 1e-9
        self._unlike = _unlikeness(self._core.likeness(self._usual))
        self._size = Weighted(log(self._core.power / self._power, 1e-3) * 0.5, self._weights)

    def families(self) -> dict[str, Features]:
        typical = outline(self._typical / self._power.op("Sqrt"), self._beats.grid)
        measures, variation = self._core_measures(), self._sizes()
        of_normal = self._normal_intervals()
        for name, span_s in self._kind.parts[1:]:
            basis = _basis(self._lags_s, span_s, _COSINES)
            part, common = _Part(self._waves @ basis, self._power * 1e-5), self._typical @ basis
            scatter = _Part(part.waves - common, 0).power / self._power
            unlike = _unlikeness(part.likeness(self._usual))
            measures[f"unlikeness of the {name}"] = Weighted(unlike, self._quiet)
            measures[f"log scatter of the {name}"] = Weighted(log(scatter, 1e-5), self._weights)
            of_normal[f"unlikeness of a normal beat's {name}"] = Weighted(unlike, self._normal)
            power = common.reduce("SumSquare") / self._power
            typical.append(([f"log power of the {name}"], log(power, 1e-5)))
            to_last = Weighted(part.likeness_to_last(), self._rhythm.lateness.weights)
            variation.append(([f"likeness to the last {name}"], to_last.mean()))
        return {
            "typical beat": typical,
            "beats' shapes": [*variation, *summarised(measures)],
            "oddest beats": self._oddest(),
            "normal beats": summarised(of_normal),
        }

    @cached_property
    def _normal(self) -> Tensor:
        """For each slot, near 1 for a beat that is of the usual shape and not ventricular."""
        normal = (self._usual * 2).op("Min", self._weights)
        if findings := self._beats.frames.findings:
            normal *= (-self._beats.near(findings.ventricular)).op("Sigmoid")
        return normal

    def _normal_intervals(self) -> dict[str, Weighted]:
        """Between two normal beats the atria set the pace, however many other beats there are."""
        values, weights = self._rhythm.log_interval
        weights = weights * self._normal * earlier(self._normal)
        spread, step = values - Weighted(values, weights).median(), values - earlier(values)
        return {
            "spread of normal intervals": Weighted(soft_log(spread.op("Abs"), 0.02), weights),
            "step in normal intervals": Weighted(
                soft_log(step.op("Abs"), 0.02), weights * earlier(weights)
            ),
        }

    def _core_measures(self) -> dict[str, Weighted]:
        core, name, size = self._core, self._kind.parts[0].name, self._size.values
        pairs, early = self._rhythm.lateness.weights, self._rhythm.prematurity
        slopes = _Part(core.waves * np.arange(2 * _COSINES), 0).power
        sharpness = log(slopes / (core.power + 1e-9), 0.1) * 0.5
        sharpness -= Weighted(sharpness, self._usual).mean()
        measures = {
            f"unlikeness of the {name}": Weighted(self._unlike, self._weights),
            f"unlikeness of the {name} in quiet": Weighted(self._unlike, self._quiet),
            f"unlikeness to the last {name}": Weighted(_unlikeness(core.likeness_to_last()), pairs),
            "log size": Weighted(soft_log(size, 0.1), self._weights),
            "step in size": Weighted(log((size - earlier(size)).op("Abs"), 0.02), pairs),
            "sharpness": Weighted(soft_log(sharpness, 0.1), self._quiet),
            "prematurity of a usual beat": Weighted(
                soft_log(early.values, 0.03), early.weights * self._usual
            ),
        }
        if findings := self._beats.frames.findings:
            for what, of_frames in {
                "a ventricular beat": findings.ventricular,
                "a supraventricular beat": findings.supraventricular,
                "atrial fibrillation": findings.atrial,
            }.items():
                odds = self._beats.near(of_frames)
                measures[f"log odds of {what}"] = Weighted(odds, self._weights)
                measures[f"log odds of {what} in quiet"] = Weighted(odds, self._quiet)
        return measures

    def _sizes(self) -> Features:
        """A heart that has had less time to fill gives a smaller pulse."""
        size, is_early = self._size, self._rhythm.is_early
        return [
            *correlation("size and interval", size, self._rhythm.lateness, 1e-4),
            *correlation("successive sizes", size, Weighted(*map(earlier, size)), 1e-4),
            (["log size of an early beat"], Weighted(size.values, is_early).mean()),
            (["log size after an early beat"], Weighted(later(size.values), is_early).mean()),
            (["unlikeness of an early beat"], Weighted(self._unlike, is_early).mean()),
        ]

    def _oddest(self) -> Features:
        """What goes on around the beat that stands out most, since one such beat names a rhythm."""
        lateness, pairs = self._rhythm.lateness
        oddness = {
            "earliest": Weighted(lateness * -25, pairs),
            "latest": Weighted(lateness * 25, pairs),
            "least usual": Weighted(self._unlike * 4, self._weights),
        }
        traits = {
            "lateness": soft_log(lateness, 0.03) * pairs,
            "log size": soft_log(self._size.values, 0.1) * self._weights,
            "unlikeness": self._unlike * self._weights,
            "noise": self._rhythm.quality.beat_noise * self._weights,
        }
        own = concat(list(traits.values()))
        around = {"two before": earlier(earlier(own)), "before": earlier(own), "at": own}
        around |= {"after": later(own), "two after": later(later(own))}
        odds, weights = (concat(parts) for parts in zip(*oddness.values(), strict=True))
        chosen = odds.op("Clip", -30, 30).op("Exp") * weights * weights
        chosen /= chosen.reduce("Sum") + 1e-3
        values = chosen @ concat(list(around.values())).op("Transpose", perm=[0, 2, 1])
        names = [f"{t} {at} the {beat} beat" for beat in oddness for at in around for t in traits]
        return [(names, values.reshape(0, 1, -1))]


def _unlikeness(likeness: Tensor) -> Tensor:
    return log((1 - likeness).op("Relu"), 0.02)


def _basis(lags_s: Array, span_s: tuple[float, float], count: int) -> Array:
    """[times, count]: orthonormal, slowest first, and blind to a level or a slope in the span."""
    place = (lags_s - span_s[0]) / np.ptp(span_s)
    curves = np.column_stack([place, np.cos(np.pi * np.outer(place, np.arange(count + 1)))])
    inside = (place >= 0) & (place <= 1)
    return np.asarray(np.linalg.qr(curves * inside[:, None])[0][:, 2:])
