"""Add new evidence to a committee's answers, where held-out subjects show its worth."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import log_softmax

from vitalgate_edge.arrays import Array
from vitalgate_training.datasets.folds import split
from vitalgate_training.fitting.held_out import HeldOut
from vitalgate_training.methods.arithmetic import Values, log
from vitalgate_training.methods.auto.stacking import stack

_FLOOR = 1e-4
_FOLDS = 5
_MOST_ROWS = 10_000
# A subject's windows err together, and are worth about this many independent rows.
_ROWS_A_SUBJECT = 20
_LEAST_GAIN = 0.03
_LEAST_ERRORS, _SUBJECTS_AT_ONE_ERROR = 0.25, 4


def evidence_in(probabilities: Values, start: Array) -> Values:
    """Logits, less the log shares of the classes."""
    return log(probabilities + _FLOOR) - start


@dataclass(frozen=True)
class VoteFit:
    """A vote for each kind of evidence, and the answers when the votes are cross-validated."""

    votes: Array
    probabilities: Array
    losses: Array
    """Each subject's part of one minus the AUROC. With few subjects, a log loss would mostly show
    how their shares of the classes differ."""

    @classmethod
    def of(cls, evidence: Array, rows: HeldOut, weights: Array) -> Self:
        """`evidence` is [kinds, rows, classes], and its first kind is the committee's own."""
        y, start, usual = rows.y, rows.start, np.eye(len(evidence))[0]
        names, groups = np.unique(rows.groups, return_inverse=True)

        def votes_from(some: Array) -> Array:
            some = some[:: 1 + len(some) // _MOST_ROWS]
            worth = weights[some] * (_ROWS_A_SUBJECT * len(names) / (weights[some].sum() + 1e-12))
            return stack(evidence[:, some], start, y[some], worth, usual, 1)

        log_p = np.empty(evidence.shape[1:])
        for train, test in split(y, groups, _FOLDS, rows.seed):
            logits = start + np.tensordot(votes_from(train), evidence[:, test], 1)
            log_p[test] = log_softmax(logits, axis=1)
        return cls.scoring(votes_from(np.arange(len(y))), np.exp(log_p), rows, weights)

    @classmethod
    def scoring(cls, votes: Array, probabilities: Array, rows: HeldOut, weights: Array) -> Self:
        groups = np.unique(rows.groups, return_inverse=True)[1]
        losses = np.bincount(groups, _misranked(probabilities, rows.y, weights))
        return cls(votes, probabilities, losses)

    def beats(self, simpler: "VoteFit", errors: float) -> bool:
        """Whether it gains `errors` standard errors over subjects, and enough to be worth it."""
        gains = simpler.losses - self.losses
        # Each misranked pair is shared between two subjects, and either could have caused it.
        error = 2 * gains.std(ddof=1) * np.sqrt(len(gains))
        return bool(gains.sum() > max(errors * error, _LEAST_GAIN * simpler.losses.sum()))


def errors_for_rich_models(groups: Array) -> float:
    """The standard errors by which trees or a network must help. A few subjects agree by chance."""
    return max(_LEAST_ERRORS, _SUBJECTS_AT_ONE_ERROR / len(np.unique(groups)))


def _misranked(scores: Array, y: Array, weights: Array) -> Array:
    """For each row, the share of other classes' rows that outscore it for its own class."""
    losses = np.empty(len(y))
    for label, column in enumerate(scores.T):
        own, order = y == label, np.argsort(column)
        below = np.cumsum((weights * ~own)[order])
        share_above = 1 - below[np.argsort(order)][own] / below[-1]
        losses[own] = share_above * weights[own] / weights[own].sum()
    return np.asarray(losses / scores.shape[1])
