"""What a wearer's page shows: the present, the report, stored signal, and why an alarm came."""

import sqlite3
from datetime import timedelta, timezone
from typing import Annotated, Any

from msgspec import Meta, Struct

from vitalgate_edge.core.events import Now
from vitalgate_edge.dashboards import holter
from vitalgate_edge.dashboards.board import header
from vitalgate_edge.dashboards.cards import card
from vitalgate_edge.dashboards.drawing import drawn, newest
from vitalgate_edge.dashboards.report_file import MOST_DAYS, report_file
from vitalgate_edge.dashboards.site import Site
from vitalgate_edge.errors import UserError
from vitalgate_edge.history import queries, report
from vitalgate_edge.history.explaining import explain
from vitalgate_edge.history.recorder import COMMIT_EVERY_S, Recorder
from vitalgate_edge.history.reviews import Number, Time
from vitalgate_edge.model import Model

_MOST_VALUES_READ = 5_000_000

_CATCH_UP_S = 2.0


class WearerQuery(Struct):
    stream: str
    device: str
    stay: Number | None = None
    """By default, the present one."""
    catch_up: bool = False


class SpanQuery(Struct):
    wearer: Number
    from_s: Time
    to_s: Time

    def __post_init__(self) -> None:
        if not 0 < self.to_s - self.from_s <= MOST_DAYS * 86_400:
            raise UserError(f"a span must last from a moment to {MOST_DAYS} days")


class ReportQuery(SpanQuery):
    midnights_s: Annotated[str, Meta(pattern=rf"^\d{{1,11}}(,\d{{1,11}}){{1,{MOST_DAYS + 1}}}$")]


class FileQuery(SpanQuery):
    offset_s: Annotated[int, Meta(gt=-86_400, lt=86_400)]
    """Of the reader's clock from UTC."""


class EpisodeQuery(Struct):
    wearer: Number
    id: str


class PastQuery(Struct):
    search: Annotated[str, Meta(min_length=1)]


def present(site: Site, now: Now, asked: WearerQuery) -> dict[str, Any]:
    """What changes from second to second."""
    snapshot, key = site.snapshot, (asked.stream, asked.device)
    person = next((w.person for w in snapshot.wearers if (w.stream, w.device) == key), None)
    theirs = [wearer for wearer in snapshot.wearers if wearer.person == person]
    gatherer = site.history and site.history.gatherers.get(asked.stream)
    return header(site, now) | {
        "card": person and card(snapshot, person, theirs, now, in_detail=True),
        "live": [drawn(newest(signal)) for signal in gatherer.live(asked.device)]
        if gatherer
        else [],
    }


def stay(history: Recorder, asked: WearerQuery) -> dict[str, Any]:
    """Which stay the page is about. It is told of no other, since those were other patients."""
    if asked.catch_up:
        history.catch_up(_CATCH_UP_S)
    with history.reading() as db:
        for row in queries.stays(db, asked.stream, asked.device):
            if row["stay"] == asked.stay or not (asked.stay or row["discharged"]):
                query = "SELECT max(since) FROM episodes WHERE wearer = ? AND NOT equipment"
                (alarm_s,) = db.execute(query, [row["id"]]).fetchone()
                last_s = report.last_known_s(db, row["id"])
                return {"chosen": dict(row) | {"last_s": last_s, "last_alarm_s": alarm_s}}
    return {"chosen": None}


def past_stays(history: Recorder, asked: PastQuery) -> list[dict[str, Any]]:
    """Those of discharged patients whose device, id or name is just what was typed."""
    keys, wanted = ("device", "person", "person_name"), asked.search.casefold()
    with history.reading() as db:
        ended = (dict(row) for row in queries.stays(db) if row["discharged"])
        return [row for row in ended if wanted in ((row[key] or "").casefold() for key in keys)]


def summary(history: Recorder, asked: ReportQuery) -> dict[str, Any]:
    midnights_s = sorted(map(float, asked.midnights_s.split(",")))
    with history.reading() as db:
        return holter.summary(db, asked.wearer, asked.from_s, asked.to_s, midnights_s)


def report_page(site: Site, asked: FileQuery) -> bytes:
    (history := site.need_history()).catch_up(_CATCH_UP_S)
    zone = timezone(timedelta(seconds=asked.offset_s))
    with history.reading() as db:
        stay = _stay_of(db, asked.wearer)
        stream, model = site.snapshot.streams.get(stay["stream"]), _model_of(history, stay)
        return report_file(db, stay, stream, model, (asked.from_s, asked.to_s), zone)


def signal(history: Recorder, now: Now, asked: SpanQuery) -> dict[str, Any]:
    """With the nearest stored times on each side, for a reader to go on to."""
    span = asked.wearer, asked.from_s, asked.to_s
    if asked.to_s > now.wall_s - COMMIT_EVERY_S:
        history.catch_up(_CATCH_UP_S)
    with history.reading() as db:
        if queries.signal_size(db, *span) > _MOST_VALUES_READ:
            raise UserError("that is too much signal to draw at once: choose a shorter span")
        before_s, after_s = queries.neighbours_s(db, *span)
        model = _model_of(history, _stay_of(db, asked.wearer))
        return holter.strip(db, model, *span) | {"before_s": before_s, "after_s": after_s}


def explanation(history: Recorder, asked: EpisodeQuery) -> dict[str, Any]:
    """The stream's present model looks at the stored input that raised the alarm."""
    with history.reading() as db:
        query = f"{queries.EPISODES} WHERE wearer = ? AND episodes.id = ? AND event != 'marked'"
        if not (episode := db.execute(query, [asked.wearer, asked.id]).fetchone()):
            raise UserError("that alarm is no longer stored")
        gatherer = history.gatherers.get(episode["stream"])
        if not (gatherer and gatherer.model and episode["name"] in gatherer.card.labels):
            raise UserError("the model that raised this alarm is no longer in use")
        model, raised_s = gatherer.model, episode["raised"]
        window, names = model.card.window, [column.name for column in model.card.inputs]
        samples, lasts_s = (window.samples, window.length_s) if window else (1, 0)
        span_s = raised_s - 4 * lasts_s - queries.SAME_S, raised_s + queries.SAME_S
        clips = queries.signals(db, asked.wearer, *span_s, clips_only=True)
    for layout, times_s, values in clips:
        if [column.name for column in layout.inputs] == names and len(times_s) >= samples:
            x = values[-samples:].T.reshape(model.card.shape)
            found = explain(model, x, episode["name"])
            return found | {"is_same_model": model.digest == episode["model"]}
    raise UserError("the signal that raised this alarm is not stored")


def _stay_of(db: sqlite3.Connection, wearer: int) -> dict[str, Any]:
    for row in queries.stays(db):
        if row["id"] == wearer:
            return dict(row)
    raise UserError("that stay is no longer stored")


def _model_of(history: Recorder, stay: dict[str, Any]) -> Model | None:
    gatherer = history.gatherers.get(stay["stream"])
    return gatherer.model if gatherer else None
