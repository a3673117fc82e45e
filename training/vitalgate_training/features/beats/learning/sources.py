"""The public recordings that the detectors learn from, with their beats."""

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd
import wfdb
from scipy.signal import butter, resample_poly, sosfiltfilt

from vitalgate_edge.arrays import Array

RATE_HZ = {"ecg": 250.0, "ppg": 125.0}
"""Of every source of each kind."""
_PULSE_SEARCH_S = 0.04


@dataclass(frozen=True)
class Source:
    leads: Array
    """[leads, samples]."""
    beats_s: Array


def is_held_out(index: pd.DataFrame) -> Array:
    """For each row of a set's index: every fourth person is kept for measuring the detectors."""
    return np.asarray(np.unique(index["subject"], return_inverse=True)[1] % 4 == 3)


def learnt_from(folder: Path) -> list[dict[str, str]]:
    index = pd.read_csv(folder / "index.csv", dtype=str)
    return list(index[~is_held_out(index)].to_dict("records"))


def noise_records(folder: Path) -> Array:
    """[leads, samples] of baseline wander, electrode motion and muscle, each of unit size."""
    noise = np.vstack([read_leads(folder / name) for name in ("bw", "em", "ma")])
    return np.asarray(noise / noise.std(1, keepdims=True))


def nearest_beat(beats: Array, times: Array) -> Array:
    return np.searchsorted((beats[1:] + beats[:-1]) / 2, times)


def read_leads(record: Path) -> Array:
    """Low-passed, so that they can be sampled at any speed without aliasing."""
    rate_hz = round(RATE_HZ["ecg"])
    read = wfdb.read_record(record, layout="uniform")
    leads = np.ma.masked_invalid(read.signals.values.T)
    leads = (leads - leads.mean(1)[:, None]).filled(0)
    ratio = Fraction(rate_hz, round(read.metadata.fs))
    leads = resample_poly(leads, ratio.numerator, ratio.denominator, 1, padtype="line")
    return np.asarray(sosfiltfilt(butter(4, 55, fs=rate_hz, output="sos"), leads), np.float32)


def pulse_records(folder: Path) -> Iterator[Source]:
    """Finger PPG at 62.5 Hz, with the beats of an ECG beside it."""
    for entry in learnt_from(folder):
        if entry.get("trusted") != "0":
            ppg, marks_s = read_pulse(folder / entry["file"])
            ppg = resample_poly(ppg - ppg.mean(), 2, 1, padtype="line")
            beats_s = _upstrokes(ppg, marks_s, float(entry["pulse_delay_s"]))
            yield Source(ppg[None], beats_s)


def read_pulse(path: Path) -> tuple[Array, Array]:
    """A recording's PPG, and the times of the beats in its ECG."""
    marks = pd.read_csv(path.with_name(path.name.replace(".csv.gz", ".beats.csv")))
    return pd.read_csv(path)["ppg"].to_numpy(float), marks["time"].to_numpy()


def _upstrokes(ppg: Array, marks_s: Array, peak_delay_s: float) -> Array:
    """Move each ECG mark to the steepest rise of its pulse, which is where a PPG beat is timed."""
    rate_hz = RATE_HZ["ppg"]
    slope = np.gradient(sosfiltfilt(butter(2, 8, fs=rate_hz, output="sos"), ppg))

    def rise(times_s: Array) -> Array:
        return np.asarray(np.interp(times_s * rate_hz, np.arange(len(slope)), slope))

    # The delay that suits the most beats. Rhythm tells it from one that is a whole beat off.
    delays_s = np.arange(-0.3, 1.3, 0.004)
    fit = rise(marks_s[:, None] + delays_s).mean(0)
    delay_s = delays_s[np.argmax(fit * (1 - 0.05 * np.abs(delays_s - peak_delay_s + 0.1)))]
    near_s = marks_s[:, None] + delay_s + np.linspace(-_PULSE_SEARCH_S, _PULSE_SEARCH_S, 41)
    weights = np.exp(
        40 * np.clip((r := rise(near_s)) - r.max(1, keepdims=True), None, 0) / fit.max()
    )
    return np.asarray(np.average(near_s, 1, weights))
