"""The history, as a part of the daemon."""

import os
import sqlite3
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from typing import Any

import msgspec

from vitalgate_edge import alarm_list
from vitalgate_edge.addon import STILL_WORKING, Addon, Host
from vitalgate_edge.config.addons import HistoryConfig
from vitalgate_edge.core.events import Discharged, Event, Forgotten, Recorded, Samples
from vitalgate_edge.errors import UserError
from vitalgate_edge.history import erasing, format_1, queries, reviews
from vitalgate_edge.history.changes import (
    Acknowledged,
    Change,
    Holder,
    Left,
    Named,
    Resumed,
    Unsaved,
)
from vitalgate_edge.history.database import (
    FORMAT,
    catch_up,
    catch_up_path,
    check_path,
    execute_for,
    is_damage,
    open_to_read,
    path_of,
)
from vitalgate_edge.history.gathering import Gatherer, resumed
from vitalgate_edge.history.handovers import Handovers
from vitalgate_edge.history.writer import Writer
from vitalgate_edge.messages import Diagnosis, EpisodeEvent, Review
from vitalgate_edge.storage.requests import Request
from vitalgate_edge.topics import output_topic

# With time for the commit itself, a power cut costs less than a minute.
COMMIT_EVERY_S = 55.0
_REVIEW_WITHIN_S, _DISCHARGE_WITHIN_S = 20.0, 1.0
# By then the broker has a message, or the daemon has put it on the disk.
_OUTBOX_WITHIN_S = 3.0
_NO_ROOM = (
    "the salvage of the damaged history waits for room on the disk; its episodes are kept, and "
    "its minutes and signal follow once some MB are free"
)


class Recorder(Addon):
    """`reading`, `latest_episodes`, `review`, `catch_up` and `gatherers` are for any thread."""

    wants_samples = True

    def __init__(self, host: Host, settings: HistoryConfig) -> None:
        self._host, self._gateway = host, host.config.gateway.name
        self._writer = Writer(path_of(host.config), settings)
        self._changes: list[Change] = []
        self._published_s: dict[str, float] = {}
        """When each stored review was handed to the daemon."""
        self._commit_at_s = time.monotonic() + COMMIT_EVERY_S
        self._is_resumed = self._commits_at_tick = False
        self._handovers = Handovers(self._open_stays)
        self._erasing: dict[Request, Future[bool]] = {}
        self._catch_up_path = catch_up_path(self._writer.path)
        self._check_path = check_path(self._writer.path)
        self.gatherers: dict[str, Gatherer] = {}
        self.on_models()

    def reconfigure(self, settings: HistoryConfig) -> bool:
        self._writer.reconfigure(settings)
        return True

    def on_resume(self, unsaved: bytes, events: Sequence[Event]) -> None:
        if unsaved:
            is_format_1 = isinstance(msgspec.msgpack.decode(unsaved), list)
            self._changes += (
                format_1.changes(unsaved)
                if is_format_1
                else msgspec.msgpack.decode(unsaved, type=Unsaved).changes
            )
        self._change_stays(self._handovers.follow(self._host.people))
        self._take(events)
        self._resume()

    def unsaved(self) -> bytes:
        points = [one for gatherer in self.gatherers.values() for one in gatherer.unsaved()]
        self._hand_over()
        # The next start says for itself which episodes are open.
        kept: list[Change] = [c for c in self._writer.unsaved if not isinstance(c, Resumed)]
        return msgspec.msgpack.encode(Unsaved(FORMAT, [*kept, *points]))

    def on_events(self, events: Sequence[Event]) -> None:
        if self._take(events):
            self._commit()

    def on_acknowledged(self, news: alarm_list.Acknowledged) -> None:
        newest = news.alarms[-1]
        self._changes.append(
            Acknowledged(*newest.key, newest.since, news.by, news.undo, news.time_s)
        )
        self._commits_at_tick = True

    def on_request(self, request: Request) -> str | None:
        if request.action == "erase":
            return self._erase(request)
        if not self._end_stay(request):
            return None
        # Stored before the answer, or after a power cut the next patient would inherit the stay.
        self._hand_over()
        wait([self._writer.do(lambda _: None)], _DISCHARGE_WITHIN_S)
        return "its history is kept apart"

    def on_models(self) -> None:
        before, gatherers = dict(self.gatherers), {}
        for name, stream in self._host.streams.items():
            fits = name in before and before[name].serves(stream)
            gatherers[name] = (
                before.pop(name)
                if fits
                else Gatherer(name, stream, lambda: self._host.people, self._changes)
            )
        for gatherer in before.values():
            gatherer.seal()
        self.gatherers = gatherers

    def on_tick(self) -> None:
        self._change_stays(self._handovers.follow(self._host.people))
        if not self._is_resumed:  # a reload has turned us on
            self._resume()
        if self._commits_at_tick:
            self._handovers.just_ended, self._commits_at_tick = {}, False
            self._commit()
        if os.access(self._check_path, os.F_OK):
            self._writer.check()
            self._check_path.unlink()
        is_asked = os.access(self._catch_up_path, os.F_OK)
        if is_asked or time.monotonic() >= self._commit_at_s:
            self._commit_at_s = time.monotonic() + COMMIT_EVERY_S
            self._seal()
            self._writer.do(
                lambda _: self._catch_up_path.unlink(missing_ok=True) if is_asked else None
            )
        self._publish_reviews()
        problems = self._host.problems
        if failure := self._writer.failure:
            problems.report("history", f"cannot store the history: {failure}", is_storage=True)
        else:
            problems.resolve("history")
        if self._writer.salvage_lacks_room:
            problems.report("salvage", _NO_ROOM)
        else:
            problems.resolve("salvage")
        while self._writer.losses:
            problems.mention("lost history", self._writer.losses.popleft())

    def close(self) -> None:
        self._seal()
        self._writer.close()

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        """Any failure is an `OSError`."""
        try:
            with open_to_read(self._writer.path) as db:
                yield db
        except sqlite3.Error as error:
            if is_damage(error):
                self._writer.check()
            raise OSError(f"cannot read the history: {error}") from None

    def catch_up(self, wait_s: float) -> None:
        """Have the last minute stored now, for a reader who wants it."""
        catch_up(self._host.config, wait_s)

    def latest_episodes(self, search: str, limit: int) -> list[dict[str, Any]] | None:
        """As in `queries`. None while the disk fails, since the newest would be missing."""
        with suppress(OSError), self.reading() as db:
            return None if self._writer.failure else queries.latest_episodes(db, search, limit)
        return None

    def review(self, asked: Sequence[reviews.Asked]) -> None:
        """Returns once it is on the disk. Raises `UserError` if refused, or `OSError`."""
        now_s = round(time.time(), 3)
        classes = {name: gatherer.card.classes for name, gatherer in self.gatherers.items()}
        job = self._writer.do(lambda db: reviews.review(db, asked, classes, self._gateway, now_s))
        job.result(_REVIEW_WITHIN_S)
        self._host.alarms.note_judged(
            {
                one.id: one.by
                for one in asked
                if isinstance(one, reviews.AlarmVerdict) and one.verdict != "withdrawn"
            }
        )

    def _take(self, events: Sequence[Event]) -> bool:
        """True if there is something to commit at once."""
        gatherers, is_urgent, left = self.gatherers, False, set()
        for event in events:
            if type(event) is Diagnosis:
                gatherers[event.stream].diagnosis(event)
            elif type(event) is Samples:
                gatherers[event.diagnosis.stream].samples(event)
            elif type(event) is Recorded:
                gatherers[event.stream].recorded(event)
            elif type(event) is EpisodeEvent:
                gatherers[event.stream].episode(event)
                is_urgent = True
            elif type(event) is Forgotten and event.stream in gatherers:
                gatherers[event.stream].forget(event.wearer)
            elif type(event) is Discharged:
                left.add(event.wearer)
        if left:
            self._change_stays([self._handovers.discharged(self._host.people, d) for d in left])
        # A discharge waits until the journal has it, or a kill would replay its stay into the next.
        return is_urgent and not self._handovers.just_ended

    def _end_stay(self, request: Request) -> bool:
        """False if the device or person has none that is open."""
        self._change_stays(self._handovers.follow(self._host.people))
        self._change_stays(claimed := self._handovers.claimed_by(request.id, request.wearer))
        return bool(claimed)

    def _open_stays(self) -> dict[str, Holder]:
        ending = {c.device for c in (*self._writer.unsaved, *self._changes) if type(c) is Left}
        with suppress(OSError), self.reading() as db:
            return {d: holder for d, holder in queries.holders(db).items() if d not in ending}
        return {}

    def _change_stays(self, changes: Sequence[Left | Named]) -> None:
        for change in changes:
            for gatherer in self.gatherers.values():
                if isinstance(change, Left):
                    gatherer.forget(change.device)
                else:
                    gatherer.follow(change.device, change.holder)
            self._changes.append(change)
            self._commits_at_tick = True

    def _erase(self, request: Request) -> str | None:
        def job(db: sqlite3.Connection) -> bool:
            path, device = self._writer.path, request.wearer
            if request.stay is None:
                return erasing.erase_discharged_by(db, path, request.id, self._writer.now_s)
            erasing.erase(db, path, device, request.stay, self._writer.now_s)
            return True

        if request not in self._erasing:
            if request.stay is None:
                self._end_stay(request)
            self._seal()
            self._erasing[request] = self._writer.do(job)
        if not self._erasing[request].done():
            return STILL_WORKING
        try:
            return "its history is erased" if self._erasing.pop(request).result() else None
        except OSError as error:
            raise UserError(f"an erase has to wait: {error}") from None

    def _resume(self) -> None:
        self._changes.append(resumed(self._host.alarms, self._host.people))
        self._is_resumed = self._commits_at_tick = True

    def _seal(self) -> None:
        for gatherer in self.gatherers.values():
            gatherer.seal()
        self._hand_over()

    def _commit(self) -> None:
        self._hand_over()
        self._writer.commit()

    def _hand_over(self) -> None:
        self._writer.add(self._changes)
        self._changes.clear()

    def _publish_reviews(self) -> None:
        """A review stays stored until the outbox has it safely, so a kill may only repeat it."""
        now_s, before = time.monotonic(), self._published_s
        self._published_s = {body: before.get(body, now_s) for body in self._writer.unpublished}
        for body in self._published_s:
            if body not in before:
                with suppress(ValueError):  # it is damaged
                    message = msgspec.json.decode(body, type=Review)
                    topic = output_topic(self._gateway, "review", message.stream, message.device)
                    self._host.publish(topic, body.encode())
        safe = [[b] for b, at_s in self._published_s.items() if now_s >= at_s + _OUTBOX_WITHIN_S]
        if safe and not self._writer.failure:
            forget = "DELETE FROM unpublished WHERE body IN ({rows})"
            self._writer.do(lambda db: execute_for(db, forget, safe))
