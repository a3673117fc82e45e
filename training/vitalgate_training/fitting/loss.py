"""Simulate a radio link that loses frames, so that a model learns to answer across the holes."""

import math
from dataclasses import dataclass, replace
from typing import Self

import msgspec
import numpy as np
from scipy.special import expit

from vitalgate_edge.arrays import Array
from vitalgate_edge.model.card import MAX_LOST, Card, Window
from vitalgate_edge.model.decision import lengths
from vitalgate_export.graph import Tensor
from vitalgate_training.datasets.dataset import Dataset
from vitalgate_training.features.encoding import encode
from vitalgate_training.features.moments import WindowMoments

LOSSY_WINDOWS = 0.25
# A hole's length, as a share of its window.
_SHORTEST_HOLE, _LONGEST_HOLE = 0.01, 0.1
# This share of the real windows may be too short or too sparse for their own model.
_RARE = 0.005
_MARGIN = 0.05
_TINY = 1e-9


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


@dataclass(frozen=True)
class LossySample:
    """Some of the training windows, after loss. They replace their rows, so a fit is no slower."""

    rows: Array
    x: Array
    features: Array
    lost: Array
    """The share of each that is missing."""

    @classmethod
    def draw(cls, dataset: Dataset, seed: int) -> Self:
        random, total = np.random.default_rng(seed), len(dataset.x)
        rows = random.choice(total, math.ceil(total * LOSSY_WINDOWS), replace=False)
        x = with_holes(dataset.x[rows], random)
        return cls(rows, x, encode(replace(dataset, x=x)), _lost(x))

    def among(self, features: Array) -> Array:
        mixed = features.copy()
        mixed[self.rows] = self.features
        return mixed


@dataclass(frozen=True)
class LossPenalty:
    """Holes add noise to an answer, and noise alone raises false alarms.

    So the alarming class gives up the mean size of that noise in its log odds, which grows as
    the root of the share lost. A whole window gives up none.
    """

    logits: Array
    """For each class, the penalty on its logit if every sample were lost."""

    @classmethod
    def fit(cls, whole: Array, holed: Array, lost: Array, card: Card) -> Self:
        """From the probabilities of the same windows, without and with the share `lost`."""
        is_alarming = np.array(card.classes) == card.decision.detect
        before, after = (
            np.log(weighted @ is_alarming + _TINY) - np.log(weighted @ ~is_alarming + _TINY)
            for weighted in (p * card.decision.weights for p in (whole, holed))
        )
        # Noise changes the label only near the decision boundary, so those rows weigh most.
        nearness = expit(before) * expit(-before)
        noise = nearness @ np.abs(after - before) / (nearness @ np.sqrt(lost) + _TINY)
        return cls(noise * is_alarming)

    def apply(self, probabilities: Array, x: Array) -> Array:
        lowered = probabilities * np.exp(np.sqrt(_lost(x))[:, None] * -self.logits)
        return np.asarray(lowered / lowered.sum(1, keepdims=True))

    def to_graph(self, probabilities: Tensor, signal: WindowMoments) -> Tensor:
        present = signal.present.count.reduce("Mean", 1, keepdims=False)
        lost = (signal.samples - present) * (1 / signal.samples)
        lowered = probabilities * (lost.op("Sqrt") * -self.logits).op("Exp")
        return lowered / lowered.reduce("Sum")


def _lost(x: Array) -> Array:
    return np.asarray(np.isnan(x).mean((1, 2)))


def with_loss_limits(window: Window, x: Array) -> Window:
    """The window, with the loss that was simulated, or more if the real windows `x` lack more."""
    real = lengths(x)
    is_often_short = np.quantile(real, _RARE) < (1 - MAX_LOST) * window.samples
    lacking = 1 - (~np.isnan(x)).sum(2).min(1) / (real if is_often_short else window.samples)
    max_lost = np.clip(np.quantile(lacking, 1 - _RARE) + _MARGIN, MAX_LOST, 1)
    return msgspec.structs.replace(
        window,
        max_lost=round(float(max_lost), 2),
        shortest=window.shortest if window.timed else int(real.min()) if is_often_short else None,
    )
