"""Add new evidence to a committee's answers, where held-out subjects show its worth."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import log_softmax

from vitalgate_edge.arrays import Array
from vitalgate_training.datasets.folds import split
from vitalgate_training.methods.arithmetic import Values, log
from vitalgate_training.methods.auto.stacking import stack

_FLOOR = 1e-4
_FOLDS = 5
_MOST_ROWS = 10_000
# A subject's windows err together, and are worth about this many independent rows.
_ROWS_A_SUBJECT = 20
_LEAST_GAIN = 0.01


def evidence_in(probabilities: Values, start: Array) -> Values:
    """Logits, less the log shares of the classes."""
    return log(probabilities + _FLOOR) - start


class Answered(NamedTuple):
    """The training rows, and the committee's answers to them from folds that had not seen them."""

    probabilities: Array
    y: Array
    groups: Array
    seed: int

    @property
    def start(self) -> Array:
        return np.asarray(np.log(np.bincount(self.y) / len(self.y)))


@dataclass(frozen=True)
class Weighing:
    """A vote for each kind of evidence, and how such votes do on subjects that had no say."""

    votes: Array
    probabilities: Array
    losses: Array
    """Each subject's part of the log loss."""

    @classmethod
    def of(cls, evidence: Array, rows: Answered, weights: Array) -> Self:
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
        everyone = np.arange(len(y))
        losses = np.bincount(groups, -weights * log_p[everyone, y])
        return cls(votes_from(everyone), np.exp(log_p), losses)

    def beats(self, simpler: "Weighing", errors: float) -> bool:
        """By this many standard errors over subjects, and by enough to be worth computing."""
        gains = simpler.losses - self.losses
        error = gains.std(ddof=1) * np.sqrt(len(gains))
        return bool(gains.sum() > max(errors * error, _LEAST_GAIN * simpler.losses.sum()))
