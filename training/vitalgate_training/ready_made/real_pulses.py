"""Real PPG from intensive care, model-labelled: `af-rr` judges the beats of the ECG beside it."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from numpy.random import Generator
from scipy.interpolate import CubicSpline
from scipy.signal import butter, sosfiltfilt

from vitalgate_edge.arrays import Array
from vitalgate_edge.model import Model
from vitalgate_edge.model.card import Window
from vitalgate_training.features.beats.learning.simulated import log_uniform
from vitalgate_training.features.beats.learning.sources import read_pulse
from vitalgate_training.ready_made.rhythms import AF, NOT_AF
from vitalgate_training.ready_made.sources import Examples

_SETS, _RATE_HZ = ("bidmc", "cinc2015-ppg"), 62.5
# A recording is left out unless its mean probability is this near 0 or 1.
_MOST_DOUBT = 0.2
_WINDOWS_A_RECORDING = {AF: 100, NOT_AF: 25}
# Hearts in intensive care are fast, so they are slowed more often than not.
_SPEEDS = (0.65, 1.15)


def real_pulses(recordings: Path, window: Window, random: Generator) -> Examples:
    """Windows from random places, played at random speeds."""
    low_pass, rows = butter(4, 0.4 * window.rate_hz, fs=_RATE_HZ, output="sos"), []
    for ppg, label, person in _labelled(recordings):
        pulse = CubicSpline(np.arange(len(ppg)) / _RATE_HZ, sosfiltfilt(low_pass, ppg))
        for _ in range(_WINDOWS_A_RECORDING[label]):
            times_s = np.arange(window.samples) / window.rate_hz * log_uniform(random, *_SPEEDS)
            start_s = random.uniform(0, pulse.x[-1] - times_s[-1])
            rows.append((pulse(start_s + times_s), label, person))
    return Examples(*map(np.array, zip(*rows, strict=True)))


def _labelled(recordings: Path) -> Iterator[tuple[Array, str, str]]:
    judge = Model.load("builtin:af-rr")
    beats = judge.card.shape[-1]
    for folder in (recordings / name for name in _SETS):
        for entry in pd.read_csv(folder / "index.csv", dtype=str).to_dict("records"):
            ppg, beats_s = read_pulse(folder / entry["file"])
            intervals_ms = np.diff(beats_s) * 1000
            if entry.get("trusted") == "0" or len(intervals_ms) < beats:
                continue
            probabilities, _ = judge.run(sliding_window_view(intervals_ms, beats)[::16, None])
            if (mean := probabilities.mean(0)).min() < _MOST_DOUBT:
                yield ppg, judge.card.classes[mean.argmax()], entry["subject"]
