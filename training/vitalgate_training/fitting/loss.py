"""Simulate a radio link that loses frames, so that a model learns to answer across the holes."""

from dataclasses import replace

import msgspec
import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.model.card import MAX_LOST, Window
from vitalgate_edge.model.decision import lengths
from vitalgate_training.datasets.dataset import Dataset
from vitalgate_training.features.encoding import encode

_LOSSY_WINDOWS = 0.25
# A hole's length, as a share of its window.
_SHORTEST_HOLE, _LONGEST_HOLE = 0.01, 0.1
# This share of the real windows may be too short or too sparse for their own model.
_RARE = 0.005
_MARGIN = 0.05


def with_holes(x: Array, random: np.random.Generator) -> Array:
    """A copy of the windows, each missing up to `MAX_LOST` of its samples, in all channels."""
    holed, samples = x.astype(np.float32), x.shape[2]
    shares = np.exp(random.uniform(np.log(_SHORTEST_HOLE), np.log(_LONGEST_HOLE), len(x)))
    sizes = np.ceil(samples * shares).astype(int)
    counts = (random.uniform(0, MAX_LOST, len(x)) * samples / sizes).astype(int)
    for window, size, count in zip(holed, sizes, counts, strict=True):
        frames = random.choice(samples // size, count, replace=False)
        window[:, (frames[:, None] * size + np.arange(size)).ravel()] = np.nan
    return holed


def over_a_lossy_link(dataset: Dataset, features: Array, seed: int) -> Array:
    """`features`, with some windows' taken again after loss. No row is added, nor time to a fit."""
    random = np.random.default_rng(seed)
    rows = np.flatnonzero(random.random(len(features)) < _LOSSY_WINDOWS)
    if dataset.window is None or not len(rows):
        return features
    features = features.copy()
    features[rows] = encode(replace(dataset, x=with_holes(dataset.x[rows], random)))
    return features


def bearing_loss(window: Window, x: Array) -> Window:
    """The window, with the loss that was simulated, or more if the real windows `x` lack more."""
    real = lengths(x)
    is_often_short = np.quantile(real, _RARE) < (1 - MAX_LOST) * window.samples
    lacking = 1 - (~np.isnan(x)).sum(2).min(1) / (real if is_often_short else window.samples)
    max_lost = np.clip(np.quantile(lacking, 1 - _RARE) + _MARGIN, MAX_LOST, 1)
    return msgspec.structs.replace(
        window,
        max_lost=round(float(max_lost), 2),
        shortest=int(real.min()) if is_often_short else None,
    )
