"""A history that an earlier release wrote opens whole, and goes on. It is simulated; never redo it.

It has reviews, marks, clips, a recording, an ended stay and open episodes. Its gateway's journal
holds 20 s more, which that release had not yet stored.
"""

import math
import shutil
from types import SimpleNamespace

import pytest

from tests.edge.storage.test_stored import NOW, STORED, json_lines, open_engine
from tests.support.core import T0
from vitalgate_edge.config import load_config
from vitalgate_edge.core.events import Now
from vitalgate_edge.daemon.model_files import load_models
from vitalgate_edge.history import queries, report
from vitalgate_edge.history.database import open_to_read, path_of
from vitalgate_edge.history.recorder import History
from vitalgate_edge.messages import Incoming
from vitalgate_edge.problems import Problems


@pytest.fixture
def clinic(tmp_path, monkeypatch):
    monkeypatch.setattr("time.time", lambda: T0 + 200)
    return shutil.copytree(STORED / "format-2" / "clinic", tmp_path / "clinic")


def assert_holds(config, expected):
    with open_to_read(path_of(config)) as db:
        for stay, theirs in zip(queries.stays(db, None, None), expected, strict=True):
            days = report.report(db, stay["id"], T0, T0 + 86_400, [T0, T0 + 86_400])["days"]
            for key in ("stream", "device", "stay", "discharged"):
                assert stay[key] == theirs[key]
            for key in ("worn_s", "analysable_s", "in_episode_s"):
                assert days[key] == [theirs[key]]
            for name, figures in theirs["measures"].items():
                # The first answer after a restart weighs as much as its whole window.
                found = {key: days[name][key][0] for key in figures}
                assert found == pytest.approx(figures, rel=0.01)
            episodes = queries.episodes(db, stay["id"], 0, math.inf)
            for episode, wanted in zip(episodes, theirs["episodes"], strict=True):
                assert {key: episode[key] for key in wanted} == wanted
            signals = queries.signals(db, stay["id"], 0, math.inf)
            assert [
                [len(s.times_s), s.times_s[0], s.times_s[-1], s.values.sum().round(3)]
                for s in signals
            ] == [list(signal.values()) for signal in theirs["signals"]]


def test_it_opens_whole_with_no_daemon(clinic):
    assert_holds(load_config(clinic / "gateway.toml"), json_lines(clinic / "stored.jsonl"))


def test_it_takes_in_what_the_journal_held_and_ends_its_open_episodes(clinic):
    config, problems = load_config(clinic / "gateway.toml"), Problems()
    engine = open_engine(config, load_models(config, problems), clinic / "journal.log", problems)
    host = SimpleNamespace(config=config, streams=engine.gateway.streams, problems=problems)
    history = History(host, config.history)
    unsaved, events = engine.share_journal(dict)
    history.on_resume(unsaved["history"], events)
    for message in json_lines(clinic / "messages.jsonl"):
        now = Now(NOW.steady_s + message["after_s"], NOW.wall_s + message["after_s"])
        incoming = Incoming(message["topic"].encode(), message["payload"].encode())
        history.on_events(engine.receive([incoming], now))
    history.close()
    engine.close()
    assert problems.texts == []
    assert_holds(config, json_lines(clinic / "stored-after.jsonl"))
