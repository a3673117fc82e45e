"""Simulated values, in the shapes that wearables and their apps save."""

import io
import json
import zipfile
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest

from vitalgate_edge.errors import UserError
from vitalgate_training import predict

RR_MS = (900 + 40 * np.sin(np.arange(130))).round()
START_S = 1_773_527_400
HRM = "[Params]\nVersion=106\nDate=20260314\nStartTime=22:30:00.0\nInterval={}\n\n[HRData]\n{}"


def lines(values):
    return "".join(f"{value}\n" for value in values)


def recorder(kind, messages):
    about = {"deviceId": "AB12CD34", "recordingName": "trial", "dataType": kind}
    return lines(json.dumps({"phoneTimestamp": t, **about, "data": d}) for t, d in messages)


def zipped(files):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return content.getvalue()


def saved(save, *arrays, **named):
    save(content := io.BytesIO(), *arrays, **named)
    return content.getvalue()


PAIRS = zip(1000 * START_S + RR_MS.cumsum()[1::2], RR_MS.reshape(-1, 2).tolist(), strict=True)
BEATS = {
    "rr.txt": lines(RR_MS / 1000),
    "named.csv": "rr_s\n" + lines(RR_MS / 1000),
    "timed.csv": "time,rr\n" + lines(map("{},{}".format, RR_MS.cumsum() / 1000, RR_MS / 1000)),
    "night.hrm": HRM.format(238, lines(RR_MS.astype(int))),
    "HR.jsonl": recorder("HR", ((t, [{"hr": 66, "rrsMs": pair}]) for t, pair in PAIRS)),
    "rr.npy": saved(np.save, RR_MS),
    "rr.npz": saved(np.savez_compressed, rr_ms=RR_MS, age=61),
    "rr.zip": zipped({"a/rr.txt": lines(RR_MS), "README": "", "__MACOSX/a/._rr.txt": "x"}),
}


@pytest.mark.parametrize("name", BEATS)
def test_every_form_of_the_same_beats_gets_the_same_answers(name, write):
    clean = predict("builtin:af-rr", write("rr_ms\n" + lines(RR_MS)))
    found = predict("builtin:af-rr", write(BEATS[name], name))
    same = ["status", "p_atrial_fibrillation", "heart_rate_bpm"]
    pd.testing.assert_frame_equal(found[same], clean[same], rtol=1e-3)
    np.testing.assert_allclose(found.time.diff(), clean.time.diff(), atol=1e-3)
    assert clean.heart_rate_bpm.round().tolist() == [67] * 3


@pytest.mark.parametrize("name", ["night.hrm", "HR.jsonl", "rr.npy", "rr.npz", "rr.zip"])
def test_a_damaged_file_is_read_or_refused_with_a_message(name, write, read_all):
    random, whole = np.random.default_rng(0), BEATS[name]
    for trial in range(60):
        content = bytearray(whole if isinstance(whole, bytes) else whole.encode())
        at = random.integers(min(len(content), 200) if trial % 2 else len(content))
        content[at : at + random.choice([1, 9, 9999])] = random.choice([b"", b"-", b"9e99", b"\n"])
        with suppress(UserError):
            for recording in read_all(write(bytes(content), f"{trial}-{name}"), rate=1):
                assert (np.diff(recording.fastest.times_s) >= 0).all()


def test_an_hrm_file_of_rates_is_timed_by_its_interval(write, read_group):
    group = read_group(write(HRM.format(5, "61\t120\n0\t121\n63\t119\n"), "run.hrm"))
    assert (group.names, (group.times_s - START_S).tolist()) == (("heart_rate_bpm",), [5, 10, 15])
    np.testing.assert_array_equal(group.values[:, 0], [61, np.nan, 63])
    with pytest.raises(UserError, match=r"line 9.*'6x' is not a number"):
        read_group(write(HRM.format(5, "61\n6x\n"), "run.hrm"))


def test_polar_recorders_ecg_is_spaced_by_the_strap_and_dated_by_the_phone(write, read_group):
    samples = [{"timeStamp": 6 * 10**17 + n * 10**7, "voltage": n} for n in range(20)]
    messages = [(1000 * START_S + 390, samples[:10]), (1000 * START_S + 190 + 250, samples[10:])]
    group = read_group(write(text := recorder("ECG", messages), "ECG.jsonl"))
    assert (group.names, group.units, group.values[-1, 0]) == (("ecg",), ("uV",), 19)
    np.testing.assert_allclose(group.times_s - START_S, 0.25 + np.arange(20) / 100, atol=1e-6)
    for broken, cause in [(text[:-9], "line 2"), (text.replace("ECG", "PPG"), "Recorder's PPG")]:
        with pytest.raises(UserError, match=cause):
            read_group(write(broken, "ECG.jsonl"))


@pytest.mark.parametrize(
    ("top", "between", "names"),
    [
        ("# Simple Text Format\n# Labels:= x\ty\n", "\t", ("x", "y")),
        ("# x y\n", " ", ("x", "y")),
        ("# X,Y\n", ",", ("X", "Y")),
        ("# of steps,y\n", ",", ("# of steps", "y")),
        ("# Second Trial\n", " ", ("column_1", "column_2")),
    ],
)
def test_names_in_a_comment(top, between, names, write, read_group):
    group = read_group(write(top + f"0.5{between}2.5\n" * 9), rate=10)
    assert (group.names, len(group.values)) == (names, 9)


def test_a_clock_is_read_in_the_only_unit_that_fits(write, read_group):
    def clock(ticks_a_second, step):
        return write(
            "time,a\n" + lines(f"{START_S * ticks_a_second + n * step},1" for n in range(50))
        )

    for ticks in (10**3, 10**6, 10**9):
        times_s = read_group(clock(ticks, ticks // 250)).times_s
        np.testing.assert_allclose(times_s - START_S, np.arange(50) / 250, atol=1e-6)
    with pytest.raises(UserError, match="--clock-unit"):  # 1 Hz in ms, or 1 kHz in us
        read_group(clock(1000, 1000))


def test_an_oximeters_marks_are_missing_and_a_stopped_heart_is_not(write, read_group):
    rows = ["97,61,255"] * 40 + ["255,65535,255", "127,255,0", "0,0,0", "96,0,0"]
    group = read_group(write("SpO2(%),Pulse Rate(bpm),Motion\n" + lines(rows)), rate=1)
    np.testing.assert_array_equal(group.values[40:, :2], [[np.nan] * 2] * 3 + [[96, 0]])
    assert not np.isnan(group.values[:, 2]).any()


def test_an_archive_is_read_as_its_folder_and_nothing_leaves_it(write, read_all, recording_csv):
    files = {f"study/{name}.csv": recording_csv(np.arange(9)) for name in ("p", "q")}
    path = write(zipped(files | {"study/index.csv": "file,subject\np.csv,1\nq.csv,2\n"}), "s.zip")
    assert [(one.name, one.subject) for one in read_all(path)] == [("p", "1"), ("q", "2")]
    path = write(zipped({"../../out.csv": files["study/p.csv"]}), "deep/s.zip")
    assert [one.name for one in read_all(path)] == ["out"]
    assert [one.name for one in read_all(path.parent)] == ["s"]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.h5", b"\x89HDF\r\n\x1a\n\0", "is HDF5, which vitalgate does not read"),
        ("a.csv", b"\x0e\x10\0\0\0\0\0\0.FIT\0", "Garmin's FIT"),
        ("a.acq", b"\0\0\x81\x8d\0", "a binary .acq file"),
        ("a.csv", zipped({"a": "1"}), "a zip archive"),
        ("a.zip", zipped({"a": "1"})[:-9], "as a zip archive"),
        ("a.npy", saved(np.save, np.array([{}])), "could run code"),
    ],
    ids=["hdf5", "fit", "acq", "zip as csv", "cut zip", "pickle"],  # a zip's bytes hold the time
)
def test_a_format_that_is_not_read_is_named(name, content, cause, write, read_all):
    with pytest.raises(UserError, match=cause) as refusal:
        read_all(write(content, name))
    assert "--encoding" not in str(refusal.value)


def test_label_is_not_taken_for_labels(vitalgate, capsys):
    with pytest.raises(SystemExit):
        vitalgate("train", "a.csv", "-o", "m.onnx", "--label", "outcome")
    assert "--target for a column" in capsys.readouterr().err
