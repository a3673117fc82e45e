"""Clocks, rates, labels and groups, on simulated recordings."""

import tracemalloc

import edfio
import numpy as np
import pandas as pd
import pytest

from vitalgate_edge.errors import UserError
from vitalgate_edge.model.card import Input, Window
from vitalgate_training.datasets.loading import DataOptions, load_for_model

TIMES_S = np.arange(2000) / 50
LABELS = np.where(TIMES_S % 20 < 10.3, "well", "ill")


def test_a_window_takes_the_label_of_most_samples_after_folding(write, recording_csv, card_for):
    labels = ["flu"] * 4 + ["cold"] * 3 + ["well"] * 3 + ["FLU"] * 6 + ["well"] * 4
    labels += ["flu"] * 5 + ["well"] * 5
    path = write(recording_csv(TIMES_S[:30], labels))
    inputs, window = [Input("B"), Input("a")], Window(10, 10, 50)
    folded = load_for_model(path, card_for(inputs, window, ("flu", "not_flu"), "flu"))
    assert folded.labels.tolist() == ["not_flu", "flu", "not_flu"]
    assert folded.x[0, :, 0].tolist() == pd.read_csv(path).loc[0, ["b", "a"]].tolist()
    assert (
        load_for_model(path, card_for(inputs, window, ("cold", "flu", "well"))).labels[0] == "flu"
    )


def test_time_blocks_share_no_sample(write, load, recording_csv):
    dataset = load(write(recording_csv(TIMES_S, LABELS)), window="2s", hop="200ms")
    assert dataset.grouped_by == "time block"
    assert len(set(dataset.groups)) >= 5
    for block in set(dataset.groups) - {0}:
        inside = dataset.groups == block
        assert dataset.start_s[inside].min() > dataset.time_s[dataset.groups < block].max()


def test_groups_are_subjects_or_else_recordings(write, load, recording_csv, tmp_path):
    for seed, name in enumerate(["a/walk.csv", "b/walk.csv", "b/run.csv"]):
        write(recording_csv(TIMES_S, LABELS, seed), name)
    dataset = load(tmp_path / "b", window="2s")
    assert (dataset.grouped_by, set(dataset.recordings)) == ("recording", {"run", "walk"})
    write("File;Person\na/walk.csv;01\nb/walk.csv;p2\nb\\run.csv;P2\n", "index.csv")
    dataset = load(tmp_path, window="2s", subject="person")
    assert (dataset.grouped_by, np.bincount(dataset.groups).tolist()) == ("subject", [20, 40])
    assert len(set(dataset.recordings)) == 3
    with pytest.raises(UserError, match="--subject"):
        load(tmp_path, window="2s", subject="patient")
    write("file\na/walk.csv\nc/walk.csv\n", "index.csv")
    with pytest.raises(UserError, match=r"line 3.*not a recording"):
        load(tmp_path, window="2s")


def test_one_file_of_several_subjects(write, load, recording_csv):
    frame = pd.read_csv(write(recording_csv(TIMES_S, LABELS)))
    both = pd.concat([frame.assign(subject="x"), frame.assign(subject="y")])
    dataset = load(write(both.to_csv(index=False)), window="2s")
    assert dataset.subjects.tolist() == ["x"] * 20 + ["y"] * 20


@pytest.mark.parametrize(
    ("name", "values", "options"),
    [
        ("Time (ms)", TIMES_S * 1000, {}),
        ("t", TIMES_S * 1000 + 1.8e12, {"clock": "t", "clock_unit": "ms"}),
        ("timestamp", pd.Timestamp("2026-03-01T10:00+01:00") + pd.to_timedelta(TIMES_S, "s"), {}),
        ("remark", "fine", {"rate": 50}),
    ],
    ids=["named unit", "given unit", "ISO 8601", "no clock"],
)
def test_clocks(write, load, recording_csv, name, values, options):
    path = write(recording_csv(TIMES_S, LABELS))
    frame = pd.read_csv(path).drop(columns="time").assign(**{name: values})
    expected = load(path, window="2s")
    found = load(write(frame.to_csv(index=False)), window="2s", **options)
    assert found.window == expected.window == Window(100, 100, 50)
    np.testing.assert_array_equal(found.x, expected.x)


@pytest.mark.parametrize(
    ("times_s", "options", "message"),
    [
        (TIMES_S * 1e5 + 1.8e12, {}, "line 2.*--clock-unit"),
        (TIMES_S * 1000, {}, "--clock-unit"),
        (TIMES_S % 20, {}, "line 1002.*before an earlier row"),
        (TIMES_S * 0, {}, "stands still"),
        (TIMES_S, {"window": None}, "looks like a recording.*--window"),
        (TIMES_S, {"window": "500s"}, "mostly missing.*--window"),
        (TIMES_S, {"window": "soon"}, "--window takes"),
        (TIMES_S, {"window": "9h"}, "may hold"),
        (TIMES_S, {"columns": "c"}, "no column 'c'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(write, load, recording_csv, times_s, options, message):
    with pytest.raises(UserError, match=message):
        load(write(recording_csv(times_s, LABELS)), **{"window": "2s", **options})


def test_intervals_are_events_with_or_without_a_clock(write, load):
    beat = np.random.default_rng(0).normal(0.8, 0.01, 640).round(3)
    frame = pd.DataFrame({"time": beat.cumsum(), "beat": beat, "label": np.arange(640) // 320})
    timed = load(path := write(frame.to_csv(index=False)), window=32)
    assert timed.window.events
    assert timed.inputs == (Input("beat", interval_s=1.0),)
    by_time = load(path, window="30s")
    assert set((~np.isnan(by_time.x)).sum((1, 2))) <= {37, 38}
    assert by_time.time_s - by_time.start_s == pytest.approx(30)
    path = write(frame.drop(columns="time").to_csv(index=False))
    bare = load(path, window=32, intervals="beat", clock_unit="s")
    assert (bare.window, bare.inputs) == (timed.window, timed.inputs)


def test_a_count_window_on_an_even_signal_is_not_events(write, load, recording_csv):
    jittered = TIMES_S + np.random.default_rng(0).uniform(0, 0.008, len(TIMES_S))
    assert load(write(recording_csv(jittered, LABELS)), window=100).window == Window(100, 100, 50)


def test_flat_windows_are_left_out_unless_the_channel_is_often_flat(write, load, recording_csv):
    frame = pd.read_csv(write(recording_csv(TIMES_S, LABELS)))
    frame.loc[50:99, "a"] = frame.loc[1000:1199, "b"] = 0
    dataset = load(write(frame.to_csv(index=False)), window="1s")
    assert [channel.may_be_flat for channel in dataset.inputs] == [False, True]
    assert dataset.start_s.tolist() == [0, *range(2, 40)]
    assert dataset.x[1, 0].tolist() == frame["a"][100:150].tolist()


def test_edf_annotations_nest_and_end(tmp_path, card_for):
    signal = edfio.EdfSignal(np.sin(np.arange(800)), 100, label="eeg")
    marks = [(1, 5, "sleep"), (2, 1, "apnoea"), (4, None, "door")]
    file = edfio.Edf([signal], annotations=[edfio.EdfAnnotation(*mark) for mark in marks])
    file.write(path := tmp_path / "night.edf")
    card = card_for([Input("EEG")], Window(100, 100, 100))
    labels = load_for_model(path, card).labels.tolist()
    assert labels == ["", "sleep", "apnoea", "sleep", "sleep", "sleep", "", ""]
    path.write_bytes(path.read_bytes()[:300])
    with pytest.raises(UserError, match="as EDF"):
        load_for_model(path, card)


def test_a_folder_is_not_held_twice(write, recording_csv, card_for, tmp_path):
    content = recording_csv(TIMES_S, LABELS)
    for number in range(40):
        write(content, f"{number}.csv")
    card = card_for([Input("a"), Input("b")], Window(500, 25, 50))
    tracemalloc.start()
    dataset = load_for_model(tmp_path, card, DataOptions())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * dataset.x.nbytes
