"""Labels where publishers put them: in files of their own, in an index, or in the paths."""

from datetime import date, time

import edfio
import numpy as np
import pytest
import wfdb

from vitalgate_edge.errors import UserError

TIMES_S = np.arange(200) / 20
START_S = 1_710_460_795  # five seconds before midnight, on 14 March 2024


@pytest.fixture
def folder(write, recording_csv, tmp_path):
    for seed, name in enumerate(["walk/S1_a_acc.csv", "walk/S2_a_acc.csv", "sit/S2_b_acc.csv"]):
        write(recording_csv(START_S + TIMES_S, seed=seed), f"set/{name}")
    return tmp_path / "set"


def spelled(dataset):
    """The first letter of each window's label, for each recording."""
    letters = dataset.labels.astype("U1")
    return {str(r): "".join(letters[dataset.recordings == r]) for r in set(dataset.recordings)}


@pytest.mark.parametrize(
    "text",
    [
        "walk/S1_a,x\nwalk/S2_a,y\nsit/S2_b,y\nsit/S9_b,z\n",
        "Diagnosis;File name\nx;S1_a_acc.csv\ny;walk\\S2_a_acc.csv\ny;S2_b_acc.CSV\n",
        "x,S1_a\ny,S2_a\ny,S2_b\n",
        "participant_id\tgroup\nS1\tx\nS2\ty\n",
    ],
)
def test_a_label_for_each_recording(write, load, folder, text):
    dataset = load(folder, window="2s", labels=write(text, "set/labels.csv"))
    assert spelled(dataset) == {"S1_a_acc": "xxxxx", "S2_a_acc": "yyyyy", "S2_b_acc": "yyyyy"}
    assert dataset.grouped_by == ("subject" if "participant" in text else "recording")


@pytest.mark.parametrize(
    "text",
    [
        "filename,start_time,end_time\nS1_a,4,8\n",
        "S1_a,4,8\n",
        "S1_a,4,8,fall\n",
        "record,onset,duration,event\nS1_a,4,4,Fall\n",
        "file,start (ms),end (ms),rater\nS1_a,4000,8000,A\n",
        "file,start_sample,end_sample\nS1_a,80,160\n",
        f"file,start,end\nS1_a,{START_S + 4},{START_S + 8}\n",
        "file,start,end\nS1_a,14/03/2024 23:59:59,15/03/2024 00:00:03\n",
        "file,start,end\nS1_a,23:59:59,00:00:03\n",
        "subject,trial,start,end\nS1,a,4,8\nS2,a,,\n",
    ],
)
def test_time_outside_marked_events_is_the_other_class(write, load, folder, text):
    options = {"labels": write(text, "falls.csv"), "files": "{subject}_{trial}_acc.csv"}
    found = spelled(load(folder, window="2s", detect="fall", **options))
    assert found["S1_a_acc"].lower() == "nnffn"
    assert found["S2_a_acc"] == found["S2_b_acc"] == "nnnnn"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,start,end\nS1_a,4,8\n", "--detect"),
        ("file,start,end,label\nS1_a,4000,8000,x\n", "no mark.*start_ms"),
        ("file,start,end,label\nS1_a,8,4,x\n", "line 2.*ends before"),
        ("start,end,label\n4,8,x\n", "which of 3 recordings"),
        ("file,label\nS1,x\na,y\n", "'S1', 'a' all fit"),
        ("file,age,site\nS1_a,4,x\n", "--target"),
    ],
)
def test_doubtful_labels_are_refused(write, load, folder, text, message):
    with pytest.raises(UserError, match=message):
        load(folder, window="2s", labels=write(text, "labels.csv"))


def test_a_file_of_marks_for_each_recording(write, load, folder, capsys):
    write("onset\tlabel\n0\tx\n4\ty\n", "set/walk/S1_a_events.tsv")
    write("y\ny\nx\nx\ny\n", "set/sit/S2_b_events.tsv")
    dataset = load(folder, window="2s", labels="*_events.tsv")
    assert spelled(dataset) == {"S1_a_acc": "xxyyy", "S2_b_acc": "yyxxy"}
    assert "5 that have no label" in capsys.readouterr().err
    with pytest.raises(UserError, match=r"5 labels without times.*\(10\)"):
        load(folder, window="1s", labels="*_events.tsv")


def test_a_name_is_no_part_of_a_longer_one(write, load, recording_csv, tmp_path):
    for name in ("walk", "walk_2"):
        write(recording_csv(TIMES_S), f"set/{name}.csv")
    labels = write("file,start,end\nwalk,0,4\n", "falls.csv")
    found = spelled(load(tmp_path / "set", window="2s", labels=labels, detect="fall"))
    assert found == {"walk": "ffnnn", "walk_2": "nnnnn"}


def test_the_paths_give_subjects_and_labels(write, load, folder):
    write("notes\nnone\n", "set/walk/S1_a_notes.csv")
    dataset = load(folder, window="2s", files="{label}/{subject}_*_ACC.csv")
    pairs = set(zip(dataset.subjects, dataset.labels, strict=True))
    assert pairs == {("S1", "walk"), ("S2", "walk"), ("S2", "sit")}
    with pytest.raises(UserError, match="--subject 'patient'"):
        load(folder, window="2s", files="{label}/{patient}_*_acc.csv")
    with pytest.raises(UserError, match="fits no file"):
        load(folder, window="2s", files="*.edf")
    with pytest.raises(UserError, match=r"S1_a_notes.*--files"):
        load(folder, window="2s")


def test_an_index_labels_only_its_spans(write, load, folder):
    rows = "walk/S1_a_acc.csv,x,0,4\nwalk/S1_a_acc.csv,y,8,10\nsit/S2_b_acc.csv,y,,\n"
    write("file,label,start_time,end_time\n" + rows, "set/index.csv")
    assert spelled(load(folder, window="2s")) == {"S1_a_acc": "xxy", "S2_b_acc": "yyyyy"}
    assert spelled(load(folder, window="2s", detect="x"))["S1_a_acc"] == "xxnnn"


def test_an_index_may_say_when_each_recording_was_made(write, load, recording_csv, tmp_path):
    rows = ["file,label,start_time,duration"]
    for number in range(10):
        write(recording_csv(TIMES_S), f"{number}.csv")
        rows.append(f"{number}.csv,{'Aa'[number % 2]},2024-03-14 1{number}:00:00,10")
    write("\n".join(rows), "index.csv")
    assert load(tmp_path, window="10s").labels.tolist() == ["A", "a"] * 5
    write("\n".join(row.rsplit(",", 2)[0] for row in rows), "index.csv")
    assert load(tmp_path, window="10s").labels.tolist() == ["A", "a"] * 5


def test_empty_cells_stay_unlabelled_with_detect(write, load, recording_csv, tmp_path):
    write(recording_csv(TIMES_S, np.repeat(["x", "", "", "y", "y"], 40)), "set/a.csv")
    write(recording_csv(TIMES_S, [""] * 200), "set/b.csv")
    write(recording_csv(TIMES_S), "set/c.csv")
    assert spelled(load(tmp_path / "set", window="2s", detect="x")) == {"a": "xyy"}


def write_edf(path, marks=(), signals=True, start=time(22)):
    signal = edfio.EdfSignal(np.sin(np.arange(200.0)), 20, label="eeg")
    edfio.Edf(
        [signal] * signals,
        recording=edfio.Recording(startdate=date(2024, 3, 14)),
        starttime=start,
        annotations=[edfio.EdfAnnotation(*mark) for mark in marks],
    ).write(path)


def test_edf_with_only_its_events_marked(load, tmp_path):
    write_edf(tmp_path / "a.edf", [(2, 4, "seizure"), (8, 2, "artefact")])
    write_edf(tmp_path / "b.edf")
    found = spelled(load(tmp_path, window="2s", detect="seizure", relabel="artefact="))
    assert found == {"a": "nssn", "b": "nnnnn"}


def test_hypnograms(load, tmp_path):
    for night in ("SC41E", "SC42E"):
        write_edf(tmp_path / f"{night}0-PSG.edf")
        write_edf(
            tmp_path / f"{night}C-Hypnogram.edf", [(0, 4, "W"), (4, 4, "2")], False, time(22, 0, 2)
        )
    with pytest.raises(UserError, match="the same field"):
        load(tmp_path, window="2s", labels="*-Hypnogram.edf")
    dataset = load(tmp_path, window="2s", files="{id}?-PSG.edf", labels="{id}?-Hypnogram.edf")
    assert set(spelled(dataset).values()) == {"WW22"}
    assert dataset.start_s[0] == 2


def test_wfdb_marks_hold_until_the_next(load, tmp_path):
    for name in ("a1", "a1r"):
        signal = np.sin(np.arange(200.0))[:, None]
        wfdb.wrsamp(name, 20, ["mV"], ["ECG"], signal, write_dir=str(tmp_path))
    wfdb.wrann("a1", "apn", np.array([0, 80]), ["N", "A"], write_dir=str(tmp_path))
    assert spelled(load(tmp_path, window="2s", annotations="apn")) == {"a1": "NNAAA"}


@pytest.mark.parametrize(
    ("name", "options", "classes"),
    [
        (
            "cinc2017",
            {"labels": "REFERENCE-v3.csv", "window": "30s"},
            {"N": 4, "A": 4, "O": 3, "~": 3},
        ),
        ("apnea-ecg", {"labels": "apn", "window": 64}, {"A": 417, "N": 132}),
        (
            "e4",
            {"labels": "tags.csv", "window": "60s", "relabel": ["0=rest", "1=task", "2..="]},
            {"rest": 6, "task": 4},
        ),
    ],
)
def test_downloads(data, load, name, options, classes):
    labels = load(data / "downloads" / name, **options).labels.tolist()
    assert {label: labels.count(label) for label in labels} == classes


def test_troika_has_a_label_for_each_window(data, load):
    import scipy.io

    folder = data / "downloads/troika"
    options = {"labels": "REF_*.mat", "relabel": ["..140=slow", "140..=fast"], "rate": 125}
    dataset = load(folder, window="8s", hop="2s", **options)
    rates = scipy.io.loadmat(folder / "REF_01_TYPE01.mat")["BPM0"].ravel()
    assert ((dataset.labels == "fast") == (rates[(dataset.start_s / 2).astype(int)] > 140)).all()
