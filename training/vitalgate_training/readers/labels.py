"""`--labels`: find the file that belongs to each recording, and apply it."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from vitalgate_edge.errors import UserError
from vitalgate_training.readers.folders import EDF, FORMATS, Entry
from vitalgate_training.readers.label_tables import LabelTable, with_marks
from vitalgate_training.readers.mark_tables import WrittenMarks
from vitalgate_training.readers.matching import ByFields, ByPath
from vitalgate_training.readers.names import listed, name_key
from vitalgate_training.readers.paths import PathPattern, files_under
from vitalgate_training.readers.recording import ReadRequest, Recording
from vitalgate_training.readers.roles import relabel
from vitalgate_training.readers.text import format_of


class LabelFiles:
    """One file; or those that a name, an ending or a pattern finds among the recordings."""

    def __init__(self, data: Path, given: str) -> None:
        self._pattern = None
        self._home = home = data if data.is_dir() else data.parent
        if lone := next((path for path in (Path(given), home / given) if path.is_file()), None):
            self.paths = [lone]
            return
        text = f"*.{given.lstrip('.')}" if re.fullmatch(r"\.?\w+", given) else given
        start, slash, _ = re.split(r"[*?{]", text)[0].rpartition("/")
        for folder in (Path(start or "/"), home / start) if slash else ():
            if folder.is_dir():
                self._home, text = folder, text[len(start) + 1 :]
                break
        self._pattern = pattern = PathPattern(text, "--labels")
        files = files_under(self._home, None if data.is_dir() else text.count("/"))
        self.paths = [path for path in files if pattern.match(self._relative(path)) is not None]
        if not self.paths:
            raise UserError(f"--labels: there is no file {given!r}, and none like it in {home}")

    def shared_out(self, entries: Sequence[Entry]) -> dict[Path, list[Entry]]:
        """The recordings that each file is for."""
        if (pattern := self._pattern) is None:
            return {self.paths[0]: list(entries)}
        relatives = list(map(self._relative, self.paths))
        keys: ByPath | ByFields = ByPath(
            list(map(pattern.free_part, relatives)), entries, "--labels"
        )
        if pattern.fields and {*map(name_key, pattern.fields)} <= entries[0].fields.keys():
            matches = [pattern.match(relative) or {} for relative in relatives]
            keys = ByFields({name_key(f): [match[f] for match in matches] for f in pattern.fields})
        shares: dict[Path, list[Entry]] = {}
        for entry in entries:
            if len(rows := keys.rows_for(entry)) > 1:
                rivals = listed([relatives[row] for row in rows])
                raise UserError(f"--labels: {rivals} all fit {entry.relative}")
            for row in rows:
                shares.setdefault(self.paths[row], []).append(entry)
        if not shares:
            raise UserError(
                f"--labels: no name of {listed(relatives, 3)} is part of a recording's; give both "
                "the same field, as in --files '{id}?-PSG.edf' --labels '{id}?-Hypnogram.edf'"
            )
        return shares

    def _relative(self, path: Path) -> str:
        return path.relative_to(self._home).as_posix()


class Labeller:
    def __init__(self, files: LabelFiles, entries: Sequence[Entry], request: ReadRequest) -> None:
        self._request, self._shares = request, files.shared_out(entries)
        self._file_of = {e.path: path for path, share in self._shares.items() for e in share}
        self._tables: dict[Path, LabelTable] = {}

    def label(self, recording: Recording, entry: Entry) -> Recording:
        """A recording that has no file of labels stays as it is."""
        if (path := self._file_of.get(entry.path)) is None:
            return recording
        share, request = self._shares[path], self._request
        written = self._annotations(path, recording)
        if written is None and path not in self._tables:
            self._tables[path] = LabelTable(path, request, share)
        if len(share) > 1 and not (written is None and self._tables[path].suits_many):
            raise UserError(
                f"{path} does not say which of {len(share):,} recordings it is for; give it a "
                "`file` column, or name one file for each, as in --labels '*-Hypnogram.edf'"
            )
        if written is None:
            return self._tables[path].label(recording, entry)
        episodes = with_marks(recording, written, request.detect).episodes
        assert episodes is not None
        labels = relabel(episodes.labels, request.options)
        return replace(recording, episodes=episodes._replace(labels=labels))

    def tell_unused(self) -> None:
        for table in self._tables.values():
            table.tell_unused()

    def _annotations(self, path: Path, recording: Recording) -> WrittenMarks | None:
        """None for a table."""
        if format_of(path) in EDF:
            from vitalgate_training.readers.edf import read_edf_marks

            marks, zero_s = read_edf_marks(path, self._request.options.encoding)
            return WrittenMarks(str(path), marks, zero_s=zero_s)
        # WFDB's annotations may have any ending, and close with two zero bytes.
        if format_of(path) not in FORMATS and path.read_bytes().endswith(b"\0\0"):
            from vitalgate_training.readers.physionet import read_wfdb_marks

            return WrittenMarks(str(path), read_wfdb_marks(path, recording.fastest.rate_hz))
        return None
