"""From the labels in the data to a model's classes."""

import math
import re
from collections.abc import Iterable, Sequence

from vitalgate_edge.errors import UserError
from vitalgate_edge.model.card import NO_LABEL, Card, Quantity
from vitalgate_edge.model.categories import text_key
from vitalgate_training.console import tell
from vitalgate_training.readers.categories import differing_by_case
from vitalgate_training.readers.names import listed, name_key
from vitalgate_training.readers.numbers import parse_number
from vitalgate_training.readers.options import DataOptions
from vitalgate_training.readers.roles import number_text
from vitalgate_training.readers.units import is_unit, split_name

_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)
# A clinical scale has no more grades than this.
_MOST_GRADES = 12
_HEALTHY = re.compile(
    r"no|false|negative|absent|absence|healthy|normal|benign|(healthy)?controls?|ctrl|sinus|nsr"
    r"|alive|live|surviv(or|ed|al)|well|stable|usual"
)
_LARGEST_NUMBER = 1e30
UNUSUAL, USUAL = "unusual", "usual"
"""The classes of a model that learnt from healthy data alone."""


class Classes:
    """Names each label's class, in one spelling however many files the labels come from."""

    def __init__(self, detect: str | None, known: Iterable[str] = (), rest: str = "") -> None:
        known = list(known)
        self._detect, self._apart = detect, set(differing_by_case(known))
        self.rest = rest or f"not_{detect}"
        """The class of every label but the detected one."""
        self._spellings = {self._key(name): name for name in known}
        self._rest_is_a_label = bool(rest) and text_key(rest) != text_key(f"not_{detect}")

    @property
    def detect(self) -> str | None:
        return None if self._detect is None else self._key(str(self._detect))

    def keep_apart(self, labels: Iterable[str]) -> None:
        """A file has shown that these labels differ, though only by case."""
        self._apart.update(labels)
        self._spellings = {self._key(name): name for name in self._spellings.values()}

    def _key(self, label: str) -> str:
        return f"={label}" if label in self._apart else text_key(label)

    @classmethod
    def for_training(cls, options: DataOptions) -> "Classes":
        return Numbers() if options.regress else cls(options.detect)

    @classmethod
    def of_card(cls, card: Card) -> "Classes":
        if card.quantity:
            return Numbers()
        if card.classes == (UNUSUAL, USUAL):  # `with_usual_labels` sorts the data's own classes
            return cls(None)
        detect = card.decision.detect
        if detect is None or len(card.classes) > 2:
            return cls(None, card.classes)
        return cls(detect, card.classes, next(name for name in card.classes if name != detect))

    def of(self, label: str) -> str:
        key = self._key(label)
        if self._rest_is_a_label and key not in self._spellings:
            tell(f"the model has no class {label!r}; counting it as {self.rest!r}")
        spelling = self._spellings.setdefault(key, label)
        return spelling if self.detect in (None, key) else self.rest

    def final_names(self) -> dict[str, str]:
        """For training, once every label is in: check the classes, and name the rest for good."""
        labels = sorted(self._spellings.values())
        if self.detect is not None and self.detect not in self._spellings:
            raise UserError(f"--detect names no class of the data, which has {listed(labels, 30)}")
        final = {label: label for label in labels}
        if self.detect is not None:
            detected = self._spellings[self.detect]
            others = [label for label in labels if label != detected]
            rest = others[0] if len(others) == 1 else f"not_{detected}"
            final = {detected: detected, self.rest: rest}
        if NO_LABEL in map(text_key, final.values()):
            raise UserError(
                f"the class name {NO_LABEL!r} is reserved; rename it with --relabel "
                f"{NO_LABEL}=other, or leave those rows out with --relabel {NO_LABEL}="
            )
        return final


class Numbers(Classes):
    """With `--regress`, each label is a number, and stays one."""

    def __init__(self) -> None:
        super().__init__(None)

    def of(self, label: str) -> str:
        number = parse_number(label, None if "," in label else ".")
        if number is None or abs(number) > _LARGEST_NUMBER:
            raise UserError(
                f"--regress needs a number for a label, and {label[:60]!r} is none; "
                "check --target, or give it one with --relabel"
            )
        return "" if math.isnan(number) else number_text(number)


def quantity_named(name: str, unit: str | None = None) -> Quantity:
    """With the unit that its name ends in, as in `heart_rate_bpm` or `glucose (mg/dL)`."""
    last = re.split(r"[_ ]", name)[-1]
    is_said = last != name and len(last) > 2 and is_unit(last)
    return Quantity(name[:256], unit or split_name(name)[1] or (last if is_said else None))


def check_classes(classes: Iterable[str], rows: int, source: object, options: DataOptions) -> None:
    names = sorted(set(classes))
    if options.regress:
        if len(names) < 2:
            raise UserError(f"there is nothing to learn: every label of {source} is the same")
        return
    if len(names) < 2 and not options.normal:
        raise UserError(
            f"training needs two classes, and {source} has {listed(names) or 'none'}; "
            "to learn from healthy data alone, add --normal"
        )
    target = str(options.target or "label")
    if _are_quantities(names) and name_key(target) not in map(name_key, options.categorical):
        raise UserError(
            f"the labels of {source} are {len(names):,} different numbers, so they are a quantity "
            "and not classes; add --regress to estimate it, or check --target, or merge them with "
            f"--relabel. If each is the code of a class, add --categorical {target!r}"
        )
    if len(names) > max(20, rows / 2) or len(names) > 1000:
        hint = "add --regress to estimate a number, or " * all(map(_NUMBER.fullmatch, names))
        raise UserError(
            f"the {rows:,} labels of {source} have {len(names):,} different values, so they are "
            f"not classes; {hint}check --target, or merge them with --relabel"
        )


def _are_quantities(labels: Sequence[str]) -> bool:
    """Many numbers, unless they count up from 0 or 1 as codes do, with half of them in use."""
    numbers = [float(label.replace(",", ".")) for label in labels if _NUMBER.fullmatch(label)]
    if len(numbers) <= _MOST_GRADES:
        return False
    return min(numbers) > 1 or not set(numbers) <= set(range(-1, 2 * len(numbers)))


def positive_class(classes: Sequence[str], detect: str | None) -> int | None:
    """The class that sensitivity refers to; None unless the user or two plain names settle it."""
    if detect is not None:
        return classes.index(detect)
    if len(classes) > 2:
        return None
    first, second = (re.sub(r"(?<=\w)[-_ ]", "", text_key(name)) for name in classes)
    negative = [_is_negative(first, second), _is_negative(second, first)]
    return negative.index(False) if sum(negative) == 1 else None


def names_health(name: str) -> bool:
    return bool(_HEALTHY.fullmatch(re.sub(r"[-_ ]", "", text_key(name))))


def _is_negative(name: str, other: str) -> bool:
    """It names health, or denies the other class, as `nondiabetic` does but not `not_healthy`."""
    denies = name in (f"no{other}", f"not{other}", f"non{other}") and not _HEALTHY.fullmatch(other)
    return denies or bool(_HEALTHY.fullmatch(name)) or (name in ("0", "-1") and other == "1")
