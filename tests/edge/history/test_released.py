"""A history that an earlier release wrote opens whole, and goes on. It is simulated; never redo it.

It has reviews, marks, clips, a recording, an ended stay and open episodes. Its gateway's journal
holds 20 s more, which that release had not yet stored.
"""

import json
import math
import shutil
from contextlib import closing
from types import SimpleNamespace

import pytest

from tests.edge.storage.test_stored import NOW, STORED, json_lines, open_engine
from tests.support.broker import wait_until
from tests.support.core import T0
from vitalgate_edge.cli.main import main
from vitalgate_edge.config import load_config
from vitalgate_edge.config.addons import HistoryConfig
from vitalgate_edge.core.events import Now
from vitalgate_edge.daemon.model_files import load_models
from vitalgate_edge.history import queries, report
from vitalgate_edge.history.changes import Began, Holder, Origin
from vitalgate_edge.history.database import open_to_read, open_to_write, path_of
from vitalgate_edge.history.recorder import Recorder
from vitalgate_edge.history.salvage import damaged_path
from vitalgate_edge.history.storing import store
from vitalgate_edge.history.writer import Writer
from vitalgate_edge.messages import Incoming
from vitalgate_edge.problems import Problems


@pytest.fixture
def clinic(tmp_path):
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
                found = {key: (days | days["measures"])[name][key][0] for key in figures}
                assert found == pytest.approx(figures, rel=0.01)
            episodes = queries.episodes(db, stay["id"], 0, math.inf)
            for episode, wanted in zip(episodes, theirs["episodes"], strict=True):
                assert {key: episode[key] for key in wanted} == wanted
            signals = queries.signals(db, stay["id"], 0, math.inf)
            assert [
                [len(s.times_s), s.times_s[0], s.times_s[-1], s.values.sum().round(3)]
                for s in signals
            ] == [list(signal.values()) for signal in theirs["signals"]]


def test_it_opens_whole_with_no_daemon(clinic, capfd):
    assert not main(["history", str(clinic / "gateway.toml"), "--json"])
    assert len(json.loads(capfd.readouterr().out)) == 10
    assert_holds(load_config(clinic / "gateway.toml"), json_lines(clinic / "stored.jsonl"))


def test_its_reviews_label_what_they_did_and_its_discharge_still_counts(clinic):
    with closing(open_to_write(path_of(load_config(clinic / "gateway.toml")))) as db:
        reviewed = [e for e in db.execute(queries.EPISODES) if e["verdict"]]
        assert len(reviewed) == 4
        for e in reviewed:
            assert (e["labelled_from_s"], e["labelled_to_s"]) == (e["from_s"], e["to_s"])
            assert (e["name"], e["person"]) == (e["label"], e["device"])
        backlog = Began(
            Origin("s", "p1", Holder("p1"), 1), T0 + 2, "backlog", T0 + 2, "ill", T0 + 3
        )
        store(db, [backlog], 0)
        assert db.execute(f"{queries.EPISODES} WHERE late").fetchone()["stay"] == 1


def test_it_is_salvaged_if_it_is_damaged(clinic):
    path = path_of(load_config(clinic / "gateway.toml"))
    path.write_bytes(bytes(1024) + path.read_bytes()[1024:])
    writer = Writer(path, HistoryConfig())
    wait_until(damaged_path(path).exists)
    writer.close()
    assert_holds(load_config(clinic / "gateway.toml"), json_lines(clinic / "stored.jsonl"))


def test_it_takes_in_what_the_journal_held_and_ends_its_open_episodes(clinic):
    config, problems = load_config(clinic / "gateway.toml"), Problems()
    engine = open_engine(config, load_models(config, problems), clinic / "journal.log", problems)
    host = SimpleNamespace(config=config, streams=engine.gateway.streams, problems=problems)
    host.people, host.alarms = engine.gateway.people, engine.alarms
    history = Recorder(host, config.history)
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
