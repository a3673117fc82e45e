"""The core: takes messages and the time, and fills an `Output`. It does no I/O."""

import math
import traceback
from collections import OrderedDict
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from vitalgate_edge.config import Config
from vitalgate_edge.core.diagnosing import Output, Rejection
from vitalgate_edge.core.stream import Stream, Wearers
from vitalgate_edge.core.wearer import Device
from vitalgate_edge.errors import Refusal, UserError
from vitalgate_edge.incoming import Incoming
from vitalgate_edge.model import Model
from vitalgate_edge.payloads.sources import Source
from vitalgate_edge.signal.clocks import Now
from vitalgate_edge.topics import without_overlap

MAX_DEVICE_ID_LENGTH = 128
MAX_TOPIC_BYTES = 1024
# What a topic without `{device}` calls its one device.
ONLY_DEVICE = "default"
_MAX_REMEMBERED_ROUTES = 20_000
# Memory is counted again after this much input.
_AUDIT_EVERY_BYTES = 4 * 2**20
_DEVICE_BUFFER_BYTES = 16 * 2**20


class _Route(NamedTuple):
    stream: Stream
    source: Source
    device: str
    channel: str | None


class Gateway:
    def __init__(self, config: Config, models: Mapping[str, Model], output: Output | None = None):
        self.config, self.output = config, output or Output()
        self.streams = {name: Stream(name, config, models[name], self.output) for name in models}
        self.subscriptions = without_overlap(
            source.pattern.filter for stream in self.streams.values() for source in stream.sources
        )
        self._routes: dict[bytes, list[_Route]] = {}
        self._expendable: OrderedDict[Device, Stream] = OrderedDict()
        """Devices that might give their place to a new one, oldest first."""
        self._unaudited_bytes = 0

    @property
    def wearers(self) -> dict[str, Wearers]:
        return {name: stream.wearers for name, stream in self.streams.items()}

    @property
    def device_count(self) -> int:
        return sum(len(stream.devices) for stream in self.streams.values())

    def devices(self) -> Iterator[tuple[Stream, Device]]:
        for stream in self.streams.values():
            for device in stream.devices.values():
                yield stream, device

    def adopt(self, wearers: Mapping[str, Wearers]) -> None:
        """Carry on from another gateway, or from a checkpoint."""
        for name, theirs in wearers.items():
            if name in self.streams:
                self.streams[name].adopt(theirs)
            else:
                self.output.states.update({(name, device): None for device in theirs.devices})
                self.output.roster_changed = True

    def check_can_replace(self, old: "Gateway", forced: bool = False) -> None:
        """Dashboards are built on a stream's classes, so these do not change by accident."""
        for name, stream in self.streams.items():
            before = old.streams.get(name, stream).model.card.classes
            after = stream.model.card.classes
            if after != before and not (forced or stream.config.allow_new_classes):
                raise UserError(
                    f"the new model of `{name}` has the classes {', '.join(after)}, not "
                    f"{', '.join(before)}; set allow_new_classes in the stream to accept that"
                )

    def receive(self, messages: Sequence[Incoming], now: Now) -> None:
        """Take a batch. No message, however bad, raises."""
        routes, max_bytes, size = self._routes, self.config.limits.payload_bytes, 0
        for message in messages:
            if message.retain:  # a copy of unknown age
                self.output.repeats += 1
                continue
            size += len(message.payload)
            for stream, source, name, channel in routes.get(message.topic) or self._route(message):
                try:
                    if len(message.payload) > max_bytes:
                        raise Refusal(f"the message is larger than {max_bytes} bytes")
                    if not (runs := source.decoder.decode(message.payload, channel, now.wall_s)):
                        continue
                    if runs[0].count > stream.max_run_samples:
                        raise Refusal(f"the message has more than {stream.max_run_samples} samples")
                    if runs[0].device is None:
                        device = stream.devices.get(name) or self._admit(stream, name, now)
                        stream.take(device, source, runs, message, now)
                        continue
                    for given, theirs in groupby(runs, attrgetter("device")):
                        name = source.wearers.get(given, given)
                        device = stream.devices.get(name) or self._admit(stream, name, now)
                        stream.take(device, source, list(theirs), message, now)
                except Refusal as refusal:
                    self._reject(stream.name, name, str(refusal))
                except Exception as error:
                    self._survive(stream, name, error, now)
        self._unaudited_bytes += size
        if self._unaudited_bytes > _AUDIT_EVERY_BYTES:
            self._bound_memory(now)
        self._answer()

    def tick(self, now: Now) -> None:
        """Let time pass. Call it at least once a second, but only while messages could arrive."""
        for stream in self.streams.values():
            stream.settle(now)
            stream.notice_silence(now)
        if not self._expendable and self.device_count >= self.config.limits.devices:
            self._expendable.update((d, s) for s, d in self.devices() if s.can_spare(d, now))
        self._answer()

    def _answer(self) -> None:
        for stream in self.streams.values():
            stream.answerer.answer()

    def _route(self, message: Incoming) -> list[_Route]:
        if len(message.topic) > MAX_TOPIC_BYTES:
            self._reject(None, None, f"the topic is longer than {MAX_TOPIC_BYTES} bytes")
            return []
        topic, routes = message.topic.decode(errors="replace"), []
        for stream in self.streams.values():
            for source in stream.sources:
                if (parts := source.pattern.match(topic)) is not None:
                    name = parts.get("device", ONLY_DEVICE)
                    name = source.wearers.get(name, name)
                    routes.append(_Route(stream, source, name, parts.get("channel")))
        if len(self._routes) >= _MAX_REMEMBERED_ROUTES:
            self._routes.clear()
        self._routes[message.topic] = routes
        return routes

    def _admit(self, stream: Stream, name: str, now: Now) -> Device:
        if not 0 < len(name) <= MAX_DEVICE_ID_LENGTH:
            raise Refusal(f"a device's id must have 1 to {MAX_DEVICE_ID_LENGTH} characters")
        limit = self.config.limits.devices
        while self.device_count >= limit:
            if not self._expendable:
                raise Refusal(f"the gateway already serves its limit of {limit} devices")
            other, its_stream = self._expendable.popitem(last=False)
            if its_stream.can_spare(other, now) and its_stream.devices.get(other.name) is other:
                its_stream.forget(other, now)
        device = stream.admit(name, now)
        self._expendable[device] = stream
        if len(self._expendable) > limit:
            self._expendable.popitem(last=False)
        return device

    def _bound_memory(self, now: Now) -> None:
        self._unaudited_bytes = 0
        sizes = []
        for stream, device in self.devices():
            if device.windows:
                sizes.append((device.windows.size_bytes, stream, device))
        excess = sum(size for size, _, _ in sizes) - self.config.limits.buffers_mb * 2**20
        for size, stream, device in sorted(sizes, key=lambda entry: -entry[0]):
            if excess > 0 or size > _DEVICE_BUFFER_BYTES + 48 * math.prod(stream.model.card.shape):
                stream.shed(device, "shed: samples piled up that no window could use", now)
                excess -= size

    def _reject(self, stream: str | None, device: str | None, reason: str) -> None:
        self.output.rejected += 1
        shown = device and device[:MAX_DEVICE_ID_LENGTH]
        self.output.rejections.append(Rejection(stream, shown, reason))

    def _survive(self, stream: Stream, name: str, error: Exception, now: Now) -> None:
        """Our own bug costs one device its samples. Its text may quote data, so it is left out."""
        place = traceback.extract_tb(error.__traceback__)[-1]
        reason = f"internal error: {type(error).__name__} in {place.name}, line {place.lineno}"
        self._reject(stream.name, name, reason)
        if device := stream.devices.get(name):
            stream.shed(device, "shed: samples after an internal error", now)
