"""A Holter report of a recording: it is played to a gateway's core, into a history in memory."""

import argparse
import math
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from datetime import UTC
from itertools import groupby, islice
from pathlib import Path

from vitalgate_edge.cli.report import write_report
from vitalgate_edge.config import BrokerConfig, Config, GatewayConfig, StreamConfig
from vitalgate_edge.core.events import Event, Now, Output, Recorded, Rejection, Samples
from vitalgate_edge.core.gateway import Gateway
from vitalgate_edge.errors import UserError
from vitalgate_edge.history import queries
from vitalgate_edge.history.changes import Change
from vitalgate_edge.history.database import open_in_memory
from vitalgate_edge.history.gathering import Gatherer
from vitalgate_edge.history.storing import store
from vitalgate_edge.messages import Diagnosis, EpisodeEvent, Incoming
from vitalgate_edge.model import Model
from vitalgate_edge.payloads.stamps import EARLIEST_S
from vitalgate_training.api.beats import heart_channels
from vitalgate_training.console import tell
from vitalgate_training.readers.options import DataOptions
from vitalgate_training.readers.recording import ChannelGroup, ReadRequest, Recording
from vitalgate_training.readers.recordings import read_recordings
from vitalgate_training.replay.messages import of_recordings

_STREAM = "file"
# A recording with no dates is played as if it began at this midnight.
_UNDATED_START_S = 1_767_225_600
_PIECE_SAMPLES = 2**18
_BATCH_S, _BATCHES_PER_SEAL = 20, 3


def report_recording(options: argparse.Namespace, reading: DataOptions) -> None:
    model = Model.load(options.model)
    if len(model.card.inputs) != 1 or not model.card.inputs[0].signal:
        raise UserError(f"{options.model} is no model of one ECG or PPG channel")
    request = ReadRequest(reading, lazily=True)
    recording, *others = islice(read_recordings(options.source, request), 2)
    if others:
        raise UserError(f"{options.source} has several recordings, and a report is of one")
    group, column = _lead(recording, reading, model)
    first_s = float(group.times_s[0])
    is_dated = first_s + (recording.zero_s or 0) >= EARLIEST_S
    shift_s = (recording.zero_s or 0) if is_dated else _UNDATED_START_S - first_s
    pieces = _pieces(group, column, model.card.inputs[0].name, shift_s)

    stream = StreamConfig(topic="in", model=Path(options.model), record=True)
    config = Config(GatewayConfig("report"), BrokerConfig("mqtt://localhost"), {_STREAM: stream})
    gateway = Gateway(config, {_STREAM: model}, Output(with_samples=True))
    with closing(open_in_memory()) as db:
        _record(db, gateway, pieces)
        # The model takes any unit, but the paper's gain needs the file's.
        query = "UPDATE layouts SET json = json_set(json, '$.inputs[0].unit', ?)"
        db.execute(query, [group.units[column]])
        if not (stays := queries.stays(db)):
            raise UserError(f"{recording.name} has too little signal for a report")
        name = options.person or recording.name
        stay = dict(stays[0]) | {"person": name, "device": name, "stream": options.source.name}
        start_s = None if is_dated else _UNDATED_START_S
        write_report(db, stay, gateway.streams[_STREAM], options, UTC, start_s)


def _lead(recording: Recording, reading: DataOptions, model: Model) -> tuple[ChannelGroup, int]:
    """The first channel of the model's kind."""
    (wanted,) = model.card.inputs
    found = [one for one in heart_channels(recording, reading) if one[2].name == wanted.signal]
    if not found:
        raise UserError(f"{recording.name} has no {wanted.signal}; give another --model")
    group, column, _ = found[0]
    if len(found) > 1:
        tell(f"{recording.name}: reading {group.names[column]!r}; pick another with --channels")
    return group, column


def _pieces(group: ChannelGroup, column: int, name: str, shift_s: float) -> Iterator[ChannelGroup]:
    """A recording may last for weeks, so only a part of it is in memory at a time."""
    for first in range(0, len(group.times_s), _PIECE_SAMPLES):
        rows = slice(first, first + _PIECE_SAMPLES)
        times_s, values = group.times_s[rows] + shift_s, group.values[rows][:, [column]]
        yield ChannelGroup((name,), (None,), times_s, values, group.rate_hz)


def _record(db: sqlite3.Connection, gateway: Gateway, pieces: Iterable[ChannelGroup]) -> None:
    changes, refusals = list[Change](), Counter[str]()
    gatherer = Gatherer(_STREAM, gateway.streams[_STREAM], lambda: gateway.people, changes)
    batches = (events for piece in pieces for events in _played(gateway, piece))
    for number, events in enumerate(batches, 1):
        for event in events:
            if type(event) is Diagnosis:
                gatherer.diagnosis(event)
            elif type(event) is Samples:
                gatherer.samples(event)
            elif type(event) is Recorded:
                gatherer.recorded(event)
            elif type(event) is EpisodeEvent:
                gatherer.episode(event)
            elif type(event) is Rejection:
                refusals[event.reason] += 1
        if number % _BATCHES_PER_SEAL == 0:
            gatherer.seal()
    gatherer.seal()
    for reason, count in refusals.most_common(1):
        tell(f"{count:,} stretches were left out: {reason}")
    store(db, changes, 0)


def _played(gateway: Gateway, piece: ChannelGroup) -> Iterator[list[Event]]:
    frames, start_s = (
        of_recordings([Recording("", [piece])], "time", math.inf),
        float(piece.times_s[0]),
    )
    for _, due in groupby(frames, lambda frame: frame.due_s // _BATCH_S):
        batch = list(due)
        first_s, last_s = start_s + batch[0].due_s, start_s + batch[-1].due_s
        messages = [Incoming(b"in", frame.payload) for frame in batch]
        yield gateway.tick(Now(first_s, first_s)) + gateway.receive(messages, Now(last_s, last_s))
