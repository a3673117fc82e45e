"""Read any shape of message through a stream's mapping."""

from collections import defaultdict
from collections.abc import Sequence

from vitalgate_edge.config.mapping import Channel, Mapping, Stamp
from vitalgate_edge.errors import Refusal
from vitalgate_edge.model.card import Input
from vitalgate_edge.payloads.formats import parser_for
from vitalgate_edge.payloads.paths import Document, KeyPath, document_of
from vitalgate_edge.payloads.stamps import StampReader
from vitalgate_edge.payloads.tracks import Mapped, TrackReader
from vitalgate_edge.signal.runs import Run


class MappedDecoder:
    def __init__(
        self, mapping: Mapping, inputs: Sequence[Input], first_track: int, may_share: bool
    ) -> None:
        """`mapping.channels` and `mapping.time` are complete.

        With `may_share`, channels that are sure to have the same times are one track, and are
        timed once. Any other channel is a track of its own.
        """
        self._device = KeyPath.parse(mapping.device) if mapping.device else None
        self._anchor = mapping.anchor and (
            KeyPath.parse(mapping.anchor.path),
            StampReader(mapping.anchor),
        )
        self._may_be_empty = mapping.preset is not None
        self.counts_from_boot = isinstance(mapping.time, Stamp) and mapping.time.epoch == "boot"
        self.tracks: list[tuple[tuple[int, ...], float | None]] = []
        self._readers: dict[str | None, list[TrackReader]] = {None: []}
        """By what the topic's `{channel}` says, and under None all of them."""
        for number, group in enumerate(_groups(mapping, inputs, may_share), first_track):
            channels = list(group.values())
            self.tracks.append((tuple(group), channels[0][1].rate_hz or mapping.rate_hz))
            reader = TrackReader(number, channels, mapping)
            for name in (None, reader.name):
                self._readers.setdefault(name, []).append(reader)
        paths = [path for reader in self._readers[None] for path in reader.paths]
        if self._anchor:
            paths.append(self._anchor[0])
        if self._device:
            self._device.is_text = True
            paths.append(self._device)
        self._parse = parser_for(mapping, paths)

    def decode(self, payload: bytes, channel: str | None, now_s: float) -> list[Run]:
        runs: list[Run] = []
        if not (readers := self._readers.get(channel)):
            return runs
        for root in self._parse(payload, now_s):
            document, device, anchor_s, before = document_of(root), None, None, len(runs)
            for reader in readers:
                if run := (reader.plain and reader.plain.read(root)) or reader.read(document):
                    runs.append(run)
            if len(runs) == before:
                if not self._may_be_empty and all(reader.optional for reader in readers):
                    raise Refusal(f"{readers[0].names} is absent, and so is every other channel")
                continue
            if self._device:
                device = _device_id(self._device, document)
            if self._anchor:
                anchor_s = _last_time_s(*self._anchor, document)
            for run in runs[before:]:
                run.device, run.anchor_s = device, anchor_s
        return runs


def _groups(mapping: Mapping, inputs: Sequence[Input], may_share: bool) -> list[dict[int, Mapped]]:
    """Each track's channels, by their place among the inputs."""
    index_of = {column.name: index for index, column in enumerate(inputs)}
    groups: dict[object, dict[int, Mapped]] = defaultdict(dict)
    for name, given in (mapping.channels or {}).items():
        if isinstance(given, str):
            given = Channel(name=given) if mapping.format == "text" else Channel(given)
        column = inputs[index_of[name]]
        rows = TrackReader(0, [(column, given)], mapping).rows if may_share else None
        clock = rows, given.rate_hz or mapping.rate_hz, column.rate_hz, column.min_rate_hz
        groups[name if rows is None else clock][index_of[name]] = column, given
    return list(groups.values())


def _last_time_s(path: KeyPath, stamps: StampReader, document: Document) -> float:
    try:
        times_s = stamps.read(path.reach(document))
    except LookupError:
        raise path.absence() from None
    return times_s if isinstance(times_s, float) else float(times_s.each_s[-1])


def _device_id(path: KeyPath, document: Document) -> str:
    try:
        found = path.reach(document)
    except LookupError:
        raise path.absence() from None
    match found:
        case [str() | int() as name] | [[str() | int() as name]]:
            return str(name)
    raise Refusal(f"`{path.text}` is not a device's id")
