"""WFDB records: signals, rhythm annotations as labels, and beats as the channel `rr_ms`."""

from datetime import UTC
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import wfdb

from vitalgate_edge.arrays import Array
from vitalgate_edge.errors import UserError
from vitalgate_training.console import tally
from vitalgate_training.readers.damage import reading
from vitalgate_training.readers.lazy import LazyRows
from vitalgate_training.readers.names import Names
from vitalgate_training.readers.recording import (
    Annotations,
    ChannelGroup,
    EvenChannel,
    ReadRequest,
    Recording,
    group_channels,
)

_INTERVALS = "rr_ms"
# The other annotation codes mark rhythm changes, noise and comments.
_BEAT_SYMBOLS = list("NLRBAaJSVrFejnE/fQ?")
_reading = partial(reading, kind="part of a WFDB record")


def read_wfdb(header_path: Path, name: str, request: ReadRequest) -> Recording:
    # An absolute path is never taken for the address of a server.
    record, options = header_path.absolute().with_suffix(""), request.options
    with _reading(header_path):
        header = wfdb.rdheader(str(record), rd_segments=True)
    signals = [signal or f"signal_{i}" for i, signal in enumerate(header.sig_name or [], 1)]
    names = Names([*signals, _INTERVALS], str(header_path), "channel").renamed(options.rename)
    files = getattr(header, "file_name", None) or []
    absent = [file for file in files if not record.with_name(file).exists()]
    beats = _annotation_file(record, options.beats, "qrs", "atr")
    only_beats = beats is not None and (not signals or bool(absent))
    if only_beats and absent and not request.channels:
        tally(name, "read the beats alone, since the signal file is absent")
    picked = request.pick(names, lambda: [len(signals)] if only_beats else range(len(signals)))

    groups = []
    if channels := {index: picked[index] for index in picked if index < len(signals)}:
        lazily = request.lazily and bool(header.sig_len)
        groups = group_channels(_signals(header_path, header, channels, lazily), lazily)
    if len(signals) in picked:
        if beats is None:
            raise UserError(f"{header_path} has no beat annotations; name them with --beats")
        marks = _read_annotations(beats)
        samples = marks.sample[np.isin(marks.symbol, _BEAT_SYMBOLS)]
        rate_hz = marks.fs or header.fs
        rr_ms = (np.diff(samples) * 1000 / rate_hz).astype(np.float32)[:, None]
        groups.append(ChannelGroup((picked[len(signals)],), ("ms",), samples[1:] / rate_hz, rr_ms))
    episodes = None
    if not options.labels and (rhythm_file := _annotation_file(record, None, "atr")):
        rhythms = _rhythms(_read_annotations(rhythm_file), header.fs)
        episodes = rhythms.episodes(None) if rhythms.labels else None
    began = header.base_datetime
    zero_s = began.replace(tzinfo=UTC).timestamp() if began else None
    return Recording(name, groups, None, episodes, zero_s=zero_s)


def _signals(path: Path, header: Any, names: dict[int, str], lazily: bool) -> list[EvenChannel]:
    def read(channels: list[int], start: int, stop: int | None) -> Any:
        """`start` and `stop` count frames, each of which holds some samples of every channel."""
        record, span = path.absolute().with_suffix(""), {"start": start, "stop": stop}
        with _reading(path):
            return wfdb.read_record(
                record, layout="expanded", channels=channels, resolution=32, **span
            )

    def stretch(channel: int, count: int, start: int, stop: int) -> Array:
        (values,) = read([channel], start // count, -(-stop // count)).signals.values
        return np.asarray(values[start % count :][: stop - start])

    first, signals = read(list(names), 0, 1 if lazily else None), []
    for at, (channel, name) in enumerate(names.items()):
        count, values = first.signals.samples_per_frame[at], first.signals.values[at]
        if lazily:
            values = LazyRows(header.sig_len * count, partial(stretch, channel, count))
        unit = first.metadata.signals[at].units
        signals.append(EvenChannel(name, unit, float(header.fs * count), values))
    return signals


def read_wfdb_marks(path: Path, rate_hz: float | None) -> Annotations:
    """Rhythms if the file has any; else each mark's note, or its symbol, as in `.apn`.

    `rate_hz` is the recording's, for a file that has none and no header beside it.
    """
    found = _read_annotations(path)
    if not (rate_hz := found.fs or rate_hz):
        raise UserError(f"{path} counts samples, and has no header that gives their rate")
    if (rhythms := _rhythms(found, rate_hz)).labels:
        return rhythms
    notes = zip(found.aux_note, found.symbol, strict=True)
    labels = [note.strip("\0 ") or symbol for note, symbol in notes]
    return Annotations(found.sample / rate_hz, np.full(len(labels), np.nan), labels)


def segments_of(header_path: Path) -> list[Path]:
    """The headers of the parts that a multi-segment record is made of."""
    with header_path.open(errors="replace") as lines:
        first = next((line for line in lines if line.strip() and line[0] != "#"), "")
    if "/" not in first.partition(" ")[0]:
        return []
    with _reading(header_path):
        names = wfdb.rdheader(str(header_path.absolute().with_suffix(""))).seg_name
    return [header_path.parent / f"{name}.hea" for name in names]


def _annotation_file(record: Path, given: str | None, *usual: str) -> Path | None:
    paths = [Path(f"{record}.{ending.lstrip('.')}") for ending in ([given] if given else usual)]
    found = next((path for path in paths if path.exists()), None)
    if given and found is None:
        raise UserError(f"there is no annotation file {paths[0]}")
    return found


def _read_annotations(path: Path) -> Any:
    with _reading(path):
        return wfdb.read_annotations(path.absolute().with_suffix(""), annotator=path.suffix[1:])


def _rhythms(marks: Any, header_rate_hz: float) -> Annotations:
    """A note such as `(AFIB` starts a rhythm, which lasts until the next."""
    found = [i for i, note in enumerate(marks.aux_note) if note.startswith("(")]
    labels = [marks.aux_note[i].strip("(\0 ") for i in found]
    starts_s = marks.sample[found] / (marks.fs or header_rate_hz)
    return Annotations(starts_s, np.full(len(found), np.nan), labels)
