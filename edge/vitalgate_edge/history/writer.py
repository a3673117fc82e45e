"""The one thread that writes the database, so that a slow or failing disk holds up no diagnosis."""

import sqlite3
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from vitalgate_edge.config.addons import HistoryConfig
from vitalgate_edge.errors import UserError, internal_error
from vitalgate_edge.history import purging, salvage
from vitalgate_edge.history.changes import Change, Chunk, Left, Points
from vitalgate_edge.history.database import is_damage, open_to_write, transaction
from vitalgate_edge.history.storing import store
from vitalgate_edge.storage.reserve import borrowed_room, make_room

T = TypeVar("T")

_EXPIRE_EVERY_S = 3600.0
_SAVE_CLOCK_EVERY_S = 600.0
_RETRY_S = 5.0
# Commits are at least this far apart, so that a burst of alarms shares them.
_PAUSE_S = 0.2
_CLOSE_WITHIN_S = 20.0
# What may wait in memory for a disk that fails or cannot keep up
_MOST_WAITING_BYTES = 32 * 2**20
_FIRST_PASS_BYTES, _DISCHARGE_BYTES = 2 * 2**20, 2**19
# These are small, so they are checked at each start.
_CHECKED_TABLES = ("wearers", "episodes", "layouts", "discharges", "clock")


class Writer:
    def __init__(self, path: Path, settings: HistoryConfig) -> None:
        self.path, self._settings = path, settings
        self.failure: str | None = None
        """Why nothing is being written."""
        self.losses: deque[str] = deque(maxlen=8)
        """What the user has yet to be told of."""
        self.salvage_lacks_room = False
        self.unpublished: list[str] = []
        """The stored messages of reviews."""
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
        self._clock: purging.RunningTime | None = None
        self._is_damaged = self._is_suspect = self._is_salvaging = False
        self._expire_at_s = 0.0
        self._thread = threading.Thread(target=self._run, name="history", daemon=True)
        self._thread.start()

    @property
    def unsaved(self) -> list[Change]:
        with self._lock:
            return self._writing + self._waiting

    @property
    def now_s(self) -> int:
        """On the history's own clock."""
        return self._clock.now_s if self._clock else 0

    def add(self, changes: list[Change]) -> None:
        """They wait for the next `commit`."""
        with self._lock:
            self._waiting += changes
            self._waiting_bytes += sum(map(_size, changes))
            if self._waiting_bytes > _MOST_WAITING_BYTES:
                self._shed()

    def commit(self) -> None:
        if not self.failure:  # or it is tried again soon in any case
            self._wake.set()

    def do(self, job: Callable[[sqlite3.Connection], T]) -> Future[T]:
        """Run a job once the changes so far are stored, or have failed to be."""
        self._jobs.append((job, future := Future[T]()))
        self._wake.set()
        return future

    def reconfigure(self, settings: HistoryConfig) -> None:
        self._settings, self._expire_at_s = settings, 0.0
        self.do(lambda db: purging.limit_log(db, settings))

    def check(self) -> None:
        """A reader has met damage, though perhaps in a file that has been set aside since."""
        self._is_suspect = True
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
                has_more, self.failure = self._step(is_last), None
            except Exception as error:
                has_more = self._fail(error)
            if is_last and not (has_more and self._is_damaged):
                return self._disconnect()
            self._closing.wait(0.01 if has_more else _PAUSE_S)
            if self.failure or self.salvage_lacks_room:
                self._wake.wait(_RETRY_S)
            elif not has_more:
                self._wake.wait(self._expire_at_s - time.monotonic())

    def _step(self, is_last: bool) -> bool:
        """Store what waits, run the jobs, and purge or salvage a little. True if there is more."""
        db, jobs = self._connect(), len(self._jobs)
        try:
            self._store(db, is_last)
        except sqlite3.OperationalError:  # on a full disk, an erase is what makes room
            self._store_discharges(db)
            self._run_jobs(db, jobs)
            raise
        self._run_jobs(db, jobs)
        if self._is_suspect:
            self._is_suspect, self._is_damaged = False, not salvage.is_sound(db)
            return True
        self.salvage_lacks_room = self._is_salvaging and not salvage.has_room(self.path)
        if self._is_salvaging and not self.salvage_lacks_room:
            if summary := salvage.step(db, self.path):
                self.losses.append(summary)
                self._is_salvaging = bool(salvage.unfinished(self.path))
            return True
        return self._purge(db)

    def _store(self, db: sqlite3.Connection, is_last: bool) -> None:
        assert self._clock
        with self._lock:
            self._writing, self._waiting, self._waiting_bytes = self._waiting, [], 0
        with transaction(db):
            if self._writing:
                store(db, self._writing, self.now_s)
            self._clock.save(db, 0 if is_last else _SAVE_CLOCK_EVERY_S)
        self._writing = []

    def _store_discharges(self, db: sqlite3.Connection) -> None:
        """They may go ahead of the rest, which is filed by its place among them."""
        if left := [change for change in self._writing if type(change) is Left]:
            with borrowed_room(self.path.parents[1], _DISCHARGE_BYTES), transaction(db):
                store(db, left, self.now_s)

    def _run_jobs(self, db: sqlite3.Connection, count: int) -> None:
        for _ in range(count):
            job, future = self._jobs[0]
            try:
                result = job(db)
                self._read_unpublished(db)
                future.set_result(result)
            except UserError as error:
                future.set_exception(error)
            self._jobs.popleft()
        self._read_unpublished(db)

    def _read_unpublished(self, db: sqlite3.Connection) -> None:
        self.unpublished = [row[0] for row in db.execute("SELECT body FROM unpublished")]

    def _purge(self, db: sqlite3.Connection) -> bool:
        if purging.trim(db, self.path, self._settings, self.now_s):
            return True
        if time.monotonic() < self._expire_at_s:
            return False
        if not (has_more := purging.expire(db, self.path, self._settings, self.now_s)):
            self._expire_at_s = time.monotonic() + _EXPIRE_EVERY_S
        return has_more

    def _connect(self) -> sqlite3.Connection:
        if self._is_damaged or not self.path.exists():
            self._disconnect()
        if self._is_damaged:
            with suppress(FileNotFoundError):
                salvage.set_aside(self.path)
            self._is_damaged = False
        if self._db is None:
            salvage.clear_place(self.path)
            if is_salvaging := bool(salvage.unfinished(self.path)):
                make_room(self.path.parents[1], _FIRST_PASS_BYTES)
            db = open_to_write(self.path)
            try:
                self._is_damaged = not salvage.is_sound(db, _CHECKED_TABLES)
                if self._is_damaged:
                    raise sqlite3.DatabaseError("it is damaged")
                purging.limit_log(db, self._settings)
                self.losses.extend(salvage.begin(db, self.path))
                self._clock = purging.RunningTime(db)
            except BaseException:
                db.close()
                raise
            self._db, self._is_salvaging = db, is_salvaging
        return self._db

    def _disconnect(self) -> None:
        db, self._db = self._db, None
        if db:
            db.close()

    def _fail(self, error: Exception) -> bool:
        """True if a salvage may mend it at once."""
        self._is_damaged |= is_damage(error)
        is_the_disk = isinstance(error, sqlite3.OperationalError | OSError | UserError)
        cause = str(error) if is_the_disk or self._is_damaged else internal_error(error)
        with self._lock:
            if is_the_disk or self._is_damaged:
                self._waiting[:0] = self._writing
                self._waiting_bytes += sum(map(_size, self._writing))
            elif self._writing:  # our own bug, which would only come again
                self.losses.append(f"some history was lost to an {cause}")
            self._writing = []
        # A disk that damages the new file too gets the pauses of any other failure.
        if self._is_damaged and not (self.failure or salvage.unfinished(self.path)):
            return True
        self.failure = cause
        while self._jobs:
            self._jobs.popleft()[1].set_exception(OSError(f"cannot write the history: {cause}"))
        return False

    def _shed(self) -> None:
        """The oldest signal goes first, then minutes, and episodes last."""
        self.losses.append("some history was lost, since the disk did not take it in time")
        worth: dict[type, int] = {Chunk: 0, Points: 1, Left: 3}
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
    return 300 + (len(change.values) if type(change) is Points else 0)
