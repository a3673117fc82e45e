"""Weigh the members of a committee by their answers to rows that they did not learn from."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax, stdtrit

from vitalgate_edge.arrays import Array
from vitalgate_training.datasets.folds import independent_units

_LOGIT_SCALES = np.array([0.3, 0.5, 0.7, 1, 1.4, 2])
# In standard deviations. Below this, an error counts as its square, which keeps the loss smooth.
_ROUNDED_ERROR = 0.02
_CONFIDENCE = 0.975
# With fewer degrees of freedom, even a plain agreement in every subject would count for nothing.
_LEAST_FREEDOM = 3


def stack(
    evidence: Array, start: Array, y: Array, weights: Array, usual: Array, penalty: float
) -> Array:
    """A vote of at least 0 for each member, such that `start + votes @ evidence` fits `y`.

    `evidence` is [members, rows, classes]. A row's weight is its worth in independent rows, and
    `penalty` holds the votes near `usual` until there are enough of those.
    """
    truth = np.eye(evidence.shape[2])[y]

    def log_loss(votes: Array) -> tuple[float, Array]:
        log_p = log_softmax(start + np.tensordot(votes, evidence, 1), axis=1)
        gradient = np.tensordot(evidence, (np.exp(log_p) - truth) * weights[:, None], 2)
        return -weights @ (truth * log_p).sum(1), gradient

    return _best_votes(log_loss, weights.sum(), usual, penalty)


def weigh_by_loss(
    evidence: Array, start: Array, y: Array, weights: Array, exponent: float, log_prior: Array
) -> Array:
    """Votes for the members that do best alone, each with its logits at their best scale.

    With few subjects and members of very unequal worth, `stack` would fit their noise. Here a
    member's share falls as its log loss to the power of `exponent`, times its prior.
    `weights` add up to 1.
    """
    rows = np.arange(len(y))
    log_p = [log_softmax(start + t * evidence, axis=2)[:, rows, y] for t in _LOGIT_SCALES]
    fitness = log_prior - exponent * np.log(1e-6 - np.array(log_p) @ weights)
    return np.asarray(_LOGIT_SCALES @ softmax(fitness - np.log(_LOGIT_SCALES[:, None]) ** 2 / 2))


def blend(evidence: Array, y: Array, weights: Array, usual: Array, penalty: float) -> Array:
    """`stack` for a number: the votes of least mean error. `evidence` is [members, rows]."""

    def log_error(votes: Array) -> tuple[float, Array]:
        errors = votes @ evidence - y
        sizes = np.hypot(errors, _ROUNDED_ERROR)
        total = weights @ sizes
        gradient = evidence @ (weights * errors / sizes) * weights.sum() / total
        # As a logarithm, the error counts alike for an easy task and a hard one.
        return weights.sum() * np.log(total), gradient

    return _best_votes(log_error, weights.sum(), usual, penalty)


def _best_votes(
    loss: Callable[[Array], tuple[float, Array]], rows: float, usual: Array, penalty: float
) -> Array:
    """`loss` gives a sum over this many rows, and its gradient."""

    def objective(votes: Array) -> tuple[float, Array]:
        (total, gradient), change = loss(votes), votes - usual
        return (total + penalty / 2 * change @ change) / worth, (
            gradient + penalty * change
        ) / worth

    # The objective is taken for one row, so that one tolerance suits any table. L-BFGS-B would
    # sometimes stop far from the best votes of `blend`, whose loss is not convex.
    worth, bounds = rows + penalty, [(0, None)] * len(usual)
    best = minimize(objective, usual, jac=True, method="SLSQP", bounds=bounds, tol=1e-10)
    return np.asarray(best.x.clip(0))


def credence(answers: Array, y: Array, weights: Array, groups: Array) -> float:
    """How much of held-out `answers` to believe, from 0 to 1: none, unless `y` surely follows them.

    Both are measured from the mean. A subject's rows err together, and count as one.
    """
    members = independent_units(groups)
    agreement = np.bincount(members, weights * answers * y)
    size = np.bincount(members, weights * answers**2)
    if len(size) < 2 or agreement.sum() <= 0:
        return 0
    slope = agreement.sum() / size.sum()
    variance = ((agreement - slope * size) ** 2).sum() * len(size) / (len(size) - 1)
    t = stdtrit(max(_LEAST_FREEDOM, len(size) - 1), _CONFIDENCE)
    return float(np.clip(1 - t**2 * variance / agreement.sum() ** 2, 0, 1))
