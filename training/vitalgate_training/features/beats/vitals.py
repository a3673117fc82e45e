"""A model file's heart rate, its variability and its beats: NaN where they cannot be trusted."""

from typing import NamedTuple

import numpy as np

from vitalgate_edge.model.card import Input, Window
from vitalgate_export.graph import Tensor
from vitalgate_training.features.beats.channels import holds_heartbeat_intervals
from vitalgate_training.features.beats.detection import Beats, earlier
from vitalgate_training.features.beats.kinds import ECG, PPG
from vitalgate_training.features.beats.quality import Quality
from vitalgate_training.features.beats.split import split_channels
from vitalgate_training.features.beats.summaries import Weighted
from vitalgate_training.features.intervals import randomness
from vitalgate_training.features.moments import fill

# No heart beats again this soon, so a shorter interval is a strap's fault.
_SHORTEST_S = 0.2
_MOST_TOO_SHORT = 0.2
# A longer interval may be a stopped heart or a strap that came loose, so the rate is unknown.
_LONGEST_PAUSE_S = 10.0
# Ten seconds at 18 beats a minute hold only two.
_FEWEST_INTERVALS = 1.5
_FEWEST_CHANGES = 2.5
# The error that a rate may have is the larger of these.
_MOST_ERROR_BPM, _MOST_ERROR_SHARE = 4, 0.03
_MOST_UNREADABLE = 0.2
# A runner's steps show in a PPG as a pulse would, so such a rate needs a quiet signal.
_RUNNING_STEPS_A_MINUTE = 150
_STILL_WRIST_NOISE = 0.1
# One wrong beat can double the variability, so none may be in doubt.
_MOST_DOUBT = 0.2
_MOST_NOISE = {ECG: 0.3, PPG: 0.08}


class _Vitals(NamedTuple):
    """Each is [windows, 1, 1]."""

    heart_rate_bpm: Tensor
    rmssd_ms: Tensor


def vital_outputs(x: Tensor, window: Window, inputs: tuple[Input, ...]) -> dict[str, Tensor]:
    """Each figure comes from the first channel that is trusted: intervals, then ECG, then PPG."""
    hearts = list(split_channels(x, window, inputs).hearts.values())
    sources = [
        _of_intervals(x.slice(at, at + 1, axis=1) * channel.interval_s)
        for at, channel in enumerate(inputs)
        if channel.interval_s and holds_heartbeat_intervals(channel)
    ]
    sources += map(_of_beats, sorted(hearts, key=lambda heart: heart.beats.grid.kind is not ECG))
    outputs = {}
    for name, (best, *others) in zip(_Vitals._fields, zip(*sources, strict=True), strict=False):
        for other in others:
            best = best.fill_nan(other)
        outputs[name] = best.reshape(0, 1)
    if hearts:
        beats = hearts[0].beats
        times_s = beats.time_s.where(beats.filled > 0, np.nan)
        outputs["beats"] = beats.in_all_slots(times_s, np.nan).reshape(0, -1)
    return outputs


def _vitals(intervals_s: Weighted) -> _Vitals:
    values, weights = intervals_s
    change = values - earlier(values)
    changes = Weighted(change * change, weights * earlier(weights))
    return _Vitals(
        _only_if(60 / intervals_s.mean(), weights.reduce("Sum") > _FEWEST_INTERVALS),
        _only_if(changes.mean().op("Sqrt") * 1000, changes.weights.reduce("Sum") > _FEWEST_CHANGES),
    )


def _only_if(value: Tensor, *conditions: Tensor) -> Tensor:
    for condition in conditions:
        value = value.where(condition, np.nan)
    return value


def _of_intervals(intervals_s: Tensor) -> _Vitals:
    present = 1 - intervals_s.op("IsNaN", dtype=bool).cast(np.float32)
    values = fill(intervals_s, 0).op("Relu")
    weights = (values > _SHORTEST_S).cast(np.float32)
    trusted = (
        weights.reduce("Sum") > present.reduce("Sum") * (1 - _MOST_TOO_SHORT),
        values.reduce("Max") < _LONGEST_PAUSE_S,
        randomness(intervals_s) < 1,
    )
    return _Vitals(*(_only_if(value, *trusted) for value in _vitals(Weighted(values, weights))))


def _of_beats(quality: Quality) -> _Vitals:
    intervals_s = Weighted(quality.beats.interval_s, quality.interval_weights)
    rate_bpm, rmssd_ms = _vitals(intervals_s)
    kind, noise = quality.beats.grid.kind, quality.over_seen(quality.noise)
    most_bpm = (rate_bpm * _MOST_ERROR_SHARE).op("Max", _MOST_ERROR_BPM)
    trusted = [
        rate_bpm * _rate_error(quality, intervals_s) < most_bpm,
        _shortfall_bpm(quality.beats, rate_bpm) < most_bpm,
        quality.unreadable < _MOST_UNREADABLE,
    ]
    if kind is PPG:
        trusted.append((rate_bpm < _RUNNING_STEPS_A_MINUTE).op("Or", noise < _STILL_WRIST_NOISE))
    clean = quality.doubt.reduce("Max") < _MOST_DOUBT, noise < _MOST_NOISE[kind]
    return _Vitals(_only_if(rate_bpm, *trusted), _only_if(rmssd_ms, *trusted, *clean))


def _shortfall_bpm(beats: Beats, rate_bpm: Tensor) -> Tensor:
    """How far a count of the beats falls short of the rate, as it does in a pause with no end."""
    minutes = beats.seen.reduce("Sum") * (beats.grid.frame_s / 60) + 1e-6
    # The ends of each stretch between holes may cut off one beat.
    stretches = (beats.filled - beats.unbroken).reduce("Sum")
    return rate_bpm - (beats.filled.reduce("Sum") + stretches) / minutes


def _rate_error(quality: Quality, intervals_s: Weighted) -> Tensor:
    """The share by which the rate may be out, through wrong beats and intervals left out."""
    values, weights = intervals_s
    excess = values / (intervals_s.mean() + 1e-6) - 1
    # Doubt is shared by two intervals, and a false beat and a missed one cancel.
    wrong = quality.beats.since_last(quality.doubt) * 0.25
    if quality.beats.grid.kind is PPG:  # a long interval may hold a beat that gave no pulse
        wrong += (excess * 20 - 9).op("Sigmoid") * 0.5
    left_out = (quality.beats.unbroken - weights).reduce("Sum") + 1
    by_chance = (Weighted(excess * excess, weights).mean() * left_out).op("Sqrt")
    return Weighted(wrong, weights).mean() + by_chance / weights.reduce("Sum")
