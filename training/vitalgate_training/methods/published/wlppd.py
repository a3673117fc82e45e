"""Weighted locality-preserving discriminant projection (equations 9 to 15 of SP_DFsaeLA)."""

import numpy as np
from scipy.linalg import eigh, orthogonal_procrustes
from scipy.spatial.distance import pdist, squareform

from vitalgate_edge.arrays import Array
from vitalgate_training.datasets.folds import draw_share
from vitalgate_training.methods.arithmetic import Values
from vitalgate_training.methods.published.base import Seeded, Transformer
from vitalgate_training.methods.published.sampling import thin
from vitalgate_training.methods.settings import (
    COUNT,
    NOT_NEGATIVE,
    POSITIVE,
    SHARE,
    setting,
)

GRAPH_ROWS = 200
"""The neighbour graph of a subspace joins at most this many of its rows."""


def local_scatters(x: Array, y: Array, locality: float) -> tuple[Array, Array]:
    """Between-class and within-class scatter of the rows nearest to their class's centre."""
    cores = []
    for label in np.unique(y):
        rows = x[y == label]
        order = np.argsort(np.sum((rows - rows.mean(0)) ** 2, axis=1))
        cores.append(rows[order[: int(np.ceil(locality * len(rows)))]])
    between = np.array([core.mean(0) for core in cores]) - np.vstack(cores).mean(0)
    within = np.vstack([core - core.mean(0) for core in cores])
    return between.T @ between / len(between), within.T @ within / len(within)


def roughness(x: Array, neighbours: int) -> Array:
    """X'LX for the graph of nearest neighbours, over its number of edges."""
    distances = squareform(pdist(x, "sqeuclidean"))
    np.fill_diagonal(distances, np.inf)
    neighbours = min(neighbours, len(x) - 1)
    nearest = np.argpartition(distances, neighbours - 1, axis=1)[:, :neighbours]
    edges = (x[:, None] - x[nearest]).reshape(-1, x.shape[1])
    return np.asarray(edges.T @ edges / len(edges))


class Wlppd(Transformer, Seeded):
    """Directions that part the classes and keep neighbours close.

    On each of `subspaces` samples of the rows it solves (S_B - gamma X'LX) a = lambda (S_W +
    ridge I) a. The solutions are rotated onto the first and averaged, weighted by their positive
    eigenvalues. `components` is by default the number of classes plus two.
    """

    components: int | None = setting(None, COUNT)
    gamma: float = setting(0.1, NOT_NEGATIVE)
    ridge: float = setting(0.1, POSITIVE)
    neighbours: int = setting(5, COUNT)
    locality: float = setting(0.95, SHARE)
    subspaces: int = setting(3, COUNT)
    subspace_share: float = setting(0.8, SHARE)

    def _fit(self, x: Array, y: Array, groups: Array | None) -> None:
        rng, width = self._rng(), x.shape[1]
        components = min(self.components or len(self.classes_) + 2, width)
        ridge = self.ridge * (x.var(0).mean() or 1.0) * np.eye(width)
        solutions, weights = [], []
        for _ in range(self.subspaces):
            rows = draw_share(y, self.subspace_share, rng)
            between, within = local_scatters(x[rows], y[rows], self.locality)
            rough = roughness(x[rows[thin(y[rows], GRAPH_ROWS, rng)]], self.neighbours)
            values, vectors = eigh(
                between - self.gamma * rough,
                within + ridge,
                subset_by_index=(width - components, width - 1),
            )
            solutions.append(vectors[:, ::-1])
            weights.append(values.clip(min=1e-12).sum())
        aligned = [each @ orthogonal_procrustes(each, solutions[0])[0] for each in solutions]
        self.mean_, self.projection_ = x.mean(0), np.average(aligned, axis=0, weights=weights)

    def _apply(self, x: Values) -> Values:
        projected: Values = (x - self.mean_) @ self.projection_
        return projected
