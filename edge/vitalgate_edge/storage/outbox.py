"""Messages that must reach the broker, in order. Only those that have to wait touch the disk."""

import os
from bisect import insort
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import msgspec

from vitalgate_edge.files import sync_folder
from vitalgate_edge.problems import Problems
from vitalgate_edge.storage.records import framed, salvage

_SEGMENT_BYTES = 2**20
# What may wait in memory while the disk takes nothing: about 40 MB.
MAX_UNSTORED = 100_000


class Outgoing(msgspec.Struct, array_like=True, gc=False, order=True):
    serial: int
    topic: bytes
    body: bytes


_decoder = msgspec.msgpack.Decoder(Outgoing)


@dataclass(slots=True)
class _Segment:
    path: Path
    last_serial: int
    size_bytes: int


class Outbox:
    """From oldest to newest, messages are in flight, in `_head`, only on disk, or in `_tail`."""

    def __init__(self, folder: Path, limit_bytes: float, problems: Problems) -> None:
        self.limit_bytes = limit_bytes
        self.shed = 0
        self._folder, self._problems = folder, problems
        self._in_flight: dict[int, Outgoing] = {}
        self._head: deque[Outgoing] = deque()
        self._tail: deque[Outgoing] = deque()
        self._segments: deque[_Segment] = deque()
        self._may_append = False
        self._taken = 0
        """The newest serial that has left the disk or the tail."""
        self._stored = 0
        self.newest = 0
        self._overdue_from = 0
        self._find_segments()

    def __len__(self) -> int:
        return len(self._in_flight) + len(self._head) + self.newest - self._taken

    @property
    def delivered(self) -> int:
        """The serial up to which nothing is left to do."""
        oldest = min(self._in_flight, default=self._taken + 1)
        return min(oldest, self._head[0].serial if self._head else oldest) - 1

    @property
    def in_flight(self) -> list[int]:
        return sorted(self._in_flight)

    @property
    def unsent(self) -> int:
        return len(self) - len(self._in_flight)

    @property
    def is_full(self) -> bool:
        """More would soon have to be shed."""
        return len(self._tail) > 0.9 * MAX_UNSTORED or self._size_bytes > 0.9 * self.limit_bytes

    @property
    def unstored(self) -> list[Outgoing]:
        messages = chain(self._in_flight.values(), self._head, self._tail)
        return sorted(message for message in messages if message.serial > self._stored)

    def put(self, addressed: Iterable[tuple[bytes, bytes]]) -> list[Outgoing]:
        messages = [
            Outgoing(n, topic, body) for n, (topic, body) in enumerate(addressed, self.newest + 1)
        ]
        self._tail += messages
        self.newest += len(messages)
        return messages

    def resume(self, messages: Iterable[Outgoing], delivered: int) -> None:
        """After a crash, take back from the journal what had not reached the disk."""
        self._taken = max(self._taken, delivered)
        self.newest = max(self.newest, delivered)
        for message in messages:
            if message.serial > self.newest:
                self._tail.append(message)
                self.newest = message.serial

    def take(self, count: int) -> list[Outgoing]:
        """Up to `count` messages to send, oldest first."""
        while len(self._head) < count and self._taken < self._stored:
            self._load_segment()
        messages = [self._head.popleft() for _ in range(min(count, len(self._head)))]
        if fresh := min(count - len(messages), len(self._tail)):
            messages += [self._tail.popleft() for _ in range(fresh)]
            self._taken = messages[-1].serial
        self._in_flight.update({message.serial: message for message in messages})
        return messages

    def after(self, serial: int) -> list[Outgoing]:
        """Some of the messages that follow a serial, oldest first, without taking them."""
        serial = max(serial, self._taken)
        for segment in self._segments:
            if segment.last_serial > serial and (
                found := [m for m in self._read(segment.path) if m.serial > serial]
            ):
                return found
        return [message for message in self._tail if message.serial > serial]

    def drop_through(self, serial: int) -> None:
        """These were delivered without being taken."""
        self._taken = max(self._taken, serial)
        while self._tail and self._tail[0].serial <= serial:
            self._tail.popleft()

    def done(self, message: Outgoing) -> None:
        del self._in_flight[message.serial]

    def give_back(self, message: Outgoing) -> None:
        """It will be sent again, in its place."""
        insort(self._head, self._in_flight.pop(message.serial))

    def tend(self) -> None:
        """Store what is still here since the last call, and delete what has been delivered."""
        delivered = self.delivered
        if max(delivered, self._stored) < self._overdue_from or len(self._tail) > MAX_UNSTORED / 2:
            self.store()
        self._overdue_from = self.newest
        while self._segments and (
            self._segments[0].last_serial <= delivered or self._size_bytes > self.limit_bytes
        ):
            segment = self._segments.popleft()
            self._give_up_to(segment.last_serial)
            with self._problems.storing("the removal of delivered messages"):
                segment.path.unlink(missing_ok=True)
        if len(self._tail) > MAX_UNSTORED:
            self.shed += len(self._tail) - MAX_UNSTORED
            while len(self._tail) > MAX_UNSTORED:
                self._tail.popleft()

    def store(self) -> None:
        """Put everything that waits on the disk."""
        if not (messages := self.unstored):
            return
        with self._problems.storing(f"waiting messages in {self._folder.name}/"):
            # In pieces, so that reading a segment back takes little memory.
            for start in range(0, len(messages), 2000):
                self._append(messages[start : start + 2000])

    @property
    def _size_bytes(self) -> int:
        return sum(segment.size_bytes for segment in self._segments)

    def _append(self, messages: list[Outgoing]) -> None:
        content = framed(messages)
        limit_bytes = min(_SEGMENT_BYTES, self.limit_bytes / 8)
        if self._may_append and self._segments and self._segments[-1].size_bytes < limit_bytes:
            segment, mode = self._segments[-1], "ab"
        else:
            self._folder.mkdir(0o700, parents=True, exist_ok=True)
            segment, mode = _Segment(self._folder / f"{messages[0].serial:016}.log", 0, 0), "wb"
        self._may_append = False  # a write that fails may leave half a record
        with segment.path.open(mode) as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if mode == "wb":
            sync_folder(self._folder)
            sync_folder(self._folder.parent)
            self._segments.append(segment)
        self._may_append = True
        segment.size_bytes += len(content)
        segment.last_serial = self._stored = messages[-1].serial
        while self._tail and self._tail[0].serial <= self._stored:
            self._tail.popleft()

    def _give_up_to(self, serial: int) -> None:
        self.shed += max(0, serial - self._taken)
        self._taken = max(self._taken, serial)

    def _load_segment(self) -> None:
        segment = next((s for s in self._segments if s.last_serial > self._taken), None)
        if segment is None:
            self._taken = self._stored
            return
        if segment is self._segments[-1]:
            self._may_append = False  # or it would be read again and again as it grows
        messages = [message for message in self._read(segment.path) if message.serial > self._taken]
        self._head += messages
        self._taken = segment.last_serial

    def _find_segments(self) -> None:
        paths = sorted(path for path in self._folder.glob("*.log") if path.stem.isdecimal())
        if paths:
            firsts = [int(path.stem) for path in paths]
            newest = max(
                (message.serial for message in self._read(paths[-1])), default=firsts[-1] - 1
            )
            for path, last in zip(paths, [*(n - 1 for n in firsts[1:]), newest], strict=True):
                self._segments.append(_Segment(path, last, path.stat().st_size))
            if newest < firsts[-1]:
                self._segments.pop()  # nothing in it can be read, and the next takes its name
            self._taken, self._stored, self.newest = firsts[0] - 1, newest, newest

    def _read(self, path: Path) -> list[Outgoing]:
        try:
            messages, damaged_bytes = salvage(path.read_bytes(), _decoder)
        except OSError as error:
            self._problems.mention("damage", f"cannot read {path.name}: {error.strerror}")
            return []
        if damaged_bytes or not messages:
            self._problems.mention(
                "damage",
                f"{self._folder.name}/{path.name} is damaged: {len(messages)} waiting messages "
                f"in it are kept, and the rest ({damaged_bytes} bytes that remain) are lost",
            )
        return messages
