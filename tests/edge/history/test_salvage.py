"""Slight damage costs little, a salvage goes on after a kill, and the loss is counted aloud."""

import shutil
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest

from tests.edge.history.support import ONE_EPISODE, signal
from tests.support.broker import wait_until
from tests.support.core import T0
from vitalgate_edge.cli.main import main
from vitalgate_edge.history import salvage
from vitalgate_edge.history.changes import Began, Chunk, Holder, Left, Origin, Points, pack_points
from vitalgate_edge.history.database import PAGE_BYTES, open_to_read, open_to_write, transaction
from vitalgate_edge.history.packing import pack_samples
from vitalgate_edge.history.sqlite_pages import Pages
from vitalgate_edge.history.storing import file_minutes, store

EPISODES, CHUNKS, DEVICES = 1000, 60, 20
TABLES = ("wearers", "episodes", "chunks", "hours")


def fill(path, episodes=EPISODES, chunks=CHUNKS):
    """Simulated wearers, of whom the first has been discharged."""
    rng, changes = np.random.default_rng(0), []
    for n in range(episodes):
        origin, at_s = (
            Origin("s", f"d{n % DEVICES}", Holder(f"bed-{n % DEVICES}"), 0),
            T0 + 10.0 * n,
        )
        reason = "long " * 500 if n == 7 else None
        changes.append(Began(origin, at_s, f"{n:016x}", at_s, "ill", at_s, reason=reason))
        changes.append(Points(origin, 0, 1, 1, ("x",), pack_points([at_s, True, n], 1)))
        if n < chunks:
            samples = at_s + np.arange(2000) / 250, rng.normal(size=(2000, 1)).astype(np.float32)
            layout = '{"inputs":[{"name":"ecg"}]}'
            changes.append(Chunk(origin, bool(n % 2), layout, *pack_samples(*samples, False)))
    with closing(open_to_write(path)) as db, transaction(db):
        store(db, [*changes, Left("d0", T0 + 1e6)], 0)
        file_minutes(db, 0)


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    fill(path := tmp_path_factory.mktemp("whole") / "history.db")
    return path


@pytest.fixture
def path(whole, tmp_path):
    (tmp_path / "history").mkdir()
    return shutil.copy(whole, tmp_path / "history" / "history.db")


def rows(path, table):
    with open_to_read(path) as db:
        return {tuple(row)[table == "chunks" :] for row in db.execute(f"SELECT * FROM {table}")}


def root_of(path, name):
    with open_to_read(path) as db:
        return db.execute("SELECT rootpage FROM sqlite_master WHERE name = ?", [name]).fetchone()[0]


def page_with(path, text):
    """The first page of a table that holds it."""
    content = path.read_bytes()
    pages = (content[at : at + PAGE_BYTES] for at in range(0, len(content), PAGE_BYTES))
    return next(n for n, page in enumerate(pages, 1) if page[0] == 13 and text in page)


def damage(path, *pages):
    with path.open("r+b") as file:
        for page in pages:
            file.seek((page - 1) * PAGE_BYTES)
            file.write(b"\xa5" * PAGE_BYTES)


def salvaged(path):
    salvage.set_aside(path)
    with closing(open_to_write(path)) as db:
        list(salvage.begin(db, path))
        while not (summary := salvage.step(db, path)):
            pass
        assert salvage.is_sound(db)
    return summary


@pytest.mark.parametrize("what", ["header", "map", "wearers", "episodes", "chunks", "layouts"])
def test_damage_to_what_only_leads_to_the_rows_costs_none(whole, path, what):
    damage(path, {"header": 1, "map": 2}.get(what) or root_of(path, what))
    assert "1,000 episodes were kept" in salvaged(path)
    for table in (*TABLES, "layouts", "discharges"):
        assert rows(path, table) == rows(whole, table)


def test_two_damaged_pages_cost_their_own_rows_and_the_loss_is_counted(whole, path):
    damage(path, *(page_with(path, b"%016x" % n) for n in (50, 950)))
    summary = salvaged(path)
    lost = len(rows(whole, "episodes") - rows(path, "episodes"))
    assert 2 <= lost < 25
    assert f"At least this was lost: episodes: {lost}, pages of 1 kB: 2" in summary


def test_stays_whose_names_are_lost_are_kept_and_join_no_other_patients(path):
    damage(path, *(root_of(path, n) for n in ("wearers", "whose", "sqlite_autoindex_wearers_1")))
    assert f"names of stays: {DEVICES}" in salvaged(path)
    assert len(rows(path, "episodes")) == EPISODES
    assert all(row[1].startswith("unknown-") and row[5] for row in rows(path, "wearers"))


def test_what_was_deleted_stays_deleted_and_what_is_only_in_the_log_is_kept(path, tmp_path):
    (tmp_path / "copy").mkdir()
    with closing(open_to_write(path)) as db:
        db.execute("DELETE FROM episodes WHERE rowid <= 400")
        db.execute("UPDATE episodes SET note = 'new' WHERE rowid = 500")
        for suffix in ("", "-wal"):
            shutil.copy(f"{path}{suffix}", tmp_path / "copy")
    assert "No loss was found" in salvaged(copy := tmp_path / "copy" / path.name)
    assert rows(copy, "episodes") == rows(path, "episodes")


@pytest.mark.parametrize("seed", range(8))
def test_any_damage_leaves_a_sound_history_with_most_of_its_episodes(whole, path, seed):
    rng, content = np.random.default_rng(seed), bytearray(path.read_bytes())
    for at in rng.integers(0, len(content), 12):
        size = rng.choice([1, 16, 512, 1024])
        content[at : at + size] = rng.bytes(size)
    path.write_bytes(content[: len(content) - rng.integers(0, 3000)])
    salvaged(path)
    assert len(rows(path, "episodes") & rows(whole, "episodes")) > 0.85 * EPISODES
    assert len(rows(path, "chunks") & rows(whole, "chunks")) > 0.7 * CHUNKS


@pytest.mark.parametrize("reads_before_the_kill", [0, 1, 3, 6])
def test_a_salvage_goes_on_after_a_kill(whole, path, monkeypatch, reads_before_the_kill):
    monkeypatch.setattr(salvage, "_PAGES_PER_STEP", 250)
    records, turns = Pages.records, iter(range(99))

    def killed(*arguments, **options):
        yield from records(*arguments, **options)
        if next(turns) == reads_before_the_kill:
            raise KeyboardInterrupt

    monkeypatch.setattr(Pages, "records", killed)
    with pytest.raises(KeyboardInterrupt):
        salvaged(path)
    with closing(open_to_write(path)) as db:
        list(salvage.begin(db, path))
        while not (summary := salvage.step(db, path)):
            pass
        assert db.execute("SELECT count(*) FROM chunks").fetchone()[0] == CHUNKS
    assert "No loss was found" in summary
    assert all(rows(path, table) == rows(whole, table) for table in TABLES)


def test_with_too_little_room_the_episodes_are_kept_and_the_rest_follows(
    whole, path, ward_with, monkeypatch
):
    free = SimpleNamespace(free=3 * 2**20)
    monkeypatch.setattr("shutil.disk_usage", lambda _: free)
    damage(path, root_of(path, "episodes"))
    ward = ward_with().play(signal(*ONE_EPISODE)).saved()
    wait_until(lambda: ward.history.on_tick() or "waits for room" in str(ward.problems.texts))
    assert (len(rows(path, "episodes")), len(rows(path, "chunks"))) == (EPISODES + 1, 2)
    ward.ask("erase", "d0", stay=1)
    free.free = 2**30
    ward.history._writer.commit()
    wait_until(lambda: ward.history.on_tick() or "episodes were kept" in str(ward.problems.texts))
    assert len(rows(path, "chunks") & rows(whole, "chunks")) == CHUNKS - CHUNKS // DEVICES
    assert not salvage.damaged_path(path).exists()  # it held the erased stay


def test_a_command_has_the_damage_salvaged_and_a_misspelt_id_deletes_nothing(
    path, ward_with, tmp_path, capsys
):
    config = tmp_path / "gateway.toml"
    config.write_text(
        '[gateway]\nname = "g"\nstate_dir = "."\n[broker]\nurl = "mqtt://127.0.0.1"\n'
        '[streams.s]\ntopic = "in/{device}"\nmodel = "s.onnx"\n'
    )
    damage(path, root_of(path, "chunks"))
    assert main(["dataset", str(config), "-o", str(tmp_path / "data")]) == 2
    assert "the gateway salvages it" in capsys.readouterr().err
    ward = ward_with()
    ward.history.on_tick()
    wait_until(salvage.damaged_path(path).exists)
    ward.history.close()
    assert main(["erase", str(config), "d00"]) == 2
    assert "1,000 episodes were kept" in capsys.readouterr().err
    assert salvage.damaged_path(path).exists()
    assert main(["erase", str(config), "d0"]) == 0
    assert not salvage.damaged_path(path).exists()
