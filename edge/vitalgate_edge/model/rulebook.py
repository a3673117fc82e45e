"""The measures and alarm rules of one stream: the defaults, its model's, and the user's changes."""

from collections.abc import Mapping, Sequence
from copy import copy
from typing import Any

from msgspec.structs import replace

from vitalgate_edge.errors import UserError
from vitalgate_edge.model.card import Card, EpisodeRule
from vitalgate_edge.model.episodes import Cadence
from vitalgate_edge.model.measures import USUAL, Measure, is_equipment, measure_named
from vitalgate_edge.model.readings import Readings
from vitalgate_edge.model.rules import DEFAULT_RULES, NO_SIGNAL, PRIORITIES, AlarmRule

Changes = Mapping[str, Mapping[str, Any] | None]
"""By a rule's name, the fields that are set, or None to turn it off."""
_VARIED_BY = {"for_s": "halves_every", "clear_s": "margin"}


class Rulebook:
    def __init__(
        self,
        card: Card,
        changes: Changes | None = None,
        classes: Sequence[str] | None = None,
        episode: EpisodeRule | None = None,
        silence_s: float | None = None,
    ) -> None:
        """`classes` are the labels that alarm, if not those that the card names."""
        self.episode = episode or card.episode
        self.cadence = Cadence.of(card.window, self.episode, silence_s)
        classes = card.alarming_labels if classes is None else classes
        if unknown := set(classes).difference(card.labels):
            known = ", ".join(card.labels) or "none, without a model"
            raise UserError(f"`alarm` names {min(unknown)!r}; the classes are {known}")
        rules = _merged(card, classes, changes or {})
        self.readings = Readings(card, {rule.measure for rule in rules.values() if rule.measure})
        number = card.quantity
        estimated = [measure_named(number.name, number.unit, number.decimals)] if number else []
        measures = (*self.readings.measures, *estimated, *card.measures)
        self.measures: dict[str, Measure] = {measure.name: measure for measure in measures}
        self.rules = {
            name: rule
            for name, rule in sorted(rules.items(), key=lambda r: PRIORITIES.index(r[1].priority))
            if rule.measure is None or rule.measure in self.measures
        }
        """The most urgent first."""
        self.classes = tuple(
            name for name in card.labels if name in self.rules and not self.rules[name].measure
        )
        self.equipment = {
            name
            for name, rule in self.rules.items()
            if (is_equipment(rule.measure) if rule.measure else name not in self.classes)
        }
        self.no_signal = self.rules[NO_SIGNAL] if NO_SIGNAL in self.equipment else None
        # A graver rule comes before those that give way to it.
        self.in_order = sorted(
            (pair for pair in self.rules.items() if pair[1] is not self.no_signal),
            key=lambda pair: len(pair[1].unless),
        )
        watched = {rule.measure for name, rule in self.in_order if name not in self.equipment}
        self.vital_readings = [m.name for m in self.readings.measures if m.name in watched]
        """The measures from messages without which a rule about the patient is blind."""

    def check_limits(self, limits: Mapping[str, Mapping[str, float]]) -> None:
        """A limit in another unit, such as an SpO2 of 0.88, would never alarm, or always."""
        for name, rule in self.with_limits(limits).in_order:
            if usual := USUAL.get(rule.measure or ""):
                low, high = usual.lowest, usual.highest
                if not all(low < limit < high for limit in limits.get(name, {}).values()):
                    raise UserError(f"a limit of `{name}` must be between {low:g} and {high:g}")

    def with_limits(self, limits: Mapping[str, Mapping[str, float]]) -> "Rulebook":
        """For a person with their own `above` or `below` in some rules of measures."""
        book = copy(self)
        book.in_order = [
            (name, replace(rule, **limits.get(name, {})) if rule.measure else rule)
            for name, rule in self.in_order
        ]
        return book


def _merged(card: Card, classes: Sequence[str], changes: Changes) -> dict[str, AlarmRule]:
    own = {name: rule for name, rule in card.alarms.items() if rule.measure}
    rules = DEFAULT_RULES | own | {name: card.alarms.get(name, AlarmRule()) for name in classes}
    for name, fields in changes.items():
        if fields is None:
            rules.pop(name, None)
        elif name in rules or name in card.classes or "measure" in fields:
            try:
                rules[name] = _changed(rules.get(name, AlarmRule()), name, fields)
            except UserError as error:
                raise UserError(f"[alarms.{name}]: {error}") from None
    return rules


def _changed(rule: AlarmRule, name: str, fields: Mapping[str, Any]) -> AlarmRule:
    # A time that the user states is exact, unless they also say how it varies.
    exact = {varies: None for stated, varies in _VARIED_BY.items() if stated in fields}
    rule = replace(rule, **{**exact, **fields})
    allowed = {"priority", "unless", "note", *["for_s"] * (name == NO_SIGNAL)}
    if (name == NO_SIGNAL or not rule.measure) and (odd := fields.keys() - allowed):
        raise UserError(f"this rule watches no measure, so it takes no `{min(odd)}`")
    return rule
