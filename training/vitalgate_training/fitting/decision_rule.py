"""Set the rule that turns probabilities into a label and a status, from held-out answers."""

import math
from dataclasses import dataclass, field

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.errors import UserError
from vitalgate_edge.model.card import Decision
from vitalgate_training.datasets.folds import effective_count

DEFAULT_COVERAGE = 0.9
# However accurate the model, a class that comes this close to winning is not ruled out.
_NEAR_TIE = 0.5
# Of many classes, one that is hard to tell would stay in most sets if it had to reach the coverage
# by itself. It may be missed this many times as often as all rows together are.
_HARD_CLASS_MISSES = 1.5
_MISSING_MARGIN = 0.1
_TINY = 1e-8


@dataclass(frozen=True)
class Aims:
    """What the user asks of the rule."""

    detect: str | None = None
    min_sensitivity: float | None = None
    coverage: float = DEFAULT_COVERAGE
    max_false_alarms: float | None = None
    """In a day of one wearer."""
    regress: bool = field(default=False, kw_only=True)
    alarm_below: float | None = field(default=None, kw_only=True)
    alarm_above: float | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        limits = [limit for limit in (self.alarm_below, self.alarm_above) if limit is not None]
        if limits and not self.regress:
            raise UserError("--alarm-above and --alarm-below need --regress; for a class, --detect")
        if not all(map(math.isfinite, limits)) or limits != sorted(set(limits)):
            raise UserError("--alarm-below and --alarm-above are numbers, the first the lower")
        if self.regress and (self.min_sensitivity, self.max_false_alarms) != (None, None):
            raise UserError(
                "--min-sensitivity and --max-false-alarms are for classes; with --regress, "
                "move --alarm-above or --alarm-below"
            )
        if not 0 < self.coverage < 1:
            raise UserError("--coverage is a share between 0 and 1, such as 0.9")
        if self.min_sensitivity is not None and not 0 < self.min_sensitivity <= 1:
            raise UserError("--min-sensitivity is a share between 0 and 1, such as 0.95")
        if self.min_sensitivity is not None and self.detect is None:
            raise UserError("--min-sensitivity needs --detect CLASS, the class to be sensitive to")
        if self.max_false_alarms is not None and not 0 <= self.max_false_alarms < math.inf:
            raise UserError("--max-false-alarms is a number of alarms in a day, such as 2")
        if self.max_false_alarms is not None and self.detect is None:
            raise UserError("--max-false-alarms needs --detect CLASS, the class that alarms")


def fit_rule(
    probabilities: Array, y: Array, groups: Array, priors: Array, classes: list[str], aims: Aims
) -> Decision:
    """Classes weigh equally, unless a sensitivity is asked for."""
    weights = priors.min() / priors
    if aims.min_sensitivity is not None:
        detected = classes.index(str(aims.detect))
        weights[detected] = _weight_for(probabilities, y, groups, weights, detected, aims)
    if len(classes) == 2:
        thresholds = _for_each_class(probabilities, y, weights, np.full(2, 1 - aims.coverage))
        thresholds = np.minimum(thresholds, _near_ties(weights))
    else:
        leeway = np.where(np.array(classes) == aims.detect, 1, _HARD_CLASS_MISSES)
        thresholds = _for_each_class(probabilities, y, weights, leeway * (1 - aims.coverage))
        shared = _for_all_rows(probabilities, y, weights, thresholds, 1 - aims.coverage)
        thresholds = np.minimum(thresholds, min(shared, _NEAR_TIE / (1 + _NEAR_TIE)))
    return Decision(
        weights=tuple(weights.tolist()),
        plausible_from=tuple(thresholds.tolist()),
        coverage=aims.coverage,
        detect=aims.detect,
    )


def rule_without_evidence(priors: Array, detect: str | None) -> Decision:
    """With no held-out answers there is no coverage to state: only a near tie is uncertain."""
    weights = priors.min() / priors
    return Decision(tuple(weights.tolist()), tuple(_near_ties(weights).tolist()), detect=detect)


def _allowed_misses(n_rows: int, miss_rate: float) -> int:
    """The conformal rank: how many rows may fall below a threshold that new ones rarely miss.

    Negative where there are too few rows to tell.
    """
    return math.floor((n_rows + 1) * miss_rate + 1e-9) - 1


def conformal_limit(values: Array, groups: Array, share: float) -> float:
    """The least of `values` that this share of the values of new subjects will stay within."""
    # A new subject's rows tend to be missed together, so a few subjects call for a margin.
    subjects = effective_count(groups)
    miss_rate = (1 - share) * subjects / (subjects + 1)
    return float(np.sort(values)[-1 - max(0, _allowed_misses(len(values), miss_rate))])


def _weight_for(
    probabilities: Array, y: Array, groups: Array, weights: Array, detected: int, aims: Aims
) -> float:
    """The detected class's weight that reaches the sensitivity with the fewest false alarms."""
    assert aims.min_sensitivity is not None
    rivals = np.delete(probabilities * weights, detected, axis=1).max(1)
    needed = (rivals + _TINY) / (probabilities[:, detected] + _TINY)  # for each row to be a call
    ill, well = needed[y == detected], needed[y != detected]
    if not len(ill):
        return float(weights[detected])
    last = conformal_limit(ill, groups[y == detected], aims.min_sensitivity)
    # Raising the weight costs nothing until it causes the next false alarm. Go halfway between that
    # weight and the last one that finds another ill row.
    next_false = well[well > last].min(initial=max(4 * ill.max(), last))
    return math.sqrt(ill[ill < next_false].max() * next_false)


def _for_each_class(probabilities: Array, y: Array, weights: Array, miss_rates: Array) -> Array:
    """For each class, the probability that all but this share of its own rows reach.

    A class too small to have such a quantile takes that of all rows, by weighted probability.
    """
    own = probabilities[np.arange(len(y)), y]
    thresholds = _quantile(own * weights[y], miss_rates.min()) / weights
    for label in np.unique(y).tolist():
        scores = own[y == label]
        is_enough = _allowed_misses(len(scores), miss_rates[label]) >= 0
        reached = _quantile(scores, miss_rates[label])
        thresholds[label] = reached if is_enough else min(reached, thresholds[label])
    return thresholds


def _for_all_rows(
    probabilities: Array, y: Array, weights: Array, thresholds: Array, miss_rate: float
) -> float:
    """One probability for every class, which makes up the coverage with the smallest sets."""
    own = probabilities[np.arange(len(y)), y]
    is_covered = (own >= thresholds[y]) | ((probabilities * weights).argmax(1) == y)
    return _quantile(np.where(is_covered, 1, own), miss_rate)


def _quantile(scores: Array, miss_rate: float) -> float:
    """Slightly lower, so that a row which ties with a threshold still reaches it in float32."""
    rank = np.clip(_allowed_misses(len(scores), miss_rate), 0, len(scores) - 1)
    return float(np.sort(scores)[rank]) * (1 - 1e-5) if len(scores) else 0.0


def _near_ties(weights: Array) -> Array:
    """For each class, the probability at which it comes close to winning."""
    lightest_rival = np.array([np.delete(weights, i).min() for i in range(len(weights))])
    odds = _NEAR_TIE * lightest_rival / weights
    return np.asarray(odds / (1 + odds))


def max_missing(x: Array) -> float:
    """A limit on the share missing, of a record or a channel, that the real rows `x` stay under."""
    shares = np.isnan(x).mean(-1)
    return round(float(np.clip(shares[shares < 1].max(initial=0) + _MISSING_MARGIN, 0.5, 1)), 3)
