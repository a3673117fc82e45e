"""From one channel's samples to a list of its beats."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from vitalgate_export.graph import Tensor, concat
from vitalgate_training.features.beats.conditioning import Grid, band_passed, levelled
from vitalgate_training.features.beats.network import Frames, Reading, read_frames, summed_up
from vitalgate_training.features.holes import bridged
from vitalgate_training.features.moments import Presence, WindowMoments, ahead

BEAT_KINDS = ("normal", "supraventricular", "ventricular")
# Of two peaks this close, only the higher is a beat.
_REFRACTORY_FRAMES = 5
_MOST_BEATS_A_SECOND = 4.2
_FEWEST_SLOTS = 8
_NEAR_FRAMES = np.arange(-3, 4)
_NEVER = -30.0
# Ventricular beats are commoner in training than in life, so even odds are not enough.
_VENTRICULAR_ODDS = 1.0
_SHORTEST_INTERVAL_S = 0.1


def earlier(values: Tensor) -> Tensor:
    """For each slot, the value of the slot before it; 0 for the first."""
    return ahead(values, -1)


def later(values: Tensor) -> Tensor:
    return ahead(values, 1)


@dataclass(frozen=True)
class Beats:
    """The beats of a window, in order, in the first of its slots.

    A batch has one slot more than its fullest window needs, so no work goes into beats that could
    have been. An empty slot has no weight in any feature, so the batch changes no answer.
    A value for each slot is [windows, 1, slots], and one for each frame [windows, 1, frames].
    """

    grid: Grid
    signal: WindowMoments
    """Of one channel."""
    least_confidence: float = 0.5

    @property
    def most_slots(self) -> int:
        return math.ceil(self.grid.frames * self.grid.frame_s * _MOST_BEATS_A_SECOND)

    @cached_property
    def wave(self) -> Tensor:
        """[windows, 1, the grid's samples], without hum or baseline."""
        return band_passed(bridged(self.signal, sagging=False), self.grid)

    @cached_property
    def _reading(self) -> Reading:
        return read_frames(levelled(self.wave, self.grid), self.grid.kind)

    @cached_property
    def outputs(self) -> Tensor:
        """The network's: [windows, outputs, frames]."""
        return self._reading.outputs

    @cached_property
    def states(self) -> Tensor:
        """What the network made of the window on its way to the beats: waves that they omit."""
        return summed_up(self._reading.hidden, self.seen)

    @cached_property
    def frames(self) -> Frames:
        return Frames.of(self.outputs, self.grid.kind)

    @cached_property
    def seen(self) -> Tensor:
        """For each frame, 1, or 0 where enough is lost around it to hide a beat."""
        grid = self.grid
        per_frame = grid.frame_s * grid.input_rate_hz
        edges = np.round((np.arange(grid.frames) + np.array([[-1.5], [1.5]])) * per_frame)
        # Counts are whole numbers, so the comparison is the same on every processor.
        needed = edges[1] - edges[0] - math.floor(grid.kind.hiding_s * grid.input_rate_hz) - 0.5

        def enough(present: Presence) -> Tensor:
            so_far = present.mask.op("CumSum", present.mask.graph.ints(1))
            before, after = (so_far.take(e.clip(0, grid.input_samples - 1)) for e in edges)
            is_enough: Tensor = after - before > needed
            return is_enough.cast(np.float32)

        return self.signal.present.measure(enough)

    @cached_property
    def peaks(self) -> Tensor:
        """For each frame, the log odds of a beat where they peak, and very low odds elsewhere."""
        odds, reach = self.frames.beat, _REFRACTORY_FRAMES
        padded = odds.op("Pad", odds.graph.ints([0, 0, reach, 0, 0, reach]), _NEVER)
        highest = padded.op("MaxPool", kernel_shape=[reach])
        before, after = highest.slice(0, -reach - 1), highest.slice(reach + 1, None)
        is_peak = (odds > before).op("And", (odds < after).op("Not"))
        return (odds - _NEVER) * is_peak.cast(np.float32) * self.seen + _NEVER

    @cached_property
    def _picked(self) -> list[Tensor]:
        """For each slot: above 0 if it holds a beat, and its frame."""
        least_odds = math.log(self.least_confidence / (1 - self.least_confidence))
        is_beat = (self.peaks > least_odds).cast(np.float32)
        fullest = is_beat.reduce("Sum").reshape(-1).reduce("Max", 0)
        slots = (fullest + 1).op("Clip", _FEWEST_SLOTS, self.most_slots).cast(np.int64)
        earliness = is_beat * np.arange(self.grid.frames, 0, -1)
        return is_beat.graph.node("TopK", [earliness, slots], [np.float32, np.int64])

    def in_all_slots(self, values: Tensor, empty: float = 0) -> Tensor:
        """With `most_slots` slots, whatever the batch."""
        graph = values.graph
        spare = self.most_slots - self.filled.op("Shape", start=2, dtype=np.int64)
        return values.op("Pad", concat([graph.ints([0] * 5), spare], 0), empty)

    @cached_property
    def filled(self) -> Tensor:
        """For each slot, 1 or 0."""
        return self._picked[0].op("Sign")

    @property
    def frame(self) -> Tensor:
        """For each slot, as int64."""
        return self._picked[1]

    @cached_property
    def confidence(self) -> Tensor:
        """For each slot, the probability that it holds a true beat."""
        return self.peaks.op("GatherElements", self.frame, axis=2).op("Sigmoid") * self.filled

    @cached_property
    def kind(self) -> Tensor:
        """For each slot, an index into `BEAT_KINDS`. A PPG's beats all count as normal."""
        if not (findings := self.frames.findings):
            return self.filled * 0
        ventricular = (self.near(findings.ventricular) > _VENTRICULAR_ODDS).cast(np.float32)
        early = (self.near(findings.supraventricular) > 0).cast(np.float32)
        return (ventricular * 2).op("Max", early) * self.filled

    @property
    def time_s(self) -> Tensor:
        """For each slot, from the window's first sample."""
        return (self.frame.cast(np.float32) + self.shift) * self.grid.frame_s

    @cached_property
    def interval_s(self) -> Tensor:
        """For each slot, the time since the beat before. It means something where `unbroken`."""
        frame = self.frame.cast(np.float32)
        frames = (frame - earlier(frame)) + (self.shift - earlier(self.shift))
        return (frames * self.grid.frame_s).op("Max", _SHORTEST_INTERVAL_S)

    @cached_property
    def unbroken(self) -> Tensor:
        """For each slot, 1 if it holds a beat that follows another with no hole between."""
        return self.filled * earlier(self.filled) * (1 - self.since_last(1 - self.seen)).op("Relu")

    def since_last(self, values: Tensor) -> Tensor:
        """For each slot, the sum of a value over the frames from the beat before to its own."""
        through = values.op("CumSum", values.graph.ints(2))
        before = (through - values).op("GatherElements", self.frame, axis=2)
        return (through.op("GatherElements", self.frame, axis=2) - earlier(before)).op("Relu")

    def near(self, values: Tensor) -> Tensor:
        """For each slot, the mean of a value over the frames that vote for its beat.

        Two frames often all but tie for a peak, and this is the same whichever of them wins.
        """
        return (self._around(values) * self._votes).reduce("Sum").reshape(0, 1, -1)

    @cached_property
    def shift(self) -> Tensor:
        """From each slot's frame to its beat, in frames. Apart, they keep float32's precision."""
        to_voters = (self._votes @ _NEAR_FRAMES[:, None]).reshape(0, 1, -1)
        return to_voters + self.near(self.frames.offset)

    @cached_property
    def _votes(self) -> Tensor:
        chances = self._around(self.frames.beat).op("Sigmoid")
        votes = (chances - 0.6 * self.least_confidence).op("Relu")
        return votes / (votes.reduce("Sum") + 1e-9)

    def _around(self, values: Tensor) -> Tensor:
        """[windows, slots, near frames]."""
        picked = values.op("GatherElements", self._neighbours, axis=2)
        return picked.reshape(0, -1, len(_NEAR_FRAMES))

    @cached_property
    def _neighbours(self) -> Tensor:
        frames = self.frame.reshape(0, -1, 1) + _NEAR_FRAMES
        return frames.op("Clip", 0, self.grid.frames - 1).reshape(0, 1, -1)
