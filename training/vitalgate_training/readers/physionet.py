"""WFDB records: signals, rhythm annotations as labels, and beats as the channel `rr_ms`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import wfdb

from vitalgate_edge.errors import UserError
from vitalgate_training.readers.names import Names
from vitalgate_training.readers.recording import (
    ChannelGroup,
    Episodes,
    EvenChannel,
    Recording,
    Request,
    group_channels,
)

_INTERVALS = "rr_ms"
# The other annotation codes mark rhythm changes, noise and comments.
_BEAT_SYMBOLS = list("NLRBAaJSVrFejnE/fQ?")


def read_wfdb(header_path: Path, name: str, request: Request) -> Recording:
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
    picked = request.pick(names, [len(signals)] if only_beats else range(len(signals)))

    groups = []
    if channels := [index for index in picked if index < len(signals)]:
        with _reading(header_path):
            read = wfdb.read_record(record, layout="expanded", channels=channels, resolution=32)
        units = [signal.units for signal in read.metadata.signals]
        rates_hz = [float(header.fs * count) for count in read.signals.samples_per_frame]
        columns = zip(
            [names[i] for i in channels], units, rates_hz, read.signals.values, strict=True
        )
        groups = group_channels([EvenChannel(*column) for column in columns])
    if len(signals) in picked:
        if beats is None:
            raise UserError(f"{header_path} has no beat annotations; name them with --beats")
        marks = _read_annotations(beats)
        samples = marks.sample[np.isin(marks.symbol, _BEAT_SYMBOLS)]
        rate_hz = marks.fs or header.fs
        rr_ms = (np.diff(samples) * 1000 / rate_hz).astype(np.float32)[:, None]
        groups.append(ChannelGroup((names[len(signals)],), ("ms",), samples[1:] / rate_hz, rr_ms))
    rhythm_file = _annotation_file(record, options.annotations, "atr")
    return Recording(name, groups, None, _rhythms(rhythm_file, header.fs) if rhythm_file else None)


def _annotation_file(record: Path, given: str | None, *usual: str) -> Path | None:
    paths = [Path(f"{record}.{ending.lstrip('.')}") for ending in ([given] if given else usual)]
    found = next((path for path in paths if path.exists()), None)
    if given and found is None:
        raise UserError(f"there is no annotation file {paths[0]}")
    return found


def _read_annotations(path: Path) -> Any:
    with _reading(path):
        return wfdb.read_annotations(path.with_suffix(""), annotator=path.suffix[1:])


def _rhythms(path: Path, header_rate_hz: float) -> Episodes | None:
    """A note such as `(AFIB` starts a rhythm, which lasts until the next."""
    marks = _read_annotations(path)
    found = [i for i, note in enumerate(marks.aux_note) if note.startswith("(")]
    labels = [marks.aux_note[i].strip("(\0 ") for i in found]
    return (
        Episodes.of(marks.sample[found] / (marks.fs or header_rate_hz), labels) if found else None
    )


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # wfdb raises all kinds, the bare Exception among them
        raise UserError(f"cannot read the WFDB record of {path}: {error}") from None
