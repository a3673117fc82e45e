"""From held-out estimates of a number: its conformal interval, and whether there is any skill."""

import math

import msgspec
import numpy as np
from scipy.special import stdtrit

from vitalgate_edge.arrays import Array
from vitalgate_edge.model.card import Quantity
from vitalgate_training.datasets.folds import independent_units
from vitalgate_training.fitting.decision_rule import Aims, conformal_limit

_CONFIDENCE = 0.95
# With fewer degrees of freedom, a model that halves the error in every subject could still fail.
_LEAST_FREEDOM = 3


def described(quantity: Quantity, values: Array, aims: Aims) -> Quantity:
    """With the user's limits, and the scale of these values."""
    return msgspec.structs.replace(
        quantity,
        spread=float(f"{np.clip(values.std() or 1, 1e-30, 1e30):.2g}"),
        never_negative=bool(values.min() >= 0),
        alarm_below=aims.alarm_below,
        alarm_above=aims.alarm_above,
    )


def validated(
    quantity: Quantity, truth: Array, held_out: Array, groups: Array, aims: Aims
) -> Quantity:
    """`held_out` estimates each row's `truth` without having seen its group."""
    return msgspec.structs.replace(
        described(quantity, truth, aims),
        margin=margin_for(held_out - truth, groups, aims.coverage),
        has_skill=beats_a_constant(truth, held_out, groups),
    )


def margin_for(errors: Array, groups: Array, coverage: float) -> float:
    """The size that this share of new errors stay within.

    It is rounded up, so that the card does not reveal one patient's exact error.
    """
    size = conformal_limit(np.abs(errors), groups, coverage)
    step = 10 ** (math.floor(math.log10(size or 1)) - 2)
    return float(f"{math.ceil(size / step) * step:.4g}")


def beats_a_constant(truth: Array, values: Array, groups: Array) -> bool:
    """Whether the errors, or their squares, are surely smaller than the best constant's."""
    members = independent_units(groups)
    for power, constant in ((1, np.median(truth)), (2, truth.mean())):
        own, least = (np.bincount(members, np.abs(v - truth) ** power) for v in (values, constant))
        if least.sum() > 0:
            ratio, n = own.sum() / least.sum(), len(own)
            error = np.linalg.norm(own - ratio * least) / least.sum() * math.sqrt(n / (n - 1))
            if ratio + stdtrit(max(_LEAST_FREEDOM, n - 1), _CONFIDENCE) * error < 1:
                return True
    return False
