"""The linear model that DSAE-PSO puts after its network, fitted by particle swarm."""

from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression

from vitalgate_edge.arrays import Array
from vitalgate_training.methods.arithmetic import Values, through
from vitalgate_training.methods.calibration import LOG_ODDS_PER_UNIT, Calibration
from vitalgate_training.methods.published.base import Classifier
from vitalgate_training.methods.published.sampling import fitted, inner_folds, out_of_fold
from vitalgate_training.methods.published.searches.particle_swarm import ParticleSwarm
from vitalgate_training.methods.published.searches.population import Search
from vitalgate_training.methods.settings import (
    CLASSIFIER,
    COUNT,
    NOT_NEGATIVE,
    SEVERAL,
    setting,
)


def fit_linear_model(
    answers: Array, x: Array, y: Array, ridge: float, search: Search, rng: np.random.Generator
) -> tuple[Array, Array, Array]:
    """A's diagonal, B [columns, classes] and e, for the least error of A * answers + x @ B + e.

    The error is the sum of squares from one-hot `y`, plus `ridge` times B's. It falls apart by
    class, so each class has its own swarm, and each swarm starts with the identity in it.
    """
    classes, width = answers.shape[1], x.shape[1]
    mean_answer, mean_x = answers.mean(0), x.mean(0)
    residuals = np.eye(classes)[y] - answers
    # A rotation keeps every squared error, and leaves no more rows than columns.
    design = np.hstack([x - mean_x, answers - mean_answer, np.ones((len(x), 1)), residuals])
    rotated = np.asarray(np.linalg.qr(design, mode="r"))
    features, own, ones, wanted = np.split(rotated.T, np.cumsum([width, classes, 1]))
    # The cube's centre is the identity; its faces are as far as a useful change can lie.
    spread = np.sqrt(x.var(0).sum()) or 1.0
    spans = np.r_[2.0, 0.5, np.full(width, 1 / spread)]

    def cost(positions: Array) -> Array:
        changes = (positions - 0.5) * spans
        gain, offset, weights = changes[..., :1], changes[..., 1:2], changes[..., 2:]
        errors = gain * own[:, None] + offset * ones + weights @ features - wanted[:, None]
        return np.asarray(np.sum(errors**2, axis=2) + ridge * np.sum(weights**2, axis=2))

    identity = np.full(len(spans), 0.5)
    best = (search.minimize(cost, len(spans), rng, classes, identity).best[:, 0] - 0.5) * spans
    gain, offset, weights = best[:, 0], best[:, 1], best[:, 2:].T
    return 1 + gain, weights, offset - gain * mean_answer - mean_x @ weights


class SwarmLinearModel(Classifier):
    """Z = A * (the probabilities of `estimator`) + B x + e, then calibrated.

    A, B and e are fitted on answers from `folds` clones that had not seen the row. `ridge` keeps
    B small, and is by default the number of columns.
    """

    estimator: Any = setting(None, CLASSIFIER)
    particles: int = setting(40, SEVERAL)
    iterations: int = setting(45, COUNT)
    ridge: float | None = setting(None, NOT_NEGATIVE)
    folds: int = setting(3, SEVERAL)

    def _fit(self, x: Array, y: Array, groups: Array | None) -> None:
        rng = self._rng()
        estimator = LogisticRegression() if self.estimator is None else self.estimator
        answers = out_of_fold(estimator, x, y, groups, inner_folds(y, groups, self.folds, rng))
        self.estimator_ = fitted(estimator, x, y, groups)
        swarm = ParticleSwarm(size=self.particles, generations=self.iterations)
        ridge = x.shape[1] if self.ridge is None else self.ridge
        self.a_, self.b_, self.e_ = fit_linear_model(answers, x, y, ridge, swarm, rng)
        self.calibration_ = Calibration.fit_scores(self._scores(answers, x), y)

    def _scores(self, answers: Values, x: Values) -> Values:
        scores: Values = (answers * self.a_ + x @ self.b_ + self.e_) * LOG_ODDS_PER_UNIT
        return scores

    def _apply(self, x: Values) -> Values:
        return self.calibration_.of_scores(self._scores(through(self.estimator_, x), x))
