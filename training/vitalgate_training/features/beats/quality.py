"""How far a window's beats can be trusted."""

from dataclasses import dataclass
from functools import cached_property

from vitalgate_export.graph import Tensor, concat
from vitalgate_training.features.beats.detection import Beats
from vitalgate_training.features.beats.summaries import Weighted, summarised
from vitalgate_training.features.moments import Features, log

# A living signal is never this far below its own power for this long.
_STILL_POWER = 1e-6
_STILL_S = 2.0
# Monitors call a heart stopped after this long without a beat.
_BEATLESS_S = 4.0
# Noise that stays below this share of a beat's height cannot hide one.
_FAINT = 0.2
# A beat that is a toss-up spoils this much of the signal around it.
_SPOILT_S = 1.0


@dataclass(frozen=True)
class Quality:
    beats: Beats

    @cached_property
    def stillness(self) -> Tensor:
        """For each frame, near 1 where the signal stands still, as it does with a lead off."""
        least = self.power.reduce("Mean") * _STILL_POWER + 1e-20
        relative = self.highest(self.power, _STILL_S) / least
        return self.highest(1 / (1 + relative * relative), _STILL_S / 2)

    @cached_property
    def power(self) -> Tensor:
        """For each frame, in the signal's own units."""
        in_frames = self.beats.wave.reshape(0, self.beats.grid.frames, -1)
        return in_frames.reduce("SumSquare").reshape(0, 1, -1)

    @cached_property
    def noise(self) -> Tensor:
        """For each frame, the share of the power nearby that is noise."""
        return self.beats.frames.noise.op("Sigmoid")

    @cached_property
    def doubt(self) -> Tensor:
        """For each frame, the chance that taking its peak for a beat, or leaving it, is wrong."""
        return (-self.beats.peaks.op("Abs")).op("Sigmoid")

    @cached_property
    def _toss_up(self) -> Tensor:
        return (self.doubt * 4 - 1).op("Relu")

    @cached_property
    def loudness(self) -> Tensor:
        """For each frame, the height of the signal nearby over that of the beats."""
        size = log(self.highest(self.power, _SPOILT_S / 2), 1e-30) * 0.5
        floor = size.reduce("Min")
        at_beats = Weighted(self.beats.near(size - floor), self.beat_weights).mean() + floor
        return (size - at_beats).op("Exp")

    @cached_property
    def drowned(self) -> Tensor:
        """For each frame, 1 where noise is so loud that it could hide any beat.

        The detector's gain rises in a pause until it sees only noise, so the true size counts too.
        """
        loud = (self.loudness * (2 / _FAINT) - 2).op("Clip", 0, 1)
        return (self.noise * 5 - 3.5).op("Clip", 0, 1) * loud

    @cached_property
    def unreadable(self) -> Tensor:
        """The share of the time seen in which beats are drowned, doubtful or absent."""
        beat_or_hole = (self.beats.peaks.op("Sigmoid") * 4 - 2).op("Max", 1 - self.beats.seen)
        absent = 1 - self.highest(beat_or_hole, _BEATLESS_S)
        doubtful = self.highest(self._toss_up, _SPOILT_S)
        return self.over_seen(absent.op("Max", doubtful, self.drowned))

    def highest(self, values: Tensor, within_s: float) -> Tensor:
        reach = round(within_s / 2 / self.beats.grid.frame_s)
        return values.op("MaxPool", kernel_shape=[2 * reach + 1], pads=[reach] * 2)

    @cached_property
    def interval_weights(self) -> Tensor:
        """For each slot, from 1 down to 0 where a beat at either end, or between, is a toss-up.

        So the features change little as such a beat comes or goes.
        """
        spoilt = self._toss_up + self.stillness + self.drowned * 0.1
        return self.beats.unbroken * (1 - self.beats.since_last(spoilt)).op("Relu")

    @cached_property
    def beat_weights(self) -> Tensor:
        return (self.beats.confidence * 4 - 2).op("Clip", 0, 1)

    @cached_property
    def beat_noise(self) -> Tensor:
        """For each slot."""
        return self.beats.near(self.noise)

    def over_seen(self, values: Tensor) -> Tensor:
        """The mean of a value over the frames that are not lost."""
        return Weighted(values, self.beats.seen).mean()

    @cached_property
    def errors(self) -> Tensor:
        """The expected number of missed and false beats, for each beat."""
        return (self.doubt.reduce("Sum") + 0.01) / (self.beat_weights.reduce("Sum") + 0.01)

    @cached_property
    def coverage(self) -> Tensor:
        """The share of the time seen that lies between two sure beats."""
        covered_s = (self.beats.interval_s * self.interval_weights).reduce("Sum")
        return covered_s / (self.beats.seen.reduce("Sum") * self.beats.grid.frame_s + 0.1)

    def features(self) -> Features:
        beats, odds = self.beats, self.beats.frames.beat
        chance = odds.op("Sigmoid")
        shares = {
            "noise": self.noise,
            "loud noise": (beats.frames.noise * 2).op("Sigmoid"),
            "any noise": (beats.frames.noise * 2 + 4).op("Sigmoid"),
            "unsure frames": chance * (1 - chance),
        }
        each_beat = {
            "log odds of a beat": beats.peaks.op("GatherElements", beats.frame, axis=2),
            "log noise at a beat": beats.near(beats.frames.noise),
        }
        measures = {name: Weighted(values, self.beat_weights) for name, values in each_beat.items()}
        means = log(self.over_seen(concat(list(shares.values()))), 1e-3).reshape(0, 1, -1)
        return [
            ([f"log share of {name}" for name in shares], means),
            (["log share of beats in error"], log(self.errors, 1e-3)),
            (["log share unreadable"], log(self.unreadable, 0.01)),
            (["share of time between sure beats"], self.coverage),
            *summarised(measures),
        ]
