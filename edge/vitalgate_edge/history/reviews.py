"""What people say of alarms, and the stretches of signal that they mark.

Each review is added to its episode's own list, and its message is stored in the same transaction.
"""

import os
import re
import sqlite3
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from vitalgate_edge.alarm_list import Label
from vitalgate_edge.errors import UserError
from vitalgate_edge.history.changes import Acknowledged
from vitalgate_edge.history.database import NAME, WAITING, transaction
from vitalgate_edge.history.queries import EPISODES, as_episode, stored_until_s
from vitalgate_edge.history.trails import MARGIN_S
from vitalgate_edge.messages import REVIEWED_KEYS, Review
from vitalgate_edge.model.card import NO_LABEL

Note = Annotated[str, Meta(max_length=2000)]
Number = Annotated[int, Meta(ge=0, lt=2**32)]
Time = Annotated[float, Meta(ge=0, le=1e11)]
_MOST_REVIEWS = 100


class AlarmVerdict(Struct, tag="verdict", forbid_unknown_fields=True):
    """It also acknowledges the alarm. `withdrawn` takes an earlier one, or a mark, back."""

    wearer: Number
    id: str
    verdict: Literal["true", "false", "withdrawn"]
    label: Label | None = None
    """What it truly was, if the alarm is false."""
    note: Note = ""
    by: Label | None = None
    seen: tuple[Time, Time] | None = None
    """The span of signal that the reviewer looked at. By default, the alarm's clip."""


class Mark(Struct, tag="mark", forbid_unknown_fields=True):
    wearer: Number
    since: Time
    until: Time
    label: Label
    note: Note = ""
    by: Label | None = None


Asked = AlarmVerdict | Mark
Episode = dict[str, Any]


def review(
    db: sqlite3.Connection,
    asked: Iterable[AlarmVerdict | Mark],
    classes: Mapping[str, Iterable[str]],
    gateway: str,
    now_s: float,
) -> None:
    """Store all or none. `classes` has each stream's."""
    with transaction(db):
        for each in asked:
            if isinstance(each, Mark):
                _mark(db, each, _spelt(db, each.wearer, each.label, classes), gateway, now_s)
            else:
                label = each.label and _spelt(db, each.wearer, each.label, classes)
                _judge(db, each, label, gateway, now_s)


def acknowledge(db: sqlite3.Connection, asked: Acknowledged) -> None:
    """An undo takes back what was acknowledged along with that alarm, but for those judged."""
    state = "acknowledged IS NOT NULL" if asked.undo else WAITING
    same = f"discharged IS NULL AND stream = ? AND device = ? AND {NAME} = ? AND since = ?"
    key = asked.stream, asked.device, asked.name, asked.since
    for shown in _find(db, f"{state} AND {same}", *key):
        which = f"wearer = ? AND {NAME} = ? AND episodes.rowid <= ? AND acknowledged IS ?"
        known = (shown[key] for key in ("wearer", "name", "number", "acknowledged"))
        for episode in _find(db, f"{which} AND verdict IS NULL AND NOT late", *known):
            if all(earlier["time"] != asked.time_s for earlier in episode["reviews"]):
                given = (None, None) if asked.undo else (asked.time_s, asked.by)
                _update(db, episode, acknowledged=given[0], acknowledged_by=given[1])
                verdict = "unacknowledged" if asked.undo else "acknowledged"
                _record(db, episode, verdict, asked.by, "", None, asked.time_s)


def _judge(
    db: sqlite3.Connection, asked: AlarmVerdict, label: str | None, gateway: str, now_s: float
) -> None:
    if not (found := _find(db, "wearer = ? AND episodes.id = ?", asked.wearer, asked.id)):
        raise UserError("that episode is no longer stored")
    episode = found[0]
    if episode["event"] == "marked":
        if asked.verdict != "withdrawn":
            raise UserError("a mark is no alarm: it can only be withdrawn")
        db.execute("DELETE FROM episodes WHERE rowid = ?", [episode["number"]])
    elif asked.verdict == "withdrawn":
        _update(db, episode, verdict=None, truth=None, labelled_from_s=None, labelled_to_s=None)
    else:
        truth = episode["name"] if asked.verdict == "true" else label or f"not_{episode['name']}"
        from_s, to_s = _labelled_s(db, episode, asked.seen)
        labelled = {"labelled_from_s": from_s, "labelled_to_s": to_s}
        _update(db, episode, verdict=asked.verdict, truth=truth, **labelled)
        if episode["acknowledged"] is None:
            _update(db, episode, acknowledged=now_s, acknowledged_by=asked.by)
    _record(db, episode, asked.verdict, asked.by, asked.note, gateway, now_s)


def _labelled_s(
    db: sqlite3.Connection, episode: Episode, seen: tuple[float, float] | None
) -> tuple[float | None, float | None]:
    """What the reviewer saw of the alarm's own signal. Only an alarm of a class labels any."""
    from_s, to_s = seen or (episode["from_s"], episode["raised"] + MARGIN_S)
    if episode["event"] != "start":
        to_s = min(to_s, episode["to_s"])
    from_s = max(from_s, episode["from_s"])
    to_s = min(to_s, stored_until_s(db, episode["wearer"]))
    is_of_class = not (episode["measure"] or episode["equipment"])
    return (from_s, to_s) if is_of_class and from_s <= to_s else (None, None)


def _mark(db: sqlite3.Connection, asked: Mark, label: str, gateway: str, now_s: float) -> None:
    if asked.until < asked.since:
        raise UserError("the stretch ends before it starts")
    span = asked.wearer, asked.since, asked.until
    query = "SELECT 1 FROM chunks WHERE wearer = ? AND end_s >= ? AND start_s <= ?"
    if not db.execute(query, span).fetchone():
        raise UserError("no signal is stored for that stretch")
    same = "wearer = ? AND since = ? AND to_s = ? AND event = 'marked' AND label = ?"
    if not (is_known := _find(db, same, *span, label)):
        db.execute(
            "INSERT INTO episodes (wearer, since, from_s, raised, labelled_from_s, time, to_s,"
            " labelled_to_s, label, truth, id, duration_s, no_data_s, late, event, verdict, note,"
            " acknowledged, acknowledged_by, stored) SELECT ?1, ?2, ?2, ?2, ?2, ?3, ?3, ?3, ?4, ?4,"
            " ?5, round(?3 - ?2, 3), 0, 0, 'marked', 'marked', '', ?6, ?7, now_s FROM clock",
            [*span, label, os.urandom(8).hex(), now_s, asked.by],
        )
    if asked.note or not is_known:  # a double click makes one mark
        mark = _find(db, same, *span, label)[0]
        _record(db, mark, "marked", asked.by, asked.note, gateway, now_s)


def _record(
    db: sqlite3.Connection,
    episode: Episode,
    verdict: Any,
    by: str | None,
    note: str,
    gateway: str | None,
    time_s: float,
) -> None:
    """Add a review to its episode's list, and its note to the notes so far.

    With a `gateway` it is also published. The daemon itself publishes acknowledgements.
    """
    notes, note = episode["note"] or "", note.strip()
    note = note.removeprefix(f"{notes}\n") if notes else note  # a form may have shown them
    if note and f"\n{note}\n" not in f"\n{notes}\n":
        _update(db, episode, note=f"{notes}\n{note}".lstrip())
    said = {"time": time_s, "by": by, "verdict": verdict, "label": episode["truth"], "note": note}
    listed = [*episode["reviews"], said][-_MOST_REVIEWS:]
    _update(db, episode, reviews=msgspec.json.encode(listed).decode())
    if gateway:
        message = Review(gateway=gateway, **{key: episode[key] for key in REVIEWED_KEYS}, **said)
        body = msgspec.json.encode(message).decode()
        db.execute("INSERT INTO unpublished VALUES (?, ?)", [episode["wearer"], body])


def _spelt(
    db: sqlite3.Connection, wearer: int, typed: str, classes: Mapping[str, Iterable[str]]
) -> str:
    """The class or earlier label that differs from what was typed only in case and spacing."""

    def plain(label: str) -> str:
        return re.sub(r"[\s_]+", " ", label).strip().casefold()

    (stream,) = db.execute("SELECT max(stream) FROM wearers WHERE id = ?", [wearer]).fetchone()
    used = db.execute(
        "SELECT DISTINCT truth FROM episodes JOIN wearers ON wearers.id = wearer"
        " WHERE verdict IS NOT NULL AND stream = ?",
        [stream],
    )
    known = [*classes.get(stream, ()), *(row[0] for row in used)]
    if (typed := typed.strip()) in classes.get(stream, ()):
        return typed
    label: str = next((name for name in known if plain(name) == plain(typed)), typed)
    if label == NO_LABEL:
        raise UserError(f"`{NO_LABEL}` cannot be learnt as a label; leave the stretch unmarked")
    return label


def _find(db: sqlite3.Connection, which: str, *known: Any) -> list[Episode]:
    return [as_episode(row) for row in db.execute(f"{EPISODES} WHERE {which}", known)]


def _update(db: sqlite3.Connection, episode: Episode, **values: Any) -> None:
    episode |= values
    columns = ", ".join(f"{column} = :{column}" for column in values)
    db.execute(f"UPDATE episodes SET {columns} WHERE rowid = :number", episode)
