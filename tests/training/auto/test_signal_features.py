import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats

from vitalgate_edge.model.card import Input, Window
from vitalgate_training.features.bank import GAIN_FAMILIES, SignalFeatures
from vitalgate_training.features.running import run_graph


def bank_for(x, rate_hz, names=None, events=False):
    inputs = tuple(map(Input, names or [f"c{i}" for i in range(x.shape[1])]))
    return SignalFeatures(Window(x.shape[2], 1, rate_hz, events), inputs)


def features_of(values, rate_hz, events=False):
    """By name, for one window of one channel."""
    bank = bank_for(x := values[None, None], rate_hz, events=events)
    names = [name.removeprefix("c0: ") for name in bank.get_feature_names_out()]
    return pd.Series(bank.transform(x)[0], names)


def sine(hz, rate_hz, seconds):
    return np.sin(2 * np.pi * hz * np.arange(round(rate_hz * seconds)) / rate_hz)


def noise(*shape):
    return np.random.default_rng(0).normal(size=shape)


@pytest.mark.parametrize(("rate_hz", "seconds"), [(64, 4), (173.61, 23.6), (1000, 10), (250, 60)])
def test_each_sine_puts_half_its_squared_amplitude_in_its_band(rate_hz, seconds):
    mix = 7 + 3 * sine(1.5, rate_hz, seconds) + 2 * sine(6.5, rate_hz, seconds)
    found = np.exp(features_of(mix + sine(26, rate_hz, seconds), rate_hz))
    powers = found[[f"log power {band} Hz" for band in ("1-2", "5-8", "20-32")]]
    assert powers.tolist() == pytest.approx([4.5, 2, 0.5], rel=0.1)
    assert found["log freeze index"] == pytest.approx(2 / 4.5, rel=0.1)
    assert found["log share 8-13 Hz"] < 0.01


def test_band_shares_of_noise_match_scipy():
    values = noise(256).cumsum()
    hz, power = signal.periodogram(values, 64, ("tukey", 0.5))
    expected = np.trapezoid(power[(hz >= 8) & (hz <= 13)], dx=hz[1])
    found = np.exp(features_of(values, 64)["log power 8-13 Hz"]) - 1e-4 * values.var()
    assert found == pytest.approx(expected, rel=0.01)


def test_moments_match_scipy():
    values = np.exp(noise(500)) + 100
    found = features_of(values, 50)
    assert np.exp(found["log spread"]) == pytest.approx(values.std(), rel=1e-4)
    assert np.sinh(found["skewness"]) == pytest.approx(stats.skew(values), rel=1e-4)
    kurtosis = stats.kurtosis(values, fisher=False)
    assert np.exp(found["log kurtosis"]) - 0.1 == pytest.approx(kurtosis, rel=1e-4)


@pytest.mark.parametrize(("rate_hz", "period_s"), [(50, 0.7), (50, 1.6), (300, 1.1)])
def test_the_period_is_the_stride_and_jitter_makes_it_irregular(rate_hz, period_s):
    phase = 2 * np.pi * np.arange(10 * rate_hz) / rate_hz / period_s
    steady, jittery = (
        features_of(signal.square(phase + wobble * sine(0.37, rate_hz, 10), 0.6), rate_hz)
        for wobble in (0, 1)
    )
    assert np.exp(steady["log period, s"]) == pytest.approx(period_s, rel=0.03)
    assert jittery["log irregularity"] > steady["log irregularity"] + 1


def test_the_envelope_finds_the_rate_of_brief_beats():
    beats = np.zeros(3600)
    beats[::288] = 1
    assert np.exp(features_of(beats, 360)["envelope log period, s"]) == pytest.approx(0.8, rel=0.03)


def test_heart_rate_variability_matches_its_definition():
    rr_ms = 800 + 60 * noise(64)
    found, rms = features_of(rr_ms, 1.25, events=True), np.sqrt(np.mean(rr_ms**2))
    rmssd = np.sqrt(np.mean(np.diff(rr_ms) ** 2))
    assert np.exp(found["log RMSSD at lag 1"]) == pytest.approx(rmssd / rms, rel=1e-3)
    assert np.exp(found["log coefficient of variation"]) == pytest.approx(rr_ms.std() / rms, 1e-3)


def test_entropy_tells_a_random_rhythm_from_an_alternating_one():
    random, bigeminy = (
        features_of(800 + 150 * swings, 1.25, events=True)["entropy after 1 within 3%"]
        for swings in (noise(64), (-1.0) ** np.arange(64))
    )
    assert bigeminy == pytest.approx(0, abs=0.05)
    assert random > 1.5


def test_only_level_and_power_depend_on_gain_and_offset():
    x = noise(3, 2, 700).cumsum(2)
    bank = bank_for(x, 100)
    change = np.abs(bank.transform(x * [[1e-6], [40]] + [[0], [900]]) - bank.transform(x)).max(0)
    has_gain = np.array([feature.family in GAIN_FAMILIES for feature in bank.describe()])
    assert change[~has_gain].max() < 1e-3 < change[has_gain].min()


def test_a_sensors_spectrum_is_the_same_however_it_is_turned():
    x = noise(3, 3, 256).cumsum(2)
    bank = bank_for(x, 64, ["acc_x", "acc_y", "acc_z"])
    turned = stats.special_ortho_group.rvs(3, random_state=0) @ x
    change = np.abs(bank.transform(turned) - bank.transform(x)).max(0)
    families = np.array([feature.family for feature in bank.describe()])
    assert change[families == "sensor"].max() < 1e-3 < change[families == "spectrum"].max()


@pytest.mark.parametrize(
    ("channels", "samples", "rate_hz", "events"),
    [
        (1, 2, 1, False),
        (1, 2, 1, True),
        (2, 3, 0.01, False),
        (64, 16, 160, False),
        (2, 17, 1, True),
        (1, 513, 25, False),
        (3, 10_007, 44_100, False),
        (1, 30_000, 250, False),
        (1, 1000, 1.2, True),
    ],
)
def test_any_window_gives_finite_features_whatever_the_batch(channels, samples, rate_hz, events):
    x = 1000 + noise(5, channels, samples).cumsum(2)
    x[1], x[2, 0], x[3, :, ::3], x[4] = 36.6, np.nan, np.nan, 0
    bank = bank_for(x, rate_hz, events=events)
    together = bank.transform(x)
    assert together.shape == (5, len(set(bank.get_feature_names_out())))
    assert np.isfinite(together).all()
    np.testing.assert_allclose(bank.transform(x[3:4]), together[3:4], atol=1e-4)


def test_families_outside_the_support_are_not_computed():
    bank = bank_for(x := noise(2, 2, 256), 64)
    support = np.array([feature.family == "rhythm" for feature in bank.describe()])
    found = run_graph(lambda x: bank.to_graph(x, support), x)
    np.testing.assert_allclose(found, bank.transform(x) * support, atol=1e-6)


def with_holes(values, every, length):
    return np.where(np.arange(len(values)) % every < every - length, values, np.nan)


@pytest.mark.parametrize(("every", "length"), [(61, 4), (200, 16)])
def test_holes_neither_shift_a_spectrum_nor_roughen_a_signal(every, length):
    walking = 1000 + 300 * sine(1.5, 64, 4) + 60 * sine(5.5, 64, 4)
    whole, holed = (features_of(x, 64) for x in (walking, with_holes(walking, every, length)))
    names = ["log spread", "log power 1-2 Hz", "log period, s", "log size of 1-sample steps"]
    assert holed[names].tolist() == pytest.approx(whole[names].tolist(), abs=0.15)
    assert holed["log freeze index"] == pytest.approx(whole["log freeze index"], abs=0.5)


def test_beats_on_two_sides_of_a_hole_are_never_neighbours():
    # Joined up, or filled with the mean, the two steady rhythms would show a jump.
    rr_ms = np.array([600] * 30 + [np.nan] * 4 + [1000] * 30)
    found = features_of(rr_ms, 1.25, events=True)
    assert np.exp(found["log RMSSD at lag 1"]) < 0.002
    assert found["share matching at lag 1 within 1%"] == pytest.approx(1)


def test_lost_beats_do_not_make_fibrillation_look_steadier():
    rr_ms = 800 + 150 * noise(640)
    whole, holed = (features_of(x, 1.25, events=True) for x in (rr_ms, with_holes(rr_ms, 10, 2)))
    names = ["log RMSSD at lag 1", "share matching at lag 1 within 9%", "entropy after 1 within 9%"]
    assert holed[names].tolist() == pytest.approx(whole[names].tolist(), abs=0.06)


@pytest.mark.parametrize("interval_ms", [600, 1200])
def test_a_window_cut_by_time_shows_breathing_in_its_band_at_any_heart_rate(interval_ms):
    """Simulated: a minute of beats that swing at 0.2 Hz, and then padding."""
    times_s = np.arange(0, 60, interval_ms / 1000)
    x = np.full((1, 1, 180), np.nan, np.float32)
    x[..., : len(times_s)] = interval_ms + 30 * np.sin(2 * np.pi * 0.2 * times_s)
    bank = SignalFeatures(Window(180, 180, 3, events=True, timed=True), (Input("rr_ms"),))
    found = dict(zip(bank.get_feature_names_out(), bank.transform(x)[0], strict=True))
    assert np.exp(found["rr_ms: log share 0.15-0.25 Hz"]) > 0.7
