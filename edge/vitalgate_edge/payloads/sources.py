"""Join a stream's config and its model's inputs into sources: a topic and a decoder each."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import tzinfo

from msgspec.structs import replace

from vitalgate_edge.config import StreamConfig
from vitalgate_edge.config.mapping import Channel, Mapping, Stamp
from vitalgate_edge.errors import UserError
from vitalgate_edge.model.card import Input, Window
from vitalgate_edge.payloads.mapped import MappedDecoder
from vitalgate_edge.payloads.native import NativeDecoder
from vitalgate_edge.payloads.outline import can_be_field
from vitalgate_edge.payloads.presets import OPTIONAL_PREFIX, PRESETS, USUAL_CHANNELS
from vitalgate_edge.payloads.stamps import time_zone
from vitalgate_edge.signal.runs import Decoder
from vitalgate_edge.topics import TopicPattern


@dataclass(frozen=True, slots=True)
class Source:
    index: int
    pattern: TopicPattern
    decoder: Decoder
    wearers: dict[str, str]
    zone: tzinfo | None
    """That of dates which give none."""


def sources_for(
    config: StreamConfig, inputs: Sequence[Input], window: Window | None = None
) -> list[Source]:
    names = [column.name for column in inputs]
    sources: list[Source] = []
    supplied: list[str] = []
    for given in config.sources or [Mapping()]:
        mapping = given.over(config)
        if mapping.preset not in (None, *PRESETS):
            raise UserError(
                f"there is no preset {mapping.preset!r}; there are {', '.join(PRESETS)}"
            )
        may_lack_prefix = mapping.topic is None and mapping.preset in OPTIONAL_PREFIX
        mapping = mapping.over(PRESETS[mapping.preset]) if mapping.preset else mapping
        if mapping.topic is None:
            raise UserError("`topic` is missing")
        pattern = TopicPattern(mapping.topic, may_lack_prefix)
        _check_devices_are_told_apart(mapping, pattern)
        mapping = replace(mapping, time=_stamp(mapping, names))
        if _is_native(mapping, pattern, inputs) and not config.sources:
            clock_key = mapping.time.path if isinstance(mapping.time, Stamp) else None
            decoder: Decoder = NativeDecoder(inputs, clock_key, mapping.rate_hz)
        else:
            mapping = _with_channels(mapping, inputs, only_source=len(config.sources) < 2)
            if not mapping.channels:
                continue  # the model reads nothing from this device
            # A record's values and a window's events may each come when they will.
            may_share = bool(window and not window.events and not pattern.names_channel)
            first_track = sum(len(source.decoder.tracks) for source in sources)
            decoder = MappedDecoder(mapping, inputs, first_track, may_share)
        supplied += [names[channel] for channels, _ in decoder.tracks for channel in channels]
        zone = time_zone(mapping.time.zone) if isinstance(mapping.time, Stamp) else None
        sources.append(Source(len(sources), pattern, decoder, mapping.wearers or {}, zone))
    if sorted(supplied) != sorted(names):
        name = next(name for name in names if supplied.count(name) != 1)
        raise UserError(f"the model's input `{name}` must be in the `channels` of one source")
    return sources


def _check_devices_are_told_apart(mapping: Mapping, pattern: TopicPattern) -> None:
    if re.search("[+#]", mapping.topic or "") and not (pattern.names_device or mapping.device):
        raise UserError(
            f"the topic {mapping.topic!r} would mix several devices' data: put {{device}} in it, "
            "or give the id's path as `device`"
        )


def _stamp(mapping: Mapping, names: Sequence[str]) -> Stamp | bool:
    if isinstance(mapping.time, str):
        if mapping.time in names:
            raise UserError(f"`{mapping.time}` is one of the model's inputs, so it is no clock")
        return Stamp(mapping.time)
    if isinstance(mapping.time, Stamp):
        return mapping.time
    return False if mapping.time is False or "time" in names else Stamp("time")


def _is_native(mapping: Mapping, pattern: TopicPattern, inputs: Sequence[Input]) -> bool:
    clock = mapping.time.path if isinstance(mapping.time, Stamp) else ""
    plain = Mapping(
        topic=mapping.topic,
        wearers=mapping.wearers,
        rate_hz=mapping.rate_hz,
        time=Stamp(clock) if re.fullmatch(r"\w+", clock) else False,
    )
    odd_name = not all(can_be_field(column.name) for column in inputs)
    return mapping == plain and not (odd_name or pattern.names_channel or _mixed_rates(inputs))


def _mixed_rates(inputs: Sequence[Input]) -> bool:
    return len({column.min_rate_hz or column.rate_hz for column in inputs}) > 1


def _with_channels(mapping: Mapping, inputs: Sequence[Input], only_source: bool) -> Mapping:
    """A lone source supplies every input, under its own name unless it or a preset maps it.

    A mapped channel that the model does not read is left out: a retrained model may need fewer.
    """
    given = mapping.channels or {}
    usual = USUAL_CHANNELS.get(mapping.preset or "", {})
    channels = {
        column.name: given.get(column.name, usual.get((column.name, column.unit), Channel()))
        for column in inputs
        if only_source or column.name in given
    }
    if only_source and (unknown := given.keys() - channels) and channels.keys() - given:
        raise UserError(
            f"the model has no input `{min(unknown)}`, and `channels` leaves out its input "
            f"`{min(channels.keys() - given)}`"
        )
    defaults = Mapping(optional=not given and _mixed_rates(inputs))
    return replace(mapping, channels=channels).over(defaults)
