"""A long CSV is read in blocks, and gives just what it gives as a whole."""

import re
import tracemalloc

import numpy as np
import pandas as pd
import pytest

from vitalgate_edge.errors import UserError
from vitalgate_training import replay
from vitalgate_training.api import beats
from vitalgate_training.readers import long_recording, tables, text
from vitalgate_training.readers.options import DataOptions
from vitalgate_training.readers.recording import ReadRequest

N = 3000


@pytest.fixture
def in_blocks(monkeypatch):
    def shrink(block_bytes=5000):
        monkeypatch.setattr(tables, "LONG_BYTES", 0)
        monkeypatch.setattr(text, "BLOCK_BYTES", block_bytes)

    return shrink


def simulated(n=N):
    random, rows = np.random.default_rng(0), np.arange(n)
    labels = np.array(["rest", "", "walk"])[rows // 170 % 3]
    return pd.DataFrame({"time": rows / 50, "a": random.normal(size=n).round(3), "label": labels})


def dated(frame, form, start="2026-03-14 23:59:30"):
    times = pd.Timestamp(start) + pd.to_timedelta(frame.time, "s")
    return frame.assign(time=times.dt.strftime(form)).to_csv(index=False)


def csv(frame):
    return frame.to_csv(index=False)


PLAIN = {
    "numbers": csv,
    "no clock": lambda f: csv(f.drop(columns="time")),
    "decimal commas": lambda f: "Title\r\n" + f.to_csv(None, sep=";", decimal=",", index=False),
    "time of day": lambda f: dated(f, "%H:%M:%S.%f"),
    "dates": lambda f: dated(f, "%Y-%m-%dT%H:%M:%S.%f"),
    "two rates": lambda f: csv(f.assign(b=f.a[::5])),
    "a total": lambda f: csv(f) + "Total,1,\n",
}
IRREGULAR = {
    "subjects": lambda f: csv(f.assign(subject=f.index // 1700)),
    "a late channel": lambda f: csv(f.assign(b=f.a[2000:])),
    "a late start": lambda f: csv(f.assign(a=f.a[1000:])),
    "order shown at midnight": lambda f: dated(f, "%d/%m/%Y %H:%M:%S.%f", "2026-03-04 23:59:30"),
    "labels in two cases": lambda f: csv(f.assign(label=np.where(f.index < 900, "Up", "up"))),
    "two-byte text": lambda f: csv(f).encode("utf-16"),
}


def facts(recordings):
    return [
        [one.name, one.subject, one.episodes.starts_s.round(6), one.episodes.labels.spelled()]
        + [(g.names, g.units, g.rate_hz, g.times_s.round(6), g.values) for g in one.groups]
        for one in recordings
    ]


@pytest.mark.parametrize("form", PLAIN | IRREGULAR)
def test_blocks_give_what_the_whole_gives(form, write, read_all, in_blocks):
    path = write((PLAIN | IRREGULAR)[form](simulated()))
    whole = read_all(path, rate=50)
    in_blocks()
    np.testing.assert_equal(facts(read_all(path, rate=50)), facts(whole))
    joined = long_recording.read_long(path, "table", ReadRequest(DataOptions(rate=50)))
    assert (joined is not None) == (form in PLAIN)


@pytest.mark.parametrize(("row", "cause"), [("60,x,", "not a number"), ("60", "cut short")])
def test_a_fault_in_a_later_block_is_told_with_its_line(row, cause, write, in_blocks):
    path = write(f"{csv(simulated())}{row}\n")
    in_blocks()
    with pytest.raises(UserError, match=rf"line {N + 2}.*{cause}"):
        long_recording.read_long(path, "table", ReadRequest(DataOptions()))


@pytest.mark.parametrize("command", ["beats", "inspect"])
@pytest.mark.parametrize("subjects", [1, 2])
def test_what_is_left_out_is_counted_once(command, subjects, write, in_blocks, vitalgate):
    frame = simulated().rename(columns={"a": "ecg"}).assign(time=np.arange(N) / 250, spo2=97)
    frame.loc[::10, "spo2"] = 255
    path = write(csv(frame.assign(subject=frame.index * subjects // N)))
    in_blocks()
    _, printed, notices = vitalgate(command, path)
    assert re.findall(r"took\s+(\d+)\s+values", printed + notices) == ["300"]


def test_replay_and_train_know_a_recording_by_its_start(write, in_blocks, monkeypatch, load):
    path = write(csv(simulated()))
    in_blocks(10_000)
    monkeypatch.delattr(tables, "read_text")
    (recording,) = replay._read(path, DataOptions(), None)
    assert len(recording.fastest.times_s) == N
    with pytest.raises(UserError, match="looks like a recording"):
        load(path)


def test_little_more_than_the_samples_is_held(write, read_group, in_blocks):
    path = write(csv(simulated(n := 100_000)))
    in_blocks(16_000)
    read_group(write(csv(simulated()), "first.csv"))  # what is imported is not counted
    tracemalloc.start()
    read_group(path)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < 18 * n  # a time and a value take 12


def test_running_out_of_memory_is_no_traceback(vitalgate, monkeypatch):
    monkeypatch.setattr(beats, "read_recordings", lambda *_: bytearray(2**60))
    status, _, errors = vitalgate("beats", "week.csv")
    assert status == 2 and "ran out of memory" in errors
