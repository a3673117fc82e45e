"""Read any shape of message through a stream's mapping."""

from collections.abc import Sequence
from typing import NamedTuple

from vitalgate_edge.config.mapping import Mapping, Stamp
from vitalgate_edge.errors import Refusal
from vitalgate_edge.model.card import Input
from vitalgate_edge.payloads.channels import ChannelReader, Samples, Times
from vitalgate_edge.payloads.formats import parser_for
from vitalgate_edge.payloads.packing import by_sample
from vitalgate_edge.payloads.paths import Document, KeyPath
from vitalgate_edge.payloads.stamps import StampReader
from vitalgate_edge.signal.runs import Run


class _Track(NamedTuple):
    number: int
    readers: list[ChannelReader]


class MappedDecoder:
    def __init__(
        self, mapping: Mapping, inputs: Sequence[Input], first_track: int, may_share: bool
    ) -> None:
        """`mapping.channels` and `mapping.time` are complete.

        With `may_share`, channels that are sure to have the same times are one track, and are
        timed once. Any other channel is a track of its own.
        """
        index_of = {column.name: index for index, column in enumerate(inputs)}
        stamp = mapping.time if isinstance(mapping.time, Stamp) else None
        self._parse = parser_for(mapping)
        self._device = KeyPath.parse(mapping.device) if mapping.device else None
        self._anchor = mapping.anchor and (
            KeyPath.parse(mapping.anchor.path),
            StampReader(mapping.anchor),
        )
        groups: dict[object, dict[int, ChannelReader]] = {}
        for name, channel in (mapping.channels or {}).items():
            column = inputs[index_of[name]]
            reader = ChannelReader(column, channel, mapping)
            clock = reader.rows, reader.rate_hz, column.rate_hz, column.min_rate_hz
            is_shared = may_share and reader.rows is not None
            groups.setdefault(clock if is_shared else name, {})[index_of[name]] = reader
        self._tracks = [
            _Track(number, list(group.values()))
            for number, group in enumerate(groups.values(), first_track)
        ]
        self.tracks: list[tuple[tuple[int, ...], float | None]] = [
            (tuple(group), group[min(group)].rate_hz) for group in groups.values()
        ]
        self.counts_from_boot = stamp is not None and stamp.epoch == "boot"
        self._marks_last = stamp is not None and stamp.marks == "last"
        self._may_be_empty = mapping.preset is not None

    def decode(self, payload: bytes, channel: str | None, now_s: float) -> list[Run]:
        tracks = self._tracks
        if channel is not None:
            tracks = [track for track in tracks if track.readers[0].name == channel]
        runs: list[Run] = []
        for root in self._parse(payload, now_s) if tracks else ():
            document = Document(root, {})
            times: dict[str, Times] = {}
            found = [run for track in tracks if (run := self._run(track, document, times))]
            if not (times or self._may_be_empty) and all(t.readers[0].optional for t in tracks):
                path = tracks[0].readers[0].path
                raise Refusal(f"`{path.text}` is absent, and so is every other channel")
            if found and self._device:
                device = _device_id(self._device, document)
                for run in found:
                    run.device = device
            if found and self._anchor:
                path, stamps = self._anchor
                anchor_s = stamps.many(path.require(document))[-1]
                for run in found:
                    run.anchor_s = anchor_s
            runs += found
        return runs

    def _run(self, track: _Track, document: Document, times: dict[str, Times]) -> Run | None:
        number, readers = track
        if len(readers) > 1:
            columns, times_s = _together(readers, [one.read(document, times) for one in readers])
        elif samples := readers[0].read(document, times):
            columns, times_s = [samples.values], samples.times_s
        else:
            return None
        if not columns:
            return None
        count, values = len(columns[0]), by_sample(columns)
        if times_s is None:
            return Run(number, count, values, None)
        if len(times_s) == 1:
            return Run(number, count, values, times_s[0], None, self._marks_last)
        return Run.stamped(number, values, times_s)


def _together(
    readers: list[ChannelReader], parts: list[Samples | None]
) -> tuple[list[list[float]], Times]:
    """The columns of a track and their times."""
    if (first := next(filter(None, parts), None)) is None:
        return [], None
    count, times_s, columns = len(first.values), first.times_s, []
    for reader, part in zip(readers, parts, strict=True):
        if part is None or len(part.values) != count or part.times_s is not times_s:
            raise Refusal(
                f"`{reader.path.text}` does not have the samples of the channels beside it; "
                "if it has a clock of its own, make it `optional`"
            )
        columns.append(part.values)
    return columns, times_s


def _device_id(path: KeyPath, document: Document) -> str:
    match path.require(document):
        case [str(text)]:
            return text
        case [int(number)]:
            return str(number)
    raise Refusal(f"`{path.text}` is not a device's id")
