"""What `vitalgate dataset` writes, as the training side reads it."""

import numpy as np
import pandas as pd
import pytest

from tests.edge.history.support import signal
from tests.support.core import T0, frames
from tests.support.models import RATE_HZ, WINDOW, toy_model
from vitalgate_edge.history import queries
from vitalgate_edge.history.dataset import write_dataset
from vitalgate_edge.history.reviews import AlarmVerdict, Mark
from vitalgate_edge.model.card import Input
from vitalgate_training.readers.options import DataOptions
from vitalgate_training.readers.recording import ReadRequest
from vitalgate_training.readers.recordings import read_recordings


def written(ward):
    (folder := ward.path.parents[1] / "data").mkdir()
    with ward.saved().history.reading() as db:
        write_dataset(db, queries.stays(db, None, None), folder)
    return folder


def read(folder):
    return list(read_recordings(folder, ReadRequest(DataOptions())))


def test_a_recording_has_every_sample_once_and_labels_only_where_reviewed(ward_with, monkeypatch):
    monkeypatch.setattr("vitalgate_edge.history.dataset._VALUES_PER_FILE", 2000)
    values, ward = (
        signal((40, -2), (20, 2), (40, -2), (20, 2), (30, -2)),
        ward_with(stream="record = true"),
    )
    for part in np.split(values, 5):
        ward.play(part).history.unsaved()
    second, first = ward.wait(1).saved().report()["episodes"]
    verdicts = AlarmVerdict(1, first["id"], "true"), AlarmVerdict(1, second["id"], "false", "well")
    ward.history.review([*verdicts, Mark(1, T0 + 10, T0 + 20, 'a, "b"')])
    folder = written(ward)
    files = pd.read_csv(folder / "index.csv")["file"]
    table = pd.concat(pd.read_csv(folder / file, keep_default_na=False) for file in files)
    assert len(files) > 1
    np.testing.assert_array_equal(table[["a", "b"]], values)
    seconds = table["time"].to_numpy() - T0
    np.testing.assert_allclose(seconds, np.arange(len(values)) / RATE_HZ, atol=1e-5)
    found = table["label"].to_numpy()[np.searchsorted(seconds, [5, 15, 30, 50, 80, 110, 140])]
    assert found.tolist() == ["", 'a, "b"', "", "ill", "", "well", ""]


def test_clips_keep_their_units_and_each_stay_is_a_subject(ward_with):
    ward = ward_with(toy_model([Input("a", unit="mV"), "b"], WINDOW))
    for _ in range(2):
        ward.play(signal((20, -2), (20, 2)), "in/..").discharge("..")
    recordings = read(written(ward))
    assert [recording.subject for recording in recordings] == ["..", ".. (stay 2)"]
    assert recordings[0].groups[0].units == ("mV", None)


def test_a_stream_with_no_model_records_channels_of_two_rates(ward_with):
    channels = 'channels = { a = { path = "a", rate_hz = 16 }, b = { path = "b", rate_hz = 4 } }'
    ward, values = ward_with(None, f"record = true\n{channels}"), signal((60, 1))
    ward.send_all([frame | {"b": frame["b"][::4]} for frame in frames(values, RATE_HZ)], 1).wait(1)
    assert ward.saved().report()["days"]["worn_s"] == [pytest.approx(60, abs=1)]
    ((fast, slow),) = [recording.groups for recording in read(written(ward))]
    np.testing.assert_allclose(fast.values[:, 0], values[:, 0], atol=1e-6)
    np.testing.assert_allclose(slow.values[:, 0], values[::4, 1], atol=1e-6)


def test_records_keep_their_categories(ward_with):
    model = toy_model([Input("a", unit="mmol/L"), Input("sex", categories=("f", "m"))])
    ward = ward_with(model, "record = true")
    ward.send_all([{"a": 0.1, "sex": "m"}, {"a": None, "sex": "f"}, {"a": 7, "sex": "?!"}], 1)
    (table,) = written(ward).iterdir()
    rows = ["subject,a,sex,label", ",[mmol/L],,", "p1,0.1,m,", "p1,,f,", "p1,7.0,,"]
    assert table.read_text().splitlines() == rows
