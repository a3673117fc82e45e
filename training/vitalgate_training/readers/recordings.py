"""Read one recording, or a folder of them one at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from vitalgate_edge.errors import UserError
from vitalgate_training.console import progress, tell
from vitalgate_training.readers.empatica import read_empatica, sensor_files
from vitalgate_training.readers.names import listed
from vitalgate_training.readers.options import DataOptions
from vitalgate_training.readers.recording import Episodes, LacksChannel, Recording, Request
from vitalgate_training.readers.table import Table
from vitalgate_training.readers.tables import PARQUET, WORKBOOKS, Roles, read_table, relabel
from vitalgate_training.readers.tabular_recording import split_recordings
from vitalgate_training.readers.text import format_of

_EDF = (".edf", ".bdf")
# Without an index, a folder's recordings are its files of the first of these kinds that it has.
_KINDS = ((".hea", *_EDF), (".csv", ".tsv", *PARQUET, *WORKBOOKS), (".txt",))


@dataclass(frozen=True)
class _Entry:
    """A line of an index."""

    path: Path
    name: str
    subject: str | None = None
    label: str | None = None
    rate_hz: float | None = None


def holds_signals(path: Path) -> bool:
    """Whether the path can only be recordings. A table may be one too."""
    return bool(path.is_dir() or format_of(path) in _EDF or _header(path) or sensor_files(path))


def read_recordings(path: Path, request: Request) -> Iterator[Recording]:
    """Recordings that lack a channel are left out, with a notice, unless all do."""
    options, entries = request.options, [_Entry(path, stem_of(path))]
    if path.is_dir() and not sensor_files(path):
        index = read_index(path, options)
        entries = _list_folder(path) if index is None else _entries(index, path, options)
        if index is not None:
            request = replace(request, options=replace(options, where=()), indexed=True)
    lacking: dict[str, LacksChannel] = {}
    for entry in progress(entries, "reading"):
        try:
            for recording in _read_file(entry, replace(request, rate_hz=entry.rate_hz)):
                yield _described(recording, entry, options)
        except LacksChannel as error:
            lacking[entry.name] = error
    if len(lacking) == len(entries):
        raise UserError(f"{lacking[entries[0].name]}; see --channels and --rename")
    if lacking:
        tell(
            f"left out {len(lacking)} of {len(entries)} recordings that lack a channel of "
            f"{listed(request.channels or options.columns)}: {listed(list(lacking), 40)}"
        )


def read_index(folder: Path, options: DataOptions) -> Table | None:
    files = folder.iterdir() if folder.is_dir() else ()
    if (path := next((file for file in files if file.name.lower() == "index.csv"), None)) is None:
        return None
    table = read_table(path, DataOptions(encoding=options.encoding), ["file", "record"])
    return table.where(options.where)


def stem_of(path: Path) -> str:
    name = path.resolve().name if path.is_dir() else path.name
    name = name[:-3] if name.lower().endswith(".gz") else name
    return name if path.is_dir() or not path.exists() else Path(name).stem


def _header(path: Path) -> Path | None:
    """A WFDB record may be named by itself, or by its header, signals or annotations."""
    if path.suffix in (".hea", ".dat", ".atr", ".qrs"):
        path = path.with_suffix("")
    elif path.exists():
        return None
    return header if (header := Path(f"{path}.hea")).is_file() else None


def _read_file(entry: _Entry, request: Request) -> Iterator[Recording]:
    path, options = entry.path, request.options
    if header := _header(path):
        from vitalgate_training.readers.physionet import read_wfdb

        recording = read_wfdb(header, entry.name, request)
    elif format_of(path) in _EDF:
        from vitalgate_training.readers.edf import read_edf

        recording = read_edf(path, entry.name, request)
    elif sensor_files(path):
        recording = read_empatica(path, entry.name, request)
    else:
        table = read_table(path, options, ["time", *request.channels]).where(options.where)
        yield from split_recordings(table, entry.name, request)
        return
    if not recording.groups or not all(len(group.times_s) for group in recording.groups):
        raise UserError(f"{path} has no samples in the chosen channels")
    if episodes := recording.episodes:
        episodes = episodes._replace(labels=relabel(episodes.labels, options))
    yield replace(recording, episodes=episodes)


def _described(recording: Recording, entry: _Entry, options: DataOptions) -> Recording:
    """What the index says comes before what the file says."""
    subject = entry.subject or recording.subject
    if subject is None and options.subject not in (None, "subject"):
        raise UserError(
            f"neither {entry.path} nor an index.csv gives its {options.subject!r}; check --subject"
        )
    episodes = Episodes.of([-np.inf], [entry.label]) if entry.label else recording.episodes
    return replace(recording, subject=subject, episodes=episodes)


def _list_folder(folder: Path) -> list[_Entry]:
    files = sorted(file for file in folder.iterdir() if not file.name.startswith("."))
    kinds = [[file for file in files if format_of(file) in kind] for kind in _KINDS]
    found = next(filter(None, [*kinds, [file for file in files if sensor_files(file)]]), None)
    if not found:
        raise UserError(f"{folder} has no index.csv and no recordings")
    return _named_apart([_Entry(file, stem_of(file)) for file in found], folder)


def _entries(table: Table, folder: Path, options: DataOptions) -> list[_Entry]:
    found = [table.names.find(name) for name in ("file", "record")]
    if not (columns := [column for column in found if column is not None]):
        raise UserError(f"{table.names.lacks(['file'])}; it needs `file`, or `record` for WFDB")
    roles = Roles(table, options, optional=True)
    subjects, labels = (
        texts.spelled().tolist() if texts else [""] * len(table)
        for texts in (roles.subjects(), roles.labels())
    )
    rate_column = table.names.find("rate_hz")
    rates_hz = np.full(len(table), np.nan) if rate_column is None else table.numbers(rate_column)
    if rate_column is not None and (rates_hz <= 0).any():
        raise table.fault(int((rates_hz <= 0).argmax()), rate_column, "is not a rate")

    entries: dict[Path, _Entry] = {}
    for row, rate_hz in enumerate(rates_hz.tolist()):
        column = next((column for column in columns if _cell(table, row, column)), columns[0])
        file = folder / _cell(table, row, column).replace("\\", "/")
        if file == folder or not (file.exists() or _header(file)):
            raise table.fault(row, column, f"is not a recording in {folder}")
        if file in entries:
            raise table.fault(row, column, "is listed twice")
        rate_hz = None if np.isnan(rate_hz) else rate_hz
        entries[file] = _Entry(file, stem_of(file), subjects[row], labels[row], rate_hz)
    return _named_apart(list(entries.values()), folder)


def _cell(table: Table, row: int, column: int) -> str:
    return str(table.cells[column][int(table.rows[row])].as_py()).strip()


def _named_apart(entries: list[_Entry], folder: Path) -> list[_Entry]:
    """Where file names repeat, as in `a/walk.csv` and `b/walk.csv`, use the path."""
    if len({entry.name for entry in entries}) == len(entries):
        return entries
    prefix = f"{folder.as_posix()}/"
    return [replace(entry, name=entry.path.as_posix().removeprefix(prefix)) for entry in entries]
