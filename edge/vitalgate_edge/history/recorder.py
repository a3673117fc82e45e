"""The history, as a part of the daemon."""

import os
import sqlite3
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from typing import Any

import msgspec

from vitalgate_edge.addon import Addon, Host
from vitalgate_edge.config.addons import HistoryConfig
from vitalgate_edge.core.events import Discharged, Event, Forgotten, Recorded, Samples
from vitalgate_edge.history import purging, queries, reviews
from vitalgate_edge.history.changes import Began, Change, Left, Resumed, named
from vitalgate_edge.history.database import catch_up_path, is_damage, open_to_read, path_of
from vitalgate_edge.history.gathering import Gatherer
from vitalgate_edge.history.writer import Writer
from vitalgate_edge.messages import Diagnosis, EpisodeEvent, Review
from vitalgate_edge.storage.requests import Request
from vitalgate_edge.topics import output_topic

# With time for the commit itself, a power cut costs less than a minute.
COMMIT_EVERY_S = 55.0
_REVIEW_WITHIN_S = 20.0
_ERASE_WAIT_S = 1.0


class History(Addon):
    """`reading`, `review`, `catch_up` and `gatherers` are for the page's threads."""

    wants_samples = True

    def __init__(self, host: Host, settings: HistoryConfig) -> None:
        self._host, self._gateway = host, host.config.gateway.name
        self._writer = Writer(path_of(host.config), settings)
        self._changes: list[Change] = []
        self._unpublished: deque[Review] = deque()
        self._commit_at_s = time.monotonic() + COMMIT_EVERY_S
        self._is_resumed = False
        self._erasing: dict[str, Future[int]] = {}
        self._readers: deque[threading.Event] = deque()
        self._catch_up_path = catch_up_path(self._writer.path)
        self.gatherers: dict[str, Gatherer] = {}
        self.on_models()

    def reconfigure(self, settings: HistoryConfig) -> bool:
        self._writer.reconfigure(settings)
        return True

    def on_resume(self, unsaved: bytes, events: Sequence[Event]) -> None:
        if unsaved:
            self._changes += msgspec.msgpack.decode(unsaved, type=list[Change])
        self.on_events(events)
        self._resume()

    def unsaved(self) -> bytes:
        self._seal()
        self._erasing = {device: job for device, job in self._erasing.items() if not job.done()}
        kept = [
            change
            for change in self._writer.unsaved
            # The next start says for itself which episodes are open.
            if not isinstance(change, Resumed) and named(change).device not in self._erasing
        ]
        return msgspec.msgpack.encode(kept)

    def on_events(self, events: Sequence[Event]) -> None:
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
        for device in left:
            self._leave(device)
        if is_urgent:
            self._commit()

    def on_request(self, request: Request) -> str | None:
        device, path = request.wearer, self._writer.path
        if request.action != "erase":
            self._leave(device)
            with suppress(OSError), self.reading() as db:
                return "its history is kept apart" if queries.stays(db, None, device) else None
            return None
        if self._writer.failure:
            raise OSError(self._writer.failure)
        # A large one goes on without us, and the command waits for it.
        self._erasing[device] = self._writer.do(
            lambda db: purging.erase(db, path, device, time.time())
        )
        with suppress(TimeoutError):
            if not self._erasing[device].result(_ERASE_WAIT_S):
                return None
        return "its history is erased"

    def on_models(self) -> None:
        before, gatherers = dict(self.gatherers), {}
        for name, stream in self._host.streams.items():
            fits = name in before and before[name].serves(stream)
            gatherers[name] = before.pop(name) if fits else Gatherer(name, stream, self._changes)
        for gatherer in before.values():
            gatherer.seal()
        self.gatherers = gatherers

    def on_tick(self) -> None:
        if not self._is_resumed:  # a reload has turned us on
            self._resume()
        readers = [self._readers.popleft() for _ in range(len(self._readers))]
        is_asked = os.access(self._catch_up_path, os.F_OK)
        if readers or is_asked or time.monotonic() >= self._commit_at_s:
            self._commit_at_s = time.monotonic() + COMMIT_EVERY_S
            self._seal()
            self._writer.do(lambda _: self._release(readers, is_asked))
        self._publish_reviews()
        problems = self._host.problems
        if failure := self._writer.failure:
            problems.report("history", f"cannot store the history: {failure}", is_storage=True)
        else:
            problems.resolve("history")
        while self._writer.losses:
            problems.mention("lost history", self._writer.losses.popleft())

    def close(self) -> None:
        self._seal()
        self._writer.close()
        self._publish_reviews()

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        """Any failure is an `OSError`."""
        try:
            with open_to_read(self._writer.path) as db:
                yield db
        except sqlite3.Error as error:
            if is_damage(error):
                self._writer.note_damage()
            raise OSError(f"cannot read the history: {error}") from None

    def catch_up(self, wait_s: float) -> None:
        """Have the last minute stored now, for a reader who wants it."""
        self._readers.append(stored := threading.Event())
        stored.wait(wait_s)

    def review(self, asked: list[reviews.Asked]) -> None:
        """Returns once it is on the disk. Raises `UserError` if refused, or `OSError`."""

        def job(db: sqlite3.Connection) -> None:
            self._unpublished.extend(reviews.review(db, asked, self._gateway, time.time()))

        self._writer.do(job).result(_REVIEW_WITHIN_S)

    def _release(self, readers: list[threading.Event], is_asked: bool) -> None:
        for reader in readers:
            reader.set()
        if is_asked:
            self._catch_up_path.unlink(missing_ok=True)

    def _resume(self) -> None:
        still_open = [
            Began(self._start_of(name, device, since_s), since_s)
            for name, stream in self._host.streams.items()
            for device, wearer in stream.wearers.items()
            if (since_s := wearer.episode_since_s) is not None
        ]
        self._changes.append(Resumed(still_open))
        self._is_resumed = True
        self._commit()

    def _start_of(self, stream: str, device: str, since_s: float) -> EpisodeEvent:
        """In place of a start that the history may have missed."""
        view = self._host.streams[stream]
        known: dict[str, Any] = dict.fromkeys(EpisodeEvent.__struct_fields__, 0)
        known |= {"gateway": self._gateway, "stream": stream, "device": device, "model": ""}
        known |= {"label": " or ".join(view.alarm_classes), "event": "start", "alarm": 1}
        known |= {"id": f"open-since-{since_s}", "time": since_s, "since": since_s}
        return EpisodeEvent(**known)

    def _leave(self, device: str) -> None:
        for gatherer in self.gatherers.values():
            gatherer.forget(device)
        self._changes.append(Left(device, time.time()))
        self._commit()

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
        while self._unpublished:
            message = self._unpublished.popleft()
            topic = output_topic(self._gateway, "review", message.stream, message.device)
            self._host.publish(topic, msgspec.json.encode(message))
