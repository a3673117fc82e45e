"""From a model's outputs to a label and a status. Evaluation, `predict` and the daemon share it."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.model.card import UNSEEN_CATEGORY, Card, Decision


class Status(StrEnum):
    OK = "ok"
    UNCERTAIN = "uncertain"
    UNFAMILIAR = "unfamiliar"
    POOR_SIGNAL = "poor_signal"
    NO_DATA = "no_data"


STATUSES = tuple(Status)
_OK, _UNCERTAIN, _UNFAMILIAR, _POOR_SIGNAL, _ = range(len(STATUSES))


@dataclass(frozen=True, slots=True)
class Answers:
    """A model's answers to a batch."""

    status_index: Array
    """[rows], into `STATUSES`."""
    label_index: Array
    """[rows], into the card's classes; -1 where there is no answer."""
    probabilities: Array
    """[rows, classes], whatever the status."""


def choose_labels(rule: Decision, probabilities: Array) -> Array:
    """The index of the winning class in each row."""
    labels: Array = (probabilities * rule.weights).argmax(1)
    return labels


def plausible_classes(rule: Decision, probabilities: Array) -> Array:
    """[rows, classes]: the conformal set of each row, which always holds its label."""
    chosen: Array = choose_labels(rule, probabilities)[:, None] == np.arange(len(rule.weights))
    if rule.plausible_from is not None:
        chosen |= probabilities >= rule.plausible_from
    return chosen


def poor_signals(card: Card, x: Array) -> Array:
    """[rows]: too much is missing, or a channel that should move is a flat line."""
    missing = np.isnan(x)
    poor: Array = np.zeros(x.shape[:-1], bool)
    if missing.any():
        poor = (missing.mean(-1) > card.decision.max_missing) | missing.all(-1)
    if card.window:
        flat = np.fmax.reduce(x, 2) == np.fmin.reduce(x, 2)
        poor |= flat & [not channel.may_be_flat for channel in card.inputs]
        poor = np.any(poor, axis=1)
    return poor


def decide(card: Card, x: Array, probabilities: Array, novelty: Array | None) -> Answers:
    """Apply the card's rule. A `novelty` above 1 means unlike the training data."""
    labels = choose_labels(card.decision, probabilities)
    status = np.where(plausible_classes(card.decision, probabilities).sum(1) > 1, _UNCERTAIN, _OK)
    unfamiliar = ~np.isfinite(probabilities).all(1)
    if novelty is not None:
        unfamiliar |= ~(novelty <= 1)
    if text_columns := [i for i, column in enumerate(card.inputs) if column.categories]:
        unfamiliar |= (x[:, text_columns] == UNSEEN_CATEGORY).reshape(len(x), -1).any(1)
    status[unfamiliar] = _UNFAMILIAR
    status[poor_signals(card, x)] = _POOR_SIGNAL
    labels[status >= _UNFAMILIAR] = -1
    return Answers(status, labels, probabilities)
