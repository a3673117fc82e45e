"""What is stored, and what is left of it after a crash or damage."""

import json
import shutil
from contextlib import ExitStack

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.core import T0, Core, config_of, frames, loaded, noise
from tests.support.models import WINDOW, toy_model
from vitalgate_edge.config import GatewayConfig
from vitalgate_edge.core.events import Now
from vitalgate_edge.core.gateway import Gateway
from vitalgate_edge.daemon.engine import Engine
from vitalgate_edge.errors import UserError
from vitalgate_edge.messages import Incoming
from vitalgate_edge.problems import Problems
from vitalgate_edge.storage import journal, outbox
from vitalgate_edge.storage.outbox import Outbox
from vitalgate_edge.storage.records import framed, salvage

MODEL = toy_model(window=WINDOW, gain=10)


@given(st.lists(st.binary(max_size=20), max_size=8), st.data())
def test_damage_costs_only_the_records_that_it_touches(bodies, data):
    pieces = [bytes(framed([body])) for body in bodies]
    content = b"".join(pieces)
    at = data.draw(st.integers(0, len(content)))
    junk = data.draw(st.binary(min_size=1, max_size=3))
    damaged = content[:at] + junk + content[at + len(junk) :]
    kept, lost_bytes = salvage(damaged, msgspec.msgpack.Decoder(bytes))
    assert len(kept) >= len(bodies) - 2
    assert set(kept) <= set(bodies)
    assert bool(lost_bytes) == (damaged != content)


@pytest.mark.parametrize("junk_bytes", range(4090, 4100))
def test_a_record_is_found_after_any_length_of_junk(junk_bytes):
    content = bytes(junk_bytes) + framed([b"kept"])
    assert salvage(content, msgspec.msgpack.Decoder(bytes)) == ([b"kept"], junk_bytes)


def results(first, stop):
    return [(b"topic", b"%d" % number) for number in range(first, stop)]


def drain(box):
    numbers = []
    while taken := box.take(37):
        for result in taken:
            numbers.append(int(result.body))
            box.done(result)
    return numbers


@given(st.lists(st.sampled_from(["put", "take", "done", "drop", "store", "tend", "reboot"])))
def test_the_outbox_delivers_everything_in_order_whatever_happens(tmp_path_factory, steps):
    folder = tmp_path_factory.mktemp("outbox")
    box, made, in_flight, delivered = Outbox(folder, 8000, Problems()), 0, [], []
    for step in steps[:40]:
        if step == "put":
            box.put(results(made, made := made + 3))
        elif step == "take":
            in_flight += box.take(4)
        elif step == "done" and in_flight:
            delivered.append(int(in_flight[0].body))
            box.done(in_flight.pop(0))
        elif step == "drop":
            while in_flight:
                box.give_back(in_flight.pop())
        elif step in ("store", "tend"):
            getattr(box, step)()
        elif step == "reboot":
            box.store()
            box, in_flight = Outbox(folder, 8000, Problems()), []
    for result in in_flight:
        box.give_back(result)
    assert list(dict.fromkeys(delivered + drain(box))) == list(range(made))
    box.tend()
    assert (len(box), list(folder.iterdir())) == (0, [])


def test_results_that_are_delivered_in_time_never_touch_the_disk(tmp_path):
    box = Outbox(tmp_path / "outbox", 2**20, Problems())
    for first in range(0, 100, 10):
        box.put(results(first, first + 10))
        box.tend()
        drain(box)
    assert list(tmp_path.iterdir()) == []


def test_a_full_outbox_sheds_the_oldest_and_counts_them(tmp_path):
    box = Outbox(tmp_path, 8000, Problems())
    for first in range(0, 1000, 10):
        box.put(results(first, first + 10))
        box.store()
        box.tend()
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) <= 8000
    assert 0 < box.shed < 900
    assert drain(box) == list(range(box.shed, 1000))


def test_a_burst_goes_to_the_disk_before_any_is_shed(tmp_path, monkeypatch):
    monkeypatch.setattr(outbox, "MAX_UNSTORED", 50)
    box = Outbox(tmp_path, 2**20, Problems())
    box.put(results(0, 200))
    box.tend()
    assert drain(box) == list(range(200))


def test_without_a_disk_results_wait_in_bounded_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(outbox, "MAX_UNSTORED", 50)
    (tmp_path / "file").touch()
    box = Outbox(tmp_path / "file" / "outbox", 8000, problems := Problems())
    box.put(results(0, 80))
    box.tend()
    box.tend()
    assert not problems.can_store
    assert (box.shed, drain(box)) == (30, list(range(30, 80)))


@pytest.mark.parametrize("keep_share", [0, 0.5, 0.999])
def test_a_cut_off_outbox_keeps_what_is_readable_and_says_so(tmp_path, keep_share):
    box = Outbox(tmp_path, 2**20, Problems())
    box.put(results(100, 200))
    box.store()
    (path,) = tmp_path.iterdir()
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * keep_share) + 1])
    box = Outbox(tmp_path, 2**20, problems := Problems())
    box.put(results(200, 201))
    box.store()
    assert drain(box) == [*range(100, 100 + int(100 * keep_share)), 200]
    assert "are lost" in problems.texts[0]


def engine_in(folder):
    settings = GatewayConfig("g", folder / "state", folder / "runtime")
    config = msgspec.structs.replace(config_of(), gateway=settings)
    return Engine(Gateway(config, {"s": loaded(MODEL)}), Problems())


def crash(engine):
    """Only what the kernel does for a killed process: release its files."""
    engine._journal.close()
    engine.folders.close()


@settings(max_examples=25)
@given(st.sets(st.integers(0, 59), max_size=6), st.sampled_from([500, 10**6]), st.booleans())
def test_crashes_change_no_diagnosis_or_episode(tmp_path_factory, crash_at, journal_bytes, timed):
    folder, messages = (
        tmp_path_factory.mktemp("engine"),
        frames(noise(240), 4, T0 if timed else None),
    )
    if timed:
        messages[20:22] = messages[21], messages[20]
        del messages[40]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(journal, "_MAX_STEPS_BYTES", journal_bytes)
        engine = engine_in(folder)
        for index, body in enumerate(messages, 1):
            now = Now(1000 + index / 4, T0 + index / 4)
            message = Incoming(b"in/p1", json.dumps(body).encode(), index)
            engine.tick(now, listening=True)
            engine.receive([message], now)
            if index in crash_at:  # before the acknowledgement, so the broker sends it again
                crash(engine)
                engine = engine_in(folder)
                engine.receive([msgspec.structs.replace(message, dup=True)], now)
    uninterrupted = Core(MODEL).send_all(messages, 0.25)
    assert len(uninterrupted.said("episode")) > 1
    sent = [(result.topic, result.body) for result in engine.publisher.outbox.take(1000)]
    assert sent == uninterrupted.published
    crash(engine)


def test_an_open_episode_outlasts_a_power_cut_but_its_diagnosis_does_not_look_current(tmp_path):
    engine, now = engine_in(tmp_path), Now(1000, T0)
    engine.receive(
        [Incoming(b"in/p1", json.dumps(f).encode()) for f in frames(noise(48) + 3, 8)], now
    )
    engine.tick(now, listening=True)
    crash(engine)
    shutil.rmtree(tmp_path / "runtime")
    engine = engine_in(tmp_path)
    ((_, wearer),) = engine.gateway.wearers()
    assert wearer.episode_since_s == T0 + 1.938
    assert (wearer.latest.status, wearer.latest.alarm) == ("no_data", 1)
    crash(engine)


@pytest.mark.parametrize("is_cut", [False, True])
def test_wearers_that_a_damaged_journal_lacks_keep_their_episodes(tmp_path, is_cut):
    engine, bodies = engine_in(tmp_path), [json.dumps(f).encode() for f in frames(noise(48) + 3, 8)]
    engine.receive([Incoming(b"in/p%d" % n, b) for b in bodies for n in range(12)], Now(1000, T0))
    engine.publisher.outbox.drop_through(engine.publisher.outbox.newest)
    engine.close()
    content = (path := engine.folders.runtime / "journal.log").read_bytes()
    middle = len(content) // 2
    path.write_bytes(content[:middle] + (b"" if is_cut else b"junk" + content[middle:]))
    crash(engine := engine_in(tmp_path))
    wearers = [wearer for _, wearer in engine.gateway.wearers()]
    assert [wearer.episode_since_s for wearer in wearers] == [T0 + 1.938] * 12
    assert sum(wearer.holds_samples for wearer in wearers) == (4 if is_cut else 8)


def test_ten_wearers_who_alarm_all_day_stay_within_the_cards_budget(tmp_path, monkeypatch):
    engine, writes = engine_in(tmp_path), []
    monkeypatch.setattr(
        "vitalgate_edge.storage.roster.write_atomically", lambda _, b: writes.append(b)
    )
    for wearer in range(10):
        engine.gateway.streams["s"].admit(f"p{wearer}", engine.gateway.people, Now(0, T0))
    for steady_s in range(86_400):
        if engine.roster.may_save(steady_s):
            engine.roster.save(engine.gateway, Now(steady_s, T0))
    assert 1000 < len(writes) < 25e6 / 16_384
    crash(engine)


def test_a_damaged_label_does_not_cost_the_journal(tmp_path):
    engine = engine_in(tmp_path)
    engine.receive([Incoming(b"in/p1", b'{"a": 1, "b": 2}')], Now(1000, T0))
    crash(engine)
    (tmp_path / "state" / "format.json").write_bytes(bytes(20))
    engine = engine_in(tmp_path)
    assert engine.gateway.wearer_count == 1
    crash(engine)


def test_a_folder_of_format_1_is_relabelled_and_its_journal_still_counts(tmp_path):
    engine = engine_in(tmp_path)
    engine.receive([Incoming(b"in/p1", b'{"a": 1, "b": 2}')], Now(1000, T0))
    crash(engine)
    path, owner = tmp_path / "state" / "format.json", engine.folders.runtime / "owner.json"
    label = json.loads(path.read_text())
    path.write_text(json.dumps(old := label | {"format": 1}))
    owner.write_text(json.dumps(json.loads(owner.read_text()) | {"label": old}))
    for _ in range(2):
        crash(engine := engine_in(tmp_path))
        assert engine.gateway.wearer_count == 1
        assert json.loads(path.read_text()) == label | {"format": 3}


def test_a_new_state_folder_does_not_inherit_the_old_ones_journal(tmp_path):
    engine = engine_in(tmp_path)
    engine.receive([Incoming(b"in/p1", b'{"a": 1, "b": 2}')], Now(1000, T0))
    crash(engine)
    shutil.rmtree(tmp_path / "state")
    engine = engine_in(tmp_path)
    assert engine.gateway.wearer_count == 0
    crash(engine)


def test_state_is_private_locked_and_versioned(tmp_path):
    with ExitStack() as stack:
        engine = engine_in(tmp_path)
        stack.callback(engine.close)
        assert {
            f.stat().st_mode & 0o777 for f in (engine.folders.state, engine.folders.runtime)
        } == {0o700}
        with pytest.raises(UserError, match="another gateway"):
            engine_in(tmp_path)
    (tmp_path / "state" / "format.json").write_text('{"format": 4}')
    with pytest.raises(UserError, match="upgrade vitalgate"):
        engine_in(tmp_path)
