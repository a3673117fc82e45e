import io

import numpy as np
import pandas as pd
import pytest
import wfdb

from tests.benchmarks.peers.beats import BEAT_SYMBOLS, count
from tests.support.hearts import beat_times, waveform
from vitalgate_edge.errors import UserError
from vitalgate_training.features.beats.channels import kinds_of
from vitalgate_training.features.beats.finding import find_beats
from vitalgate_training.features.beats.kinds import ECG, KINDS
from vitalgate_training.readers.names import Names


def inner(times_s, seconds):
    return times_s[(times_s > 1) & (times_s < seconds - 1)]


def assert_same_beats(found_s, true_s, seconds, within_s):
    true_s = inner(true_s, seconds)
    found_s = found_s[(found_s > true_s[0] - 0.1) & (found_s < true_s[-1] + 0.1)]
    assert len(found_s) == len(true_s)
    assert np.abs(np.diff(found_s) - np.diff(true_s)).max() < within_s


@pytest.mark.parametrize(
    ("kind", "rate_hz"),
    [
        *(("ecg", hz) for hz in (100, 130, 173.61, 512, 1000)),
        *(("ppg", hz) for hz in (25, 64, 135)),
    ],
)
@pytest.mark.parametrize(("bpm", "scatter"), [(42, 0.02), (95, 0.15), (165, 0.01)])
def test_every_beat_is_found_at_any_rate(kind, rate_hz, bpm, scatter):
    true_s = beat_times(45, bpm, scatter)
    found = find_beats(waveform(kind, true_s, 45, rate_hz), rate_hz, KINDS[kind])
    sure_s = found.places[found.confidences > 0.6] / rate_hz
    assert_same_beats(sure_s, true_s, 45, 0.012 if kind == "ecg" else 0.04)


@pytest.mark.parametrize(("gain", "offset"), [(-1, 0), (1e-6, 0), (3000, 8e6)])
def test_polarity_gain_and_offset_change_nothing(gain, offset):
    ecg = waveform("ecg", beat_times(20), 20, 250)
    changed = find_beats(ecg * gain + offset, 250, ECG).places
    assert changed == pytest.approx(find_beats(ecg, 250, ECG).places, abs=0.1)


@pytest.mark.parametrize(("rate_hz", "mains_hz"), [(130, 50), (130, 60), (500, 50)])
def test_hum_as_large_as_the_beats_hides_none(rate_hz, mains_hz):
    true_s = beat_times(20)
    hum = np.sin(2 * np.pi * mains_hz * np.arange(20 * rate_hz) / rate_hz)
    found = find_beats(waveform("ecg", true_s, 20, rate_hz) + hum, rate_hz, ECG)
    assert_same_beats(found.places / rate_hz, true_s, 20, 0.012)


@pytest.mark.parametrize("kind", KINDS)
def test_a_hole_gets_no_beat_and_no_interval_crosses_it(kind):
    true_s, holes_s = beat_times(25), [(4, 4.3), (9, 12), (17.1, 17.9)]
    samples = waveform(kind, true_s, 25, 200)
    for start_s, end_s in holes_s:
        samples[int(start_s * 200) : int(end_s * 200)] = np.nan
    found = find_beats(samples, 200, KINDS[kind])
    found_s = found.places / 200
    assert np.abs(found_s[:, None] - true_s).min(1).max() < 0.08
    assert not np.isnan(samples[found.places.astype(int)]).any()
    after_holes = np.searchsorted(found_s, [end_s for _, end_s in holes_s])
    assert np.flatnonzero(~found.unbroken).tolist() == [0, *after_holes]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("samples", [np.zeros(3000), np.full(3000, np.nan), np.ones(1)])
def test_nothing_gives_no_beats(kind, samples):
    assert not len(find_beats(samples, 200, KINDS[kind]).places)


def test_a_holter_record_that_the_detector_never_saw(data):
    record = str(data / "recordings/mitdb/228")
    ecg = wfdb.read_record(record, layout="uniform").signals.values[:, 0]
    marks = wfdb.read_annotations(record, annotator="atr")
    true_s = marks.sample[np.isin(marks.symbol, BEAT_SYMBOLS)] / 360
    beats, missed, false = count(find_beats(ecg, 360, ECG).places / 360, true_s, 1805, "ecg")
    assert missed + false < 0.01 * beats


@pytest.mark.parametrize(
    ("channels", "settings", "expected"),
    [
        ("ECG,ecg_uV,EKG2,MLII,Lead II,aVF", [], "ecg,ecg,ecg,ecg,ecg,ecg"),
        ("ppg2,BVP,Pleth,ppg_green,ppg_hr,acc_x", [], "ppg,ppg,ppg,ppg,,"),
        ("V1 mV,II uV,V1,left-foot mV", [], "ecg,ecg,,"),
        ("ppg,acc_x", ["ppg"], "ppg,"),
        ("ch1,pleth", ["ECG"], "ecg,ppg"),
        ("ecg,ppg", ["none"], ","),
        ("ecg,green,red", ["green=ppg", "none"], ",ppg,"),
    ],
)
def test_names_units_and_the_option_say_what_a_channel_is(channels, settings, expected):
    parts = [c.split(" ") if c.endswith((" mV", " uV")) else (c, None) for c in channels.split(",")]
    names, units = zip(*parts, strict=True)
    kinds = kinds_of(Names(names, "data"), units, settings)
    assert ",".join(kinds[i][0].name if i in kinds else "" for i in range(len(names))) == expected


@pytest.mark.parametrize(("setting", "problem"), [("eeg", "takes ecg"), ("b=ecg", "no column 'b'")])
def test_a_wrong_signal_option_is_named(setting, problem):
    with pytest.raises(UserError, match=problem):
        kinds_of(Names(["a"], "data"), [None], [setting])


def test_the_command_times_beats_by_the_files_clock_across_gaps(vitalgate, tmp_path):
    true_s, times_s = beat_times(200), np.arange(200 * 130) / 130
    kept = ~((times_s > 50) & (times_s < 51.5) | (times_s > 90) & (times_s < 120))
    rows = pd.DataFrame({"time": times_s + 1.7e9, "strap": waveform("ecg", true_s, 200, 130)})
    rows[kept].to_csv(tmp_path / "=walk.csv", index=False, float_format="%.3f")
    status, out, _ = vitalgate("beats", tmp_path / "=walk.csv", "--signal", "ecg")
    beats = pd.read_csv(io.StringIO(out))
    assert status == 0 and set(beats["recording"]) == {"'=walk"}
    seen_s = inner(true_s, 200)[np.interp(inner(true_s, 200), times_s, kept) == 1]
    assert_same_beats(beats["time"].to_numpy() - 1.7e9, seen_s, 200, 0.012)
    assert beats["rr_ms"].isna().sum() == 3 and beats["rr_ms"].dropna().between(790, 930).all()
    assert beats["confidence"].median() > 0.95


@pytest.mark.parametrize(
    ("name", "rate_hz", "problem"),
    [("strap", 130, "give --signal"), ("ecg", 50, "at least 100 Hz"), ("ecg", 1e5, "at most")],
)
def test_the_command_says_why_it_cannot_look(vitalgate, tmp_path, name, rate_hz, problem):
    rows = pd.DataFrame({"time": np.arange(500) / rate_hz, name: np.arange(500) % 7})
    rows.to_csv(tmp_path / "a.csv", index=False)
    status, out, err = vitalgate("beats", tmp_path / "a.csv")
    assert status and not out and problem in err
