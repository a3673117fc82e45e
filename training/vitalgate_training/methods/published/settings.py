"""Declare a setting once: its name, type, default and legal values on one line."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from typing import Any, dataclass_transform

from sklearn.base import BaseEstimator
from sklearn.utils._param_validation import Interval, StrOptions

from vitalgate_edge.errors import UserError

COUNT = Interval(Integral, 1, None, closed="left")
SEVERAL = Interval(Integral, 2, None, closed="left")
POSITIVE = Interval(Real, 0, None, closed="neither")
NOT_NEGATIVE = Interval(Real, 0, None, closed="left")
SHARE = Interval(Real, 0, 1, closed="right")
PROPER_SHARE = Interval(Real, 0, 1, closed="neither")


def one_of(*names: str) -> Any:
    return StrOptions(set(names))


def setting(default: Any, *legal: Any) -> Any:
    """A constructor parameter. A default of None is legal too, and follows the data's size."""
    return field(default=default, metadata={"legal": [*legal, *[None] * (default is None)]})


@dataclass_transform(kw_only_default=True, eq_default=False)
class Configurable(BaseEstimator):
    """Writes a subclass's constructor and scikit-learn's constraints from its `setting`s."""

    def __init_subclass__(cls, **options: Any) -> None:
        declared = fields(dataclass(eq=False, repr=False, kw_only=True)(cls))
        cls._parameter_constraints = {each.name: each.metadata["legal"] for each in declared}
        super().__init_subclass__(**options)


def like(owner: type[Configurable], name: str) -> Any:
    """A setting that is handed on to a stage, with that stage's default and legal values."""
    declared = owner.__dataclass_fields__[name]
    return field(default=declared.default, metadata=declared.metadata)


def check_layer_sizes(hidden: Sequence[int]) -> Sequence[int]:
    if not len(hidden) or not all(COUNT.is_satisfied_by(size) for size in hidden):
        raise UserError(f"hidden must list each layer's size, such as [64, 16], not {hidden}")
    return hidden
