"""The training rows as the members of a committee see them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from vitalgate_edge.arrays import Array
from vitalgate_export.graph import Tensor
from vitalgate_training.datasets.folds import at_most, strata
from vitalgate_training.features.moments import fill
from vitalgate_training.methods.auto.rest import RestDetector
from vitalgate_training.methods.auto.scaling import Scaling

MANY_ROWS = 50_000
"""More rows than this teach only a model that can grow with them."""
_BLOCK_VALUES, _LEAST_BLOCK_WIDTH = 100_000, 16


@dataclass(frozen=True)
class Preprocessing:
    """The columns that a committee reads, filled in and then scaled."""

    columns: Array
    fillers: Array
    scaling: Scaling

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        columns = np.concatenate([part.columns for part in parts])
        fillers = np.concatenate([part.fillers for part in parts])
        return cls(columns, fillers, Scaling.joined([part.scaling for part in parts]))

    def of(self, kept: Array) -> Self:
        return type(self)(self.columns[kept], self.fillers[kept], self.scaling.of(kept))

    def apply(self, x: Array) -> tuple[Array, Array]:
        filled = np.where(np.isnan(x := x[:, self.columns]), self.fillers.astype(float), x)
        return filled, self.scaling.apply(filled)

    def to_graph(self, x: Tensor, width: int) -> tuple[Tensor, Tensor]:
        read = x if len(self.columns) == width else x.take(self.columns, axis=-1)
        filled = fill(read.cast(np.float32), self.fillers)
        return filled, self.scaling.to_graph(filled)


@dataclass(frozen=True)
class TrainingSet:
    preprocessing: Preprocessing
    filled: Array
    scaled: Array
    y: Array
    """Classes numbered from 0, with none left out; or for a number, standardised floats."""
    groups: Array
    weights: Array
    relevance: Array
    """For each kept column, its variance between the classes over that within them."""
    ranking: Array
    """The same for every column of the data, and 0 for one that is not allowed."""
    seed: int
    rest: RestDetector | None = None
    """Where there is one, the rows are those that it finds active."""
    is_fold: bool = False
    """Whether its members are only validated, and go into no file."""

    @classmethod
    def prepare(
        cls,
        x: Array,
        y: Array,
        groups: Array,
        weights: Array,
        *,
        allowed: Array,
        most_columns: int,
        least_spread: float,
        seed: int,
    ) -> Self:
        """Keep the most relevant of the `allowed` columns, a list of their numbers."""
        rows, worth = thinned(MANY_ROWS, y, weights, seed)
        some, cells = x[rows], strata(y)[rows]
        # A few columns at a time stay in the processor's cache, however wide the table.
        width = max(_LEAST_BLOCK_WIDTH, _BLOCK_VALUES // len(some))
        blocks = np.split(allowed, range(width, len(allowed), width))
        fits = (_fit_columns(some, block, cells, worth, least_spread) for block in blocks)
        parts, scores = zip(*fits, strict=True)
        relevance, ranking = np.concatenate(scores), np.zeros(x.shape[1])
        ranking[allowed] = relevance
        kept = np.sort(np.argsort(-relevance, kind="stable")[:most_columns])
        preprocessing = Preprocessing.joined(parts).of(kept)
        filled, scaled = (np.empty((len(x), len(kept)), t, "F") for t in (x.dtype, np.float32))
        for at in range(0, len(x), MANY_ROWS):
            rows = slice(at, at + MANY_ROWS)
            filled[rows], scaled[rows] = preprocessing.apply(x[rows])
        return cls(
            preprocessing, filled, scaled, y, groups, weights, relevance[kept], ranking, seed
        )

    def sample(self) -> Self:
        """At most `MANY_ROWS` of the rows."""
        rows, weights = thinned(MANY_ROWS, self.y, self.weights, self.seed)
        parts = {name: getattr(self, name)[rows] for name in ("filled", "scaled", "y", "groups")}
        return replace(self, weights=weights, **parts)

    def emphasis(self, power: float, columns: int) -> Array:
        """A factor for each column, rising with its relevance; their squares add up to 1.

        It is 0 for all but the most relevant `columns`.
        """
        factors = self.relevance**power
        factors[np.argsort(-self.relevance, kind="stable")[columns:]] = 0
        return np.asarray(factors / np.linalg.norm(factors), np.float32)


def thinned(count: int, y: Array, weights: Array, seed: int) -> tuple[Array | slice, Array]:
    """At most `count` rows, with all of a rare class's; and weights that restore the shares."""
    if len(y) <= count:
        return slice(None), weights
    rows = at_most(count, np.arange(len(y)), cells := strata(y), seed)
    factors = np.bincount(cells) / np.bincount(cells[rows]) * count / len(y)
    return rows, weights[rows] * factors[cells[rows]]


def _fit_columns(
    x: Array, columns: Array, cells: Array, weights: Array, least_spread: float
) -> tuple[Preprocessing, Array]:
    """How to fill and scale these columns, and the relevance of each."""
    values = x[:, columns].astype(float)
    missing = np.isnan(values)
    known = np.where(missing, 0, values).sum(0) / np.maximum((~missing).sum(0), 1)
    fillers = known.astype(np.float32)
    filled = np.where(missing, fillers, values)
    scaling = Scaling.fit(filled, least_spread)
    scaled = scaling.apply(filled)
    means, shares = cell_means(scaled, cells, weights)
    centre = shares @ means
    between = shares @ (means - centre) ** 2
    within = np.average((scaled - centre) ** 2, 0, weights) - between
    return Preprocessing(columns, fillers, scaling), between / (within + 0.01) + 1e-9


def cell_means(x: Array, cells: Array, weights: Array) -> tuple[Array, Array]:
    """The weighted mean row of each cell, numbered from 0, and each cell's share of the weight."""
    totals = np.bincount(cells, weights)
    return csr_array(
        (weights / totals[cells], (cells, np.arange(len(x))))
    ) @ x, totals / totals.sum()
