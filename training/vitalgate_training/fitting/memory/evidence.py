"""Weigh the evidence of earlier windows beside a window's own, on held-out subjects."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import log_softmax
from sklearn.metrics import roc_auc_score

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


def evidence_in(probabilities: Values, start: Array) -> Values:
    """Logits, less the log shares of the classes."""
    return log(probabilities + _FLOOR) - start


@dataclass(frozen=True)
class VoteFit:
    """A vote for each kind of evidence, and the answers when the votes are cross-validated."""

    votes: Array
    probabilities: Array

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
        return cls(votes_from(np.arange(len(y))), np.exp(log_p))


def misranked(scores: Array, y: Array, weights: Array) -> float:
    """One minus the AUROC. With few subjects, a log loss would mostly show their class shares."""
    each = (roc_auc_score(y == at, own, sample_weight=weights) for at, own in enumerate(scores.T))
    return 1 - float(np.mean([*each]))
