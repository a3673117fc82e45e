"""List a folder's recordings, with what its index or their paths say about each."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.errors import UserError
from vitalgate_training.console import tell
from vitalgate_training.readers.archives import unpacked
from vitalgate_training.readers.empatica import sensor_files
from vitalgate_training.readers.mark_tables import MarkTable, WrittenMarks
from vitalgate_training.readers.names import Names, listed, name_key, names_a_person
from vitalgate_training.readers.options import DataOptions
from vitalgate_training.readers.paths import PathPattern, files_under, stem_of
from vitalgate_training.readers.recording import Episodes
from vitalgate_training.readers.roles import Roles
from vitalgate_training.readers.table import Table, strings, table_of
from vitalgate_training.readers.tables import ARRAYS, JSON, PARQUET, WORKBOOKS, read_table
from vitalgate_training.readers.text import format_of

EDF = (".edf", ".bdf")
_TABLES = (
    (".csv", ".tsv", *PARQUET, *WORKBOOKS),
    ARRAYS,
    (".txt",),
    (".arff",),
    JSON,
    (".hrm",),
    (".zip",),
)
_PATH_NAMES = ("file", "record")
FORMATS = frozenset({".hea", ".dat", *EDF, *(ending for kind in _TABLES for ending in kind)})


@dataclass(frozen=True)
class Entry:
    """A recording's file, and what is known before it is read."""

    path: Path
    name: str
    relative: str
    """Its path from the folder."""
    subject: str | None = None
    episodes: Episodes | None = None
    """The index's label for all of it, which may be empty."""
    marks: WrittenMarks | None = None
    rate_hz: float | None = None
    fields: Mapping[str, str] = field(default_factory=dict)
    """The values that `--files` takes from its path, by the keys of their names."""
    traits: Sequence[str] = ()
    """The index's value in each column of `--by`, or ""."""


def wfdb_header(path: Path) -> Path | None:
    """A WFDB record may be named by itself, or by its header, signals or annotations."""
    if path.suffix in (".hea", ".dat", ".mat", ".atr", ".qrs"):
        path = path.with_suffix("")
    elif path.exists():
        return None
    return header if (header := Path(f"{path}.hea")).is_file() else None


def list_folder(folder: Path, options: DataOptions, label_files: Collection[Path]) -> list[Entry]:
    """What `index.csv` lists; without one, every recording in the folder and below it."""
    pattern = PathPattern(options.files, "--files") if options.files else None
    if (table := _read_index(folder, options)) is None:
        found = _search(folder, pattern, {path.resolve() for path in label_files})
        table = table_of(str(folder), ["file"], [strings(found)], "recording")
        if pattern is None:
            return _named_apart([Entry(folder / p, stem_of(folder / p), p) for p in found])
        table = _with_fields(table, list(found.values()), pattern)
    elif pattern is not None:
        table = _with_fields(table, _paths_in(table), pattern)
    return _named_apart(_entries(table.where(options.where), folder, options, pattern))


def has_index(folder: Path) -> bool:
    return _index_path(folder) is not None


def check_people_are_subjects(folder: Path, options: DataOptions) -> None:
    """A person's id under another name than `subject` would not keep their recordings together."""
    fields = PathPattern(options.files or "", "--files").fields
    index = _read_index(unpacked(folder), options)
    if "subject" in map(name_key, [*fields, *(index.names.all if index else ())]):
        return
    suspects = [("--files", name) for name in fields if names_a_person(name)]
    if index is not None:
        people = (at for at, name in enumerate(index.names.all) if names_a_person(name))
        repeated = (at for at in people if 1 < len(index.texts(at).names) < len(index))
        suspects[:0] = [(index.source, index.names[at]) for at in repeated]
    if suspects:
        source, name = suspects[0]
        raise UserError(
            f"{source}: column {name!r} looks like a person's id; "
            f"give --subject {name!r}, or rename it if it is not one"
        )


def _index_path(folder: Path) -> Path | None:
    files = folder.iterdir() if folder.is_dir() else ()
    return next((file for file in files if file.name.lower() == "index.csv"), None)


def _read_index(folder: Path, options: DataOptions) -> Table | None:
    if (path := _index_path(folder)) is None:
        return None
    return read_table(path, options.for_side_files(), _PATH_NAMES)


def _search(folder: Path, pattern: PathPattern | None, skip: set[Path]) -> dict[str, str]:
    """Each recording's path from the folder, and the path by which the pattern picked it."""
    files = [file for file in files_under(folder) if not skip or file.resolve() not in skip]
    picked: dict[Path, str] = {}
    for file in files:
        # An E4's export may be picked by the name of its folder.
        places = [file, file.parent] if sensor_files(file) else [file]
        forms = [place.relative_to(folder).as_posix() for place in places]
        if fit := next((f for f in forms if pattern is None or pattern.match(f) is not None), None):
            picked[file] = fit
    if not picked and pattern is not None:
        some = listed([file.relative_to(folder).as_posix() for file in files], 3)
        raise UserError(f"--files {pattern.text!r} fits no file of {folder}, which has {some}")
    recordings = _recordings_among(list(picked)) or ({f: f for f in picked} if pattern else {})
    if not recordings:
        raise UserError(f"{folder} has no index.csv and no recordings; name them with --files")
    used = {path.with_suffix("") for path in recordings}
    others = [
        file
        for file in files
        if format_of(file) in FORMATS - {".hea", ".dat"}
        and not ({file.with_suffix(""), file.parent} & used)
    ]
    if others:
        why = "--files does not pick" if pattern else "are of another kind (see --files)"
        tell(f"left out {len(others):,} files that {why}: {listed([f.name for f in others], 3)}")
    return {p.relative_to(folder).as_posix(): picked[file] for p, file in recordings.items()}


def _recordings_among(files: list[Path]) -> dict[Path, Path]:
    """Each recording and a file of it. A folder's recordings are all of one kind."""
    headers = {header: file for file in files if (header := wfdb_header(file))}
    if headers:
        from vitalgate_training.readers.physionet import segments_of

        for segment in [segment for header in headers for segment in segments_of(header)]:
            headers.pop(segment, None)
    if signals := headers | {file: file for file in files if format_of(file) in EDF}:
        return dict(sorted(signals.items()))
    if sensors := [file for file in files if sensor_files(file)]:
        counts = Counter(file.parent for file in sensors)
        whole = {folder for folder, count in counts.items() if count == len(sensor_files(folder))}
        return {file.parent if file.parent in whole else file: file for file in sensors}
    kinds = ([file for file in files if format_of(file) in kind] for kind in _TABLES)
    return {file: file for file in max(kinds, key=len)}


def _path_columns(index: Table) -> list[int]:
    if not (columns := [at for name in _PATH_NAMES if (at := index.names.find(name)) is not None]):
        raise UserError(f"{index.names.lacks(['file'])}; it needs `file`, or `record` for WFDB")
    return columns


def _paths_in(index: Table) -> list[str]:
    rows = zip(*map(index.column, _path_columns(index)), strict=True)
    return [next(filter(None, row), "").replace("\\", "/") for row in rows]


def _with_fields(index: Table, paths: list[str], pattern: PathPattern) -> Table:
    """The rows whose path fits, with a column for each field."""
    matches = [pattern.match(path) for path in paths]
    if all(match is None for match in matches):
        raise UserError(f"--files {pattern.text!r} fits no recording of {index.source}")
    names, cells = list(index.names.all), list(index.cells)
    for name in pattern.fields:
        column = np.full(len(cells[0]), "", object)
        column[index.rows] = [(match or {}).get(name, "") for match in matches]
        if (old := index.names.find(name)) is not None:
            cells[old] = strings(column)
        else:
            names, cells = [*names, name], [*cells, strings(column)]
    index = replace(index, names=Names(names, index.source), cells=cells)
    return index.taking(np.array([match is not None for match in matches]))


def _entries(
    index: Table, folder: Path, options: DataOptions, pattern: PathPattern | None
) -> list[Entry]:
    roles = Roles(index, options, optional=True)
    classes = roles.labels()
    alike = classes.alike() if classes else []
    subjects, labels = (
        texts.spelled().tolist() if texts else [""] * len(index)
        for texts in (roles.subjects, classes)
    )
    timed = _marks_in(index, labels if classes else None, options)
    rates_hz, rows_of = _rates_hz(index), _rows_by_path(index, folder, subjects, bool(timed))
    fields = {name_key(n): index.names.one(n, "--files") for n in pattern.fields} if pattern else {}
    traits = roles.traits(optional=True)
    return [
        Entry(
            folder / relative,
            stem_of(folder / relative),
            relative,
            subjects[row],
            None if timed or classes is None else Episodes.whole(labels[row], alike),
            timed.taking([row, *more]) if timed else None,
            None if np.isnan(rates_hz[row]) else float(rates_hz[row]),
            {key: index.cell(row, column) for key, column in fields.items()},
            () if traits is None else traits[row].tolist(),
        )
        for relative, (row, *more) in rows_of.items()
    ]


def _marks_in(index: Table, labels: list[str] | None, options: DataOptions) -> WrittenMarks | None:
    """A start time alone only describes its file, unless a file has several rows."""
    times = MarkTable.by_names(index, or_moment=False)
    if times.start is None or not (times.has_spans or len(set(_paths_in(index))) < len(index)):
        return None
    return times.written(labels, options)


def _rates_hz(index: Table) -> Array:
    """NaN where a row states none."""
    if (column := index.names.find("rate_hz")) is None:
        return np.full(len(index), np.nan)
    if (bad := (rates_hz := index.numbers(column)) <= 0).any():
        raise index.fault(int(bad.argmax()), column, "is not a rate")
    return rates_hz


def _rows_by_path(
    index: Table, folder: Path, subjects: list[str], may_repeat: bool
) -> dict[str, list[int]]:
    rows_of: dict[str, list[int]] = {}
    column = _path_columns(index)[0]
    for row, relative in enumerate(_paths_in(index)):
        if not relative or not ((folder / relative).exists() or wfdb_header(folder / relative)):
            raise index.fault(row, column, f"is not a recording in {folder}")
        rows = rows_of.setdefault(Path(relative).as_posix(), [])
        if rows and not (may_repeat and subjects[row] == subjects[rows[0]]):
            problem = "is listed twice, which needs one subject, `start_time` and `end_time`"
            raise index.fault(row, column, problem)
        rows.append(row)
    return rows_of


def _named_apart(entries: list[Entry]) -> list[Entry]:
    """Where file names repeat, as in `a/walk.csv` and `b/walk.csv`, use the path."""
    if len({entry.name for entry in entries}) == len(entries):
        return entries
    return [replace(entry, name=entry.relative) for entry in entries]
