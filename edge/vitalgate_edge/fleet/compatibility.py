"""Whether a model can run on what a stream's devices send today."""

import math
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from vitalgate_edge.config import StreamConfig
from vitalgate_edge.model.card import Card, Input
from vitalgate_edge.model.rulebook import Rulebook

# Two recordings of one sensor give rates about this far apart.
_RATE_TOLERANCE = 0.03
_NAMES_SHOWN = 5


def needs_of(card: Card) -> tuple[Input, ...]:
    """A card's inputs, each with its own rate if it has one."""
    rate_hz = card.window.rate_hz if card.window and not card.window.events else None
    return tuple(replace(column, rate_hz=column.rate_hz or rate_hz) for column in card.inputs)


def mismatches(new: Card, old: Card, sent: Sequence[Input], config: StreamConfig) -> list[str]:
    """Each finishes the sentence "the new model ..."."""
    if _kind(new) != _kind(old):
        return [f"takes {_kind(new)}, not {_kind(old)}"]
    known = {column.name: column for column in sent}
    mapped = {name for mapping in (config, *config.sources) for name in mapping.channels or ()}
    found = [
        f"takes `{column.name}` {difference}"
        for column in needs_of(new)
        if column.name in known
        for difference in _differences(column, known[column.name])
    ][:_NAMES_SHOWN]
    if unknown := sorted({column.name for column in new.inputs} - known.keys() - mapped):
        names = ", ".join(f"`{name}`" for name in unknown[:_NAMES_SHOWN])
        more = f" and {len(unknown) - _NAMES_SHOWN} more" if unknown[_NAMES_SHOWN:] else ""
        found.append(f"needs inputs that the devices are not known to send: {names}{more}")
    if change := new.change_from(old):
        if not config.allow_new_classes:
            found.append(change)
    elif config.alarm is None and old.decision.detect not in (None, new.decision.detect):
        found.append(f"would stop the alarms for {old.decision.detect}")
    elif config.alarm is None and old.quantity and new.quantity:
        lost = [side for side in old.quantity.alarm_sides if side not in new.quantity.alarm_sides]
        found += [
            f"would stop the alarms {side} a limit"
            for side in lost
            if getattr(config, f"alarm_{side}") is None
        ]
    if lost := sorted(Rulebook(old).rules.keys() - Rulebook(new).rules.keys() - {*old.labels}):
        found.append(f"would stop the alarms for {', '.join(lost)}")
    return found


def _kind(card: Card) -> str:
    if card.window is None:
        return "records"
    return "windows of events" if card.window.events else "windows of a signal"


def _differences(new: Input, old: Input) -> Iterator[str]:
    if new.unit != old.unit:
        yield f"in {new.unit or 'no stated unit'}, not in {old.unit or 'no stated unit'}"
    if bool(new.categories) != bool(old.categories):
        yield "as text, not as a number" if new.categories else "as a number, not as text"
    if new.interval_s and old.interval_s and new.interval_s != old.interval_s:
        yield f"in steps of {new.interval_s:g} s, not of {old.interval_s:g} s"
    # Unless the config says otherwise, a run of samples is taken to have the model's rate.
    if not math.isclose(new.rate_hz or 0, old.rate_hz or 0, rel_tol=_RATE_TOLERANCE):
        yield f"at {new.rate_hz or 0:g} Hz, not at {old.rate_hz or 0:g} Hz"
