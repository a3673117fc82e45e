"""`builtin:ecg`, through `predict` and `beats`."""

import numpy as np
import pytest
import wfdb

from tests.benchmarks.monitor import alarms, answers, beats, starts, with_loss
from tests.benchmarks.peers.rhythms import marked_beats, paired
from tests.support.hearts import beat_times, waveform
from vitalgate_edge.model import Model

HZ = 130


def without_beats(start_s, length_s, bpm=75):
    """A minute and a half of simulated ECG, with one gap of exactly this length between beats."""
    before_s = np.arange(start_s, 0, -60 / bpm)[::-1]
    return waveform("ecg", np.r_[before_s, np.arange(start_s + length_s, 91, 60 / bpm)], 90, HZ)


def lead(data, record, start_s, end_s):
    read = wfdb.read_record(data / "recordings" / record, layout="uniform")
    rate_hz = read.metadata.fs
    return read.signals.values[round(start_s * rate_hz) : round(end_s * rate_hz), 0], rate_hz


@pytest.mark.parametrize(
    ("bpm", "expected"), [(34, ["bradycardia"]), (50, []), (170, ["tachycardia"])]
)
@pytest.mark.parametrize(("rate_hz", "gain"), [(100, -1), (500, 1)])
def test_a_rate_is_given_and_alarms_only_when_extreme(bpm, expected, rate_hz, gain):
    rows = answers(gain * waveform("ecg", beat_times(40, bpm), 40, rate_hz), rate_hz)
    assert rows["heart_rate_bpm"].to_numpy() == pytest.approx(bpm, rel=0.03)
    assert set(rows["label"]) == {"not_atrial_fibrillation"}
    assert rows["alarms"].dropna().unique().tolist() == expected


@pytest.mark.parametrize("is_flat", [False, True])
def test_a_heart_that_stops_gives_one_alarm_within_seconds_and_it_stays_on(is_flat):
    ecg = without_beats(30, 100)
    if is_flat:
        ecg[round(30.5 * HZ) :] = ecg[round(30.5 * HZ)]
    rows = answers(ecg, HZ)
    on = rows.dropna(subset="alarms")
    assert 33.8 < on["time"].min() < 37 and set(on["alarms"][on["time"] < 70]) == {"asystole"}
    assert on["alarms"].str.startswith("asystole").all()
    assert on.index.tolist() == rows.index[on.index[0] :].tolist()
    later = rows[rows["time"] > 40]
    assert set(later["label"]) <= {"no_beats", "unknown"} and later["heart_rate_bpm"].isna().all()


def test_the_gravest_alarms_are_urgent_and_asystole_admits_a_loose_lead():
    rules = Model.load("builtin:ecg").card.alarms
    assert rules["asystole"].priority == rules["ventricular_fibrillation"].priority == "high"
    assert "lead" in rules["asystole"].note


@pytest.mark.parametrize(
    ("length_s", "expected"), [(2.6, {}), (3.4, {"pause": 1}), (6, {"asystole": 1})]
)
def test_a_pause_is_measured_once_and_raises_one_alarm(length_s, expected):
    ecg = without_beats(31.3, length_s)
    rows = answers(ecg, HZ)
    assert rows["pause_s"][rows["pause_s"] > 0].tolist() == pytest.approx([length_s], abs=0.1)
    assert starts(alarms(ecg, HZ)).to_dict() == expected


@pytest.mark.parametrize("model", ["ecg", "af-ecg"])
def test_a_long_pause_does_not_leave_the_rate_as_it_was(model):
    rows = answers(without_beats(31.3, 6), HZ, Model.load(f"builtin:{model}"))
    assert not (rows["heart_rate_bpm"][rows["time"].between(37, 45)] > 68).any()
    assert rows["heart_rate_bpm"].iloc[-1] == pytest.approx(75, abs=1)


def test_a_hole_is_never_a_pause():
    ecg = with_loss(waveform("ecg", beat_times(120, 48), 120, HZ), HZ)
    ecg[30 * HZ : 35 * HZ] = ecg[60 * HZ : 80 * HZ] = np.nan
    rows = answers(ecg, HZ)
    assert rows["alarm"].sum() == 0 and rows["pause_s"].max() == 0 and rows["asystole_s"].max() < 3


def test_an_arrest_alarms_even_if_holes_break_up_its_first_seconds(data):
    ecg, rate_hz = lead(data, "svdb/887", 0, 30)
    quiet = np.random.default_rng(0).normal(np.median(ecg), 0.015, round(20 * rate_hz))
    for hole_s in (2.5, 5.5, 8.5):
        quiet[round(hole_s * rate_hz) : round((hole_s + 0.5) * rate_hz)] = np.nan
    assert starts(alarms(np.r_[ecg, quiet], rate_hz))["asystole"] == 1


def test_a_tall_narrow_t_wave_is_no_beat():
    true_s, times_s = beat_times(60, 60), np.arange(60 * HZ) / HZ
    t_waves = np.exp(-0.5 * ((times_s - true_s[:, None] - 0.28) / 0.028) ** 2).sum(0)
    ecg = waveform("ecg", true_s, 60, HZ) + 2.7 * t_waves
    assert beats(ecg, HZ)["time"].to_numpy() == pytest.approx(true_s[true_s < 60], abs=0.03)
    for model in ("ecg", "af-ecg"):
        rows = answers(ecg, HZ, Model.load(f"builtin:{model}"))
        assert rows["heart_rate_bpm"].to_numpy() == pytest.approx(60, abs=1.5)


@pytest.mark.parametrize("model", ["ecg", "af-ecg"])
def test_a_square_wave_is_no_heart(model):
    rows = answers(1.0 * (np.arange(60 * HZ) % HZ < HZ / 2), HZ, Model.load(f"builtin:{model}"))
    assert set(rows["status"]) == {"poor_signal"} and rows["heart_rate_bpm"].isna().all()


def test_movement_with_a_lead_off_is_a_lost_signal(data):
    ecg, rate_hz = lead(data, "mitdb/115", 0, 100)
    ecg = np.r_[ecg[: 30 * 360], lead(data, "nstdb/em", 1500, 1570)[0] * 2]
    assert starts(alarms(ecg, rate_hz)).to_dict() == {"no_signal": 1}


def test_ventricular_fibrillation_in_someone_it_never_saw_alarms_within_ten_seconds(data):
    rows = answers(*lead(data, "vfdb/429", 1995 - 30, 1995 + 25))
    in_time = rows[rows["time"].between(38, 40)]
    assert in_time["alarms"].tolist() == ["ventricular_fibrillation"] * len(in_time) != []
    assert set(in_time["label"]) == {"ventricular_rhythm"}


def test_beats_have_kinds_and_the_windows_count_each_once(data):
    ecg, rate_hz = lead(data, "svdb/887", 0, 1200)
    found, rows = beats(ecg, rate_hz), answers(ecg, rate_hz)
    marked = marked_beats(data / "recordings/svdb", "887", rate_hz).query("time < 1199")
    both = paired(marked, found)
    assert (
        (both["kind_x"] == both["kind_y"])
        .groupby(both["kind_x"])
        .mean()
        .drop("unjudged", errors="ignore")
        > 0.85
    ).all()
    counted = marked[marked["time"].between(rows["time"].min() - 4, rows["time"].max() - 2)]
    for kind in ("normal", "supraventricular", "ventricular"):
        expected = (counted["kind"] == kind).sum()
        assert expected > 10 and rows[f"{kind}_beats"].sum() == pytest.approx(expected, abs=4)


def test_a_run_is_counted_once_with_its_length(data):
    marked = marked_beats(data / "recordings/mitdb", "205", 360).query("280 < time < 310")
    is_wide = marked["kind"] == "ventricular"
    lengths = is_wide.groupby((~is_wide).cumsum()).sum()
    ecg, rate_hz = lead(data, "mitdb/205", 260, 320)
    runs = answers(ecg, rate_hz)["ventricular_run_beats"]
    assert runs[runs > 0].tolist() == pytest.approx(lengths[lengths > 2].tolist(), abs=1)
    assert starts(alarms(ecg, rate_hz)).to_dict() == {"ventricular_tachycardia": 1}


@pytest.mark.parametrize(("record", "expected"), [("mitdb/221", True), ("svdb/881", False)])
def test_atrial_fibrillation_alarms_and_frequent_early_beats_do_not(data, record, expected):
    on = alarms(*lead(data, record, 0, 300))
    assert (on["name"] == "atrial_fibrillation").any() == expected
