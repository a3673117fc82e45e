import numpy as np
import pytest

from vitalgate_edge.model.card import Input, Window
from vitalgate_edge.signal.recorded import RecordedTrack, cut_recording
from vitalgate_edge.signal.resample import stretch

ECG = Window(samples=520, hop=130, rate_hz=130)
PIECED = Window(samples=520, hop=130, rate_hz=130, max_lost=0.25, pieces=(8, 138))
ONE = [Input("a")]


def cut(times_s, values, window=ECG, inputs=ONE):
    return list(cut_recording(window, inputs, [RecordedTrack((0,), times_s, values[:, None])]))


def tone(hz, times_s):
    return np.sin(2 * np.pi * hz * times_s)


def test_windows_are_plain_slices_at_the_models_rate():
    values = np.arange(20_000, dtype=np.float32)
    cuts = cut(values / 130, values)
    expected = np.lib.stride_tricks.sliding_window_view(values, 520)[::130]
    assert np.array_equal([one.x[0] for one in cuts], expected)


def test_jitter_passes_through_unresampled():
    values = np.arange(3000, dtype=np.float32)
    jitter_s = np.random.default_rng(0).uniform(-0.02, 0.02, len(values))
    cuts = cut(np.sort(values / 130 + jitter_s), values)
    assert len(cuts) == 20
    assert all((np.diff(one.x) == 1).all() for one in cuts)


@pytest.mark.parametrize("rate_hz", [100, 128, 131, 250, 500])
def test_another_rate_is_brought_to_the_models(rate_hz):
    times_s = np.arange(30 * rate_hz) / rate_hz
    cuts = cut(times_s, tone(7, times_s))
    assert np.allclose(np.diff([one.start_s for one in cuts]), 1, atol=0.011)
    for one in cuts:
        expected = tone(7, np.linspace(one.start_s, one.end_s, 520))
        assert one.end_s - one.start_s == pytest.approx(519 / 130, abs=0.006)
        assert np.abs(one.x[0] - expected)[10:-10].max() < 0.01


@pytest.mark.parametrize("window", [ECG, PIECED])
def test_a_tone_above_the_models_nyquist_frequency_does_not_alias(window):
    times_s = np.arange(5000) / 500
    cuts = cut(times_s, tone(100, times_s), window)
    assert max(np.abs(one.x[0, 20:-20]).max() for one in cuts) < 0.02


@pytest.mark.parametrize("rate_hz", [100, 128, 360, 1000])
def test_windows_with_pieces_are_resampled_alike_where_they_overlap(rate_hz):
    times_s = np.arange(12 * rate_hz) / rate_hz
    values = np.where(abs(times_s - 5.5) < 0.1, np.nan, tone(25, times_s))
    cuts = cut(times_s, values, PIECED)
    x = np.array([one.x[0] for one in cuts])
    assert len(x) > 7 and np.array_equal(x[:-1, 138:-8], x[1:, 8:-138], equal_nan=True)
    at_s = (np.array([one.start_s for one in cuts])[:, None] + np.arange(520) / 130)[:, 8:-8]
    assert np.abs(x[:, 8:-8] - tone(25, at_s))[abs(at_s - 5.5) > 0.16].max() < 0.02
    assert np.isnan(x[:, 8:-8][abs(at_s - 5.5) < 0.09]).all()
    assert {*cut(times_s, times_s * 0 + 0.3, PIECED)[0].x[0]} == {np.float32(0.3)}


@pytest.mark.parametrize("rate_hz", [10, 60])
def test_a_rate_far_too_low_gives_no_window(rate_hz):
    times_s = np.arange(30 * rate_hz) / rate_hz
    cuts = cut(times_s, tone(1, times_s))
    assert cuts
    assert all(one.x is None for one in cuts)


def test_no_window_spans_a_gap_and_the_gap_is_announced_once():
    times_s = np.r_[np.arange(1000), np.arange(1020, 2000)] / 130
    cuts = cut(times_s, times_s * 130)
    assert [one.x is None for one in cuts] == [False] * 4 + [True] + [False] * 4
    assert cuts[5].x[0, 0] == pytest.approx(1020)


def test_a_long_interval_is_no_gap_but_missing_beats_are():
    intervals_ms = np.full(40, 800.0)
    intervals_ms[5] = 6000
    times_s = intervals_ms.cumsum() / 1000
    times_s[25:] += 6
    cuts = cut(times_s, intervals_ms, Window(10, 10, 1.25, True), [Input("rr", interval_s=0.001)])
    assert [one.x is None for one in cuts] == [False, False, True, False]


def test_a_slow_channel_is_aligned_with_a_fast_one():
    fast_s, slow_s = np.arange(2600) / 130, np.arange(200) / 10
    signals = [
        RecordedTrack((1,), slow_s, tone(0.3, slow_s)[:, None]),
        RecordedTrack((0,), fast_s, tone(0.3, fast_s)[:, None]),
    ]
    cuts = list(cut_recording(ECG, [Input("fast"), Input("slow", rate_hz=10)], signals))
    assert len(cuts) == 16
    assert max(np.abs(one.x[0] - one.x[1]).max() for one in cuts) < 0.095  # half a slow sample


def test_resampling_keeps_a_flat_line_flat_and_a_hole_in_its_place():
    values = np.full((2, 100), 36.6, np.float32)
    values[1, 40:60] = np.nan
    stretched = stretch(values, 50)
    assert (stretched[0] == np.float32(36.6)).all()
    assert np.flatnonzero(np.isnan(stretched[1])).tolist() == list(range(20, 30))
