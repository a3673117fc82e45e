"""Wearers as a checkpoint holds them. These types are the stored format; the live ones are not."""

from array import array
from typing import Any

import msgspec
from msgspec import Struct

from vitalgate_edge.core.gateway import Gateway
from vitalgate_edge.core.wearer import Wearer
from vitalgate_edge.messages import decode_diagnosis, encode_flat

# A run's track, count, values, time, times, marks_last, device and anchor
_Run = tuple[int, int, bytes, float | None, bytes | None, bool, str | None, float | None]


class _Track(Struct):
    channels: tuple[int, ...]
    period_s: float
    stated_period_s: float
    jitter_s: float
    interval: tuple[int, float] | None
    exact_events: int | None
    times: bytes
    values: bytes
    breaks: list[int]


class _Windower(Struct):
    tracks: list[_Track]
    lead: int
    position: float
    gap_s: float | None
    started: bool


class _Sequencer(Struct):
    held: list[tuple[float, _Run, float, int, float]]
    stamp_s: float
    spread: int
    progress: int
    progress_s: float
    every_s: float


class _Windows(Struct):
    windower: _Windower
    sequencers: list[_Sequencer]
    arrival_clocks: dict[int, dict[str, int | float]]


class _Wearer(Struct):
    name: str
    clock_offset_s: float
    heard_s: list[float]
    answered_s: float
    answered_for_s: float
    windows: _Windows | None
    records: dict[str, dict[int, tuple[float, bytes]]]
    rate_limit: dict[str, float]
    recent: dict[str, bytes | float]
    boot_clocks: dict[int, dict[str, Any]]
    on_our_clock: bool
    unstamped: int
    silent: bool
    episode: dict[str, int | float | None]
    latest: bytes
    diagnoses: int = 0
    episode_events: int = 0


class StoredStream(Struct):
    layout: str
    devices: dict[str, _Wearer]


def stored_streams(gateway: Gateway) -> dict[str, StoredStream]:
    return {
        name: StoredStream(stream.layout, {n: _stored(w) for n, w in stream.wearers.items()})
        for name, stream in gateway.streams.items()
    }


def restore_streams(gateway: Gateway, streams: dict[str, StoredStream]) -> None:
    for name, stream in streams.items():
        gateway.adopt(name, stream.layout, map(_live, stream.devices.values()))


def _stored(wearer: Wearer) -> _Wearer:
    plain = msgspec.to_builtins(wearer, builtin_types=(bytes, bytearray), enc_hook=_packed)
    latest = encode_flat(wearer.latest) if wearer.latest else b""
    return msgspec.convert(plain | {"latest": latest}, _Wearer)


def _live(stored: _Wearer) -> Wearer:
    plain = msgspec.to_builtins(stored, builtin_types=(bytes,))
    latest = decode_diagnosis(stored.latest) if stored.latest else None
    return msgspec.convert(plain | {"latest": latest}, Wearer, dec_hook=_unpacked)


def _packed(values: "array[Any]") -> bytes:
    return values.typecode.encode() + values.tobytes()


def _unpacked(_: type, packed: bytes) -> "array[Any]":
    return array(chr(packed[0]), packed[1:])
