"""The one thread that writes the database, so that a slow or failing disk holds up no diagnosis."""

import sqlite3
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import Any, TypeVar

from vitalgate_edge.config.addons import HistoryConfig
from vitalgate_edge.errors import UserError, internal_error
from vitalgate_edge.history import purging
from vitalgate_edge.history.changes import Answers, Change, Chunk
from vitalgate_edge.history.database import is_damage, open_to_write, start_again, transaction
from vitalgate_edge.history.storing import store, without_applied

T = TypeVar("T")

_EXPIRE_EVERY_S = 3600.0
_RETRY_S = 5.0
# Commits are at least this far apart, so that a burst of alarms shares them.
_PAUSE_S = 0.2
_CLOSE_WITHIN_S = 20.0
# What may wait in memory for a disk that fails or cannot keep up
_MOST_WAITING_BYTES = 32 * 2**20


class Writer:
    def __init__(self, path: Path, settings: HistoryConfig) -> None:
        self.path, self._settings = path, settings
        self.failure: str | None = None
        """Why nothing is being written."""
        self.losses: deque[str] = deque(maxlen=8)
        """What the user has yet to be told of."""
        self._waiting: list[Change] = []
        self._writing: list[Change] = []
        self._waiting_bytes = 0
        self._lock, self._wake, self._closing = (
            threading.Lock(),
            threading.Event(),
            threading.Event(),
        )
        self._jobs: deque[tuple[Callable[[sqlite3.Connection], Any], Future[Any]]] = deque()
        self._db: sqlite3.Connection | None = None
        self._is_damaged = False
        self._expire_at_s = 0.0
        self._thread = threading.Thread(target=self._run, name="history", daemon=True)
        self._thread.start()

    @property
    def unsaved(self) -> list[Change]:
        with self._lock:
            return self._writing + self._waiting

    def add(self, changes: list[Change]) -> None:
        """They wait for the next `commit`."""
        with self._lock:
            self._waiting += changes
            self._waiting_bytes += sum(map(_size, changes))
            if self._waiting_bytes > _MOST_WAITING_BYTES:
                self._shed()

    def commit(self) -> None:
        self._wake.set()

    def do(self, job: Callable[[sqlite3.Connection], T]) -> Future[T]:
        """Run a job once the changes so far are stored."""
        self._jobs.append((job, future := Future[T]()))
        self._wake.set()
        return future

    def reconfigure(self, settings: HistoryConfig) -> None:
        self._settings, self._expire_at_s = settings, 0.0
        self.do(lambda db: purging.limit_log(db, settings))

    def note_damage(self) -> None:
        self._is_damaged = True
        self._wake.set()

    def close(self) -> None:
        self._closing.set()
        self._wake.set()
        self._thread.join(_CLOSE_WITHIN_S)

    def _run(self) -> None:
        while True:
            is_last = self._closing.is_set()
            self._wake.clear()
            try:
                has_more, self.failure = self._step(), None
            except Exception as error:
                has_more = False
                self._fail(error)
            if is_last:
                return self._disconnect()
            self._closing.wait(_RETRY_S if self.failure else 0.01 if has_more else _PAUSE_S)
            if not (has_more or self.failure or self._is_damaged):
                self._wake.wait(self._expire_at_s - time.monotonic())

    def _step(self) -> bool:
        """Store what waits, run the jobs, and purge a little. True if more is to be purged."""
        db, jobs = self._connect(), len(self._jobs)
        with self._lock:
            self._writing, self._waiting, self._waiting_bytes = self._waiting, [], 0
        if self._writing:
            with transaction(db):
                store(db, without_applied(db, self._writing), time.time())
            self._writing = []
        for _ in range(jobs):
            job, future = self._jobs[0]
            try:
                future.set_result(job(db))
            except UserError as error:
                future.set_exception(error)
            self._jobs.popleft()
        if purging.trim(db, self.path, self._settings, time.time()):
            return True
        if time.monotonic() < self._expire_at_s:
            return False
        if not (has_more := purging.expire(db, self.path, self._settings, time.time())):
            self._expire_at_s = time.monotonic() + _EXPIRE_EVERY_S
        return has_more

    def _connect(self) -> sqlite3.Connection:
        if self._is_damaged or not self.path.exists():
            self._disconnect()
        if self._is_damaged:
            self._is_damaged = False
            self.losses.append("the history was damaged: what could still be read was kept")
            start_again(self.path)
        if self._db is None:
            self._db = open_to_write(self.path)
            purging.limit_log(self._db, self._settings)
        return self._db

    def _disconnect(self) -> None:
        db, self._db = self._db, None
        if db:
            db.close()

    def _fail(self, error: Exception) -> None:
        self._is_damaged |= is_damage(error)
        is_the_disk = isinstance(error, sqlite3.OperationalError | OSError | UserError)
        cause = str(error) if is_the_disk or is_damage(error) else internal_error(error)
        self.failure = None if is_damage(error) and not self.losses else cause
        with self._lock:
            if is_the_disk or is_damage(error):
                self._waiting[:0] = self._writing
                self._waiting_bytes += sum(map(_size, self._writing))
            elif self._writing:  # our own bug, which would only come again
                self.losses.append(f"some history was lost to an {cause}")
            self._writing = []
        while self._jobs:
            self._jobs.popleft()[1].set_exception(OSError(f"cannot write the history: {cause}"))

    def _shed(self) -> None:
        """The oldest signal goes first, then minutes, and episodes last."""
        self.losses.append("some history was lost, since the disk did not take it in time")
        worth: dict[type, int] = {Chunk: 0, Answers: 1}
        dropped = set()
        for change in sorted(self._waiting, key=lambda change: worth.get(type(change), 2)):
            if self._waiting_bytes < 0.75 * _MOST_WAITING_BYTES:
                break
            self._waiting_bytes -= _size(change)
            dropped.add(id(change))
        self._waiting = [change for change in self._waiting if id(change) not in dropped]


def _size(change: Change) -> int:
    if type(change) is Chunk:
        return 300 + len(change.packed)
    return 300 + (30 * len(change.points) if type(change) is Answers else 0)
