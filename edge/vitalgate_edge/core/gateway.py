"""The core: takes messages and the time, and returns events. It does no I/O."""

import math
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby, product
from operator import attrgetter

from vitalgate_edge.config import Config
from vitalgate_edge.core.clocks import DeviceClock
from vitalgate_edge.core.events import Discharged, Event, Forgotten, Now, Output, Rejection
from vitalgate_edge.core.feeds import JOIN_WITHIN_S
from vitalgate_edge.core.people import People, Person
from vitalgate_edge.core.record_intake import RecordIntake
from vitalgate_edge.core.stream import Stream
from vitalgate_edge.core.wearer import Wearer
from vitalgate_edge.errors import Refusal, UserError, internal_error
from vitalgate_edge.messages import Incoming
from vitalgate_edge.model import Model
from vitalgate_edge.model.rules import DEFAULT_RULES
from vitalgate_edge.payloads.sources import Source
from vitalgate_edge.signal.runs import Run
from vitalgate_edge.topics import without_overlap

MAX_DEVICE_ID_LENGTH = 128
MAX_TOPIC_BYTES = 1024
# What a topic without `{device}` calls its one wearer.
ONLY_WEARER = "default"
_MAX_REMEMBERED_ROUTES = 20_000
# Memory is counted again after this much input.
_AUDIT_EVERY_BYTES = 4 * 2**20
# One wearer may hold this much, and this many windows besides.
_WEARER_BUFFER_BYTES, _SPARE_WINDOWS = 16 * 2**20, 12
# Stamps may be in whole seconds, and the next patient's first must not look like the last one's.
_HANDOVER_SLACK_S = 2.0

Models = Mapping[str, Model | None]
"""By stream; None for a stream that has no model."""


# A stream, its source, and the wearer and channel that the topic names. It is a plain tuple, since
# each message unpacks one.
_Route = tuple[Stream, Source, str, str | None]


class Gateway:
    def __init__(self, config: Config, models: Models, output: Output | None = None) -> None:
        self.config, self.output, self.people = config, output or Output(), People()
        self.streams = {name: Stream(name, config, models[name], self.output) for name in models}
        if models.keys() == config.streams.keys():
            self._check_alarms()
        self.subscriptions = without_overlap(
            each for s in self.streams.values() for one in s.sources for each in one.pattern.filters
        )
        self._routes: dict[bytes, list[_Route]] = {}
        self._expendable: OrderedDict[Wearer, Stream] = OrderedDict()
        """Wearers that might give their place to a new one, oldest first."""
        self._unaudited_bytes = 0
        self.listened_s = math.inf
        """When messages could last arrive live, on the steady clock."""
        self.deaf_s = -math.inf
        """When they last could not."""

    @property
    def hop_s(self) -> float:
        """The shortest of any stream's windows. It is 0 where input should not wait."""
        return min([stream.intake.hop_s for stream in self.streams.values()], default=0)

    @property
    def wearer_count(self) -> int:
        return sum(len(stream.wearers) for stream in self.streams.values())

    def wearers(self) -> Iterator[tuple[Stream, Wearer]]:
        for stream in self.streams.values():
            for wearer in stream.wearers.values():
                yield stream, wearer

    def know(self, people: People) -> None:
        """Take these people, or take up a change among them."""
        self.people = people
        for stream in self.streams.values():
            stream.follow(people)

    def adopt(self, name: str, layout: str, wearers: Iterable[Wearer]) -> None:
        """Carry on with a stream's wearers from another gateway, or from a checkpoint."""
        if name in self.streams:
            self.streams[name].adopt(layout, wearers)
        else:
            self.output.events += [Forgotten(name, wearer.name) for wearer in wearers]

    def succeeded_by(
        self, config: Config, models: Models, now: Now, forced: bool = False
    ) -> "Gateway":
        """A gateway that goes on from this one. A `UserError` leaves everything as it was."""
        successor = Gateway(config, models, self.output)
        successor.listened_s, successor.deaf_s = self.listened_s, self.deaf_s
        successor.check_can_replace(self, forced)
        successor.know(self.people)
        self.output.wall_s = now.wall_s
        for name, stream in self.streams.items():
            if name not in successor.streams:
                for wearer in list(stream.wearers.values()):
                    stream.forget(wearer, now)
            successor.adopt(name, stream.layout, stream.wearers.values())
        return successor

    def check_can_replace(self, old: "Gateway", forced: bool = False) -> None:
        """Dashboards are built on a stream's classes, so these do not change by accident."""
        for name, stream in self.streams.items():
            before, after = old.streams.get(name, stream).card, stream.card
            change = before.labels and after.labels and after.change_from(before)
            if change and not (forced or stream.config.allow_new_classes):
                raise UserError(
                    f"the new model of `{name}` {change}; "
                    "set allow_new_classes in the stream to accept that"
                )

    def receive(self, messages: Sequence[Incoming], now: Now) -> list[Event]:
        """Take a batch. No message, however bad, raises."""
        self.output.wall_s = now.wall_s
        for stream in self.streams.values():
            if isinstance(stream.intake, RecordIntake):
                stream.intake.is_catching_up = now.steady_s - self.listened_s > JOIN_WITHIN_S
        # All are decoded before any is used, since the CPU runs a short loop much faster.
        for (stream, source, name, _), message, runs in self._decode(messages, now):
            try:
                if (given := runs[0].device) is None or given == runs[-1].device:
                    name = name if given is None else source.wearers.get(given, given)
                    wearer = stream.wearers.get(name) or self._admit(stream, name, now)
                    stream.take(wearer, source, runs, message, now)
                    continue
                for part, (given, theirs) in enumerate(groupby(runs, attrgetter("device"))):
                    name = source.wearers.get(given, given)
                    wearer = stream.wearers.get(name) or self._admit(stream, name, now)
                    stream.take(wearer, source, list(theirs), message, now, part)
            except Refusal as refusal:
                self._refuse(stream, source, name, str(refusal), now)
            except Exception as error:
                self._survive(stream, name, error, now)
        if self._unaudited_bytes > _AUDIT_EVERY_BYTES:
            self._bound_memory(now)
        return self._finish()

    def tick(self, now: Now, is_listening: bool = True) -> list[Event]:
        """Let time pass, at least once a second. While we cannot listen, silence means nothing."""
        if not is_listening:
            self.deaf_s = now.steady_s
            return []
        self.listened_s, self.output.wall_s = now.steady_s, now.wall_s
        for stream in self.streams.values():
            for wearer in list(stream.intake.waiting):
                try:
                    stream.settle(wearer, now)
                except Exception as error:
                    self._survive(stream, wearer.name, error, now)
            stream.notice_silence(now, self.deaf_s)
            stream.trim_checksums(now)
        if not self._expendable and self.wearer_count >= self.config.limits.devices:
            self._expendable.update((d, s) for s, d in self.wearers() if s.can_spare(d, now))
        return self._finish()

    def admit(self, person: Person, now: Now, asked_s: float = math.inf) -> list[Event]:
        """Start a person's stay, or give one who is here more devices, a name or other limits."""
        for name in (person.id, *person.devices):
            if not 0 < len(name) <= MAX_DEVICE_ID_LENGTH:
                raise UserError(f"an id must have 1 to {MAX_DEVICE_ID_LENGTH} characters")
        for stream in self.streams.values():
            stream.book.check_limits(person.limits)
            for device, source in product(person.devices, stream.sources):
                if (name := source.wearers.get(device, device)) != device:
                    raise UserError(f"the config's `wearers` calls {device} {name}; give that id")
        known = {n for s in self.streams.values() for n, rule in s.book.in_order if rule.measure}
        if unknown := person.limits.keys() - known:
            raise UserError(f"no stream has a rule `{min(unknown)}` that watches a measure")
        here = self.people.admitted.setdefault(
            person.id, Person(person.id, min(now.wall_s, asked_s))
        )
        here.name = here.name if person.name is None else person.name or None
        here.limits = {name: own for name, own in (here.limits | person.limits).items() if own}
        for device in person.devices:
            if device not in here.devices:
                # A device with the person's own id was theirs all along.
                ended = []
                if device != person.id or self.people.is_given(device):
                    ended = self._end_stay(device, now, asked_s)
                self.people.give(device, here)
                for stream, wearer in ended:
                    stream.expect(wearer, self.people, now)
        self.know(self.people)
        return self._finish()

    def discharge(self, name: str, now: Now, asked_s: float = math.inf) -> list[Event]:
        """End the stay of a person on all their devices, or that of one device. It ends as of
        `asked_s`, if that is earlier than now."""
        person = self.people.admitted.get(name)
        for device in dict.fromkeys([*(person.devices if person else ()), name]):
            if not person or self.people.owner_of(device) == name:
                self._end_stay(device, now, asked_s)
        self.people.admitted.pop(name, None)
        self.know(self.people)
        return self._finish()

    def _end_stay(self, device: str, now: Now, asked_s: float) -> list[tuple[Stream, Wearer]]:
        self.output.wall_s = now.wall_s
        ended = [(s, s.wearers[device]) for s in self.streams.values() if device in s.wearers]
        for stream, wearer in ended:
            stream.forget(wearer, now)
            self.output.events.append(Discharged(stream.name, device))
        if ended or self.people.is_given(device):
            clocks = [wearer.clock for _, wearer in ended]
            clock = max(clocks, key=lambda clock: clock.time_s(now), default=DeviceClock())
            time_s = clock.time_s(now) - max(0, now.wall_s - asked_s) - _HANDOVER_SLACK_S
            self.people.take_back(device, time_s, clock.lag_s, now.wall_s)
        return ended

    def _check_alarms(self) -> None:
        """A table that no stream heeds is a misspelling, which would leave someone unwatched."""
        cards = [stream.card for stream in self.streams.values()]
        known = {*DEFAULT_RULES, *(name for c in cards for name in (*c.labels, *c.alarms))}
        for name, table in self.config.alarms.items():
            streams = table.streams or self.streams
            if unknown := set(streams) - self.streams.keys():
                problem = f"there is no stream `{min(unknown)}`"
            elif "|" in name:
                problem = "its name may not hold a |"
            elif table.measure is None and name not in known:
                problem = "no default rule or model's rule has this name, so it needs a `measure`"
            elif (
                table.measure
                and table.enabled
                and not any(name in self.streams[stream].book.rules for stream in streams)
            ):
                given = sorted(
                    {m for stream in streams for m in self.streams[stream].book.measures}
                )
                problem = (
                    f"no stream gives `{table.measure}`; they give {', '.join(given) or 'none'}"
                )
            else:
                continue
            raise UserError(f"in [alarms.{name}]: {problem}")

    def _finish(self) -> list[Event]:
        for stream in self.streams.values():
            stream.diagnoser.flush()
        return self.output.take_events()

    def _decode(
        self, messages: Sequence[Incoming], now: Now
    ) -> list[tuple[_Route, Incoming, list[Run]]]:
        routes, max_bytes, size = self._routes, self.config.limits.payload_bytes, 0
        decoded, wall_s = [], now.wall_s
        for message in messages:
            if message.retain:  # a copy of unknown age
                self.output.repeats += 1
                continue
            size += (length := len(message.payload))
            for route in routes.get(message.topic) or self._route(message):
                stream, source, name, channel = route
                try:
                    if length > max_bytes:
                        raise Refusal(f"the message is larger than {max_bytes} bytes")
                    if not (runs := source.decoder.decode(message.payload, channel, wall_s)):
                        stream.note_fault(name, source, None, now)
                        continue
                    if runs[0].count > stream.max_run_samples:
                        raise Refusal(f"the message has more than {stream.max_run_samples} samples")
                    decoded.append((route, message, runs))
                except Refusal as refusal:
                    self._refuse(stream, source, name, str(refusal), now)
                except Exception as error:
                    self._reject(stream.name, name, internal_error(error))
        self._unaudited_bytes += size
        return decoded

    def _route(self, message: Incoming) -> list[_Route]:
        if len(message.topic) > MAX_TOPIC_BYTES:
            self._reject(None, None, f"the topic is longer than {MAX_TOPIC_BYTES} bytes")
            return []
        topic, routes = message.topic.decode(errors="replace"), []
        for stream in self.streams.values():
            for source in stream.sources:
                if (parts := source.pattern.match(topic)) is not None:
                    name = parts.get("device", ONLY_WEARER)
                    name = source.wearers.get(name, name)
                    routes.append((stream, source, name, parts.get("channel")))
        if len(self._routes) >= _MAX_REMEMBERED_ROUTES:
            self._routes.clear()
        if routes:
            self._routes[message.topic] = routes
        else:
            self.output.unrouted += 1
        return routes

    def _admit(self, stream: Stream, name: str, now: Now) -> Wearer:
        if not 0 < len(name) <= MAX_DEVICE_ID_LENGTH:
            raise Refusal(f"a device's id must have 1 to {MAX_DEVICE_ID_LENGTH} characters")
        limit = self.config.limits.devices
        while self.wearer_count >= limit:
            if not self._expendable:
                raise Refusal(f"the gateway already serves its limit of {limit} devices")
            other, its_stream = self._expendable.popitem(last=False)
            if its_stream.can_spare(other, now) and its_stream.wearers.get(other.name) is other:
                its_stream.forget(other, now)
        wearer = stream.admit(name, self.people, now)
        self._expendable[wearer] = stream
        if len(self._expendable) > limit:
            self._expendable.popitem(last=False)
        return wearer

    def _bound_memory(self, now: Now) -> None:
        self._unaudited_bytes = 0
        sizes = [(wearer.size_bytes, stream, wearer) for stream, wearer in self.wearers()]
        excess = sum(size for size, _, _ in sizes) - self.config.limits.buffers_mb * 2**20
        for size, stream, wearer in sorted(sizes, key=lambda entry: -entry[0]):
            most_bytes = _WEARER_BUFFER_BYTES + _SPARE_WINDOWS * 4 * math.prod(stream.card.shape)
            if (size and excess > 0) or size > most_bytes:
                stream.shed(wearer, "shed: samples piled up that no window could use", now)
                excess -= size

    def _refuse(self, stream: Stream, source: Source, name: str, reason: str, now: Now) -> None:
        self._reject(stream.name, name, reason)
        stream.note_fault(name, source, reason, now)

    def _reject(self, stream: str | None, wearer: str | None, reason: str) -> None:
        self.output.rejected += 1
        shown = wearer and wearer[:MAX_DEVICE_ID_LENGTH]
        self.output.events.append(Rejection(stream, shown, reason))

    def _survive(self, stream: Stream, name: str, error: Exception, now: Now) -> None:
        """Our own bug costs one wearer its samples."""
        self._reject(stream.name, name, internal_error(error))
        if wearer := stream.wearers.get(name):
            stream.shed(wearer, "shed: samples after an internal error", now)
