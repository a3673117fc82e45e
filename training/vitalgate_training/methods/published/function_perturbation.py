"""The second half of IHEGS: three swarms each choose a subset, and the subsets are united."""

from collections.abc import Callable
from functools import cache

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.errors import UserError
from vitalgate_training.methods.published.base import Seeded, Selector
from vitalgate_training.methods.published.sampling import Folds, inner_folds
from vitalgate_training.methods.published.searches.flamingo import FlamingoSearch
from vitalgate_training.methods.published.searches.garra_rufa import GarraRufaSearch
from vitalgate_training.methods.published.searches.seagull import SeagullSearch
from vitalgate_training.methods.published.standardizer import Standardizer
from vitalgate_training.methods.settings import COUNT, NOT_NEGATIVE, SEVERAL, setting

SWARMS = (FlamingoSearch, GarraRufaSearch, SeagullSearch)
RIDGE = 30.0
MAX_COLUMNS = 1000
"""Each subset solves a system of its size in each fold."""


def subset_error(z: Array, y: Array, folds: Folds) -> Callable[[Array], float]:
    """From a mask of columns to a ridge classifier's cross-validated squared error.

    The error is 1 for an answer that ignores the row. Each fold is reduced once to sums of
    products, so a subset costs the same for any number of rows.
    """
    width, table = z.shape[1], np.hstack([z, np.eye(y.max() + 1)[y]])
    sides = [[table[rows] - table[fold[0]].mean(0) for rows in fold] for fold in folds]
    trained, tested = np.array([[side.T @ side for side in fold] for fold in sides]).swapaxes(0, 1)
    trained += RIDGE * np.eye(table.shape[1])
    baseline = np.trace(tested[:, width:, width:], axis1=1, axis2=2).sum()

    def error(mask: Array) -> float:
        kept = np.flatnonzero(mask)
        train, test = trained[:, kept], tested[:, kept]
        weights = np.linalg.solve(train[..., kept], train[..., width:])
        change = np.sum(weights * (test[..., kept] @ weights - 2 * test[..., width:]))
        return float(1 + change / baseline)

    return error


def _masks(positions: Array) -> Array:
    """A position scores each column. Those above one half are in, and the highest always is."""
    return np.asarray((positions > 0.5) | (positions == positions.max(-1, keepdims=True)))


class SwarmSelector(Seeded, Selector):
    """The union of the subsets of CI-FSA, HL-GRO and ED-SOA, whose masks are `choices_`.

    Each minimises inner cross-validated error plus `size_penalty` times the share of columns.
    """

    swarm_size: int = setting(16, SEVERAL)
    generations: int = setting(25, COUNT)
    size_penalty: float = setting(0.02, NOT_NEGATIVE)
    folds: int = setting(5, SEVERAL)

    _takes_missing = True

    def _fit(self, x: Array, y: Array, groups: Array | None) -> None:
        rng, width = self._rng(), x.shape[1]
        if width > MAX_COLUMNS:
            raise UserError(
                f"the swarms search at most {MAX_COLUMNS} columns, not {width}; "
                "lower initial_features, or put a PartitionSelector first"
            )
        folds = inner_folds(y, groups, self.folds, rng)
        error = subset_error(Standardizer().fit_transform(x), y, folds)

        @cache
        def cost(packed: bytes) -> float:
            mask = np.frombuffer(packed, bool)
            return error(mask) + self.size_penalty * float(mask.mean())

        def costs(positions: Array) -> Array:
            return np.array([[cost(mask.tobytes()) for mask in _masks(positions[0])]])

        swarms = [kind(size=self.swarm_size, generations=self.generations) for kind in SWARMS]
        best = np.array([swarm.minimize(costs, width, rng).best[0, 0] for swarm in swarms])
        self.choices_ = _masks(best)
        self._select(np.flatnonzero(self.choices_.any(0)), best.mean(0))
