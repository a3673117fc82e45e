"""Weigh the members of a committee by their answers to rows that they did not learn from."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from vitalgate_edge.arrays import Array


def stack(
    evidence: Array, start: Array, y: Array, weights: Array, usual: Array, firmness: float
) -> Array:
    """A vote of at least 0 for each member, such that `start + votes @ evidence` fits `y`.

    `evidence` is [members, rows, classes]. A row's weight is its worth in independent rows, and
    `firmness` holds the votes near `usual` until there are enough of those.
    """
    truth = np.eye(evidence.shape[2])[y]

    def objective(votes: Array) -> tuple[float, Array]:
        log_p = log_softmax(start + np.tensordot(votes, evidence, 1), axis=1)
        change = votes - usual
        loss = -weights @ (truth * log_p).sum(1) + firmness / 2 * change @ change
        gradient = np.tensordot(evidence, (np.exp(log_p) - truth) * weights[:, None], 2)
        return loss, gradient + firmness * change

    bounds = [(0, None)] * len(usual)
    return np.asarray(minimize(objective, usual, jac=True, method="L-BFGS-B", bounds=bounds).x)
