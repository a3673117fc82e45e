"""The ready-made heart models give a true rate, and no rate or rhythm from what is no heart."""

import io

import numpy as np
import pandas as pd
import pytest
from scipy.signal import sawtooth, square

from tests.support.hearts import beat_times, waveform

AF = "atrial_fibrillation"
PPG_HZ, SECONDS = 50, 120
TIMES_S = np.arange(SECONDS * PPG_HZ) / PPG_HZ


@pytest.fixture
def predicted(vitalgate, tmp_path):
    def run(model, **columns):
        pd.DataFrame(columns).to_csv(tmp_path / "heart.csv", index=False)
        status, out, err = vitalgate("predict", f"builtin:{model}", tmp_path / "heart.csv")
        assert status == 0, err
        return pd.read_csv(io.StringIO(out))

    return run


def strap(intervals_s):
    return {"time": np.cumsum(intervals_s), "rr_ms": np.round(intervals_s * 1000)}


def bells(centres_s, width_s):
    """[samples, centres]."""
    return np.exp(-0.5 * ((TIMES_S[:, None] - centres_s) / width_s) ** 2)


@pytest.mark.parametrize("bpm", [18, 30, 190])
@pytest.mark.parametrize("model", ["af-rr", "apnea-rr"])
def test_a_strap_gives_a_very_slow_or_fast_rate(predicted, model, bpm):
    rows = predicted(model, **strap(np.diff(beat_times(500 * 60 / bpm, bpm))))
    assert rows["heart_rate_bpm"].to_numpy() == pytest.approx(bpm, rel=0.02)


@pytest.mark.parametrize("bpm", [18, 30, 190])
def test_a_pulse_gives_a_very_slow_or_fast_rate(predicted, bpm):
    ppg = waveform("ppg", beat_times(SECONDS, bpm), SECONDS, PPG_HZ)
    rows = predicted("af-ppg", time=TIMES_S, ppg=ppg)
    assert "poor_signal" not in set(rows["status"]) and AF not in set(rows["label"])
    assert rows["heart_rate_bpm"].notna().mean() > 0.9
    assert rows["heart_rate_bpm"].dropna().to_numpy() == pytest.approx(bpm, abs=3)


@pytest.mark.parametrize(("model", "beats"), [("af-rr", 96), ("apnea-rr", 320)])
def test_a_straps_pause_lowers_the_rate(predicted, model, beats):
    intervals_s = np.diff(beat_times(400, 75, 0.01))[:beats]
    intervals_s[beats // 2] = 6
    (rate_bpm,) = predicted(model, **strap(intervals_s))["heart_rate_bpm"]
    assert rate_bpm == pytest.approx(60 / intervals_s.mean(), abs=0.1)


@pytest.mark.parametrize("longest_s", [1.5, 2])
@pytest.mark.parametrize("model", ["af-rr", "apnea-rr"])
def test_random_intervals_are_a_poor_signal(predicted, model, longest_s):
    rows = predicted(model, **strap(np.random.default_rng(0).uniform(0.3, longest_s, 1000)))
    assert rows["reason"].str.contains("too random").mean() > 0.9
    assert not rows["alarm"].any()


def dicrotic(beats_s, lag_s, height):
    waves = [(0, 1), (lag_s / 2, -0.3), (lag_s, height), (1.5 * lag_s, -0.15)]
    return sum(size * bells(beats_s + delay_s, 0.06).sum(1) for delay_s, size in waves)


@pytest.mark.parametrize(("bpm", "lag_s", "height"), [(55, 0.38, 0.6), (85, 0.35, 0.45)])
def test_a_diastolic_wave_is_no_beat(predicted, bpm, lag_s, height):
    rows = predicted("af-ppg", time=TIMES_S, ppg=dicrotic(beat_times(SECONDS, bpm), lag_s, height))
    assert rows["heart_rate_bpm"].notna().mean() > 0.8 and AF not in set(rows["label"])
    assert rows["heart_rate_bpm"].dropna().to_numpy() == pytest.approx(bpm, abs=3)


def test_fibrillation_with_a_diastolic_wave_is_still_found(predicted):
    ppg = dicrotic(beat_times(SECONDS, 80, scatter=0.2), 0.33, 0.45)
    assert (predicted("af-ppg", time=TIMES_S, ppg=ppg)["label"] == AF).mean() > 0.9


def test_a_real_pulse_with_a_diastolic_wave_is_counted_once(vitalgate, data):
    path = data / "recordings/device_samples/heartpy/data.csv"
    _, out, _ = vitalgate("beats", path, "--rate", "100", "--names", "ppg")
    assert len(pd.read_csv(io.StringIO(out))) == 24


def false_pulses():
    random = np.random.default_rng(0)
    taps_s, sizes = random.uniform(0.3, 1.4, 200).cumsum(), random.uniform(0.5, 1.5, 200)
    lags_s, phase = TIMES_S[:, None] - taps_s, 2 * np.pi * TIMES_S + 0.1
    return {
        "sharp taps": bells(taps_s, 0.04) @ sizes,
        "soft taps": bells(taps_s, 0.08) @ sizes,
        "fading taps": (lags_s > 0) * np.exp(-np.abs(lags_s) / 0.15) @ sizes,
        "square wave": square(phase),
        "blinking": square(phase, 0.25),
        "sawtooth": -sawtooth(phase),
    }


@pytest.mark.parametrize("name", false_pulses())
def test_taps_and_test_signals_are_no_pulse(predicted, name):
    ppg = false_pulses()[name] + np.random.default_rng(1).normal(0, 0.01, len(TIMES_S))
    rows = predicted("af-ppg", time=TIMES_S, ppg=ppg)
    assert set(rows["status"]) == {"poor_signal"}
    assert rows["heart_rate_bpm"].isna().all() and not rows["alarm"].any()
