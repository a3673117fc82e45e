"""Labels, ids and categories, and which of their spellings are one."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Sequence
from typing import NamedTuple

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.model.categories import text_key, tidy_text

# A spelling with fewer rows than this, or a smaller share of its kind, is taken for a typo.
_COMMON_ROWS, _COMMON_SHARE = 5, 0.1
_LONGEST_CODE = 2


class Texts(NamedTuple):
    """A column of labels, ids or categories."""

    names: tuple[str, ...]
    """The different ones, sorted, each in its most common spelling."""
    codes: Array
    """Each row's index into `names`; -1 where it is missing."""

    def spelled(self) -> Array:
        """Each row's text, with "" where it is missing."""
        spelled: Array = np.array([*self.names, ""])[self.codes]
        return spelled

    def alike(self) -> list[str]:
        return differing_by_case(self.names)

    def commonly_alike(self) -> list[str]:
        """The names that differ only by case from another, where neither is a rare slip."""
        counts = np.bincount(self.codes[self.codes >= 0], minlength=len(self.names)).tolist()
        kinds: dict[str, Counter[str]] = defaultdict(Counter)
        for name, count in zip(self.names, counts, strict=True):
            kinds[text_key(name)][name] = count
        common = [
            name
            for kind in kinds.values()
            for name, count in kind.items()
            if count >= max(_COMMON_ROWS, _COMMON_SHARE * kind.total())
        ]
        return differing_by_case(common)

    def mapped(self, change: Callable[[str], str]) -> "Texts":
        cells, codes = [*map(change, self.names), ""], self.codes % (len(self.names) + 1)
        return merge_spellings(cells, codes, keep_case=bool(self.alike()))


def differing_by_case(names: Sequence[str]) -> list[str]:
    """The names that differ from another only by case."""
    keys = list(map(text_key, names))
    counts = Counter(keys)
    return [name for name, key in zip(names, keys, strict=True) if counts[key] > 1]


def are_codes(alike: Sequence[str]) -> bool:
    """Whether case tells these apart, as in `Aa` or `AaBb`. In a word, it is a matter of style."""
    letters = [_letters(name) for name in alike]
    are_short = all(len(each) <= _LONGEST_CODE and each.lower() != "no" for each in letters)
    return bool(alike) and (are_short or any(re.search("[a-z][A-Z]", name) for name in alike))


def merge_spellings(
    cells: Sequence[str], codes: Array, keep_case: bool = False, missing: Container[str] = ()
) -> Texts:
    """Make one of the cells that differ only in spacing, or in case.

    An empty one is missing, and so is one whose key is in `missing`.
    """
    counts = np.bincount(codes, minlength=len(cells)).tolist()
    keys = ["" if key in missing else key for key in map(text_key, cells)]
    if keep_case and len(set(keys)) < len(keys):
        keys = [key and f"{key}\0{_letters(cell)}" for key, cell in zip(keys, cells, strict=True)]
    spellings: dict[str, str] = {}
    for index in sorted(range(len(cells)), key=lambda index: (-counts[index], cells[index])):
        if keys[index] and counts[index]:
            spellings.setdefault(keys[index], tidy_text(cells[index]))
    place = {key: index for index, key in enumerate(sorted(spellings))}
    merged = np.array([place.get(key, -1) for key in keys], np.int32)[codes]
    return Texts(tuple(spellings[key] for key in place), merged)


def _letters(text: str) -> str:
    return "".join(filter(str.isalpha, tidy_text(text)))
