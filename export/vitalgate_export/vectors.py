"""Make up the test vectors that a model file must pass wherever it is loaded."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.errors import UserError
from vitalgate_edge.model.card import Input, Quantity, TestVector

_MOST_VECTORS = 4
_VALUES_IN_CARD = 3_000
_MOST_CANDIDATES = 48
_VALUES_IN_CANDIDATES = 200_000
_VALUES_SAMPLED = 2_000_000
_FEW_VALUES = 12
# Both as shares of an input's spread. A nudge is far larger than another processor's rounding.
_NEAR_COPY = 0.05
_NUDGE = 3e-5
_JUMP = 1e-5


def make_test_vectors(
    run: Callable[[Array], Array],
    x: Array,
    inputs: Sequence[Input],
    quantity: Quantity | None = None,
) -> tuple[TestVector, ...]:
    """A few rounded inputs drawn from the spread of `x`, with what `run` answers to them."""
    random, size = np.random.default_rng(0), math.prod(x.shape[1:])
    n_candidates = int(np.clip(_VALUES_IN_CANDIDATES // size, 3, _MOST_CANDIDATES))
    usual = _Usual(x)
    if x.ndim == 2:
        candidates, continuous = _records(usual, inputs, n_candidates, random)
    else:
        candidates, continuous = _windows(usual, x.shape[2], n_candidates, random), np.array(True)
    spread = usual.spread.reshape(-1, *[1] * (x.ndim - 2))
    answers = run(candidates.astype(np.float32))

    # A smooth graph moves equally far both ways; one near a tree's threshold or a vote does not.
    nudge = _NUDGE * spread * continuous * random.choice([-1, 1], candidates.shape)
    up, down = (run((candidates + way * nudge).astype(np.float32)) for way in (1, -1))
    least_jump = _JUMP * (quantity.spread if quantity else 1)
    jump = np.maximum(np.abs(up + down - 2 * answers).max(1), least_jump)
    distance = np.array([_distance_to_nearest(x, row, spread) for row in candidates])
    # An answer far from 0 and 1 is the likeliest to show a damaged weight.
    order = np.lexsort((answers.max(1), jump, distance < _NEAR_COPY, distance == 0))
    usable = order[np.isfinite(answers[order]).all(1)]
    if not len(usable):
        answer = "value" if quantity else "probabilities"
        raise UserError(f"the model gives no {answer} for made-up inputs like the data")
    return tuple(
        TestVector(
            [None if math.isnan(value) else value for value in candidates[i].ravel().tolist()],
            [] if quantity else answers[i].astype(float).round(6).tolist(),
            float(answers[i, 0]) if quantity else None,
        )
        for i in usable[: np.clip(_VALUES_IN_CARD // size, 1, _MOST_VECTORS)]
    )


class _Usual:
    """The values that each input takes."""

    def __init__(self, x: Array) -> None:
        sample = x[:: 1 + x.size // _VALUES_SAMPLED].swapaxes(1, -1).reshape(-1, x.shape[1])
        self._sorted = np.sort(sample, axis=0).astype(float)  # NaN goes last
        self._n_known = np.count_nonzero(~np.isnan(sample), axis=0)
        self.are_few = np.count_nonzero(np.diff(self._sorted, axis=0) > 0, axis=0) < _FEW_VALUES
        self.low = self.quantile(0.1)
        ranges = self.quantile(0.9) - self.low, self.quantile(0.9999) - self.quantile(0)
        self.spread = np.select([width > 0 for width in ranges], ranges, 1)

    def quantile(self, share: float | Array) -> Array:
        ranks = (share * self._n_known).astype(int)
        return np.asarray(np.nan_to_num(self._sorted[ranks, np.arange(len(self._n_known))]))

    def at(self, positions: Array) -> Array:
        """[..., inputs]: 0 is a low value and 1 a high one. Rounding keeps the card short."""
        scale = 10 ** np.maximum(2 - np.floor(np.log10(self.spread)), 0)
        return np.asarray(np.round((self.low + positions * self.spread) * scale) / scale)


def _records(
    usual: _Usual, inputs: Sequence[Input], count: int, random: np.random.Generator
) -> tuple[Array, Array]:
    """The candidates, and which of their values may be nudged. Columns are drawn independently.

    A column of few values keeps to them in the first third, as an encoder may insist; and the last
    third has a gap, in case the data holds every combination of its categories.
    """
    draws, third = random.random((count, len(inputs))), np.arange(count) * 3 // count
    is_text = np.array([bool(column.categories) for column in inputs])
    discrete = is_text | (usual.are_few & (third == 0)[:, None])
    # Through text, a float32 such as 0.1 stays as short as it was written.
    listed = usual.quantile(draws).astype(np.float32).astype(str).astype(float)
    records = np.where(discrete, listed, usual.at(draws))
    gapped = np.flatnonzero(third == 2)
    records[gapped, random.integers(len(inputs), size=len(gapped))] = np.nan
    return records, ~discrete


def _windows(usual: _Usual, n_samples: int, count: int, random: np.random.Generator) -> Array:
    """In each channel, a wave and some noise within the channel's usual range."""
    cycles = np.exp(random.uniform(0, np.log(n_samples / 2), (count, 1, len(usual.spread))))
    waves = np.sin(2 * np.pi * cycles * np.linspace(0, 1, n_samples)[:, None])
    waves += random.uniform(0.05, 1, (count, 1, 1)) * random.uniform(-1, 1, waves.shape)
    waves *= np.exp(random.uniform(-3, -1, (count, 1, 1)))
    return np.ascontiguousarray(usual.at(0.5 + waves).swapaxes(1, 2))


def _distance_to_nearest(x: Array, row: Array, spread: Array) -> float:
    """The largest difference in any input, from the training row for which that is least."""
    row = row.astype(np.float32)
    # The first few values already rule out nearly every row.
    reach = _NEAR_COPY * np.broadcast_to(spread, row.shape).ravel()[:8]
    close = x[~(np.abs(x.reshape(len(x), -1)[:, :8] - row.ravel()[:8]) >= reach).any(1)]
    differences = np.nan_to_num(np.abs(close - row) / spread) + (np.isnan(close) != np.isnan(row))
    return float(differences.max(tuple(range(1, x.ndim))).min(initial=np.inf))
