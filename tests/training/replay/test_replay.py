import threading
import time

import numpy as np
import pandas as pd
import pytest

from tests.support.broker import Mosquitto
from vitalgate_edge.cli.main import main
from vitalgate_edge.config import BrokerConfig
from vitalgate_edge.errors import UserError
from vitalgate_edge.mqtt import client
from vitalgate_training.readers.recording import ChannelGroup, Recording
from vitalgate_training.replay import replay


@pytest.fixture
def play(broker, capsys):
    """Run the command, and return each message's topic and body."""

    def play(path, *options, topic="in/{device}"):
        listener = broker.client("in/#")
        command = ["replay", str(path), "--broker", broker.url, "--topic", topic, "--speed", "max"]
        assert main([*command, *options]) == 0
        bodies = listener.wait_for("#", int(capsys.readouterr().out.split()[-2].replace(",", "")))
        return [(m.topic, body) for m, body in zip(listener.messages, bodies, strict=True)]

    return play


def signal(name, rate_hz, seconds):
    times_s = np.arange(rate_hz * seconds) / rate_hz
    return ChannelGroup((name,), (None,), times_s, np.sin(times_s, dtype=np.float32)[:, None])


def test_a_table_goes_row_by_row_without_its_answers(play, write):
    heard = play(
        write("subject,split,x,sex,label\n" + "a/#,test,1.5,f,ill\n007,test,,m,well\n" * 100)
    )
    times_s = [body.pop("time") for _, body in heard]
    assert (
        heard == [("in/a%2F%23", {"x": 1.5, "sex": "f"}), ("in/007", {"x": None, "sex": "m"})] * 100
    )
    assert (np.diff(times_s) > 0).all()
    assert abs(times_s[0] - time.time()) < 600


def test_a_feature_called_time_is_not_a_clock(play, write):
    path = write(
        "time,x\n" + "".join(f"{day},1\n" for day in (4, 6, 7, 7, 8, 8, 10, 10, 11, 15, 16))
    )
    assert play(path)[0] == ("in/table", {"time": 4, "x": 1})
    topic, body = play(path, "--time-key", "at", "--device", "bed 3")[0]
    assert (topic, body["time"], set(body)) == ("in/bed 3", 4, {"at", "time", "x"})


def test_recordings_play_at_once_and_whole(play, write, recording_csv, tmp_path):
    times_s = 250.25 + np.append(np.arange(700), 1000 + np.arange(300)) / 50
    paths = [write(recording_csv(times_s, ["ill"] * 1000, n), f"in/p{n}.csv") for n in range(2)]
    heard = play(tmp_path / "in")
    assert [topic for topic, _ in heard[:4]] == ["in/p0", "in/p1"] * 2
    for path in paths:
        frames = [pd.DataFrame(body) for topic, body in heard if topic == f"in/{path.stem}"]
        assert max(frame["time"].diff().max() for frame in frames) < 0.03
        sent, kept = pd.concat(frames, ignore_index=True), pd.read_csv(path)
        assert list(sent) == ["time", "a", "b"]
        assert (sent[["a", "b"]] == kept[["a", "b"]]).all(axis=None)
        shift_s = sent["time"] - kept["time"]
        np.testing.assert_allclose(shift_s, round(shift_s[0]), rtol=0, atol=1e-6)
    assert play(paths[0], topic="in/one")[0][1]["a"] == heard[0][1]["a"]


def test_a_head_start_is_sent_at_once_and_ends_in_the_present(play, write, recording_csv):
    path = write(recording_csv(np.arange(3000) / 10))
    began_s = time.time()
    heard = play(path, "--head-start", "300", "--speed", "1")
    assert began_s - 2 < heard[-1][1]["time"][-1] <= time.time() < began_s + 100


def test_each_rate_has_its_own_messages(broker):
    listener = broker.client("#")
    recording = Recording("p", [signal("ecg", 500, 4), signal("hr", 1, 4)])
    sent = replay([recording], BrokerConfig(broker.url), "in", speed=0)
    bodies = listener.wait_for("in", sent)
    assert {tuple(body) for body in bodies} == {("time", "ecg"), ("time", "hr")}
    assert (np.diff([body["time"][-1] for body in bodies]) >= 0).all()


def test_stop_ends_a_real_time_replay(broker):
    listener, stop = broker.client("#"), threading.Event()
    threading.Thread(target=lambda: (listener.wait_for("in"), stop.set())).start()
    hour = Recording("p", [signal("a", 10, 3600)])
    assert 1 <= replay([hour], BrokerConfig(broker.url), "in", stop=stop) < 100


@pytest.mark.parametrize(("topic", "message"), [("in/+", "wildcard"), ("in", "would mix")])
def test_bad_topics(broker, topic, message):
    recordings = [Recording(name, [signal("a", 10, 1)]) for name in "pq"]
    with pytest.raises(UserError, match=message):
        replay(recordings, BrokerConfig(broker.url), topic)


def test_a_refused_message_is_an_error(write):
    broker = Mosquitto("allow_anonymous true\nacl_file {folder}/acl")
    (broker.folder / "acl").write_text("topic write other\n")
    with broker, pytest.raises(UserError, match="Not authorized"):
        replay(write("x\n1\n"), BrokerConfig(broker.url), "in")


def test_a_broker_that_goes_away_is_an_error(broker, monkeypatch):
    monkeypatch.setattr(client, "ACK_TIMEOUT_S", 0.1)
    listener = broker.client("#")
    threading.Thread(target=lambda: (listener.wait_for("in"), broker.stop())).start()
    with pytest.raises(UserError, match="is it down"):
        replay([Recording("p", [signal("a", 10, 36_000)])], BrokerConfig(broker.url), "in", speed=0)
