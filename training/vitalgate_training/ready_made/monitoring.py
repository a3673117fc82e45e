"""What a heart monitor reads from one window of ECG: the rhythm, and measures for its alarms."""

from functools import cached_property

import numpy as np

from vitalgate_export.graph import Tensor, concat
from vitalgate_training.features.beats.detection import BEAT_KINDS, earlier, later
from vitalgate_training.features.beats.quality import Quality
from vitalgate_training.features.beats.summaries import Weighted

# Four seconds, less what two monitors may differ by in timing a beat.
ASYSTOLE_S = 3.8
PAUSE_S = 3.0
_SHORTEST_PAUSE_S = 2.2
# Alarms go by what ended this lately, so each event is judged a few times and soon forgotten.
_RECENT_S = 8.0
# A beat's kind is surest once the next beat or two have been seen.
_COUNTED_BEFORE_END_S = 2.0
# About four fast beats.
_SHORTEST_RUN_S = 1.5
_HINT_OF_FIBRILLATION = 0.15
# A T wave has ended this long after its beat.
_BEAT_LASTS_S = 0.6
# Of the height of the beats.
_FAINT = 0.1
_FEWEST_IN_RUN = 3
_FAST_INTERVALS = 12
# The log odds at which a window is as likely to be atrial fibrillation as not.
_ATRIAL_ODDS = -1.0
# In fibrillation, an interval usually differs from the last by more than this share.
_STEADY_STEP = 0.04


class Monitor:
    """Each result is [windows, 1, 1]."""

    def __init__(self, quality: Quality, hop_s: float) -> None:
        self._quality, self._beats, self._hop_s = quality, quality.beats, hop_s
        assert self._beats.frames.findings
        self._findings, self._grid = self._beats.frames.findings, self._beats.grid
        self._length_s = self._grid.input_samples / self._grid.input_rate_hz
        self._age_s = self._length_s - np.arange(self._grid.frames) * self._grid.frame_s
        self._is_recent = self._age_s <= _RECENT_S
        self._fibrillation = self._chance(self._findings.fibrillation)
        self._either = (self._fibrillation + self._chance(self._findings.run)).op("Min", 1)
        # The network never learnt a line that is exactly flat.
        still = quality.stillness * self._beats.seen
        # In a piece that a pause fills, it has no beat by which to tell that the noise is faint.
        faint = (quality.loudness < _FAINT).cast(np.float32) * self._beats.seen
        likely = self._chance(self._findings.arrest) * (1 - quality.drowned)
        self._arrest = likely.op("Max", still, faint)

    def probabilities(self) -> Tensor:
        """[windows, 4, 1]: atrial fibrillation, none, a ventricular rhythm, and no beats."""
        beating = 1 - self._no_beats
        usual = beating * (1 - self._ventricular)
        atrial = self._atrial_odds().op("Sigmoid")
        rhythms = [usual * atrial, usual * (1 - atrial), beating * self._ventricular]
        return concat([*rhythms, self._no_beats])

    def unreadable(self) -> Tensor:
        """The share of the window. A dangerous rhythm has no clear beats either, and is read."""
        is_safe = (self._ventricular < 0.5).op("And", self._asystole_s < PAUSE_S)
        return self._quality.unreadable.where(is_safe, 0)

    def for_alarms(self, heart_rate_bpm: Tensor) -> dict[str, Tensor]:
        fibrillates = (self._fibrillation > 0.5).cast(np.float32)
        # A new run that may be the start of fibrillation waits a few seconds, to alarm only once.
        may_fibrillate = self._mean_between(self._fibrillation, 0, 1) > _HINT_OF_FIBRILLATION
        waits = may_fibrillate.op("And", self._mean_between(self._either, 4, 5.5) < 0.5)
        return {
            "asystole_s": self._asystole_s,
            "ventricular_fibrillation_s": (
                (fibrillates * self._is_recent).reduce("Sum") * self._grid.frame_s
            ),
            "ventricular_run_percent": (self._ventricular * 100).where(waits.op("Not"), np.nan),
            "slowest_bpm": self._slowest_bpm().fill_nan(heart_rate_bpm),
            "fastest_bpm": self._fastest_bpm().fill_nan(heart_rate_bpm),
        }

    def for_counting(self) -> dict[str, Tensor]:
        """These are about one hop, so successive windows count each beat and pause once."""
        beats, end_s = self._beats, self._length_s - _COUNTED_BEFORE_END_S
        is_in_hop = (beats.time_s > end_s - self._hop_s).op("Xor", beats.time_s > end_s)
        counted = is_in_hop.cast(np.float32) * beats.filled
        before_s = earlier(self._silence_s).op("GatherElements", beats.frame, axis=2)
        measures = {"pause_s": (before_s * counted).reduce("Max")}
        for index, name in enumerate(BEAT_KINDS):
            own = beats.kind.op("Equal", index, dtype=bool).cast(np.float32) * beats.filled
            measures[f"{name}_beats"] = (own * counted).reduce("Sum")
            if index:
                lengths = _total_since(own, 1 - own) * (1 - later(own))
                longest = (lengths * counted).reduce("Max")
                measures[f"{name}_run_beats"] = longest.where(longest > _FEWEST_IN_RUN - 0.5, 0)
        return measures

    def _atrial_odds(self) -> Tensor:
        """At a fast rate the P waves hide, so a steady beat must speak against fibrillation."""
        values, weights = self._beats.interval_s.op("Log"), self._quality.interval_weights
        step = Weighted((values - earlier(values)).op("Abs"), weights * earlier(weights)).median()
        steadiness = (1 - step / _STEADY_STEP).op("Relu")
        return self._quality.over_seen(self._findings.atrial) - _ATRIAL_ODDS - steadiness * 8

    def _mean_between(self, values: Tensor, least_age_s: float, most_age_s: float) -> Tensor:
        inside = (self._age_s > least_age_s) & (self._age_s <= most_age_s)
        return values.op("MatMul", (inside / inside.sum())[:, None])

    def _chance(self, odds: Tensor) -> Tensor:
        return odds.op("Sigmoid") * self._beats.seen

    @cached_property
    def _ventricular(self) -> Tensor:
        """The highest mean chance of a run or of fibrillation, over a span that ended lately."""
        frames = round(_SHORTEST_RUN_S / self._grid.frame_s)
        means = _sum_of_last(self._either, frames) / frames
        return (means * self._is_recent).reduce("Max").op("Min", 1)

    @cached_property
    def _no_beats(self) -> Tensor:
        return (self._asystole_s > ASYSTOLE_S).cast(np.float32)

    @cached_property
    def _silence_s(self) -> Tensor:
        """For each frame, the time since the last beat, hole or jolt if it is a pause; else 0."""
        beats = self._beats
        is_beat = (beats.peaks > 0).cast(np.float32)
        ends = is_beat.op("Max", 1 - beats.seen, self._jolts(is_beat))
        frames, arrest = _total_since(1 - ends, ends), _total_since(self._arrest, ends)
        length_s = (frames + 1) * self._grid.frame_s
        return length_s.where((arrest > frames * 0.5).op("And", length_s > _SHORTEST_PAUSE_S), 0)

    def _jolts(self, is_beat: Tensor) -> Tensor:
        """For each frame, 1 where something that is no beat is large enough to hide one."""
        power, weights = self._quality.power, self._quality.beat_weights
        of_beats = Weighted(self._beats.near(power), weights).median()
        is_large = (power > of_beats * 0.7).op("And", weights.reduce("Sum") > 0.5)
        reach = round(_BEAT_LASTS_S / self._grid.frame_s)
        in_beat = is_beat.op("MaxPool", kernel_shape=[reach + 9], pads=[reach, 8])
        return is_large.cast(np.float32) * (1 - in_beat)

    @cached_property
    def _asystole_s(self) -> Tensor:
        return (self._silence_s * self._is_recent).reduce("Max")

    def _slowest_bpm(self) -> Tensor:
        """Of three intervals. Both their mean and their median count, so one pause is not slow."""
        third = self._beats.interval_s
        second, first = earlier(third), earlier(earlier(third))
        median_s = first.op("Min", second).op("Max", first.op("Max", second).op("Min", third))
        return 60 / self._highest_lately(median_s.op("Min", (first + second + third) / 3), 3)

    def _fastest_bpm(self) -> Tensor:
        span_s = _sum_of_last(self._beats.interval_s, _FAST_INTERVALS)
        return self._highest_lately(60 * _FAST_INTERVALS / span_s, _FAST_INTERVALS)

    def _highest_lately(self, values: Tensor, intervals: int) -> Tensor:
        """Among the recent slots that end so many sure intervals; NaN if none does."""
        sure = (self._quality.interval_weights > 0.5).cast(np.float32)
        is_recent = self._beats.time_s > self._length_s - _RECENT_S
        counts = is_recent.op("And", _sum_of_last(sure, intervals) > intervals - 0.5)
        highest = values.where(counts, 0).reduce("Max")
        return highest.where(highest > 0, np.nan)


def _sum_of_last(values: Tensor, count: int) -> Tensor:
    return values.op("Conv", np.ones((1, 1, count)), pads=[count - 1, 0])


def _total_since(values: Tensor, resets: Tensor) -> Tensor:
    """A running total, which is 0 wherever `resets` is 1."""
    total, count = (each.op("CumSum", each.graph.ints(2)) for each in (values, resets))
    # Before the first reset this is -1, the last place, which then holds no total.
    stretch = (count - 1).cast(np.int64)
    at_resets = (total * 0).op("ScatterElements", stretch, total * resets, axis=2, reduction="add")
    return total - at_resets.op("GatherElements", stretch, axis=2)
