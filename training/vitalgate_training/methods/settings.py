"""Declare a setting once: its name, type, default and legal values on one line."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from typing import Any, NamedTuple, dataclass_transform

import numpy as np
from sklearn.base import BaseEstimator

from vitalgate_edge.errors import UserError


class Legal(NamedTuple):
    """The values that a setting may take, in words and as a test."""

    described: str
    allows: Callable[[Any], bool]


def at_least(least: int) -> Legal:
    return number(f"a whole number from {least}", lambda v: v >= least, Integral)


def one_of(*names: str) -> Legal:
    return Legal(f"one of {', '.join(names)}", lambda v: isinstance(v, str) and v in names)


def number(described: str, allows: Callable[[Any], bool], kind: Any = Real) -> Legal:
    return Legal(described, lambda v: isinstance(v, kind) and math.isfinite(v) and allows(v))


def list_of(item: Legal) -> Legal:
    return Legal(
        f"a list in which each is {item.described}",
        lambda v: isinstance(v, Sequence | np.ndarray) and len(v) > 0 and all(map(item.allows, v)),
    )


COUNT = at_least(1)
SEVERAL = at_least(2)
POSITIVE = number("a number above 0", lambda v: v > 0)
NOT_NEGATIVE = number("a number from 0", lambda v: v >= 0)
SHARE = number("above 0 and at most 1", lambda v: 0 < v <= 1)
PROPER_SHARE = number("between 0 and 1", lambda v: 0 < v < 1)
BOOLEAN = Legal("true or false", lambda v: isinstance(v, bool | np.bool_))
SEED = Legal("a seed", lambda v: at_least(0).allows(v) or isinstance(v, np.random.RandomState))
ANY = Legal("anything", lambda v: True)
CLASSIFIER = Legal("a classifier with predict_proba", lambda v: hasattr(v, "predict_proba"))


def setting(default: Any, legal: Legal, *, optional: bool = False) -> Any:
    """A constructor parameter. A default of None is legal too, and follows the data's size."""
    metadata = {"legal": legal, "optional": optional or default is None}
    return field(default=default, metadata=metadata)


@dataclass_transform(kw_only_default=True, eq_default=False)
class Configurable(BaseEstimator):
    """Writes a subclass's constructor from its `setting`s."""

    def __init_subclass__(cls, **options: Any) -> None:
        dataclass(eq=False, repr=False, kw_only=True)(cls)
        super().__init_subclass__(**options)

    def check_settings(self) -> None:
        for each in fields(self):
            value, legal = getattr(self, each.name), each.metadata["legal"]
            if not (each.metadata["optional"] if value is None else legal.allows(value)):
                raise UserError(f"the setting {each.name!r} is {legal.described}, not {value!r}")


def like(owner: type[Configurable], name: str) -> Any:
    """A setting that is handed on to a stage, with that stage's default and legal values."""
    declared = owner.__dataclass_fields__[name]
    return field(default=declared.default, metadata=declared.metadata)
