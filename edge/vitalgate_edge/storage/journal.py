"""What a killed daemon needs to go on as if it had not been: a checkpoint, and each step since.

A step is written before its messages are acknowledged or its diagnoses sent. So whatever the
broker will not send again is here, and whatever is not here the broker will send again.
"""

import math
from pathlib import Path
from typing import BinaryIO

import msgspec

from vitalgate_edge.core.events import Now
from vitalgate_edge.messages import Incoming
from vitalgate_edge.problems import Problems
from vitalgate_edge.storage.checkpoint import StoredStream
from vitalgate_edge.storage.format_1 import Stream1
from vitalgate_edge.storage.outbox import Outgoing
from vitalgate_edge.storage.records import framed, salvage

# Replaying this much takes a fraction of a second.
_MAX_STEPS_BYTES = 4 * 2**20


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
    streams: dict[str, StoredStream]
    outboxes: list[OutboxChange]
    listened_s: float
    addons: dict[str, bytes] = {}
    """What each has not yet saved for itself."""


class _Checkpoint1(msgspec.Struct, array_like=True, tag=1):
    streams: dict[str, Stream1]
    outboxes: list[OutboxChange]

    def migrated(self) -> Checkpoint:
        streams = {name: stream.migrated() for name, stream in self.streams.items()}
        return Checkpoint(streams, self.outboxes, math.inf)


_encode = msgspec.msgpack.Encoder().encode
_decoder = msgspec.msgpack.Decoder(Step | Checkpoint | _Checkpoint1)


class Journal:
    def __init__(self, folder: Path, problems: Problems) -> None:
        self._path, self._problems = folder / "journal.log", problems
        self._file: BinaryIO | None = None
        self._room_bytes = 0

    @property
    def wants_checkpoint(self) -> bool:
        return self._room_bytes <= 0

    @property
    def is_broken(self) -> bool:
        return self._file is None

    def read(self) -> tuple[Checkpoint | None, list[Step]]:
        try:
            content = self._path.read_bytes()
        except OSError:
            return None, []
        records, damaged_bytes = salvage(content, _decoder)
        records = [old.migrated() if isinstance(old, _Checkpoint1) else old for old in records]
        checkpoint = next((record for record in records if isinstance(record, Checkpoint)), None)
        if checkpoint is None or damaged_bytes:
            self._problems.mention("journal", "the journal is damaged: samples may have been lost")
        return checkpoint, [record for record in records if isinstance(record, Step)]

    def checkpoint(self, checkpoint: Checkpoint) -> None:
        """Start a new file, which replaces the old one only once it is whole."""
        content, draft = framed([_encode(checkpoint)]), self._path.with_suffix(".tmp")
        self.close()
        self._room_bytes = max(_MAX_STEPS_BYTES, 2 * len(content))
        with self._problems.storing("the crash journal"):
            try:
                draft.write_bytes(content)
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
            self._room_bytes -= self._file.write(framed([_encode(step)]))
            self._file.flush()
        except OSError:
            self._room_bytes = 0  # a checkpoint is smaller, or else reports the problem

    def close(self) -> None:
        file, self._file = self._file, None
        if file:
            with self._problems.storing("the end of the crash journal"):
                file.close()
