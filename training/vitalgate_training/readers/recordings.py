"""Read one recording, or a folder of them one at a time."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path

import numpy as np

from vitalgate_edge.errors import UserError
from vitalgate_training.console import progress, tally, tell
from vitalgate_training.readers.archives import unpacked
from vitalgate_training.readers.clock import running_clock
from vitalgate_training.readers.empatica import read_empatica, sensor_files
from vitalgate_training.readers.folders import EDF, Entry, has_index, list_folder, wfdb_header
from vitalgate_training.readers.label_tables import with_marks
from vitalgate_training.readers.labels import LabelFiles, Labeller
from vitalgate_training.readers.long_recording import read_long
from vitalgate_training.readers.mark_tables import WrittenMarks
from vitalgate_training.readers.names import listed
from vitalgate_training.readers.options import DataOptions
from vitalgate_training.readers.paths import stem_of
from vitalgate_training.readers.recording import Annotations, LacksChannel, ReadRequest, Recording
from vitalgate_training.readers.roles import person_in, relabel
from vitalgate_training.readers.table import Table
from vitalgate_training.readers.tables import first_block, read_table
from vitalgate_training.readers.tabular_recording import split_recordings
from vitalgate_training.readers.text import format_of


def holds_signals(path: Path) -> bool:
    """Whether the path can only be recordings. A table may be one too."""
    path = unpacked(path)
    return bool(path.is_dir() or format_of(path) in EDF or wfdb_header(path) or sensor_files(path))


def is_recording(table: Table, options: DataOptions) -> bool:
    """Whether its rows are samples, as the options or the file itself suggest."""
    if options.window == "row":
        return False
    timing = (options.window, options.rate, options.clock, options.clock_unit, options.intervals)
    stated = any(timing) or options.labels or table.preamble.rate_hz
    return bool(stated) or running_clock(table, options) is not None


def table_or_recordings(
    path: Path, request: ReadRequest, are_samples: Callable[[Table], bool]
) -> Table | Iterator[Recording]:
    """`are_samples` judges a file of rows. A long recording is known by its start."""
    expected = ["time", *request.channels]
    start = first_block(path, request.options, expected)
    if holds_signals(path) or (start is not None and are_samples(start)):
        return read_recordings(path, request)
    table = read_table(path, request.options, expected)
    return read_recordings(path, request, table) if are_samples(table) else table


def read_recordings(
    path: Path, request: ReadRequest, table: Table | None = None
) -> Iterator[Recording]:
    """Recordings that lack a channel are left out, with a notice, unless all do.

    `table` is the file's, where the caller has read it already.
    """
    path, options = unpacked(path), request.options
    label_files = LabelFiles(path, options.labels) if options.labels else None
    entries = [Entry(path, stem_of(path), path.resolve().name)]
    is_folder = path.is_dir() and not sensor_files(path)
    is_listed = is_folder and (has_index(path) or options.files is not None)
    if is_folder:
        entries = list_folder(path, options, label_files.paths if label_files else ())
    elif options.files is not None:
        raise UserError(f"--files picks from a folder of recordings, and {path} is one recording")
    labeller = Labeller(label_files, entries, request) if label_files else None
    # What the index or the file of labels takes is not for each recording's own table.
    by_place = labeller is not None and str(options.target).isdecimal()
    own = replace(options, target=None) if by_place else options
    own = replace(own, where=()) if is_listed else own
    request = replace(request, options=own, indexed=is_listed or labeller is not None)

    lacking: dict[str, LacksChannel] = {}
    for entry in progress(entries, "reading"):
        try:
            for recording in _read_file(entry, replace(request, rate_hz=entry.rate_hz), table):
                recording = _described(recording, entry, request)
                recording = labeller.label(recording, entry) if labeller else recording
                yield _with_subject(recording, entry, options)
        except LacksChannel as error:
            lacking[entry.name] = error
        except UserError as error:
            if is_folder and not is_listed and str(entry.path) in str(error):
                raise UserError(
                    f"{error}. If it is no recording, see --labels and --files"
                ) from None
            raise
    if len(lacking) == len(entries):
        raise UserError(f"{lacking[entries[0].name]}; see --channels and --rename")
    if lacking:
        tell(
            f"left out {len(lacking):,} of {len(entries):,} recordings that lack a channel, "
            f"{listed(list(lacking), 40)}: {next(iter(lacking.values()))}"
        )
    if labeller:
        labeller.tell_unused()


def _read_file(entry: Entry, request: ReadRequest, table: Table | None) -> Iterator[Recording]:
    path, options = unpacked(entry.path), request.options
    if path.is_dir() and not sensor_files(path):
        raise UserError(f"{entry.path} holds several files, and is no one recording")
    if header := wfdb_header(path):
        from vitalgate_training.readers.physionet import read_wfdb

        recording = read_wfdb(header, entry.name, request)
    elif format_of(path) in EDF:
        from vitalgate_training.readers.edf import read_edf

        recording = read_edf(path, entry.name, request)
    elif sensor_files(path):
        recording = read_empatica(path, entry.name, request)
    elif table is None and (long := read_long(path, entry.name, request)):
        yield long
        return
    else:
        table = table or read_table(path, options, ["time", *request.channels])
        yield from split_recordings(table, entry.name, request)
        return
    if not recording.groups or not all(len(group.times_s) for group in recording.groups):
        raise LacksChannel(f"{path} has no samples in the chosen channels")
    if episodes := recording.episodes:
        episodes = episodes._replace(labels=relabel(episodes.labels, options))
    yield replace(recording, episodes=episodes)


def _described(recording: Recording, entry: Entry, request: ReadRequest) -> Recording:
    """What the index says comes before what the file says."""
    each = zip_longest(request.options.by, entry.traits, recording.traits, fillvalue="")
    traits = [indexed or own for _, indexed, own in each]
    recording = replace(recording, subject=entry.subject or recording.subject, traits=traits)
    if entry.episodes and entry.episodes.labels.codes[0] >= 0:
        return replace(recording, episodes=entry.episodes)
    if entry.marks is None:
        options = request.options
        # An EDF file with no annotations is taken to have no events.
        is_own = entry.episodes is None and not options.labels and format_of(entry.path) in EDF
        if is_own and options.detect and recording.episodes is None:
            none = WrittenMarks(entry.name, Annotations(np.empty(0), np.empty(0), []))
            return with_marks(recording, none, options.detect)
        return recording
    if entry.marks.is_unnamed and (recording.episodes or not request.detect):
        tally(recording.name, "the index's times have no label, and are not used (see --detect)")
        return recording
    return with_marks(recording, entry.marks, request.detect)


def _with_subject(recording: Recording, entry: Entry, options: DataOptions) -> Recording:
    if recording.subject is None and options.subject not in (None, "subject"):
        raise UserError(
            f"neither {entry.path} nor an index.csv gives its {options.subject!r}; check --subject"
        )
    if recording.subject is None and options.subject_pattern:
        subject = person_in(entry.relative, options.subject_pattern, str(entry.path))
        return replace(recording, subject=subject)
    return recording
