"""Measures that come straight from a message's samples, with no model in between."""

import math
from collections.abc import Collection, Sequence

import numpy as np

from vitalgate_edge.model.card import Card
from vitalgate_edge.model.decision import Answers
from vitalgate_edge.model.measures import (
    BEAT_INTERVAL,
    HEART_RATE,
    USUAL,
    measure_named,
)

Values = dict[str, float | None]
"""By a measure's name; None where it is missing."""

# From 600 beats a minute to the longest interval that a strap can report
_POSSIBLE_BEAT_S = (0.1, 65.0)
# The rate follows about the last three beats. One long interval may be a lost contact.
_BEAT_WEIGHT, _LONGEST_BEAT_S = 0.3, 6.0


class Readings:
    """Which inputs are measures: the usual ones, those that are `watched`, or else with no model
    every channel of a record. Intervals between heartbeats give a heart rate."""

    def __init__(self, card: Card, watched: Collection[str]) -> None:
        takes_all = not (card.labels or card.window)
        self._names = {
            index: column.name
            for index, column in enumerate(card.inputs)
            if (takes_all or column.name in USUAL or column.name in watched)
            and not column.categories
        }
        self.measures = [
            measure_named(name, card.inputs[i].unit) for i, name in self._names.items()
        ]
        self.beats = None if HEART_RATE in self._names.values() else _beat_intervals(card)
        """The input that holds the intervals, and its unit in seconds."""
        if self.beats:
            self.measures.append(measure_named(HEART_RATE))
        self._own = {measure.name for measure in self.measures}
        self.inputs = {*self._names, *(self.beats or ())[:1]}

    def of(
        self, inputs: Sequence[int], sample: Sequence[float], beat_s: float
    ) -> tuple[Values, float]:
        """The measures in one sample of those inputs. `beat_s`, a wearer's recent interval or at
        first 0, is given back up to date."""
        values: Values = {}
        for index, value in zip(inputs, sample, strict=True):
            if name := self._names.get(index):
                is_possible = USUAL[name].is_possible(value) if name in USUAL else value == value
                values[name] = float(f"{value:.7g}") if is_possible else None
            if self.beats and index == self.beats[0]:
                values[HEART_RATE] = None
                if self.is_beat(value):
                    interval_s = min(value * self.beats[1], _LONGEST_BEAT_S)
                    beat_s += (interval_s - beat_s) * (_BEAT_WEIGHT if beat_s else 1)
                    values[HEART_RATE] = round(60 / beat_s, 1)
        return values, beat_s

    def beside(self, of_model: Values) -> Values:
        """A model's measures, less those that come sooner from messages."""
        return {name: value for name, value in of_model.items() if name not in self._own}

    def is_beat(self, interval: float) -> bool:
        shortest_s, longest_s = _POSSIBLE_BEAT_S
        return shortest_s <= interval * (self.beats[1] if self.beats else math.nan) <= longest_s


def _beat_intervals(card: Card) -> tuple[int, float] | None:
    """A stride has an interval too, but then the model gives no heart rate."""
    gives_rate = any(measure.name == HEART_RATE for measure in card.measures)
    has_signal = any(column.signal for column in card.inputs)
    for index, column in enumerate(card.inputs):
        if column.name == BEAT_INTERVAL and not column.categories:
            return index, column.interval_s or 0.001
        if column.interval_s and gives_rate and not has_signal:
            return index, column.interval_s
    return None


def has_any(values: Values | None) -> bool:
    return any(value is not None for value in (values or {}).values())


def model_measures(card: Card, answers: Answers) -> dict[str, list[float | None]]:
    """Each measure that a model gives, for each row. The number that it estimates is one, and a
    measure of the same name that its graph can trust comes first."""
    columns = {
        m.name: answers.measures[m.name].astype(float).round(m.decimals + 1) for m in card.measures
    }
    if quantity := card.quantity:
        value = np.where(answers.label_index >= 0, answers.values[:, 0], np.nan)
        trusted = columns.get(quantity.name, np.nan)
        estimated = value.round(quantity.decimals + 2)
        columns[quantity.name] = np.where(np.isnan(trusted), estimated, trusted)
    return {
        name: [None if math.isnan(value) else value for value in column.tolist()]
        for name, column in columns.items()
    }
