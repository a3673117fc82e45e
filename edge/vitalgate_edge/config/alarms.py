"""`[alarms.NAME]`: a new rule, or changes to a default one or to a model's."""

from collections.abc import Mapping

from msgspec.structs import asdict

from vitalgate_edge.config.mapping import Section
from vitalgate_edge.model.rulebook import Changes
from vitalgate_edge.model.rules import Positive, Priority, Seconds


class AlarmConfig(Section, frozen=True):
    """Besides the last two, these are an `AlarmRule`'s fields. What is not set is not changed."""

    measure: str | None = None
    above: float | None = None
    below: float | None = None
    for_s: Seconds | None = None
    halves_every: Positive | None = None
    clear_s: Seconds | None = None
    margin: Positive | None = None
    priority: Priority | None = None
    unless: tuple[str, ...] | None = None
    note: str | None = None
    streams: tuple[str, ...] | None = None
    enabled: bool = True


def changes_for(stream: str, alarms: Mapping[str, AlarmConfig]) -> Changes:
    return {
        name: _fields(table) if table.enabled else None
        for name, table in alarms.items()
        if table.streams is None or stream in table.streams
    }


def _fields(table: AlarmConfig) -> dict[str, object]:
    given = {key: value for key, value in asdict(table).items() if value is not None}
    return {key: value for key, value in given.items() if key not in ("streams", "enabled")}
