"""Find columns and channels by name, however people space and capitalise them."""

import difflib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import cached_property, lru_cache

from vitalgate_edge.errors import UserError
from vitalgate_edge.model.categories import fold_text
from vitalgate_training.readers.options import pairs
from vitalgate_training.readers.units import split_name

_PERSON = "patient|subject|subj|participant|person|donor|volunteer|individual|user"
_NUMBERED = " ?(?:id|no|nr|nbr|num|number|code|name|key|#)"
# By themselves, PT and PAT are the prothrombin time and the pulse arrival time.
_PERSON_NAME = re.compile(
    rf"(?:{_PERSON})(?:{_NUMBERED})?|(?:pt|pat){_NUMBERED}|mrn|pid|usubjid|name"
)


@lru_cache(1024)  # the files of a folder have the same few names
def name_key(name: str) -> str:
    """Equal for `Max heart rate` and `max_heart_rate`."""
    return fold_text(unicodedata.normalize("NFKC", name).replace("_", " "))


@lru_cache(1024)
def name_words(name: str) -> str:
    """`PatientID` and `patient.id` are both "patient id"."""
    return name_key(re.sub(r"(?<=[a-z])(?=[A-Z])|\.", " ", name))


def names_a_person(name: str) -> bool:
    return bool(_PERSON_NAME.fullmatch(name_words(name)))


def listed(names: Sequence[str], most: int = 8) -> str:
    """Names for a message."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(repr(name[:60]) for name in names[:most]) + more


class Names:
    """The column or channel names of one file."""

    def __init__(self, names: Sequence[str], source: str, kind: str = "column") -> None:
        self.all = list(names)
        self.source = source
        self._kind = kind

    def __getitem__(self, index: int) -> str:
        return self.all[index]

    def __len__(self) -> int:
        return len(self.all)

    @cached_property
    def _by_key(self) -> dict[str, list[int]]:
        by_key = defaultdict(list)
        for index, name in enumerate(self.all):
            by_key[name_key(name)].append(index)
        return dict(by_key)

    @cached_property
    def _by_bare_key(self) -> dict[str, list[int]]:
        by_key = defaultdict(list)
        for index, (bare, unit) in enumerate(map(split_name, self.all)):
            if unit:
                by_key[name_key(bare)].append(index)
        return dict(by_key)

    def find(self, name: str) -> int | None:
        """The position of a name, which may leave out a unit. Its exact spelling settles a tie."""
        alike = self._by_key.get(key := name_key(name)) or self._by_bare_key.get(key, [])
        found = [index for index in alike if self.all[index] == name] or alike
        if len(found) > 1:
            raise UserError(
                f"{self.source}: {self._kind}s {found[0] + 1} and {found[1] + 1} are both called "
                f"{name!r}; give one another name with --rename {found[1] + 1}=NAME"
            )
        return found[0] if found else None

    def matching(self, pattern: str) -> list[int]:
        """What an option names: a name, a position, a wildcard, or several with commas between."""
        if (index := self.find(pattern)) is not None:
            return [index]
        if pattern.isdecimal() and 1 <= int(pattern) <= len(self):
            return [int(pattern) - 1]
        if pattern == "last":
            return [len(self) - 1]
        if "," in pattern:
            parts = [self.matching(part.strip()) for part in pattern.split(",")]
            return [index for part in parts for index in part] if all(parts) else []
        # An underscore stays in the wildcard, or `a_*` would lose its end to the folding of spaces.
        wildcard = name_key(pattern).replace(" ", "_")
        keys = (name_key(name).replace(" ", "_") for name in self.all)
        return [index for index, key in enumerate(keys) if fnmatchcase(key, wildcard)]

    def select(self, patterns: Sequence[str], option: str) -> list[int]:
        """Everything that an option names, in its order; a pattern that names nothing is a slip."""
        chosen = []
        for pattern in patterns:
            if not (found := self.matching(pattern)):
                raise UserError(f"{self.lacks([pattern])}; check {option}")
            chosen += found
        return list(dict.fromkeys(chosen))

    def one(self, pattern: str, option: str) -> int:
        first, *others = self.select([str(pattern)], option)
        if others:
            raise UserError(f"{option} takes one {self._kind}, and {pattern!r} fits several")
        return first

    def lacks(self, names: Sequence[str]) -> str:
        """The start of a message about names that are not here."""
        near = difflib.get_close_matches(names[0], self.all, 1, 0.8)
        hint = f"the nearest is {near[0]!r}" if near else f"it has {listed(self.all)}"
        return f"{self.source} has no {self._kind} {listed(names)} ({hint})"

    def renamed(self, settings: Sequence[str]) -> "Names":
        """With `--rename` applied. Recordings in a folder differ, so an absent name is let be."""
        names = list(self.all)
        for old, new in pairs(settings, "--rename"):
            for index in self.matching(old):
                names[index] = new
        return Names(names, self.source, self._kind)
