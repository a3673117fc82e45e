"""The card of a stream that has no model: its inputs are the config's channels."""

from vitalgate_edge.config import StreamConfig
from vitalgate_edge.config.mapping import Channel, Mapping
from vitalgate_edge.errors import UserError
from vitalgate_edge.messages import MESSAGE_KEYS
from vitalgate_edge.model.card import Card, Decision, Input, Window
from vitalgate_edge.payloads.presets import USUAL_MEASURES

_WINDOW_S = 2


def card_of_channels(config: StreamConfig) -> Card:
    """With `rate_hz` they are signals, whose windows only show that samples come."""
    mappings = [source.over(config) for source in config.sources] or [config]
    inputs = tuple(
        Input(name, rate_hz=getattr(channel, "rate_hz", None) or mapping.rate_hz)
        for mapping in mappings
        for name, channel in (mapping.channels or _of_preset(mapping)).items()
    )
    if not inputs:
        raise UserError("it needs a `model`, or `channels` to say what its messages hold")
    if (taken := MESSAGE_KEYS.intersection(column.name for column in inputs)) and not config.record:
        raise UserError(f"`{min(taken)}` is a key of every diagnosis: rename the channel")
    window = None
    if rate_hz := max(channel.rate_hz or 0 for channel in inputs):
        samples = max(8, round(_WINDOW_S * rate_hz))
        window = Window(samples, samples, rate_hz)
    return Card(inputs=inputs, classes=(), window=window, decision=Decision(()), method="")


def _of_preset(mapping: Mapping) -> dict[str, str | Channel]:
    return {name: name for name in USUAL_MEASURES.get(mapping.preset or "", ())}
