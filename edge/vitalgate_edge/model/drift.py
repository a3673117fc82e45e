"""Notice when a stream's recent inputs or labels have moved away from the training data.

Illness moves inputs too. So each row is compared with what training had for such an answer, and
the evidence is counted in people, of whom one is never enough.
"""

import math
import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.model.card import Card, Profile

_RECENT_ROWS, _MOST_RECENT_VALUES = 400, 250_000
# In standard deviations: the most that one row or person counts for, and the least shift.
_CLIP, _LEAST_SHIFT = 3.0, 0.5
# How much more common than in training a label must have become
_LEAST_RISE = 0.4
# The odds of a chance finding in one look, over all inputs
_CHANCE = 1e-4
_FEWEST_PEOPLE = 3
# One device's records vary this much, as a share of training's variance, if each is another person.
_MANY_PEOPLE_VARIANCE, _ROWS_TO_TELL = 0.5, 20
# A smaller class gets no mean of its own, since that would come close to a patient's row.
_FEWEST_ROWS = 10


class Drift(NamedTuple):
    inputs: list[str]
    """Those that have moved, the furthest first."""
    labels: list[str]
    """Those that have become far more common."""


def make_profile(card: Card, x: Array, answers: Array, people: int) -> Profile | None:
    """From the training rows, the file's answers to them, and how many people they are from."""
    figures, weights = _figures(card, x), _weights(card, answers)
    figures, weights = figures[(known := np.isfinite(weights).all(1))], weights[known]
    if len(figures) < _FEWEST_ROWS:
        return None
    with warnings.catch_warnings(action="ignore"):  # a figure may be missing throughout
        centre = np.nan_to_num(np.nanmean(figures, 0))
        is_large = weights.sum(0) >= _FEWEST_ROWS
        centred = np.nan_to_num(figures - centre)
        # The ridge keeps classes that the model hardly tells apart close to the centre.
        gram = weights.T @ weights * np.outer(is_large, is_large) + np.eye(len(is_large))
        offsets = np.linalg.solve(gram, (weights * is_large).T @ centred)
        residuals = figures - centre - weights @ offsets
        spreads = np.nan_to_num(np.nanstd(residuals, 0))
        # Clipping shifts the mean of a skewed input, which must not look like drift.
        clipped = residuals.clip(-_CLIP * spreads, _CLIP * spreads)
        centre += np.nan_to_num(np.nanmean(clipped, 0))
    shares = np.bincount(weights.argmax(1), minlength=len(offsets)) / len(weights)
    step = 10.0 ** np.floor(np.log10(np.where(spreads > 0, spreads, 1)) - 2)
    means = [_short((row / step).round() * step) for row in centre + offsets]
    rows_are_people = people == len(x) and not card.window
    return Profile(means, _short(spreads, 3), _short(shares, 3), people, rows_are_people)


class DriftWatch:
    """Keeps a stream's latest rows, as their distance from training."""

    def __init__(self, card: Card, profile: Profile) -> None:
        self._card, self._profile = card, profile
        self._means, spreads = np.array(profile.means), np.array(profile.spreads)
        self._spreads = np.where(spreads > 0, spreads, np.nan)
        self._most_rows = max(_ROWS_TO_TELL, min(_RECENT_ROWS, _MOST_RECENT_VALUES // len(spreads)))
        self._most_new = min(self._most_rows, _MOST_RECENT_VALUES // math.prod(card.shape) + 1)
        self._new: list[tuple[Array, Array, Sequence[str]]] = []
        self._new_rows = 0
        self._residuals = np.empty((0, len(spreads)))
        self._weights = np.empty((0, len(self._means)))
        self._wearers, self._found = np.empty(0, int), Drift([], [])

    def note(self, x: Array, answers: Array, wearers: Sequence[str]) -> None:
        """It only keeps the batch, and drops what a busy stream brings between two looks."""
        self._new.append((x, answers, wearers))
        self._new_rows += len(x)
        while self._new_rows - len(self._new[0][0]) >= self._most_new:
            self._new_rows -= len(self._new.pop(0)[0])

    def look(self) -> Drift:
        if self._new:
            self._take_new()
            self._found = self._judge()
        return self._found

    def _take_new(self) -> None:
        batches, answers, names = zip(*self._new, strict=True)
        self._new, self._new_rows = [], 0
        weights = _weights(self._card, np.concatenate(answers))
        expected = weights @ self._means
        residuals = (_figures(self._card, np.concatenate(batches)) - expected) / self._spreads
        wearers = np.array([hash(name) for batch in names for name in batch])
        known, recent = np.isfinite(weights).all(1), slice(-self._most_rows, None)
        self._residuals = np.concatenate([self._residuals, residuals[known]])[recent]
        self._weights = np.concatenate([self._weights, weights[known]])[recent]
        self._wearers = np.concatenate([self._wearers, wearers[known]])[recent]

    @np.errstate(invalid="ignore", divide="ignore")
    def _judge(self) -> Drift:
        card, profile, residuals = self._card, self._profile, self._residuals.clip(-_CLIP, _CLIP)
        _, wearers, counts = np.unique(self._wearers, return_inverse=True, return_counts=True)
        people = wearers.copy()
        for wearer in np.flatnonzero(counts >= _ROWS_TO_TELL) if profile.rows_are_people else ():
            (rows,) = np.nonzero(wearers == wearer)
            if _is_many_people(self._residuals[rows]):
                people[rows] = len(counts) + rows
        shifts, spreads, count = _mean_over(residuals, people)
        moved = np.abs(shifts) > np.maximum(_LEAST_SHIFT, self._error(spreads.clip(1), count))
        # An input that stood still departs too, if another has changed the answers.
        usual, answers = np.array(profile.shares), _mean_over(self._weights, people)[0]
        own_shifts = shifts + (answers - usual) @ self._means / self._spreads
        if (is_cause := moved & (own_shifts * np.sign(shifts) > _LEAST_SHIFT / 2)).any():
            moved = is_cause
        figures = [at for at in np.argsort(-np.abs(shifts)).tolist() if moved[at]]
        inputs = [card.inputs[at % len(card.inputs)].name for at in figures]
        # One ill person's records may vary like many people's, so labels count by wearer.
        shares, _, count = _mean_over(np.eye(len(usual))[self._weights.argmax(1)], wearers)
        has_risen = shares - usual > np.maximum(_LEAST_RISE, self._error(0.5, count))
        # Most people are well, whatever the training data held.
        has_risen &= [card.decision.detect in (None, name) for name in card.classes or [""]]
        labels = [name for name, is_up in zip(card.classes, has_risen, strict=False) if is_up]
        return Drift(list(dict.fromkeys(inputs)), labels)

    def _error(self, spreads: Array | float, people: Array) -> Array:
        """How far chance may move a mean over so many people, against those in training."""
        deviations = math.sqrt(2 * math.log(len(people) / _CHANCE))
        error = deviations * spreads * np.sqrt(1 / people + 1 / self._profile.people)
        return np.where(people < _FEWEST_PEOPLE, np.inf, error)


def _is_many_people(residuals: Array) -> bool:
    """They are clipped about their own middle, or a large shift would make them all alike."""
    with warnings.catch_warnings(action="ignore"):  # a figure may be missing throughout
        centred = (residuals - np.nanmedian(residuals, 0)).clip(-_CLIP, _CLIP)
    _, spreads, count = _mean_over(centred, np.arange(len(centred)))
    known = spreads[count >= _ROWS_TO_TELL]
    return bool(len(known) and np.median(known) ** 2 >= _MANY_PEOPLE_VARIANCE)


def _mean_over(values: Array, people: Array) -> tuple[Array, Array, Array]:
    """For each column: the mean and the spread of the people's own means, and how many have one."""
    is_known, order = np.isfinite(values), np.argsort(people, kind="stable")
    firsts = np.flatnonzero(np.diff(people[order], prepend=-1))
    rows = np.add.reduceat(is_known[order].astype(int), firsts) if len(firsts) else is_known
    sums = np.add.reduceat(np.where(is_known, values, 0)[order], firsts) if len(firsts) else values
    means, count = np.where(rows > 0, sums / rows, 0), (rows > 0).sum(0)
    mean = means.sum(0) / count
    return mean, np.sqrt(((means**2).sum(0) / count - mean**2).clip(0)), count


def _figures(card: Card, x: Array) -> Array:
    """[rows, figures]: a record's values, or each channel's mean and then its spread's logarithm.

    A model that finds heartbeats in a channel ignores both, so there they are NaN.
    """
    if not card.window:
        return x.astype(float)
    with warnings.catch_warnings(action="ignore"):
        figures = np.hstack([np.nanmean(x, 2), np.log(np.nanstd(x, 2))]).astype(float)
    is_used = np.tile([not column.signal for column in card.inputs], 2)
    return np.where(np.isfinite(figures) & is_used, figures, np.nan)


def _weights(card: Card, answers: Array) -> Array:
    """[rows, classes]. A number has one class."""
    return np.ones((len(answers), 1)) if card.quantity else answers.astype(float)


def _short(values: Array, digits: int = 9) -> list[float]:
    return [float(f"{value:.{digits}g}") for value in values.tolist()]
