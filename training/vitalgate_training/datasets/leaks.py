"""Stop at a column that would let a model score well and be useless: an id, or the label again."""

import math
import re
from collections.abc import Sequence

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.errors import UserError
from vitalgate_training.readers.names import name_words, names_a_person

_ID_NAME = re.compile(
    r"(?:.* )?(?:id|uuid)|(?:row ?)?(?:id|idx|index|number)|unnamed: 0|[es]id|case|record"
    r"|(?:case|record|study|hospital|chart) ?(?:id|no|nr|number)"
)
_LABEL_NAME = re.compile(r"labels|class|target|outcome|diagnosis|disease|condition|status|group|y")
_CODE = re.compile(r"(\D*)\d+")
_MIN_ROWS = 10
_MIN_PEOPLE = 8
# More rows than this to an id suggest a site or a kind of admission, and not a person's visits.
_MAX_VISITS = 20
_MAX_CATEGORIES = 1000
# A pattern counts when chance would give it less than once in e**15 tables.
_SURPRISE_NATS = 15.0
_COPY_CORRELATION = 1 - 1e-8


class _Column:
    """The rows in which a column has a value."""

    def __init__(
        self, name: str, numbers: Array, categories: Sequence[str] | None, among: int
    ) -> None:
        self.name, self.categories, self.among = name, categories, among
        self.present = ~np.isnan(numbers)
        self.numbers = numbers[self.present]
        self.rows, self.kinds = len(self.numbers), len(np.unique(self.numbers))

    def copies(self, labels: Array) -> bool:
        few = self.kinds <= labels.max() + 1
        return few and _is_copy(self.numbers, labels[self.present], self.among)

    def could_be_ids(self) -> bool:
        return self.kinds >= 3 and bool((self.numbers == np.round(self.numbers)).all())

    def has_an_ids_name(self) -> bool:
        """Files without a header often begin with a long serial number."""
        key = name_words(self.name)
        is_serial = key == "column 1" and np.median(self.numbers) >= 100_000
        return bool(_ID_NAME.fullmatch(key) or is_serial)

    def is_an_id(self) -> bool:
        return name_words(self.name) == "id" or (
            self.has_an_ids_name() and 2 * self.kinds > self.rows
        )

    def numbers_the_rows(self) -> bool:
        all_differ = self.kinds == self.rows >= _MIN_ROWS
        return all_differ and bool(self.categories or _counts_rows(self.numbers))

    def is_free_text(self) -> bool:
        return bool(self.categories) and self.kinds > min(_MAX_CATEGORIES, max(20, self.rows / 2))

    def lists_people(self, labels: Array, subjects: Array | None) -> bool:
        numbers, categories, labels = self.numbers, self.categories, labels[self.present]
        if self.kinds < _MIN_PEOPLE:
            return False
        if subjects is not None:
            # A model file lists each column's categories, so a column of ids would reveal people.
            return categories is not None and (
                _pairs_with(numbers, subjects[self.present])
                or (_are_codes(categories) and _decides(numbers, labels))
            )
        named = self.has_an_ids_name()
        if _decides(numbers, labels):
            return named or _tells_people_apart(numbers, categories, labels, self.among)
        return named and self.rows <= _MAX_VISITS * self.kinds


def why_not_a_feature(
    name: str,
    numbers: Array,
    categories: Sequence[str] | None,
    labelings: Sequence[Array],
    subjects: Array | None,
    columns: int,
) -> str | None:
    """The cause and the fix, or None for a fair column.

    `labelings` are each row's class index, and `subjects` its subject's.
    """
    column = _Column(name, numbers, categories, columns)
    ignore = f"leave it out with --ignore {name!r}"
    as_subject = f"give --subject {name!r}"
    as_person = ignore if subjects is not None else f"{as_subject}, or {ignore}"
    if any(map(column.copies, labelings)):
        return f"is a copy of the label; {ignore}"
    if not column.could_be_ids():
        return None
    # Leaving out an id that repeats would put a person on both sides of a split.
    as_repeated = as_person if subjects is not None or column.kinds == column.rows else as_subject
    if names_a_person(name):
        return f"looks like a person's id; {as_repeated}"
    if column.is_an_id():
        return f"looks like an id; {ignore if column.kinds == column.rows else as_person}"
    if column.numbers_the_rows():
        return f"is different in every row, like a row id; {ignore}"
    if column.is_free_text():
        return f"has {column.kinds:,} different texts, like an id, a date or a note; {as_person}"
    if column.lists_people(labelings[0], subjects):
        return f"looks like a person's id; {as_person}"
    return None


def why_not_a_channel(name: str, x: Array, labels: Array) -> str | None:
    """The same for a channel, from its [windows, samples] and each window's class index."""
    steps = np.diff(x)
    flat = (steps == 0).all(1)
    if flat.mean() > 0.5 and _is_copy(x[flat, 0], labels[flat], 1):
        return f"is a copy of the label; leave it out with --ignore {name!r}"
    if flat.all() and (names_a_person(name) or (name_words(name) == "id" and np.ptp(x))):
        return f"looks like a person's id; give --subject {name!r}"
    if x.size > 1000 and x.shape[1] > 8 and (steps > 0).all(1).mean() > 0.95:
        return f"only ever rises, like a row id or a clock; leave it out with --ignore {name!r}"
    return None


def why_not_for_number(name: str, numbers: Array, targets: Array) -> str | None:
    """The same where the target is a number, which a column may repeat in another unit."""
    known = ~np.isnan(numbers)
    pair = np.array([numbers[known], targets[known]], float)
    if known.sum() < _MIN_ROWS or not np.ptp(pair, axis=1).all():
        return None
    is_copy = abs(np.corrcoef(pair)[0, 1]) > _COPY_CORRELATION
    return f"is a copy of the label; leave it out with --ignore {name!r}" if is_copy else None


def why_not_healthy(name: str) -> str | None:
    """The same where there are no labels, so that every row would be learnt as usual."""
    if not _LABEL_NAME.fullmatch(name_words(name)):
        return None
    return f"looks like the labels; give --target {name!r}, so that only the healthy are learnt"


def stop_at(faults: dict[str, str | None], source: object) -> None:
    """Name the columns that have a fault, if any do."""
    if found := [f"column {name!r} {why}" for name, why in faults.items() if why]:
        advice = "(--keep COLUMN vouches for a true feature)"
        raise UserError(f"{source}: {'; and '.join(found[:10])} {advice}")


def _decides(numbers: Array, labels: Array) -> bool:
    """Rows with the same value always have the same label."""
    kinds, first, codes = np.unique(numbers, return_index=True, return_inverse=True)
    return len(kinds) > 1 and bool((labels[first][codes] == labels).all())


def _pairs_with(numbers: Array, others: Array) -> bool:
    return _decides(numbers, others) and _decides(others, numbers)


def _entropy_nats(labels: Array) -> float:
    shares = np.unique(labels, return_counts=True)[1] / len(labels)
    return -float(shares @ np.log(shares))


def _is_copy(numbers: Array, labels: Array, columns: int) -> bool:
    # Among thousands of columns and a few dozen rows, one may match by luck.
    needed = math.log(columns) + _SURPRISE_NATS / 2
    return _pairs_with(numbers, labels) and len(labels) * _entropy_nats(labels) > needed


def _tells_people_apart(
    numbers: Array, categories: Sequence[str] | None, labels: Array, columns: int
) -> bool:
    """For a column that decides the label: whether it does so as an id would, whatever its name."""
    if categories and _are_codes(categories):
        return True
    kinds, first = np.unique(numbers, return_index=True)
    if (len(numbers) - len(kinds)) * _entropy_nats(labels) < math.log(columns) + _SURPRISE_NATS:
        return False
    # A score decides by a threshold or two, and a person's rows are written together.
    is_erratic = np.count_nonzero(np.diff(labels[first])) > 2 * len(np.unique(labels))
    return bool(categories or (is_erratic and np.count_nonzero(np.diff(numbers)) < len(kinds)))


def _counts_rows(numbers: Array) -> bool:
    """Whole numbers that never repeat, packed so densely that measurements would have."""
    span = np.ptp(numbers) + 1
    return bool(span == len(numbers) or len(numbers) ** 2 / (2 * span) > _SURPRISE_NATS)


def _are_codes(names: Sequence[str]) -> bool:
    """Such as S01, S02 and so on, perhaps with a second prefix for the controls."""
    matches = [_CODE.fullmatch(name) for name in names]
    prefixes = {match[1] for match in matches if match}
    return len(names) >= _MIN_PEOPLE and all(matches) and 4 * len(prefixes) <= len(names)
