"""What a wearer's page shows: the present, the report, stored signal, and why an alarm came."""

from typing import Annotated, Any

from msgspec import Meta, Struct

from vitalgate_edge.core.events import Now
from vitalgate_edge.dashboards.board import card
from vitalgate_edge.dashboards.drawing import drawn, newest
from vitalgate_edge.dashboards.snapshots import Snapshot
from vitalgate_edge.errors import UserError
from vitalgate_edge.history import queries, report
from vitalgate_edge.history.explaining import beats_in, explain
from vitalgate_edge.history.recorder import COMMIT_EVERY_S, Recorder
from vitalgate_edge.history.reviews import Number, Time

_MOST_VALUES_READ = 5_000_000
_MOST_DAYS = 32
_LONGEST_WITH_BEATS_S = 130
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
        if not 0 < self.to_s - self.from_s <= _MOST_DAYS * 86_400:
            raise UserError(f"a span must last from a moment to {_MOST_DAYS} days")


class ReportQuery(SpanQuery):
    midnights_s: Annotated[str, Meta(pattern=rf"^\d{{1,11}}(,\d{{1,11}}){{1,{_MOST_DAYS + 1}}}$")]


class EpisodeQuery(Struct):
    wearer: Number
    id: str


def present(snapshot: Snapshot, history: Recorder, now: Now, asked: WearerQuery) -> dict[str, Any]:
    """What changes from second to second."""
    key = asked.stream, asked.device
    wearer = next((w for w in snapshot.wearers if (w.stream, w.device) == key), None)
    gatherer = history.gatherers.get(asked.stream)
    live = gatherer.live(asked.device) if gatherer else []
    return {
        "trouble": snapshot.trouble(now),
        "time": now.wall_s,
        "gateway": snapshot.health.gateway,
        "stream": snapshot.streams.get(asked.stream),
        "card": wearer and card(snapshot, wearer, now),
        "live": [drawn(newest(signal)) for signal in live],
    }


def stay(history: Recorder, asked: WearerQuery) -> dict[str, Any]:
    """Which stay the page is about, and which others there are."""
    if asked.catch_up:
        history.catch_up(_CATCH_UP_S)
    with history.reading() as db:
        stays = [dict(row) for row in queries.stays(db, asked.stream, asked.device)]
        wanted = [
            s for s in stays if s["stay"] == asked.stay or not (asked.stay or s["discharged"])
        ]
        chosen = wanted and wanted[0] | {"last_s": report.last_known_s(db, wanted[0]["id"])}
    return {"chosen": chosen or None, "stays": stays}


def summary(history: Recorder, asked: ReportQuery) -> dict[str, Any]:
    midnights_s = sorted(map(float, asked.midnights_s.split(",")))
    with history.reading() as db:
        return report.report(db, asked.wearer, asked.from_s, asked.to_s, midnights_s)


def signal(history: Recorder, now: Now, asked: SpanQuery) -> dict[str, Any]:
    """With the nearest stored times on each side, for a reader to go on to."""
    span = asked.wearer, asked.from_s, asked.to_s
    if asked.to_s > now.wall_s - COMMIT_EVERY_S:
        history.catch_up(_CATCH_UP_S)
    with history.reading() as db:
        if queries.signal_size(db, *span) > _MOST_VALUES_READ:
            raise UserError("that is too much signal to draw at once: choose a shorter span")
        found = queries.signals(db, *span)
        before_s, after_s = queries.neighbours_s(db, *span)
        marked = report.measured_episodes(db, *span)
        stream = db.execute("SELECT stream FROM wearers WHERE id = ?", [asked.wearer]).fetchone()
    beats_s = []
    if found and (gatherer := history.gatherers.get(stream[0])) and gatherer.model:
        short = (s for s in found if s.times_s[-1] - s.times_s[0] <= _LONGEST_WITH_BEATS_S)
        beats_s = [beat_s for signal in short for beat_s in beats_in(gatherer.model, signal)]
    return {
        "signals": [drawn(signal) for signal in found],
        "episodes": marked,
        "beats_s": beats_s,
        "before_s": before_s,
        "after_s": after_s,
    }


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
