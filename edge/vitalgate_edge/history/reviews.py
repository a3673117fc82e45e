"""What people say of alarms, and the stretches of signal that they mark."""

import os
import sqlite3
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from vitalgate_edge.errors import UserError
from vitalgate_edge.history.database import WAITING, transaction
from vitalgate_edge.messages import Review
from vitalgate_edge.model.card import NO_LABEL

Label = Annotated[str, Meta(pattern=r"^[^\s\x00-\x1f][^\x00-\x1f]*\Z", max_length=256)]
Note = Annotated[str, Meta(max_length=2000)]
Number = Annotated[int, Meta(ge=0, lt=2**32)]
Time = Annotated[float, Meta(ge=0, le=1e11)]


class Acknowledgement(Struct, tag="acknowledgement", forbid_unknown_fields=True):
    """Of a wearer's alarms, up to the newest that the page had shown."""

    wearer: Number
    newest: Number


class Verdict(Struct, tag="verdict", forbid_unknown_fields=True):
    """It also acknowledges the alarm. `withdrawn` takes an earlier one, or a mark, back."""

    wearer: Number
    id: str
    verdict: Literal["true", "false", "withdrawn"]
    label: Label | None = None
    """What it truly was, if the alarm is false."""
    note: Note | None = None


class Mark(Struct, tag="mark", forbid_unknown_fields=True):
    wearer: Number
    since: Time
    until: Time
    label: Label
    note: Note = ""


Asked = Acknowledgement | Verdict | Mark


def review(db: sqlite3.Connection, asked: list[Asked], gateway: str, now_s: float) -> list[Review]:
    """Store all or none, and give a message for each episode that changed."""
    messages, now_s = [], round(now_s, 3)
    with transaction(db):
        for each in asked:
            verdict: Any
            match each:
                case Acknowledgement():
                    verdict, rows = "acknowledged", _acknowledge(db, each, now_s)
                case Verdict():
                    verdict, rows = each.verdict, _judge(db, each, now_s)
                case Mark():
                    verdict, rows = "marked", _mark(db, each, now_s)
            query = "SELECT stream, device FROM wearers WHERE id = ?"
            wearer = db.execute(query, [each.wearer]).fetchone()
            messages += [
                Review(
                    id=row["id"],
                    gateway=gateway,
                    stream=wearer["stream"],
                    device=wearer["device"],
                    time=now_s,
                    since=row["since"],
                    duration_s=row["duration_s"],
                    verdict=verdict,
                    label=row["truth"],
                    note=row["note"] or "",
                )
                for row in rows
            ]
    return messages


def _acknowledge(db: sqlite3.Connection, asked: Acknowledgement, now_s: float) -> list[sqlite3.Row]:
    return db.execute(
        f"UPDATE episodes SET acknowledged = ? WHERE wearer = ? AND rowid <= ? AND {WAITING}"
        " RETURNING *",
        [now_s, asked.wearer, asked.newest],
    ).fetchall()


def _judge(db: sqlite3.Connection, asked: Verdict, now_s: float) -> list[sqlite3.Row]:
    query = "SELECT rowid, * FROM episodes WHERE wearer = ? AND id = ?"
    row: sqlite3.Row | None = db.execute(query, [asked.wearer, asked.id]).fetchone()
    if row is None:
        raise UserError("that episode is no longer stored")
    if row["event"] == "marked":
        if asked.verdict != "withdrawn":
            raise UserError("a mark is no alarm: it can only be withdrawn")
        db.execute("DELETE FROM episodes WHERE rowid = ?", [row["rowid"]])
        return [row]
    verdict, truth = {
        "true": ("true", row["label"]),
        "false": ("false", _checked(asked.label or f"not_{row['label']}")),
        "withdrawn": (None, None),
    }[asked.verdict]
    return db.execute(
        "UPDATE episodes SET acknowledged = coalesce(acknowledged, ?), verdict = ?, truth = ?,"
        " note = coalesce(?, note) WHERE rowid = ? RETURNING *",
        [now_s, verdict, truth, asked.note, row["rowid"]],
    ).fetchall()


def _mark(db: sqlite3.Connection, asked: Mark, now_s: float) -> list[sqlite3.Row]:
    if asked.until < asked.since:
        raise UserError("the stretch ends before it starts")
    query = "SELECT 1 FROM chunks WHERE wearer = ? AND end_s >= ? AND start_s <= ?"
    if not db.execute(query, [asked.wearer, asked.since, asked.until]).fetchone():
        raise UserError("no signal is stored for that stretch")
    known = asked.wearer, os.urandom(8).hex(), asked.since, asked.until, _checked(asked.label)
    return db.execute(
        "INSERT INTO episodes (wearer, id, since, from_s, raised, time, to_s, label, truth,"
        " duration_s, no_data_s, late, event, verdict, acknowledged, stored, note) VALUES"
        " (?1, ?2, ?3, ?3, ?3, ?4, ?4, ?5, ?5, round(?4 - ?3, 3), 0, 0, 'marked', 'marked', ?6,"
        " ?6, ?7) RETURNING *",
        [*known, now_s, asked.note],
    ).fetchall()


def _checked(label: str) -> str:
    if label.strip() == NO_LABEL:
        raise UserError(f"`{NO_LABEL}` cannot be learnt as a label; leave the stretch unmarked")
    return label.strip()
