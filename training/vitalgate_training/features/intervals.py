"""Heart-rate variability and entropy, for windows of events such as heartbeats or strides."""

import numpy as np

from vitalgate_export.graph import Tensor, concat
from vitalgate_training.features.moments import Features, Moments, log, steps

# Two intervals match when they differ by less than about this share of the mean interval.
TOLERANCES = (0.01, 0.03, 0.09)
# Entropy compares each interval with this many later ones, so that its cost grows only linearly.
_ENTROPY_LAGS = 16
# The cells of the Lorenz plot, as shares of the mean interval. Their spacing is even within about
# the first figure, and logarithmic beyond it.
_FINE_STEP = 0.03
_STEP_CELLS = np.array([-0.4, -0.15, -0.05, 0, 0.05, 0.15, 0.4])


def interval_features(samples: int, channels: int, signal: Moments) -> dict[str, Features]:
    """Each family of features, all relative to the mean interval."""
    relative = signal.centred / signal.mean_square.op("Sqrt")
    variation = signal.variance / signal.mean_square
    variability = [(["log coefficient of variation"], log(variation, 1e-6) * 0.5)]
    sizes = {lag: steps(relative, lag).op("Abs") for lag in (1, 2, 3, 4) if lag < samples}
    for lag, size in sizes.items():
        variability += [
            ([f"log RMSSD at lag {lag}"], log((size * size).reduce("Mean"), 1e-6) * 0.5),
            ([f"typical log difference at lag {lag}"], log(size, 0.004).reduce("Mean")),
            _matching(f"share matching at lag {lag}", size),
        ]
    # An early beat in a steady rhythm, or every second or third one, still matches a neighbour.
    first, *others = (size.slice(0, samples - max(sizes)) for size in sizes.values())
    nearest = first.op("Min", *others)
    variability.append(_matching("share matching a neighbour", nearest))
    families = {"variability": variability, "entropy": _entropy(relative, samples)}
    if samples > 2:
        families["Lorenz plot"] = _lorenz_plot(relative, samples, channels)
    return families


def _match(distance: Tensor, tolerance: float) -> Tensor:
    """1 for equal intervals, fading to 0: a count by a hard threshold would jump with rounding."""
    return (distance * (-1 / tolerance)).op("Exp")


def _matching(name: str, distance: Tensor) -> tuple[list[str], Tensor]:
    shares = [_match(distance, tolerance).reduce("Mean") for tolerance in TOLERANCES]
    return [f"{name} within {tolerance:.0%}" for tolerance in TOLERANCES], concat(shares, 2)


def _entropy(relative: Tensor, samples: int) -> Features:
    """Fuzzy sample entropy: how much rarer matching runs become as they grow by one interval."""
    lags = np.arange(1, min(_ENTROPY_LAGS, samples - 1) + 1)
    later = relative.take((lags[:, None] + np.arange(samples)).ravel() % samples, 2)
    distance = (later - concat([relative] * len(lags), 2)).op("Abs")
    features = []
    for tolerance in TOLERANCES:
        single = run = _match(distance, tolerance)
        shares = [single.reduce("Mean")]
        for extra in range(1, min(3, samples - 1)):
            run = run.slice(0, -1) * single.slice(extra, len(lags) * samples)
            shares.append(run.reduce("Mean"))
        drops = np.eye(len(shares), k=1) - np.eye(len(shares))
        names = [f"entropy after {m} within {tolerance:.0%}" for m in range(len(shares))]
        features.append((names, log(concat(shares, 2), 1e-4) @ drops))
    return features


def _lorenz_plot(relative: Tensor, samples: int, channels: int) -> Features:
    """How often each size of step follows each other, in cells with soft edges.

    Early beats in a steady rhythm fill a few cells, and fibrillation fills them all.
    """
    centres, cells = np.arcsinh(_STEP_CELLS / _FINE_STEP), len(_STEP_CELLS)
    size = (steps(relative, 1) * (1 / _FINE_STEP)).op("Asinh").reshape(-1, samples - 1, 1)
    nearness = (size @ (2.5 * centres[None]) - 1.25 * centres**2).op("Softmax")
    before, after = nearness.slice(0, -1, axis=1), nearness.slice(1, samples, axis=1)
    counts = (before.op("Transpose", perm=[0, 2, 1]) @ after).reshape(-1, channels, cells**2)
    names = [f"step of {b:+.0%} after one of {a:+.0%}" for a in _STEP_CELLS for b in _STEP_CELLS]
    return [(names, (counts * (1 / (samples - 2)) + 1e-4).op("Sqrt"))]
