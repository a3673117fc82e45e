"""`vitalgate inspect`: a model's card in words, and a message that it would take."""

import textwrap
from collections.abc import Mapping, Sequence
from itertools import chain, repeat
from pathlib import Path
from typing import Any

import msgspec

from vitalgate_edge.builtin import builtin_names
from vitalgate_edge.model import Model
from vitalgate_edge.model.card import NO_SKILL, About, Card, Input, Quantity
from vitalgate_edge.model.rulebook import Rulebook

_EXAMPLE_TIME_S = 1_767_225_600.25
_EXAMPLE_SAMPLES = 2
_INPUTS_LISTED = 40
_HOLDS_ROWS = {
    True: "this file holds training rows: treat it as patient data",
    False: "none in this file",
    None: "not known: it wraps a model that was made elsewhere",
}


def describe_file(path: Path, as_json: bool) -> str:
    model = Model.load(path)
    card = model.card
    if as_json:
        return msgspec.json.encode(card).decode()
    listed = [_describe_input(column) for column in card.inputs[:_INPUTS_LISTED]]
    if unlisted := len(card.inputs) - len(listed):
        listed.append(f"and {unlisted} more")
    answers = {"classes": ", ".join(card.classes), "detects": describe_alarm(card)}
    if card.quantity:
        answers = {
            "estimates": _describe_quantity(card, card.quantity),
            "alarms": describe_alarm(card),
        }
    rows = {
        "model": f"{model.digest}, {card.method}",
        **answers,
        **_describe_measures(Rulebook(card)),
        "takes": describe_window(card),
        "inputs": ", ".join(listed),
        "patients' rows": _HOLDS_ROWS[card.holds_training_rows],
        "performance": _describe_figures(card.performance) or "not measured",
        "made with": ", ".join(f"{name} {version}" for name, version in card.versions.items()),
    }
    sections: dict[str, Sequence[str]] = {title: [text] for title, text in rows.items()}
    sections |= _describe_about(card.about) if card.about else {}
    example = msgspec.json.encode(_example_message(card)).decode()
    return f"{titled(sections)}\n\nAn example message, with made-up values:\n{example}"


def _describe_measures(book: Rulebook) -> dict[str, str]:
    rules = [f"{name} ({r.measure} {r.condition})" for name, r in book.rules.items() if r.measure]
    rows = {"measures": ", ".join(book.measures), "alarm rules": ", ".join(rules)}
    return {title: text for title, text in rows.items() if text}


def describe_builtins() -> str:
    sections = {}
    for name in builtin_names():
        card = Model.load(name).card
        assert card.about
        inputs = ", ".join(map(_describe_input, card.inputs))
        sections[name] = [card.about.purpose, f"Takes {inputs}: {describe_window(card)}."]
    return f"{titled(sections, 18)}\n\n`vitalgate inspect builtin:NAME` gives scores and limits."


def _describe_quantity(card: Card, quantity: Quantity) -> str:
    interval = "with no interval"
    if quantity.margin is not None:
        coverage = card.decision.coverage or 0
        interval = f"give or take {quantity.margin:.3g} in {coverage:.0%} of cases"
    skill = f". It has {NO_SKILL}" if quantity.has_skill is False else ""
    return f"{quantity.title}, {interval}{skill}"


def describe_alarm(card: Card) -> str:
    cause = card.quantity.alarm_text if card.quantity else card.decision.detect
    if card.quantity and not cause:
        return "only if its stream sets `alarm_above` or `alarm_below`"
    if cause is None:
        return "no class; it alarms only if its stream sets `alarm`"
    rule = card.episode
    near = f", each within {rule.within_s:g} s of the last" if rule.within_s else ""
    sure = f" with a probability of at least {rule.min_probability:g}" * bool(rule.min_probability)
    return (
        f"{cause}; an alarm starts after {rule.start_after} such answers in a row"
        f"{sure} and ends after {rule.end_after} others{near}"
    )


def _describe_about(about: About) -> dict[str, Sequence[str]]:
    tests = [
        f"{test}: " + ", ".join(f"{name} {value:g}" for name, value in scores.items())
        for test, scores in about.tests.items()
    ]
    return {
        "purpose": [about.purpose],
        "limits": about.limits,
        "learnt from": about.data,
        "tested on": tests,
    }


def titled(sections: Mapping[str, Sequence[str]], indent: int = 16) -> str:
    """Each section's paragraphs, wrapped, with its title in the margin."""
    return "\n".join(
        textwrap.TextWrapper(100, margin.ljust(indent), " " * indent, break_on_hyphens=False).fill(
            text
        )
        for title, texts in sections.items()
        for margin, text in zip(chain([title], repeat("")), texts, strict=False)
    )


def describe_window(card: Card) -> str:
    if (window := card.window) is None:
        return "one record at a time"
    if window.timed:
        return f"the events of {window.length_s:g} s, every {window.hop_s:g} s"
    if window.events:
        return f"windows of {window.samples} events, one every {window.hop}"
    samples = f"{window.samples} samples at {window.rate_hz:g} Hz"
    return f"windows of {window.length_s:.4g} s ({samples}), one every {window.hop_s:.4g} s"


def _example_message(card: Card) -> dict[str, Any]:
    """The start of a test vector, as a native payload."""
    x = min((vector.x for vector in card.test_vectors), key=lambda x: x.count(None))
    message: dict[str, Any] = {"time": _EXAMPLE_TIME_S}
    for index, column in enumerate(card.inputs):
        if card.window:
            start = index * card.window.samples
            message[column.name] = x[start : start + _EXAMPLE_SAMPLES]
        else:
            message[column.name] = column.categories[0] if column.categories else x[index]
    return message


def _describe_input(column: Input) -> str:
    detail = " | ".join(column.categories) if column.categories else column.unit
    is_said = not detail or column.name.endswith((f"({detail})", f"[{detail}]"))
    return column.name if is_said else f"{column.name} ({detail})"


def _describe_figures(performance: dict[str, Any]) -> str:
    return ", ".join(
        f"{name} {value:.3f}" if isinstance(value, float) else f"{name} {value}"
        for name, value in performance.items()
        if isinstance(value, str | int | float)
    )
