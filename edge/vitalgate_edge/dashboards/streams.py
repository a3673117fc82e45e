"""What the pages know of a stream: its model, measures and rules."""

from msgspec import Struct

from vitalgate_edge.addon import StreamView
from vitalgate_edge.dashboards.freshness import hop_s, shelf_life_s
from vitalgate_edge.model.card import Quantity
from vitalgate_edge.model.measures import USUAL, Measure, is_equipment
from vitalgate_edge.model.rules import AlarmRule


class StreamFacts(Struct, frozen=True):
    model: str
    """Its method and digest; empty in a stream with no model."""
    classes: tuple[str, ...]
    alarm_classes: tuple[str, ...]
    quantity: Quantity | None
    measures: dict[str, Measure]
    vitals: tuple[str, ...]
    """The measures that a person's card shows as large numbers."""
    rules: dict[str, AlarmRule]
    has_heart_signal: bool
    shelf_life_s: float
    hop_s: float


def facts_of(stream: StreamView) -> StreamFacts:
    card, book = stream.card, stream.book
    # What else a model measures is evidence for its rules, and is left to the wearer's page.
    chosen = {one.name for one in (*book.readings.measures, card.quantity) if one}
    vitals = (
        name
        for name in book.measures
        if (not (USUAL[name].is_detail or is_equipment(name)) if name in USUAL else name in chosen)
    )
    return StreamFacts(
        model=f"{card.method or ''} {stream.digest}".strip() if stream.model else "",
        classes=card.labels,
        alarm_classes=book.classes,
        quantity=card.quantity or None,
        measures=book.measures,
        vitals=tuple(vitals),
        rules=book.rules,
        has_heart_signal=any(column.signal for column in card.inputs),
        shelf_life_s=shelf_life_s(stream),
        hop_s=hop_s(stream),
    )
