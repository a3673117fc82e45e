"""What a killed daemon needs to go on as if it had not been: a checkpoint, and each step since.

A step is written before its messages are acknowledged or its diagnoses sent. So whatever the
broker will not send again is here, and whatever is not here the broker will send again.
"""

import math
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import msgspec

from vitalgate_edge.core.events import Now
from vitalgate_edge.messages import Incoming
from vitalgate_edge.problems import Problems
from vitalgate_edge.storage.checkpoint import AnyWearers, StoredWearers
from vitalgate_edge.storage.format_1 import Stream1, Wearers1
from vitalgate_edge.storage.format_2 import Wearers2
from vitalgate_edge.storage.outbox import Outgoing
from vitalgate_edge.storage.records import Salvage, framed

# Replaying this much takes a fraction of a second.
_MAX_STEPS_BYTES = 8 * 2**20


class OutboxChange(msgspec.Struct, array_like=True):
    """What was added to one outbox, and how far it has been delivered."""

    added: list[Outgoing]
    delivered: int


class Step(msgspec.Struct, array_like=True, tag=0):
    now: Now
    messages: list[Incoming]
    ticked: bool
    outboxes: list[OutboxChange]


class Checkpoint(msgspec.Struct, array_like=True, tag=2):
    """It follows its wearers, and so shows that none was cut off."""

    outboxes: list[OutboxChange]
    listened_s: float
    addons: dict[str, bytes] = {}
    """What each has not yet saved for itself."""


class _Checkpoint1(msgspec.Struct, array_like=True, tag=1):
    streams: dict[str, Stream1]
    outboxes: list[OutboxChange]

    def migrated(self) -> Iterator[Wearers1 | Checkpoint]:
        for name, stream in self.streams.items():
            yield Wearers1(name, stream.layout, list(stream.devices.values()))
        yield Checkpoint(self.outboxes, math.inf)


_decoder = msgspec.msgpack.Decoder(StoredWearers | Wearers2 | Checkpoint | Step | _Checkpoint1)


class Journal:
    def __init__(self, folder: Path, problems: Problems) -> None:
        self._path, self._problems = folder / "journal.log", problems
        self._file: BinaryIO | None = None
        self._room_bytes = 0
        self.has_all_wearers = False
        """`read` has come to the checkpoint, and met no damage on the way."""

    @property
    def wants_checkpoint(self) -> bool:
        return self._room_bytes <= 0

    @property
    def is_broken(self) -> bool:
        return self._file is None

    def read(self) -> Iterator[AnyWearers | Checkpoint | Step]:
        """In that order, and one at a time, since a journal may be as large as the daemon."""
        try:
            with self._path.open("rb") as file:
                for record in (records := Salvage(file, _decoder)):
                    if isinstance(record, Checkpoint | _Checkpoint1):
                        self.has_all_wearers = not records.damaged_bytes
                    yield from record.migrated() if isinstance(record, _Checkpoint1) else [record]
        except OSError:
            return
        if records.damaged_bytes or not self.has_all_wearers:
            self._problems.mention("journal", "the journal is damaged: samples may have been lost")

    def checkpoint(self, wearers: Iterable[StoredWearers], checkpoint: Checkpoint) -> None:
        """Start a new file, which replaces the old one only once it is whole."""
        draft, self._room_bytes = self._path.with_suffix(".tmp"), _MAX_STEPS_BYTES
        self.close()
        with self._problems.storing("the crash journal"):
            try:
                with draft.open("wb") as file:
                    size = sum(file.write(framed([part])) for part in chain(wearers, [checkpoint]))
                self._room_bytes = max(_MAX_STEPS_BYTES, size // 2)
                draft.replace(self._path)
            except OSError:
                # An outdated journal would bring back episodes that have ended since.
                draft.unlink(missing_ok=True)
                self._path.unlink(missing_ok=True)
                raise
            self._file = self._path.open("ab")

    def append(self, step: Step) -> None:
        if self._file is None:
            return
        try:
            self._room_bytes -= self._file.write(framed([step]))
            self._file.flush()
        except OSError:
            self._room_bytes = 0  # a checkpoint is smaller, or else reports the problem

    def close(self) -> None:
        file, self._file = self._file, None
        if file:
            with self._problems.storing("the end of the crash journal"):
                file.close()
