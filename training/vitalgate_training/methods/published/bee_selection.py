"""ABCFS: forward selection that scores a subset by a bee colony's class centres."""

import numpy as np
from scipy.special import fdtri

from vitalgate_edge.arrays import Array
from vitalgate_training.methods.published.anova import f_scores
from vitalgate_training.methods.published.base import Seeded, Selector
from vitalgate_training.methods.published.sampling import Folds, inner_folds, thin
from vitalgate_training.methods.published.searches.bee_colony import BeeColony
from vitalgate_training.methods.published.searches.population import Search
from vitalgate_training.methods.published.standardizer import Standardizer
from vitalgate_training.methods.settings import (
    COUNT,
    NOT_NEGATIVE,
    at_least,
    like,
    setting,
)

CENTRE_ROWS = 64
"""In each run, a class's centre is fitted to this many of its training rows at most."""
TEST_ROWS = 256
SIGNIFICANCE = 0.1
CYCLES_PER_COLUMN, MAX_CYCLES = 20, 300
"""A bee moves one coordinate at a time. With too few cycles, larger subsets would seem worse."""
COLONIES = 240
"""By default, the runs of one step have about this many colonies among them."""


def find_centres(rows: Array, weights: Array, search: Search, rng: np.random.Generator) -> Array:
    """Food sources [problems, sources, columns] of least weighted distance to each problem's rows.

    `rows` is [problems, rows, columns], within the unit cube; `weights` is [problems, rows].
    """
    lengths = np.sum(rows**2, axis=2, keepdims=True)
    terms = np.concatenate([-2 * rows, lengths, np.ones_like(lengths)], axis=2)
    terms = np.ascontiguousarray(terms.transpose(0, 2, 1), np.float32)
    shares = weights[..., None].astype(np.float32)

    def cost(sources: Array) -> Array:
        # |s - r|^2 = [s, 1, |s|^2] . [-2r, |r|^2, 1], which is one matrix product.
        lifted = np.ones((*sources.shape[:2], terms.shape[1]), np.float32)
        lifted[..., :-2], lifted[..., -1] = sources, np.einsum("psc,psc->ps", sources, sources)
        squares = lifted @ terms
        return np.asarray(np.sqrt(np.abs(squares, out=squares), out=squares) @ shares)[..., 0]

    return search.minimize(cost, rows.shape[2], rng, len(rows)).positions


def _is_informative(candidates: Array, chosen: Array, y: Array) -> Array:
    """Whether the classes differ in each candidate, or in what the chosen leave of it."""
    basis = np.column_stack([np.ones(len(y)), chosen])
    residuals = candidates - basis @ np.linalg.lstsq(basis, candidates)[0]
    critical = fdtri(y.max(), len(y) - y.max() - 1, 1 - SIGNIFICANCE)
    return np.asarray(np.maximum(f_scores(candidates, y), f_scores(residuals, y)) > critical)


class BeeColonySelector(Seeded, Selector):
    """Add the best column again and again, until the score falls.

    A subset's score is the balanced accuracy of the nearest food source on a held-out quarter of
    the rows, averaged over `runs`. Of a wide table, only the `candidates` columns of highest
    ANOVA F are tried.

    On a few hundred rows the score is too noisy to stop at its first dip. So a column that sets
    no record may still join, if the score stays within `tolerance` of the record and the classes
    differ in that column. A `tolerance` of 0 is the paper's rule.
    """

    colony: int = setting(20, at_least(4))
    cycles: int | None = setting(None, COUNT)
    limit: int = like(BeeColony, "limit")
    runs: int | None = setting(None, COUNT)
    tolerance: float = setting(0.05, NOT_NEGATIVE)
    candidates: int = setting(32, COUNT)
    max_features: int = setting(16, COUNT)

    _takes_missing = True

    def _fit(self, x: Array, y: Array, groups: Array | None) -> None:
        rng, standardizer = self._rng(), Standardizer()
        z = standardizer.fit_transform(x)
        relevance = f_scores(z, y)
        z = z / (2 * standardizer.limit) + 0.5
        left = np.argsort(-relevance, kind="stable")[: self.candidates].tolist()
        runs = self.runs or int(np.clip(COLONIES // (len(left) * len(self.classes_)), 4, 20))
        quarters = [fold for _ in range(0, runs, 4) for fold in inner_folds(y, groups, 4, rng)]
        chosen: list[int] = []
        self.scores_: list[float] = []
        while left and len(chosen) < self.max_features:
            subsets = np.array([[*chosen, column] for column in left])
            scores = self._score(z[:, subsets].transpose(1, 0, 2), y, quarters[:runs], rng)
            record = max(self.scores_, default=-1.0)
            near = (scores > record - self.tolerance) & _is_informative(z[:, left], z[:, chosen], y)
            scores[(scores <= record) & ~near] = -1
            if scores.max() < 0:
                break
            chosen.append(left.pop(scores.argmax()))
            self.scores_.append(float(scores.max()))
        # The chosen rank in their order, above all others, which rank by F.
        ranking = -1 / (1 + relevance)
        ranking[chosen] = np.arange(len(chosen), 0, -1)
        self._select(chosen, ranking)

    def _score(self, subsets: Array, y: Array, splits: Folds, rng: np.random.Generator) -> Array:
        """The score of each of `subsets`, [subsets, rows, columns]."""
        shape = len(subsets), len(splits), len(self.classes_)
        depth = min(CENTRE_ROWS, np.bincount(y).max())
        members, weights = np.zeros((*shape[1:], depth), int), np.zeros((*shape[1:], depth))
        for run, label in np.ndindex(shape[1:]):
            train = splits[run][0]
            rows = rng.permutation(train[y[train] == label])[:depth]
            members[run, label, : len(rows)] = rows
            weights[run, label, : len(rows)] = 1 / max(len(rows), 1)
        cycles = self.cycles or min(CYCLES_PER_COLUMN * subsets.shape[2], MAX_CYCLES)
        colony = BeeColony(size=self.colony // 2, generations=cycles, limit=self.limit)
        sources = find_centres(
            subsets[:, members].reshape(-1, depth, subsets.shape[2]),
            np.tile(weights.reshape(-1, depth), (len(subsets), 1)),
            colony,
            rng,
        ).reshape(*shape[:2], -1, subsets.shape[2])
        scores = np.zeros(len(subsets))
        for run, (_, test) in enumerate(splits):
            test = test[thin(y[test], TEST_ROWS, rng)]
            food = sources[:, run].transpose(0, 2, 1)
            distances = np.sum(food**2, axis=1, keepdims=True) - 2 * subsets[:, test] @ food
            distances[..., np.repeat(~weights[run].any(1), colony.size)] = np.inf
            right = distances.argmin(2) // colony.size == y[test]
            scores += np.average(right, axis=1, weights=1 / np.bincount(y[test])[y[test]])
        return scores / len(splits)
