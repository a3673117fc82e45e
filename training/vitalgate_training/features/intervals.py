"""Heart-rate variability and entropy, for windows of events such as heartbeats or strides."""

import operator

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_export.graph import Tensor, concat
from vitalgate_training.features.moments import (
    TINY,
    Features,
    Moments,
    Presence,
    ahead,
    fill,
    log,
    steps,
)

# Two intervals match when they differ by less than about this share of the mean interval.
TOLERANCES = (0.01, 0.03, 0.09)
# Entropy compares each interval with this many later ones, so that its cost grows only linearly.
_ENTROPY_LAGS = 16
# The cells of the Lorenz plot, as shares of the mean interval. Their spacing is even within about
# the first figure, and logarithmic beyond it.
_FINE_STEP = 0.03
_STEP_CELLS = np.array([-0.4, -0.15, -0.05, 0, 0.05, 0.15, 0.4])
# The kurtosis of an even spread, and of a bell.
_KURTOSIS = (1.8, 3.0)
# Real fibrillation stays under the first figure, plus the second over the root of the beats' count.
_MOST_SCATTER = (0.057, 0.09)


def interval_features(samples: int, channels: int, signal: Moments) -> dict[str, Features]:
    """Each family of features, all relative to the mean interval."""
    relative = signal.centred / signal.mean_square.op("Sqrt")
    variation = signal.variance / signal.mean_square
    variability = [(["log coefficient of variation"], log(variation, 1e-6) * 0.5)]
    changes = {lag: steps(relative, signal.present, lag) for lag in (1, 2, 3, 4) if lag < samples}
    sizes, masks = [], []
    for lag, (change, pairs) in changes.items():
        size = change.op("Abs")
        variability += [
            ([f"log RMSSD at lag {lag}"], log(pairs.mean(size * size), 1e-6) * 0.5),
            ([f"typical log difference at lag {lag}"], pairs.mean(log(size, 0.004) * pairs.mask)),
            _matching(f"share matching at lag {lag}", size, pairs),
        ]
        sizes.append(size)
        masks.append(pairs.mask)
    # An early beat in a steady rhythm, or every second or third one, still matches a neighbour.
    nearest, all_known = (first.op("Min", *others) for first, *others in (sizes, masks))
    variability.append(_matching("share matching a neighbour", nearest, Presence(all_known)))
    families = {"variability": variability, "entropy": _entropy(relative, signal.present, samples)}
    if samples > 2:
        families["Lorenz plot"] = _lorenz_plot(*changes[1], samples, channels)
    return families


def randomness(intervals: Tensor) -> Tensor:
    """[windows, channels, events] to [windows, channels, 1]: above 1, these are no heart's.

    Even in fibrillation the intervals gather about a usual length, so each is close to one of the
    next few. Random ones are further apart, or as far apart and spread evenly.
    """
    values = fill(intervals, 0).op("Clip", 0, 1e9)
    present = Presence(values.op("Sign"))
    relative = values / (present.mean(values) + TINY)
    square = (relative - present.mask) * (relative - present.mask)
    variance = present.mean(square) + 1e-6
    kurtosis = (present.mean(square * square) / (variance * variance)).op("Clip", *_KURTOSIS)
    changes, pairs = zip(
        *(steps(log(relative, 1e-3), present, lag) for lag in (1, 2, 3, 4)), strict=True
    )
    nearest = changes[0].op("Abs").op("Min", *(change.op("Abs") for change in changes[1:]))
    known = Presence(pairs[0].mask.op("Min", *(each.mask for each in pairs[1:])))
    limit = _MOST_SCATTER[0] + _MOST_SCATTER[1] / (known.count + 1).op("Sqrt")
    return known.mean(nearest) / kurtosis / limit


def _match(distance: Tensor, tolerance: float | Array) -> Tensor:
    """1 for equal intervals, fading to 0: a count by a hard threshold would jump with rounding."""
    return (distance * (-1 / tolerance)).op("Exp")


def _matching(name: str, distance: Tensor, known: Presence) -> tuple[list[str], Tensor]:
    apart, weights = (each.reshape(0, 0, 1, -1) for each in (distance, known.mask))
    matches = _match(apart, np.array(TOLERANCES)[:, None]) * weights
    shares = known.share(matches.reduce("Sum", keepdims=False))
    return [f"{name} within {tolerance:.0%}" for tolerance in TOLERANCES], shares


def _entropy(relative: Tensor, present: Presence, samples: int) -> Features:
    """Fuzzy sample entropy: how much rarer matching runs become as they grow by one interval."""
    lags, lengths = min(_ENTROPY_LAGS, samples - 1), min(3, samples - 1)

    def pairs(values: Tensor) -> tuple[Tensor, Tensor]:
        """The window turned by each lag in turn, and as many copies of it as it is."""
        graph = values.graph
        # Cut into rows one longer than the window, its copies start one place later in each row.
        copies = values.op("Tile", graph.ints([1, 1, lags + 2]))
        rows = copies.slice(1, 1 + lags * (samples + 1)).reshape(0, 0, lags, samples + 1)
        return rows.slice(0, samples).reshape(0, 0, -1), values.op("Tile", graph.ints([1, 1, lags]))

    def run_totals(single: Tensor) -> Tensor:
        """The sums of the products of one, two and three successive entries."""
        runs = [single]
        for extra in range(1, lengths):
            runs.append(runs[-1] * ahead(single, extra))
        return concat([run.reduce("Sum") for run in runs], 2)

    distance, known = operator.sub(*pairs(relative)).op("Abs"), operator.mul(*pairs(present.mask))
    possible = run_totals(known).op("Max", 1)
    features = []
    for tolerance in TOLERANCES:
        shares = run_totals(_match(distance, tolerance) * known) / possible
        drops = np.eye(lengths, k=1) - np.eye(lengths)
        names = [f"entropy after {m} within {tolerance:.0%}" for m in range(lengths)]
        features.append((names, log(shares, 1e-4) @ drops))
    return features


def _lorenz_plot(change: Tensor, pairs: Presence, samples: int, channels: int) -> Features:
    """How often each size of step follows each other, in cells with soft edges.

    Early beats in a steady rhythm fill a few cells, and fibrillation fills them all.
    """
    centres, cells = np.arcsinh(_STEP_CELLS / _FINE_STEP), len(_STEP_CELLS)
    size = (change * (1 / _FINE_STEP)).op("Asinh").reshape(-1, 1, samples)
    # With the samples on the last axis, each operator runs along long rows.
    gaps = size - centres[:, None]
    bells = (gaps * gaps * -1.25).op("Exp")
    nearness = bells * (pairs.mask.reshape(-1, 1, samples) / (bells.reduce("Sum", 1) + TINY))
    following = ahead(nearness, 1).op("Transpose", perm=[0, 2, 1])
    counts = (nearness @ following).reshape(-1, channels, cells**2)
    names = [f"step of {b:+.0%} after one of {a:+.0%}" for a in _STEP_CELLS for b in _STEP_CELLS]
    return [(names, (counts / counts.reduce("Sum").op("Max", 1) + 1e-4).op("Sqrt"))]
