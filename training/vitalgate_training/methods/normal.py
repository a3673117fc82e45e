"""`--normal`: learn what is usual, and score a row by what an autoencoder cannot rebuild of it."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.utils.extmath import randomized_svd

from vitalgate_edge.arrays import Array
from vitalgate_edge.errors import UserError
from vitalgate_export.graph import Tensor, concat
from vitalgate_training.datasets.folds import split
from vitalgate_training.features.moments import fill
from vitalgate_training.features.running import run_graph
from vitalgate_training.methods.settings import Configurable, number, setting

FEWEST_ROWS = 10
_FOLDS, _MOST_ROWS, _MOST_UNITS = 5, 10_000, 64
# The oddest rows are left out of the fit, since a few may be ill.
_TRIMMED = 0.1
# A column's spread also counts this share of the variance of all rows, the trimmed ones included.
_WHOLE_VARIANCE = 0.05
# A direction with this variance is half trusted. A column by itself has about 0.5.
_NOISE = 2.0
_FAR = 1e30
# A row that only one column makes unusual ranks just over the limit.
_JUST_OVER = 0.05


@dataclass(frozen=True)
class Autoencoder:
    """One linear layer, with the best weights against noise, which have a closed form.

    It rebuilds the ways in which usual rows vary together, and so forgives those.
    """

    centre: Array
    factor: Array
    mean: Array
    encoder: Array
    decoder: Array

    @classmethod
    def fit(cls, x: Array, least_spread: float) -> Self:
        x = x[:: 1 + len(x) // _MOST_ROWS].astype(float)
        known = np.isfinite(x)
        x = np.where(known, x, np.where(known, x, 0).sum(0) / np.maximum(known.sum(0), 1))

        def scaled_by(rows: Array) -> tuple[Array, Array, Array]:
            centre = rows.mean(0)
            spread = np.sqrt(rows.var(0) + _WHOLE_VARIANCE * x.var(0)) + least_spread
            # A column that never varied gives no spread to go by, so its own size stands in.
            stand_in = 0.1 * np.where(centre == 0, 1, np.abs(centre))
            spread = np.where(spread > 1e-6 * np.abs(centre), spread, stand_in)
            factor = known.any(0) / spread
            return centre, factor, np.arcsinh((rows - centre) * factor).astype(np.float32)

        oddness = (scaled_by(x)[2] ** 2).sum(1)
        centre, factor, bent = scaled_by(x[oddness <= np.quantile(oddness, 1 - _TRIMMED)])
        mean = bent.mean(0)
        # With as many units as rows, the file would hold each row's direction.
        units = min(_MOST_UNITS, len(bent) // 2, bent.shape[1])
        _, sizes, axes = randomized_svd(bent - mean, units, n_iter=2, random_state=0)
        rebuilt = 1 - np.sqrt(_NOISE / (sizes**2 / len(bent) + _NOISE))
        return cls(centre, factor, mean, axes.T, axes * rebuilt[:, None])

    def errors(self, x: Tensor) -> Tensor:
        """[rows, columns]."""
        bent = self._scaled(x).op("Asinh") - self.mean
        size = (bent - bent @ self.encoder @ self.decoder).op("Abs")
        # Between the size and its square: one far column counts, and so do many that are near.
        return size * size.op("Sqrt") + 1e-9

    def scores(self, x: Tensor) -> Tensor:
        """[rows, 2]: the log of the mean error, and how many spreads out the farthest column is."""
        farthest = self._scaled(x).op("Abs").reduce("Max")
        return concat([self.errors(x).reduce("Mean").op("Log"), farthest])

    def _scaled(self, x: Tensor) -> Tensor:
        """A missing value counts as the usual one."""
        return fill((x.cast(np.float32) - self.centre) * self.factor, 0).op("Clip", -_FAR, _FAR)


class NormalDetector(Configurable):
    """Answers [unusual, usual], with one half at the limit of the mean error.

    `usual_share` is the share of new subjects' usual rows that should stay under that limit.
    A mean hides one column that is far out, such as a pulse of 20, so that has a limit too.
    """

    usual_share: float = setting(0.95, number("from 0.5 to under 1", lambda v: 0.5 <= v < 1))

    def fit(self, X: Array, groups: Array, least_spread: float) -> Self:
        """The caller sets `limits_` from `held_out_`, the scores by fits to the other groups."""
        if len(X) < FEWEST_ROWS:
            raise UserError(f"--normal needs {FEWEST_ROWS} healthy rows, and has {len(X)}")
        self.held_out_ = np.empty((len(X), 2))
        for train, test in split(np.zeros(len(X), int), groups, _FOLDS, 0):
            fold = Autoencoder.fit(X[train if len(train) > 2 else slice(None)], least_spread)
            self.held_out_[test] = run_graph(fold.scores, X[test])
        self.autoencoder_ = Autoencoder.fit(X, least_spread)
        self.limits_: list[float] = self.held_out_.max(0).tolist()
        self.spread_ = float(self.held_out_[:, 0].std()) + 0.01
        return self

    def predict_proba(self, X: Array) -> Array:
        return run_graph(self.to_graph, X).astype(float)

    def to_graph(self, x: Tensor) -> Tensor:
        scores, (limit, far) = self.autoencoder_.scores(x), self.limits_
        # asinh keeps far rows from all rounding to 1, and so keeps their order.
        excess = ((scores.slice(0, 1) - limit) / self.spread_).op("Asinh")
        # The column alone must lie farther out than a usual row's columns do together.
        far = max(far, 2 + np.count_nonzero(self.autoencoder_.factor) ** 0.5)
        excess = excess.op("Max", _JUST_OVER).where(scores.slice(1, 2) > far, excess)
        return concat([excess, -excess]).op("Softmax", axis=1)
