"""Short recordings, several data sets, merged channels, and `inspect DATA`."""

import json

import numpy as np
import pandas as pd
import pytest

from vitalgate_edge.cli.main import main
from vitalgate_edge.errors import UserError
from vitalgate_edge.model.card import Input, Window
from vitalgate_training.datasets.loading import load_for_model

TIMES_S = np.arange(400) / 20
LABELS = np.where(TIMES_S < 10, "well", "ill")


def test_a_short_recording_is_padded(write, load, recording_csv, card_for, tmp_path, capsys):
    write(recording_csv(TIMES_S, LABELS), "set/long.csv")
    short = write(recording_csv(TIMES_S[:60], ["ill"] * 60), "set/short.csv")
    write(recording_csv(TIMES_S[:9], ["ill"] * 9), "set/tiny.csv")
    dataset = load(tmp_path / "set", window="10s")
    assert dataset.recordings.tolist() == ["long", "long", "short"]
    assert dataset.x[2, 0, :60].tolist() == pd.read_csv(short)["a"].tolist()
    assert np.isnan(dataset.x[2, :, 60:]).all()
    assert dataset.time_s[2] == TIMES_S[59]
    assert "2 recordings (short, tiny): shorter than the window" in capsys.readouterr().err
    assert len(load_for_model(tmp_path / "set", card_for(dataset.inputs, dataset.window)).x) == 4


def test_several_sets_keep_a_subject_together(write, load, recording_csv, tmp_path):
    for folder, people in (("study", "p1 p2"), ("ward", "P2 p3")):
        rows = [f"{n}.csv,{person}\n" for n, person in enumerate(people.split())]
        write("file,subject\n" + "".join(rows), f"{folder}/index.csv")
        for n in range(2):
            write(recording_csv(TIMES_S, LABELS, n), f"{folder}/{n}.csv")
    dataset = load([tmp_path / "study", tmp_path / "ward"], window="10s")
    assert dataset.groups.tolist() == [0, 0, 1, 1, 1, 1, 2, 2]
    assert dataset.recordings[[0, -1]].tolist() == ["study/0", "ward/1"]
    with pytest.raises(UserError, match="given twice"):
        load([tmp_path / "ward", tmp_path / "ward/1.csv"], window="10s")


def test_several_tables(write, load):
    first = write("x,subject,label\n1.5,01,a\n2,02,b\n", "first.csv")
    dataset = load([first, write("label;X;subject\nb;1.234,5;02\n", "second.csv")])
    assert (dataset.x.ravel().tolist(), dataset.groups.tolist()) == ([1.5, 2, 1234.5], [0, 1, 1])
    with pytest.raises(UserError, match=r"line 2 of .*second.csv.*'high'"):
        load([first, write("x,subject,label\nhigh,3,a\n", "second.csv")])
    with pytest.raises(UserError, match="'y'"):
        load([first, write("x,y,subject,label\n1,2,3,a\n", "second.csv")])


def test_merged_channels_are_known_for_what_they_were(write, load):
    noise = np.random.default_rng(0).normal(size=(6, 400))
    frame = pd.DataFrame({"time": TIMES_S, "label": LABELS, "held": noise[0, :80].repeat(5)})
    frame["joined"] = np.interp(TIMES_S, np.arange(21) + 0.02, noise[1, :21])
    frame[["acc_x", "acc_y", "acc_z"]] = noise[3:].T / 9 + [0, 0.6, 0.8]
    held, joined, *axes = load(write(frame.round(3).to_csv(index=False)), window="5s").inputs
    assert (held.min_rate_hz, joined.min_rate_hz) == (4, pytest.approx(1, rel=0.1))
    assert {(axis.unit, axis.min_rate_hz) for axis in axes} == {("g", None)}


def test_inspect_data(write, recording_csv, card_for, model_file, capsys):
    path = write(recording_csv(TIMES_S, np.where(TIMES_S < 16, LABELS, "")))
    assert main(["inspect", str(path), "--window", "2s", "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert [(c["name"], c["rates_hz"]) for c in found["channels"]] == [("a", [20]), ("b", [20])]
    seconds = {label: round(3600 * hours) for label, hours in found["label_hours"].items()}
    assert seconds == {"well": 10, "ill": 6, "": 4}
    assert found["training"]["classes"] == {"well": 5, "ill": 3}
    assert found["notices"] == ["of 10 windows, left out 2 that have no label"]

    assert main(["inspect", str(write("id,sex,label\n1,f,a\n2,m,b\n3,?,a\n"))]) == 0
    said = capsys.readouterr().out
    assert "sex: f | m, 33.3% missing" in said
    assert "would stop" in said

    model = model_file(card_for([Input("a")], Window(10, 10, 10)))
    assert main(["inspect", str(model.rename(model.with_suffix(".bin")))]) == 0
    assert "windows of 1 s (10 samples at 10 Hz)" in capsys.readouterr().out


@pytest.mark.parametrize(("burst", "window"), [(4, "1s"), (50, "1s"), (50, 25), (120, "1s")])
def test_stamps_that_come_in_bursts(write, load, recording_csv, burst, window):
    """Fifty rows to a burst is a clock of whole seconds."""
    rows = np.arange(3000)
    labels = np.where(rows < 1200, "well", "ill")
    even = load(write(recording_csv(rows / 50, labels)), window=window)
    found = load(write(recording_csv((rows // burst + 1) * burst / 50, labels)), window=window)
    assert found.window == even.window
    np.testing.assert_array_equal(found.x, even.x)
    assert (found.labels != even.labels).sum() <= burst // 100 * 3


def test_training_bridges_holes_as_a_gateway_would(write, load, recording_csv):
    kept = np.arange(400) % 40 // 4 != 5
    dataset = load(write(recording_csv(TIMES_S[kept], LABELS[kept])), window="4s")
    assert np.isnan(dataset.x[:, 0]).ravel().tolist() == (~kept).tolist()
    assert dataset.window.max_lost == 0


def test_a_model_of_merged_channels_reads_the_devices_own_export(data, load, card_for):
    merged = load(data / "recordings/e4-stress", window="60s", where="subject=S01,S03")
    own = load_for_model(data / "downloads/e4/S01", card_for(merged.inputs, merged.window))
    assert len(own.x) == 36
    assert not np.isnan(own.x).any()
    assert np.median(np.linalg.norm(own.x[:, 3:], axis=1)) == pytest.approx(1, abs=0.05)
