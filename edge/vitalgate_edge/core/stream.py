"""One model and its wearers: takes decoded messages, and asks the model when there is enough."""

import math
from zlib import crc32

from msgspec import Struct

from vitalgate_edge.config import Config
from vitalgate_edge.core.diagnosing import Answerer, Output, Question, Rejection
from vitalgate_edge.core.feeds import RecordFeed, WindowFeed, split_records
from vitalgate_edge.core.wearer import Device
from vitalgate_edge.errors import UserError
from vitalgate_edge.incoming import Incoming
from vitalgate_edge.model import Model
from vitalgate_edge.model.decision import Status
from vitalgate_edge.payloads.sources import Source, sources_for
from vitalgate_edge.signal.clocks import BootClock, Now
from vitalgate_edge.signal.ordering import Sequencer
from vitalgate_edge.signal.runs import Run
from vitalgate_edge.signal.tracks import Track
from vitalgate_edge.signal.windows import Windower
from vitalgate_edge.topics import output_topic

SIGNAL_SILENCE_S = 10.0
RECORD_SILENCE_S = 300.0
# Hours of windows, and still only seconds of work.
MAX_ANSWERS_PER_MESSAGE = 20_000
_EPISODE_HOLDS_PLACE_S = 3600.0
# Clocks like round numbers, so no step of an id's time should begin at one.
_ODD_FRACTION = 0.3137


class Wearers(Struct):
    """A stream's devices, and the shape of the samples that they hold."""

    layout: str
    devices: dict[str, Device]


class Stream:
    def __init__(self, name: str, config: Config, model: Model, output: Output) -> None:
        self.name, self.config, self.model = name, config.streams[name], model
        self._gateway, self._output = config.gateway.name, output
        self._records_per_s = config.limits.records_per_s
        self._window, self._inputs = model.card.window, model.card.inputs
        try:
            self.sources = sources_for(self.config, self._inputs)
            self.answerer = Answerer(self._gateway, name, self.config, model, output)
        except UserError as error:
            raise UserError(f"in [streams.{name}]: {error}") from None
        self.tracks = [track for source in self.sources for track in source.decoder.tracks]
        self._input_of_track = [channels[0] for channels, _ in self.tracks]
        self.devices: dict[str, Device] = {}
        self._waiting: set[Device] = set()
        """Devices that hold messages which came out of order."""
        self._quiet_until_s = -math.inf
        """No device can fall silent before this."""
        silence_s, self._patience_s, self._id_step_s = RECORD_SILENCE_S, 0.0, 1e-6
        if window := self._window:
            hop_s = window.hop / window.rate_hz
            silence_s = max(SIGNAL_SILENCE_S, 1.5 * hop_s)
            self._patience_s = 3 * max(window.samples / window.rate_hz, hop_s)
            # A window's time is worked out from rounded stamps, so its id goes by a coarser one.
            self._id_step_s = min(hop_s / 4, 1)
        self.silence_s = self.config.silence_s or silence_s
        self.max_run_samples = MAX_ANSWERS_PER_MESSAGE * (window.hop if window else 1)

    @property
    def wearers(self) -> Wearers:
        names = [column.name for column in self._inputs]
        kind = self._window and self._window.events
        return Wearers(repr((names, kind, self.tracks, len(self.sources))), self.devices)

    def adopt(self, wearers: Wearers) -> None:
        """Carry on with another stream's devices, and with their samples if those still fit."""
        fits = wearers.layout == self.wearers.layout
        for device in wearers.devices.values():
            if not fits:
                device.windows, device.records = self._new_feed(), RecordFeed()
                device.heard_s = [max(device.heard_s)] * len(self.sources)
                device.boot_clocks = {}
            if device.windows:
                device.windows.windower.wake_s = -math.inf
                for track, fresh in zip(
                    device.windows.windower.tracks, self._new_tracks(), strict=True
                ):
                    track.jitter_s = max(track.jitter_s, fresh.jitter_s)
                    track.interval = fresh.interval
                self._waiting.add(device)
            self._enrol(device)

    def admit(self, name: str, now: Now) -> Device:
        heard_s = [now.steady_s] * len(self.sources)
        device = Device(name, now.wall_s - now.steady_s, heard_s, now.steady_s, now.wall_s)
        device.windows = self._new_feed()
        device.is_retained = (self.name, name) in self._output.states  # one not yet cleared
        self._enrol(device)
        self._output.roster_changed = True
        return device

    def can_spare(self, device: Device, now: Now) -> bool:
        """Whether a device may give its place to a new one."""
        quiet_s = now.steady_s - max(device.heard_s)
        if device.episode.since_s is not None:
            return quiet_s >= max(self.silence_s, _EPISODE_HOLDS_PLACE_S)
        return len(device.recent.checksums) < 2 or quiet_s >= self.silence_s

    def forget(self, device: Device, now: Now) -> None:
        if device.answered_s == now.steady_s:  # its last question may still be waiting
            self.answerer.answer()
        if (since_s := device.episode.since_s) is not None:
            cause = self.answerer.show_no_data(device, round(now.wall_s, 3))
            self.answerer.announce(device, "abandoned", cause, since_s)
        del self.devices[device.name]
        self._waiting.discard(device)
        if device.is_retained:
            self._output.states[self.name, device.name] = None
        else:
            self._output.states.pop((self.name, device.name), None)
        self._output.roster_changed = True

    def take(
        self, device: Device, source: Source, runs: list[Run], message: Incoming, now: Now
    ) -> None:
        """Take the runs that one message holds for one device."""
        arrival_s, time_s = now.steady_s + device.clock_offset_s, runs[0].time_s
        # A redelivery has the same packet id, which is all that marks a message without a time.
        checksum = crc32(message.payload, crc32(message.topic, 0 if time_s else message.mid))
        is_repeat = device.recent.is_repeat(checksum, time_s, message.dup)
        # A record that its device sends again is answered again, since it may be asking.
        if is_repeat and (message.dup or self._window or len(self.tracks) > 1):
            self._output.repeats += 1
            return
        device.on_our_clock = time_s is None
        if source.decoder.counts_from_boot:
            self._leave_boot_clock(device, source, runs, arrival_s)
        device.heard_s[source.index] = now.steady_s
        if (feed := device.windows) and (window := self._window):
            worth_cutting = False
            for run in runs:
                worth_cutting |= feed.add(window, run, arrival_s)
            if worth_cutting:
                self._cut(device, now)
        else:
            self._take_records(device, runs, bool(message.mid), is_repeat, now)

    def settle(self, now: Now) -> None:
        """Stop waiting for messages that are overdue."""
        for device in list(self._waiting):
            self._cut(device, now)
            if not (device.windows and device.windows.is_waiting):
                self._waiting.discard(device)

    def notice_silence(self, now: Now) -> None:
        """A device that is heard, but never gives enough for an answer, has no data either."""
        if now.steady_s < self._quiet_until_s:
            return
        self._quiet_until_s = now.steady_s + self.silence_s
        for device in list(self.devices.values()):
            due_s = min(*device.heard_s, device.answered_s + self._patience_s) + self.silence_s
            if device.silent:
                if now.steady_s - max(device.heard_s) > self.config.forget_after_s:
                    self.forget(device, now)
            elif due_s > now.steady_s:
                self._quiet_until_s = min(self._quiet_until_s, due_s)
            else:
                self._ask(device, whole_ms(device.last_s + self.silence_s), Status.NO_DATA, now)
                device.silent = True

    def shed(self, device: Device, reason: str, now: Now) -> None:
        """Give up a device's samples; it gets a `poor_signal` and starts afresh."""
        if device.windows and self._window:
            device.windows.clear(self._window, device.last_s)
            self._cut(device, now)
        self._output.shed += 1
        self._output.rejections.append(Rejection(self.name, device.name, reason))

    def _take_records(
        self, device: Device, runs: list[Run], is_qos_1: bool, is_repeat: bool, now: Now
    ) -> None:
        arrival_s = now.steady_s + device.clock_offset_s
        if len(self.tracks) > 1:
            records = list(device.records.join(runs, self._input_of_track, arrival_s))
        else:
            records = split_records(runs[0], arrival_s)
        # A QoS 1 backlog without times would look like a flood, so it is never limited.
        unlimited = is_qos_1 and device.on_our_clock
        for place, (time_s, x) in enumerate(records):
            if unlimited or device.rate_limit.admits(time_s, self._records_per_s):
                self._ask(
                    device, time_s, x, now, is_repeat, place if time_s == records[0][0] else 0
                )
            else:
                self._output.shed += 1
                reason = f"shed: more than {self._records_per_s:g} records a second"
                self._output.rejections.append(Rejection(self.name, device.name, reason))

    def _cut(self, device: Device, now: Now) -> None:
        if (feed := device.windows) and self._window:
            for cut in feed.cuts(self._window, self._inputs, now.steady_s + device.clock_offset_s):
                x = Status.POOR_SIGNAL if cut.x is None else cut.x.tobytes()
                self._ask(device, whole_ms(cut.end_s), x, now)
            if strays := feed.take_strays():
                self._output.rejected += strays
                reason = "a message came too late, or its time does not fit those around it"
                self._output.rejections += [Rejection(self.name, device.name, reason)] * strays
            if feed.is_waiting:
                self._waiting.add(device)

    def _ask(
        self,
        device: Device,
        time_s: float,
        x: bytes | Status,
        now: Now,
        is_repeat: bool = False,
        place: int = 0,
    ) -> None:
        if device.silent:
            device.silent, self._quiet_until_s = False, -math.inf
        device.answered_s, device.answered_for_s = now.steady_s, time_s
        identity = f"{math.floor(time_s / self._id_step_s + _ODD_FRACTION)}.{place}"
        if device.on_our_clock:
            device.unstamped += 1
            identity += f"#{device.unstamped}"
            time_s = round(time_s - device.clock_offset_s + now.wall_s - now.steady_s, 3)
        self.answerer.ask(Question(device, time_s, x, identity, is_repeat))

    def _leave_boot_clock(
        self, device: Device, source: Source, runs: list[Run], arrival_s: float
    ) -> None:
        """Move the runs from the device's uptime to Unix time."""
        feed, anchor_s = device.windows, runs[0].anchor_s
        uptime_s = max(
            run.end_s(feed.windower.tracks[run.track].period_s if feed else 0) for run in runs
        )
        seen_s, device.on_our_clock = anchor_s or arrival_s, anchor_s is None
        clock = device.boot_clocks.setdefault(source.index, BootClock.starting(uptime_s, seen_s))
        clock.observe(uptime_s, seen_s)
        for run in runs:
            clock.shift(run)

    def _enrol(self, device: Device) -> None:
        device.topic = output_topic(self._gateway, "diagnosis", self.name, device.name).encode()
        self.devices[device.name] = device

    def _new_tracks(self) -> list[Track]:
        window, jitter_s = self._window, self.config.max_jitter_s
        assert window
        return [Track.of(window, self._inputs, *track, jitter_s) for track in self.tracks]

    def _new_feed(self) -> WindowFeed | None:
        if self._window is None:
            return None
        return WindowFeed(Windower.of(self._new_tracks()), [Sequencer() for _ in self.tracks])


def whole_ms(time_s: float) -> float:
    """Sums of the same steps may differ by a rounding error, so half a millisecond is no tie."""
    return math.floor(time_s * 1000 + 0.503) / 1000
