"""Wearers in a checkpoint. After a kill, the same release goes on exactly where it was."""

import zlib
from array import array
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any, TypeVar

import msgspec
import numpy as np

from vitalgate_edge.core.events import Forgotten
from vitalgate_edge.core.gateway import Gateway
from vitalgate_edge.core.stream import Stream
from vitalgate_edge.core.wearer import Lane, Wearer
from vitalgate_edge.model.memory import Memories
from vitalgate_edge.storage.format_1 import Wearers1
from vitalgate_edge.storage.format_2 import Wearers2
from vitalgate_edge.storage.stored import RESTARTED, StoredWearer, revived, stored_wearer

_Lane = TypeVar("_Lane", bound=Lane)
_WEARERS_TOGETHER = 4


class StoredWearers(msgspec.Struct, array_like=True, tag=4):
    """Some of one stream's."""

    stream: str
    layout: str
    wearers: list[StoredWearer]
    quiet_until_s: float
    """A replay must notice silence at the same moment, or its events would get other ids."""

    def migrated(self, stream: Stream) -> tuple[str, list[StoredWearer]]:
        return self.layout, self.wearers


AnyWearers = StoredWearers | Wearers2 | Wearers1


def stored_wearers(gateway: Gateway) -> Iterator[StoredWearers]:
    """A few at a time, so that there is never a second copy of all their samples."""
    for name, stream in gateway.streams.items():
        layout, wearers = stream.layout, iter(stream.wearers.values())
        while some := [_stored(one, stream) for one in islice(wearers, _WEARERS_TOGETHER)]:
            yield StoredWearers(name, layout, some, stream.quiet_until_s)


def restore_wearers(gateway: Gateway, found: AnyWearers) -> None:
    if not (stream := gateway.streams.get(found.stream)):
        gateway.output.events += [Forgotten(found.stream, one.name) for one in found.wearers]
        return
    layout, wearers = found.migrated(stream)
    if isinstance(found, StoredWearers):
        stream.quiet_until_s = found.quiet_until_s
    for stored in wearers:
        exact = _exact(stored)
        wearer = exact or revived(stored, stream, gateway.people, fits=layout == stream.layout)
        stream.adopt(layout, [wearer])
        if not exact:
            stream.diagnoser.show_no_data(wearer, round(wearer.last_s, 3), RESTARTED)


def _stored(wearer: Wearer, stream: Stream) -> StoredWearer:
    stored, past = stored_wearer(wearer, stream.book), wearer.past
    stored.rest = _encode(replace(wearer, present=_bare(wearer.present), past=past and _bare(past)))
    if stream.intake.saves_room:
        stored.rest, stored.is_rest_deflated = zlib.compress(stored.rest, 1), True
    return stored


def _bare(lane: _Lane) -> _Lane:
    """Without its samples and memories, which are stored already."""
    if feed := lane.windows:
        tracks = [
            replace(track, times=array("d"), values=bytearray(), older=[])
            for track in feed.windower.tracks
        ]
        feed = replace(feed, windower=replace(feed.windower, tracks=tracks))
    return replace(lane, windows=feed, memories=Memories())


def _exact(stored: StoredWearer) -> Wearer | None:
    """None unless the live types are just what they were: no field more, less or renamed."""
    with suppress(ValueError):
        wearer = _decode(
            rest := zlib.decompress(stored.rest) if stored.is_rest_deflated else stored.rest
        )
        if msgspec.msgpack.decode(_encode(wearer)) == msgspec.msgpack.decode(rest):
            for lane, theirs in zip((wearer.present, wearer.past), stored.lanes, strict=False):
                assert lane
                lane.memories = Memories(*theirs.memories)
                tracks = lane.windows.windower.tracks if lane.windows else ()
                for track, samples in zip(tracks, theirs.tracks, strict=True):
                    track.append(np.frombuffer(samples.times), samples.values)
                    track.older = samples.older
            return wearer
    return None


def _from_array(values: Any) -> tuple[str, bytes]:
    return values.typecode if type(values) is array else values.dtype.char, values.tobytes()


def _to_array(kind: Any, stored: Any) -> Any:
    code, content = stored
    return array(code, content) if kind is array else np.frombuffer(content, code).copy()


_encode = msgspec.msgpack.Encoder(enc_hook=_from_array).encode
_decode = msgspec.msgpack.Decoder(Wearer, dec_hook=_to_array).decode
