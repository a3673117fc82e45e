"""From a model's outputs to a label, a status and a reason, for training and the daemon alike."""

from dataclasses import dataclass, field
from enum import StrEnum
from itertools import compress

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.model import reasons
from vitalgate_edge.model.card import UNSEEN_CATEGORY, Card, Decision, Quantity


class Status(StrEnum):
    OK = "ok"
    UNCERTAIN = "uncertain"
    UNFAMILIAR = "unfamiliar"
    POOR_SIGNAL = "poor_signal"
    NO_DATA = "no_data"
    RECORDING = "recording"


STATUSES = tuple(Status)
ANSWERED = (Status.OK, Status.UNCERTAIN)
"""The statuses that come with a label."""
_OK, _UNCERTAIN, _UNFAMILIAR, _POOR_SIGNAL, *_ = range(len(STATUSES))
ESTIMATE = ("value", "low", "high")
"""What a model of a number answers with."""


@dataclass(frozen=True, slots=True)
class Answers:
    """A model's answers to a batch."""

    status_index: Array
    """[rows], into `STATUSES`."""
    label_index: Array
    """[rows], into the card's labels; -1 where there is no answer."""
    values: Array
    """Whatever the status: each class's probability or, for a number, the columns of `ESTIMATE`."""
    reasons: list[str | None]
    """For each row, why there is no answer or why it is `unusual`, or None."""
    plausible: list[str | None]
    """For each `uncertain` row, the classes that remain, joined by `|`; else None."""
    measures: dict[str, Array] = field(default_factory=dict)
    """[rows] of each that the graph gives, with NaN where it cannot be trusted."""

    @property
    def probabilities(self) -> Array:
        """[rows, classes], for a model of classes."""
        return self.values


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


def estimates(quantity: Quantity, values: Array) -> Array:
    """[rows, 1] to the columns of `ESTIMATE`. An unknown interval is NaN."""
    margin = np.nan if quantity.margin is None else quantity.margin
    found: Array = values.astype(float) + np.array([0, -margin, margin])
    return np.maximum(found, 0) if quantity.never_negative else found


def sides_of(quantity: Quantity, found: Array) -> tuple[Array, Array]:
    """Each value's index into `SIDES`, and its status: uncertain if its interval spans a limit."""
    below, above = quantity.limits
    side, of_low, of_high = (1 + (found > above) - (found < below)).T
    is_in_doubt = (of_low != of_high) | (quantity.has_skill is False)
    return side, np.where(is_in_doubt, _UNCERTAIN, _OK)


def poor_signals(card: Card, x: Array) -> Array:
    """[rows]: too much is missing, or a channel that should move is a flat line."""
    poor = _too_sparse(card, x)
    return np.any(poor | _flat(card, x), axis=1) if card.window else poor


def _too_sparse(card: Card, x: Array) -> Array:
    """[rows], or for windows [rows, channels]."""
    missing = np.isnan(x)
    if not missing.any():
        return np.zeros(x.shape[:-1], bool)
    share = missing.mean(-1)
    if card.window and card.window.shortest:
        length = np.maximum(lengths(x), card.window.shortest)[:, None]
        share = (missing.sum(-1) - (x.shape[2] - length)) / length
    return np.asarray((share > card.max_missing) | missing.all(-1))


def lengths(windows: Array) -> Array:
    """[windows]: the samples up to the last that any channel has."""
    return np.asarray(windows.shape[2] - np.flip(np.isnan(windows).all(1), 1).argmin(1))


def _flat(card: Card, x: Array) -> Array:
    """[rows, channels]."""
    # Two samples that differ settle it for most channels, without a pass over all the others.
    flat: Array = ~((x[..., 0] < x[..., -1]) | (x[..., 0] > x[..., -1]))
    if flat.any():
        flat[flat] = np.fmax.reduce(unsettled := x[flat], 1) == np.fmin.reduce(unsettled, 1)
    if not flat.any():
        return flat
    may_rest = np.array([channel.may_rest for channel in card.inputs])
    resting: Array = may_rest & ~flat.all(1, keepdims=True)
    return flat & ~resting & [not channel.may_be_flat for channel in card.inputs]


def decide(
    card: Card,
    x: Array,
    values: Array,
    novelty: Array | None = None,
    departures: Array | None = None,
    is_poor: Array | None = None,
    measures: dict[str, Array] | None = None,
) -> Answers:
    """Apply the card's rule to the graph's answer: probabilities, or a column of numbers.

    A `novelty` above 1 means unlike the training data. `is_poor` is what `poor_signals` gives.
    """
    is_poor = poor_signals(card, x) if is_poor is None else is_poor
    refused = ~np.isfinite(values).all(1) | is_poor
    if card.quantity:
        values = estimates(card.quantity, values)
        labels, status = sides_of(card.quantity, values)
    else:
        labels = choose_labels(card.decision, values)
        sets = plausible_classes(card.decision, values)
        status = np.where(sets.sum(1) > 1, _UNCERTAIN, _OK)
    if novelty is not None:
        refused |= ~(novelty <= 1)
    if text_columns := [i for i, column in enumerate(card.inputs) if column.categories]:
        refused |= (x[:, text_columns] == UNSEEN_CATEGORY).reshape(len(x), -1).any(1)
    why: list[str | None] = [None] * len(x)
    for row in refused.nonzero()[0].tolist():
        labels[row] = -1
        status[row], why[row] = _refusal(
            card,
            x[row : row + 1],
            novelty is not None and not novelty[row] <= 1,
            None if departures is None else departures[row],
        )
    if departures is not None and card.checks and (check := card.checks[-1]).explains:
        for row in np.flatnonzero(labels >= 0).tolist():
            if card.labels[labels[row]] == card.decision.detect:
                why[row] = reasons.explanation(check, departures[row])
    trusted = {}
    if measures:
        table = np.array(list(measures.values()))
        table = np.where((status != _POOR_SIGNAL) & np.isfinite(table), table, np.nan)
        trusted = dict(zip(measures, table, strict=True))
    remaining: list[str | None] = [None] * len(x)
    for row in () if card.quantity else (status == _UNCERTAIN).nonzero()[0].tolist():
        remaining[row] = "|".join(compress(card.classes, sets[row].tolist()))
    return Answers(status, labels, values, why, remaining, trusted)


def _refusal(card: Card, x: Array, is_novel: bool, departures: Array | None) -> tuple[int, str]:
    """The status and the reason of one row that has no answer: the first cause that holds."""
    if (sparse := _too_sparse(card, x)).any():
        return _POOR_SIGNAL, reasons.missing(card, card.inputs[sparse.argmax()])
    if card.window and (flat := _flat(card, x)).any():
        return _POOR_SIGNAL, reasons.flat(card.inputs[flat.argmax()])
    for i in (x[0] == UNSEEN_CATEGORY).nonzero()[0].tolist():
        if card.inputs[i].categories:
            return _UNFAMILIAR, reasons.unseen_category(card.inputs[i])
    if departures is not None and (failed := reasons.failed_check(card, departures)):
        check, reason = failed
        return _POOR_SIGNAL if check.poor_signal else _UNFAMILIAR, reason
    return _UNFAMILIAR, reasons.unfamiliar(card) if is_novel else reasons.NO_PROBABILITIES
