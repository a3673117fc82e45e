"""The rate is that of the whole window, pauses included, or it is null."""

import numpy as np
import pytest

from tests.support.hearts import beat_times, waveform
from vitalgate_edge.model.card import Input, Window
from vitalgate_training.features.beats.vitals import vital_outputs
from vitalgate_training.features.running import run_graph

RATE_HZ, SECONDS = 130, 30


def rates_bpm(kind, *windows):
    x = np.array(windows, np.float32)[:, None]
    window = Window(x.shape[2], 1, RATE_HZ, events=kind == "rr_ms")
    channel = Input(kind, interval_s=0.001) if window.events else Input(kind, signal=kind)
    return run_graph(lambda x: vital_outputs(x, window, (channel,))["heart_rate_bpm"], x)[:, 0]


@pytest.mark.parametrize("kind", ["ecg", "ppg"])
def test_a_pause_between_beats_lowers_the_rate(kind):
    beats_s = beat_times(SECONDS, 75)
    beats_s = beats_s[(beats_s < 12) | (beats_s > 17.3) & (beats_s < SECONDS)]
    assert np.diff(beats_s).max() > 5.5
    (rate_bpm,) = rates_bpm(kind, waveform(kind, beats_s, SECONDS, RATE_HZ))
    assert rate_bpm == pytest.approx(60 / np.diff(beats_s).mean(), abs=1.5)


@pytest.mark.parametrize("kind", ["ecg", "ppg"])
def test_a_pause_that_may_be_a_loose_sensor_gives_no_rate(kind):
    beats_s = beat_times(SECONDS, 75)
    starting, ending, stuck = (
        waveform(kind, beats_s[kept], SECONDS, RATE_HZ)
        for kept in (beats_s > 6, beats_s < 24, beats_s > 0)
    )
    stuck[12 * RATE_HZ : 18 * RATE_HZ] = stuck[12 * RATE_HZ]
    assert np.isnan(rates_bpm(kind, starting, ending, stuck)).all()


def test_a_straps_pause_counts_and_a_long_silence_gives_no_rate():
    paused, silent = ([*[800] * 15, pause_ms, *[800] * 16] for pause_ms in (6000, 40_000))
    expected = [60_000 / np.mean(paused), np.nan]
    assert rates_bpm("rr_ms", paused, silent) == pytest.approx(expected, nan_ok=True)


def test_an_ecg_gives_a_very_slow_or_fast_rate():
    windows = [waveform("ecg", beat_times(SECONDS, bpm), SECONDS, RATE_HZ) for bpm in (18, 30, 190)]
    assert rates_bpm("ecg", *windows) == pytest.approx([18, 30, 190], rel=0.02)
