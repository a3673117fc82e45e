"""Make up the test vectors that a model file must pass wherever it is loaded."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.card import Input, TestVector
from vitalgate_edge.errors import UserError

_MOST_VECTORS = 4
_VALUES_IN_CARD = 3_000
_MOST_CANDIDATES = 48
_VALUES_IN_CANDIDATES = 200_000
_FEW_VALUES = 12
# Both in standard deviations. A nudge is far larger than another processor's rounding.
_NEAR_COPY = 0.1
_NUDGE = 1e-4
_JUMP = 1e-5


def make_test_vectors(
    run: Callable[[Array], Array], x: Array, inputs: Sequence[Input]
) -> tuple[TestVector, ...]:
    """A few rounded inputs drawn from the spread of `x`, with what `run` answers to them."""
    random, size = np.random.default_rng(0), math.prod(x.shape[1:])
    n_candidates = int(np.clip(_VALUES_IN_CANDIDATES // size, 3, _MOST_CANDIDATES))
    spread = np.array([_known(x[:1000, i]).std() for i in range(len(inputs))], float)
    spread = np.where(spread > 0, spread, 1).reshape(-1, *[1] * (x.ndim - 2))
    if x.ndim == 2:
        candidates, continuous = _records(x, inputs, spread, n_candidates, random)
    else:
        candidates, continuous = _windows(x, spread, n_candidates, random), np.array(True)
    answers = run(candidates.astype(np.float32))

    # A smooth graph moves equally far both ways; one near a tree's threshold or a vote does not.
    nudge = _NUDGE * spread * continuous * random.choice([-1, 1], candidates.shape)
    up, down = (run((candidates + way * nudge).astype(np.float32)) for way in (1, -1))
    jump = np.maximum(np.abs(up + down - 2 * answers).max(1), _JUMP)
    distance = np.array([_distance_to_nearest(x, row, spread) for row in candidates])
    # An answer far from 0 and 1 is the likeliest to show a damaged weight.
    order = np.lexsort((answers.max(1), jump, distance < _NEAR_COPY, distance == 0))
    usable = order[np.isfinite(answers[order]).all(1)]
    if not len(usable):
        raise UserError("the model gives no probabilities for made-up inputs like the data")
    return tuple(
        TestVector(
            [None if math.isnan(value) else value for value in candidates[i].ravel().tolist()],
            answers[i].astype(float).round(6).tolist(),
        )
        for i in usable[: np.clip(_VALUES_IN_CARD // size, 1, _MOST_VECTORS)]
    )


def _known(values: Array) -> Array:
    known: Array = values[np.isfinite(values)].astype(float)
    return known if len(known) else np.zeros(1)


def _rounded(values: Array, spread: float) -> Array:
    """To about a hundredth of the spread, which keeps the card short."""
    return np.round(values, 2 - math.floor(math.log10(spread * 3)))


def _records(
    x: Array, inputs: Sequence[Input], spread: Array, count: int, random: np.random.Generator
) -> tuple[Array, Array]:
    """The candidates, and which of their values may be nudged. Columns are drawn independently.

    A column of few values keeps to them in the first third, as an encoder may insist; and the last
    third has a gap, in case the data holds every combination of its categories.
    """
    records, continuous = np.empty((count, len(inputs))), np.ones((count, len(inputs)), bool)
    for i, column in enumerate(inputs):
        values = _known(x[:, i])
        low, high = np.quantile(values, [0.1, 0.9])
        drawn = random.uniform(low, max(high, low + spread[i]), count)
        records[:, i] = _rounded(drawn, spread[i])
        if column.categories or len(np.unique(values)) <= _FEW_VALUES:
            rows = count if column.categories else count // 3
            records[:rows, i], continuous[:rows, i] = random.choice(np.unique(values), rows), False
    gapped = np.arange(2 * count // 3, count)
    records[gapped, random.integers(len(inputs), size=len(gapped))] = np.nan
    return records, continuous


def _windows(x: Array, spread: Array, count: int, random: np.random.Generator) -> Array:
    """In each channel, a wave and some noise around the channel's usual level."""
    _, n_channels, n_samples = x.shape
    sample = x[:: 1 + len(x) // 200]
    cycles = np.exp(random.uniform(0, np.log(n_samples / 2), (count, n_channels, 1)))
    waves = np.sin(2 * np.pi * cycles * np.linspace(0, 1, n_samples))
    waves += random.uniform(0.05, 1, (count, 1, 1)) * random.uniform(-1, 1, waves.shape)
    waves *= np.exp(random.uniform(-2.5, 0, (count, 1, 1)))
    for i in range(n_channels):
        low, middle, high = np.quantile(_known(sample[:, i]), [0.1, 0.5, 0.9])
        reach = (high - low) / 2 or spread[i, 0]
        waves[:, i] = _rounded(middle + reach * waves[:, i], reach)
    return np.asarray(waves)


def _distance_to_nearest(x: Array, row: Array, spread: Array) -> float:
    """The largest difference in any input, from the training row for which that is least."""
    row = row.astype(np.float32)
    # The first few values already rule out nearly every row.
    head = np.abs(x.reshape(len(x), -1)[:, :4] - row.ravel()[:4])
    close = x[~(head >= _NEAR_COPY * spread.max()).any(1)]
    differences = np.nan_to_num(np.abs(close - row) / spread) + (np.isnan(close) != np.isnan(row))
    return float(differences.max(tuple(range(1, x.ndim))).min(initial=np.inf))
