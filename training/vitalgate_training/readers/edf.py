"""EDF, EDF+ and BDF: channels at their own rates, and annotations as labels."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import edfio
import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.errors import UserError
from vitalgate_training.console import tally
from vitalgate_training.readers.damage import reading
from vitalgate_training.readers.lazy import LazyRows
from vitalgate_training.readers.names import Names
from vitalgate_training.readers.recording import (
    Annotations,
    EvenChannel,
    LacksChannel,
    ReadRequest,
    Recording,
    group_channels,
)
from vitalgate_training.readers.text import decoded

_FIELDS_BYTES = 256
_START, _RECORD_COUNT, _RECORD_S = slice(168, 184), slice(236, 244), slice(244, 252)
_SIGNAL_COUNT = slice(252, 256)
_LABEL_BYTES, _BYTES_BEFORE_SAMPLE_COUNTS = 16, 216
# An onset, perhaps a duration, and texts.
_NOTE = re.compile(rb"([+-][\d.]+)(?:\x15([\d.]*))?\x14([^\0]*)")


class _File(NamedTuple):
    """edfio trusts a file's size over its header, and takes notes to be UTF-8. So the records
    are counted, and the notes are read, from the bytes."""

    content: Array
    """The header and the whole records."""
    notes: Array
    """uint8 [records, bytes], from the annotation signals."""

    def field(self, place: slice) -> bytes:
        return self.content[place].tobytes()

    @property
    def start_s(self) -> float | None:
        with suppress(ValueError):
            start = datetime.strptime(self.field(_START).decode(), "%d.%m.%y%H.%M.%S")
            return start.replace(tzinfo=UTC).timestamp()
        return None


def read_edf(path: Path, name: str, request: ReadRequest) -> Recording:
    with _reading(path):
        file = _open(path)
        read = edfio.read_bdf if _is_bdf(path) else partial(edfio.read_edf, lazy_load_data=True)
        if not (signals := read(file.content.data, header_encoding="latin-1").signals):
            raise LacksChannel(f"{path} holds only annotations, which --labels takes")
        _check_unbroken(file, path)
        names = Names([signal.label for signal in signals], str(path), "channel")
        picked = request.pick(names.renamed(request.options.rename), lambda: range(len(signals)))
        channels = [_channel(to, signals[i], len(file.notes), path) for i, to in picked.items()]
        marks = None if request.options.labels else _marks(file, name, request.options.encoding)
    episodes = marks.episodes(request.detect) if marks and marks.labels else None
    groups = group_channels(channels, request.lazily)
    return Recording(name, groups, None, episodes, zero_s=file.start_s)


def _channel(name: str, signal: Any, records: int, path: Path) -> EvenChannel:
    def read(start: int, stop: int) -> Array:
        with _reading(path):
            return np.asarray(signal.get_data_slice(start / rate_hz, stop / rate_hz), np.float32)

    rate_hz, samples = signal.sampling_frequency, records * signal.samples_per_data_record
    return EvenChannel(name, signal.physical_dimension, rate_hz, LazyRows(samples, read))


def read_edf_marks(path: Path, encoding: str | None) -> tuple[Annotations, float | None]:
    """The annotations, and the Unix time that they count from."""
    with _reading(path):
        file = _open(path)
        return _marks(file, str(path), encoding), file.start_s


def _is_bdf(path: Path) -> bool:
    return path.suffix.lower() == ".bdf"


def _open(path: Path) -> _File:
    content = np.asarray(np.memmap(path, np.uint8, "c"))  # changes never reach the file
    count = int(content[_SIGNAL_COUNT].tobytes())
    start = _FIELDS_BYTES * (count + 1)
    fields = content[_FIELDS_BYTES:start].tobytes()
    samples = np.frombuffer(fields, "S8", count, count * _BYTES_BEFORE_SAMPLE_COUNTS).astype(int)
    sizes = samples * (3 if _is_bdf(path) else 2)
    whole, spare = divmod(len(content) - start, int(sizes.sum()))
    stated = int(content[_RECORD_COUNT].tobytes())  # -1 while a recorder is still writing
    records = min(stated, whole) if stated > 0 else whole
    if records < 1:
        raise ValueError("it has no whole record")
    if stated > whole or (stated <= 0 and spare):
        tally(str(path), "the file is cut short; read its {count} whole records", records)
    elif extra := len(content) - start - records * int(sizes.sum()):
        tally(str(path), "left out {count} bytes past the records that the header counts", extra)
    content = content[: start + records * sizes.sum()]
    content[_RECORD_COUNT] = list(b"%-8d" % records)
    labels = np.frombuffer(fields, f"S{_LABEL_BYTES}", count)
    is_note = np.repeat([label[1:].strip() == b"DF Annotations" for label in labels], sizes)
    return _File(content, content[start:].reshape(records, -1)[:, is_note])


def _check_unbroken(file: _File, path: Path) -> None:
    """Each record's first note says when it starts."""
    first, last = (_NOTE.match(file.notes[at].tobytes()) for at in (0, -1))
    if first and last:
        due_s = float(first[1]) + float(file.field(_RECORD_S)) * (len(file.notes) - 1)
        if abs(float(last[1]) - due_s) > 1e-3:
            raise UserError(
                f"{path} is EDF+D with breaks in time; save each stretch as its own file"
            )


def _marks(file: _File, source: str, encoding: str | None) -> Annotations:
    """Annotations with a duration label it. If none has one, each lasts until the next."""
    notes = _NOTE.findall(file.notes.tobytes())
    zero_s = float(notes[0][0]) if notes and notes[0][2].startswith(b"\x14") else 0.0
    found = [
        (float(onset) - zero_s, float(duration or 0) or np.nan, text)
        for onset, duration, texts in notes
        for text in filter(bytes.strip, texts.split(b"\x14"))
    ]
    spans = [mark for mark in found if mark[1] > 0] or found
    if moments := len(found) - len(spans):
        tally(source, "left out {count} annotations that have no duration", moments)
    starts_s, durations_s = np.array([mark[:2] for mark in spans]).reshape(-1, 2).T
    texts = {text: decoded(text, encoding) for text in {mark[2] for mark in spans}}
    return Annotations(starts_s, starts_s + durations_s, [texts[mark[2]] for mark in spans])


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    # edfio only warns of a file whose values it cannot scale.
    with reading(path, "EDF"), warnings.catch_warnings(action="error", category=UserWarning):
        yield
