"""Tell which of a list of names belongs to a recording."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePath

from vitalgate_edge.errors import UserError
from vitalgate_edge.model.categories import text_key
from vitalgate_training.readers.folders import FORMATS, Entry
from vitalgate_training.readers.names import listed
from vitalgate_training.readers.recording import Recording
from vitalgate_training.readers.text import format_of

Words = tuple[str, ...]


class ByPath:
    """Names such as `F01/U01_R01`, which is a run of the words of `50Hz/F01/U01_R01_accel.csv`."""

    def __init__(self, names: Sequence[str], entries: Sequence[Entry], source: str) -> None:
        self._names, self._source = names, source
        self._rows: dict[Words, list[int]] = defaultdict(list)
        for row, name in enumerate(names):
            self._rows[_words(_without_ending(name))].append(row)
        # `walk` is not a part of `walk_2` where there is a recording of that very name.
        self._taken = {run for entry in entries for run, whole in _runs(entry, "") if whole}

    def rows_for(self, entry: Entry, recording: Recording | None = None) -> list[int]:
        """The rows of the name that fits best: the file's whole name, or else the longest."""
        part = recording.name.removeprefix(entry.name) if recording else ""
        ranks = {
            run: (whole, len(run))
            for run, whole in _runs(entry, part)
            if run in self._rows and (whole or part or run not in self._taken)
        }
        best = [run for run, rank in ranks.items() if rank == max(ranks.values())]
        if len(best) > 1:
            rivals = listed([self._names[self._rows[run][0]] for run in best])
            raise UserError(f"{self._source}: {rivals} all fit {entry.relative}; give whole names")
        return self._rows[best[0]] if best else []


class ByFields:
    """Rows that have the recording's subject, or the values that `--files` took from its path."""

    def __init__(self, columns: Mapping[str, Sequence[str]]) -> None:
        self._fields = list(columns)
        self._rows: dict[tuple[Words, ...], list[int]] = defaultdict(list)
        for row, values in enumerate(zip(*columns.values(), strict=True)):
            self._rows[tuple(map(_words, values))].append(row)

    def rows_for(self, entry: Entry, recording: Recording | None = None) -> list[int]:
        known = {"subject": (recording or entry).subject or "", **entry.fields}
        return self._rows.get(tuple(_words(known.get(field, "")) for field in self._fields), [])


def _words(text: str) -> Words:
    """A spreadsheet drops the zeros of `007`."""
    words = re.findall(r"[^\W_]+", text_key(text))
    return tuple(word.lstrip("0") or "0" if word.isdecimal() else word for word in words)


def _without_ending(name: str) -> str:
    name = re.sub(r"(?i)\.gz$", "", name.strip().replace("\\", "/"))
    return name.rpartition(".")[0] if format_of(PurePath(name)) in FORMATS else name


def _runs(entry: Entry, part: str) -> Iterator[tuple[Words, bool]]:
    """Each run of words that reaches into the path from the folder, and whether it ends with all
    of the file's name. `part` names a recording within the file."""
    stem = _without_ending(entry.path.absolute().as_posix())
    words, own = _words(f"{stem} {part}"), len(_words(f"{_without_ending(entry.relative)} {part}"))
    name = len(_words(f"{stem.rpartition('/')[2]} {part}"))
    for stop in range(len(words) - own + 1, len(words) + 1):
        for start in range(stop):
            yield words[start:stop], stop == len(words) and stop - start >= name
