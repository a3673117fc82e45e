"""Simulated values in the shapes that devices and their programs save."""

import json

import edfio
import numpy as np
import pandas as pd
import pytest
import scipy.io
import wfdb

from vitalgate_edge.errors import UserError
from vitalgate_edge.model.card import Input, Window
from vitalgate_training.datasets.loading import load_for_model
from vitalgate_training.datasets.timing import mean_rate_hz

X = np.random.default_rng(0).normal(0, 30, 200).round(3)
APPLE = """Name,Test Person
Date of Birth,"Jan 1, 1970"
Symptoms,
Software Version,1.90
Device,"Watch6,1"
Sample Rate,50 hertz


Lead,Lead I
Unit,µV

"""
ACTIGRAPH = """--- Data File Created By ActiGraph date format dd/MM/yyyy at 50 Hz  Filter Normal ---
Start Time 10:00:00
Start Date 04/03/2024
Epoch Period (hh:mm:ss) 00:00:00
Current Battery Voltage: 4,01     Mode = 12
--------------------------------------------------
"""
OPENBCI = "%OpenBCI Raw EEG Data\n%Low pass = 30 Hz\n%Sample Rate = 50 Hz\n"


def lines(form):
    return "".join(
        form.format(x=x, n=n, t=f"10:00:{n / 50:06.3f}", comma=str(x).replace(".", ",")) + "\n"
        for n, x in enumerate(X)
    )


MUSE = "TimeStamp,RAW,Battery,Elements\n" + lines("2024-03-14 {t},{x},70")
# For each: the text, the options that it needs, and the first channel's name and unit.
EXPORTS = {
    "apple": (APPLE + lines("{x}"), {}, "signal", "µV"),
    "apple, commas": (APPLE.replace("Unit", "Einheit") + lines("{comma}"), {}, "signal", "µV"),
    "apple, quoted": (APPLE + lines('"{comma}"'), {}, "signal", "µV"),
    "actigraph": (ACTIGRAPH + "Timestamp,X\n" + lines("04/03/2024 {t},{x}"), {}, "X", None),
    "actigraph, bare": (ACTIGRAPH + lines("{x},1,2"), {}, "column_1", None),
    "facts above": ("Device,A1\nSubject,S1\n\nt,ecg\n" + lines("{t},{x}"), {}, "ecg", None),
    "openbci": (OPENBCI + "Sample Index, EXG 0\n" + lines("{n}.0, {x}"), {}, "EXG 0", None),
    "muse": (MUSE.replace("70\n", "70\n2024-03-14 10:00:00.000,,,/blink\n", 1), {}, "RAW", None),
    "fitbit": (
        "Id,Time,Value\n" + lines("20224,4/13/2016 {t} AM,{x}"),
        {"subject": "Id"},
        "Value",
        None,
    ),
    "arduino": ("10:00:00.000 -> Ready\n" + lines("{t} -> {x}"), {}, "signal", None),
    "arduino, tabs": (lines("{t} -> {x}\t1\t2"), {}, "column_2", None),
    "arduino plotter": (lines("{t} -> ax:{x},ay:1"), {}, "ax", None),
    "wisdm": (lines("33,Walking,{t},{x};"), {"names": "subject,label,time,x"}, "x", None),
    "decimal commas": (lines("{comma}"), {"rate": 50}, "signal", None),
    "named commas": ("ecg\n" + lines("{comma}"), {"rate": 50}, "ecg", None),
    "unit in the name": ("time,ecg [uV]\n" + lines("{t},{x}"), {}, "ecg [uV]", "uV"),
    "unit under one": ("ecg\nmV\n" + lines("{x}"), {"rate": 50}, "ecg", "mV"),
    "unit under two": ("t,acc\n,[m/(s^2)]\n" + lines("{t},{x}"), {}, "acc", "m/(s^2)"),
}


@pytest.mark.parametrize("export", EXPORTS)
def test_exports(write, read_group, export):
    text, options, name, unit = EXPORTS[export]
    group = read_group(write(text), **options)
    assert (group.names[0], group.units[0], mean_rate_hz(group)) == (name, unit, 50)
    np.testing.assert_array_equal(group.values[:, 0], np.float32(X))


def test_two_columns_of_whole_numbers_stay_two(write, read_group):
    path = write("".join(f"{500 + n},{600 - n % 9}\n" for n in range(0, 99, 3)))
    assert read_group(path, rate=1).values[0].tolist() == [500, 600]
    assert read_group(path, rate=1, decimal=",").values[0].tolist() == [np.float32(500.6)]


def test_a_channel_of_spoilt_numbers_is_not_dropped(write, read_group):
    with pytest.raises(UserError, match="line 2, column 'y'"):
        read_group(write("time,x,y\n" + lines("{t},1,{x} g")))


@pytest.mark.parametrize("start", ["2024-03-14 10:00:00", "Ward 3 export\n\n1710410400.0"])
def test_empatica_with_a_date_or_a_title(write, read_group, start):
    group = read_group(write(f"{start}\n64.0\n" + lines("{x}"), "S1/BVP.csv").parent)
    np.testing.assert_array_equal(group.values[:, 0], np.float32(X))
    assert (group.names, group.rate_hz, group.times_s[0]) == (("bvp",), 64, 1_710_410_400)


def test_json_may_have_pythons_nan(write, load):
    rows = [{"x": x, "label": label} for x, label in zip([1.5, np.nan, 2], "aab", strict=True)]
    np.testing.assert_array_equal(load(write(json.dumps(rows), "t.json")).x.T, [[1.5, np.nan, 2]])


def test_json_records(write, read_group):
    records = [{"dateTime": f"03/14/24 10:00:0{n}", "value": {"bpm": 70 + n}} for n in range(9)]
    for text in (json.dumps(records), "\n".join(map(json.dumps, records))):
        group = read_group(write(text, "heart_rate.json"))
        assert (group.names, group.values[-1, 0], np.ptp(group.times_s)) == (("value.bpm",), 78, 8)


@pytest.mark.parametrize(
    ("variables", "ecg", "resp"),
    [
        ({"resp": {"v": X[:50], "fs": 25}, "ecg": {"v": X, "fs": 130}}, "ecg.v", "resp.v"),
        ({"ecg": {"v": X, "rate": 130}, "resp": {"v": X, "rate": 25}}, "ecg.v", "resp.v"),
        ({"fs_resp": 25, "resp": X[:50], "ecg": X, "ecgFs": 130}, "ecg", "resp"),
        (
            {
                "heart_rate": 70,
                "fs_old": 500,
                "resp_fs": 25,
                "hdr": {"fs": 130},
                "ecg": X,
                "resp": X,
            },
            "ecg",
            "resp",
        ),
    ],
)
def test_each_signal_of_a_mat_file_has_its_own_rate(variables, ecg, resp, tmp_path, read_group):
    scipy.io.savemat(path := tmp_path / "r.mat", variables)
    groups = read_group(path), read_group(path, sheet=resp)
    assert [(each.names, each.rate_hz) for each in groups] == [((ecg,), 130), ((resp,), 25)]


def test_a_signal_is_not_given_the_rate_of_another(tmp_path, read_group):
    scipy.io.savemat(path := tmp_path / "r.mat", {"resp": {"v": X[:50], "fs": 25}, "ecg": X})
    with pytest.raises(UserError, match="--rate"):
        read_group(path)


def test_mat(tmp_path, read_group, load):
    scipy.io.savemat(
        path := tmp_path / "r.mat", {"rec": {"sig": [X, -X], "fs": 50}, "z": [1, 2, 3]}
    )
    group = read_group(path)
    assert (group.names, group.rate_hz) == (("rec.sig_1", "rec.sig_2"), 50)
    np.testing.assert_array_equal(group.values[:, 1], np.float32(-X))
    scipy.io.savemat(path, {"X": X.reshape(10, 20), "Y": np.arange(10) % 2})
    assert load(path, target="Y").x.shape == (10, 20)
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(UserError, match="as a MAT file"):
        load(path)
    path.write_bytes(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM".ljust(400, b"\0"))
    with pytest.raises(UserError, match="-v7"):
        load(path)


def test_sensors_that_share_a_file_keep_their_own_rates(write, read_all):
    fast = pd.DataFrame({"time": np.arange(200) / 50, "a": X}).drop(range(90, 95))
    slow = pd.DataFrame({"time": np.arange(160) / 40 + 0.001, "b": X[:160]})
    slowest = pd.DataFrame({"time": np.arange(4.0), "c": X[:4]})
    table = pd.concat([fast, slow]).merge(slowest, how="outer").sort_values("time")
    (recording,) = read_all(write(table.to_csv(index=False)))
    found = {group.names: len(group.times_s) for group in recording.groups}
    assert found == {("a",): 195, ("b",): 160, ("c",): 4}
    fast.loc[[7, 20, 21], "a"] = np.nan
    (recording,) = read_all(write(fast.to_csv(index=False)))
    assert np.isnan(recording.groups[0].values).sum() == 3


@pytest.mark.parametrize(
    ("count", "change_bytes", "seconds"),
    [(b"-1", 0, 4), (b"9", 0, 4), (b"4", -10, 3), (b"-1", -10, 3), (b"4", 500, 4)],
)
def test_edf_with_a_wrong_count_or_size(tmp_path, read_all, count, change_bytes, seconds):
    note = edfio.EdfAnnotation(0, 1, "Augen geXffnet")
    content = edfio.Edf([edfio.EdfSignal(X, 50, label="eeg")], annotations=[note]).to_bytes()
    content = (content[:236] + count.ljust(8) + content[244:]).replace(b"geX", b"ge\xf6")
    (path := tmp_path / "r.edf").write_bytes((content + bytes(500))[: len(content) + change_bytes])
    (recording,) = read_all(path)
    np.testing.assert_allclose(recording.groups[0].values[:, 0], X[: 50 * seconds], atol=0.01)
    assert recording.episodes.labels.names == ("Augen geöffnet",)


def test_edf_with_breaks_is_refused(tmp_path, read_all):
    content = edfio.Edf([edfio.EdfSignal(X, 50)], annotations=[]).to_bytes()
    (path := tmp_path / "r.edf").write_bytes(content.replace(b"+3\x14\x14", b"+9\x14\x14"))
    with pytest.raises(UserError, match="breaks in time"):
        read_all(path)


def test_a_folder_of_multi_segment_wfdb(write, read_all, tmp_path):
    for number, part in enumerate((X[:120], X[120:]), 1):
        wfdb.wrsamp(f"r_{number}", 50, ["mV"], ["ECG"], part[:, None], write_dir=str(tmp_path))
    write("r/2 1 50 200\nr_1 120\nr_2 80\n", "r.hea")
    (recording,) = read_all(tmp_path)
    assert (recording.name, recording.groups[0].units) == ("r", ("mV",))
    np.testing.assert_allclose(recording.groups[0].values[:, 0], X, atol=0.01)


def test_units_are_converted_or_refused(write, card_for):
    path = write("time,ecg [uV],other\n" + lines("{t},{x},1"))
    found = load_for_model(path, card_for([Input("ECG", "mV")], Window(200, 200, 50)))
    np.testing.assert_allclose(found.x[0, 0], X / 1000, rtol=1e-6)
    table = write("Glucose (mmol/L),weight (g)\n5,70000\n")
    assert load_for_model(table, card_for([Input("weight", "kg")])).x.tolist() == [[70]]
    with pytest.raises(UserError, match="in mmol/L, and the model in mg/dL"):
        load_for_model(table, card_for([Input("glucose", "mg/dL")]))


def test_a_lone_channel_feeds_a_lone_input(write, card_for):
    card = card_for([Input("ecg", "mV")], Window(100, 100, 50))
    found = load_for_model(write(APPLE + lines("{x}")), card)
    np.testing.assert_allclose(found.x.ravel(), X / 1000, rtol=1e-6)
    with pytest.raises(UserError, match="no column 'ecg'"):
        load_for_model(write("time,a,b\n" + lines("{t},{x},1")), card)
