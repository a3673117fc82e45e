"""One model and its wearers: takes decoded messages, and runs the model when there is enough."""

import math
from collections.abc import Iterable
from zlib import crc32

from vitalgate_edge.config import Config
from vitalgate_edge.core.diagnosing import Case, Diagnoser
from vitalgate_edge.core.events import Admitted, Forgotten, Now, Output, Rejection
from vitalgate_edge.core.feeds import RecordFeed, WindowFeed, split_records
from vitalgate_edge.core.wearer import Wearer
from vitalgate_edge.errors import UserError
from vitalgate_edge.messages import Incoming
from vitalgate_edge.model import Model
from vitalgate_edge.model.decision import Status
from vitalgate_edge.payloads.sources import Source, sources_for
from vitalgate_edge.signal.clocks import BootClock
from vitalgate_edge.signal.ordering import Sequencer
from vitalgate_edge.signal.runs import Run
from vitalgate_edge.signal.tracks import Track
from vitalgate_edge.signal.windows import Windower

SIGNAL_SILENCE_S = 10.0
RECORD_SILENCE_S = 300.0
# Hours of windows, and still only seconds of work.
MAX_ANSWERS_PER_MESSAGE = 20_000
_EPISODE_HOLDS_PLACE_S = 3600.0
# Clocks like round numbers, so no step of an id's time should begin at one.
_ODD_FRACTION = 0.3137


class Stream:
    def __init__(self, name: str, config: Config, model: Model, output: Output) -> None:
        self.name, self.config, self.model = name, config.streams[name], model
        self._output = output
        self._records_per_s = config.limits.records_per_s
        self._window, self._inputs = model.card.window, model.card.inputs
        try:
            self.sources = sources_for(self.config, self._inputs)
            self.diagnoser = Diagnoser(config.gateway.name, name, self.config, model, output)
        except UserError as error:
            raise UserError(f"in [streams.{name}]: {error}") from None
        self.tracks = [track for source in self.sources for track in source.decoder.tracks]
        self._input_of_track = [channels[0] for channels, _ in self.tracks]
        self.wearers: dict[str, Wearer] = {}
        self._waiting: set[Wearer] = set()
        """Wearers that hold messages which came out of order."""
        self._quiet_until_s = -math.inf
        """No wearer can fall silent before this."""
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
    def layout(self) -> str:
        """The shape of the samples that its wearers hold."""
        names = [column.name for column in self._inputs]
        return repr((names, self._window and self._window.events, self.tracks, len(self.sources)))

    @property
    def alarm_classes(self) -> tuple[str, ...]:
        return self.diagnoser.alarm_classes

    def adopt(self, layout: str, wearers: Iterable[Wearer]) -> None:
        """Carry on with another stream's wearers, and with their samples if those still fit."""
        fits = layout == self.layout
        for wearer in wearers:
            if not fits:
                wearer.windows, wearer.records = self._new_feed(), RecordFeed()
                wearer.heard_s = [wearer.last_heard_s] * len(self.sources)
                wearer.boot_clocks = {}
            if wearer.windows:
                wearer.windows.windower.wake_s = -math.inf
                for track, fresh in zip(
                    wearer.windows.windower.tracks, self._new_tracks(), strict=True
                ):
                    track.jitter_s = max(track.jitter_s, fresh.jitter_s)
                    track.interval = fresh.interval
                self._waiting.add(wearer)
            self.wearers[wearer.name] = wearer

    def admit(self, name: str, now: Now) -> Wearer:
        heard_s = [now.steady_s] * len(self.sources)
        wearer = Wearer(name, now.wall_s - now.steady_s, heard_s, now.steady_s, now.wall_s)
        wearer.windows = self._new_feed()
        self.wearers[name] = wearer
        self._output.events.append(Admitted(self.name, name))
        return wearer

    def can_spare(self, wearer: Wearer, now: Now) -> bool:
        """Whether a wearer may give its place to a new one."""
        quiet_s = now.steady_s - wearer.last_heard_s
        if wearer.episode.since_s is not None:
            return quiet_s >= max(self.silence_s, _EPISODE_HOLDS_PLACE_S)
        return len(wearer.recent.checksums) < 2 or quiet_s >= self.silence_s

    def forget(self, wearer: Wearer, now: Now) -> None:
        if wearer.answered_s == now.steady_s:  # its last case may still be waiting
            self.diagnoser.flush()
        if (since_s := wearer.episode.since_s) is not None:
            cause = self.diagnoser.show_no_data(wearer, round(now.wall_s, 3))
            self.diagnoser.announce(wearer, "abandoned", cause, since_s)
        del self.wearers[wearer.name]
        self._waiting.discard(wearer)
        self._output.events.append(Forgotten(self.name, wearer.name))

    def take(
        self, wearer: Wearer, source: Source, runs: list[Run], message: Incoming, now: Now
    ) -> None:
        """Take the runs that one message holds for one wearer."""
        arrival_s, time_s = now.steady_s + wearer.clock_offset_s, runs[0].time_s
        # A redelivery has the same packet id, which is all that marks a message without a time.
        checksum = crc32(message.payload, crc32(message.topic, 0 if time_s else message.mid))
        is_repeat = wearer.recent.is_repeat(checksum, time_s, message.dup)
        # A record that its device sends again is answered again, since it may be asking.
        if is_repeat and (message.dup or self._window or len(self.tracks) > 1):
            self._output.repeats += 1
            return
        wearer.on_our_clock = time_s is None
        if source.decoder.counts_from_boot:
            self._leave_boot_clock(wearer, source, runs, arrival_s)
        wearer.heard_s[source.index] = now.steady_s
        if (feed := wearer.windows) and (window := self._window):
            worth_cutting = False
            for run in runs:
                worth_cutting |= feed.add(window, run, arrival_s)
            if worth_cutting:
                self._cut(wearer, now)
        else:
            self._take_records(wearer, runs, bool(message.mid), is_repeat, now)

    def settle(self, now: Now) -> None:
        """Stop waiting for messages that are overdue."""
        for wearer in list(self._waiting):
            self._cut(wearer, now)
            if not (wearer.windows and wearer.windows.is_waiting):
                self._waiting.discard(wearer)

    def notice_silence(self, now: Now) -> None:
        """A wearer that is heard, but never gives enough for an answer, has no data either."""
        if now.steady_s < self._quiet_until_s:
            return
        self._quiet_until_s = now.steady_s + self.silence_s
        for wearer in list(self.wearers.values()):
            due_s = min(*wearer.heard_s, wearer.answered_s + self._patience_s) + self.silence_s
            if wearer.silent:
                if now.steady_s - wearer.last_heard_s > self.config.forget_after_s:
                    self.forget(wearer, now)
            elif due_s > now.steady_s:
                self._quiet_until_s = min(self._quiet_until_s, due_s)
            else:
                self._diagnose(
                    wearer, whole_ms(wearer.last_s + self.silence_s), Status.NO_DATA, now
                )
                wearer.silent = True

    def shed(self, wearer: Wearer, reason: str, now: Now) -> None:
        """Give up a wearer's samples; it gets a `poor_signal` and starts afresh."""
        if wearer.windows and self._window:
            wearer.windows.clear(self._window, wearer.last_s)
            self._cut(wearer, now)
        self._output.shed += 1
        self._output.events.append(Rejection(self.name, wearer.name, reason))

    def _take_records(
        self, wearer: Wearer, runs: list[Run], is_qos_1: bool, is_repeat: bool, now: Now
    ) -> None:
        arrival_s = now.steady_s + wearer.clock_offset_s
        if len(self.tracks) > 1:
            records = list(wearer.records.join(runs, self._input_of_track, arrival_s))
        else:
            records = split_records(runs[0], arrival_s)
        # A QoS 1 backlog without times would look like a flood, so it is never limited.
        unlimited = is_qos_1 and wearer.on_our_clock
        for place, (time_s, x) in enumerate(records):
            if unlimited or wearer.rate_limit.admits(time_s, self._records_per_s):
                self._diagnose(
                    wearer, time_s, x, now, is_repeat, place if time_s == records[0][0] else 0
                )
            else:
                self._output.shed += 1
                reason = f"shed: more than {self._records_per_s:g} records a second"
                self._output.events.append(Rejection(self.name, wearer.name, reason))

    def _cut(self, wearer: Wearer, now: Now) -> None:
        if (feed := wearer.windows) and self._window:
            for cut in feed.cuts(self._window, self._inputs, now.steady_s + wearer.clock_offset_s):
                x = Status.POOR_SIGNAL if cut.x is None else cut.x.tobytes()
                self._diagnose(wearer, whole_ms(cut.end_s), x, now)
            if strays := feed.take_strays():
                self._output.rejected += strays
                reason = "a message came too late, or its time does not fit those around it"
                self._output.events += [Rejection(self.name, wearer.name, reason)] * strays
            if feed.is_waiting:
                self._waiting.add(wearer)

    def _diagnose(
        self,
        wearer: Wearer,
        time_s: float,
        x: bytes | Status,
        now: Now,
        is_repeat: bool = False,
        place: int = 0,
    ) -> None:
        if wearer.silent:
            wearer.silent, self._quiet_until_s = False, -math.inf
        wearer.answered_s, wearer.answered_for_s = now.steady_s, time_s
        identity = f"{math.floor(time_s / self._id_step_s + _ODD_FRACTION)}.{place}"
        if wearer.on_our_clock:
            wearer.unstamped += 1
            identity += f"#{wearer.unstamped}"
            time_s = round(time_s - wearer.clock_offset_s + now.wall_s - now.steady_s, 3)
        self.diagnoser.queue(Case(wearer, time_s, x, identity, is_repeat))

    def _leave_boot_clock(
        self, wearer: Wearer, source: Source, runs: list[Run], arrival_s: float
    ) -> None:
        """Move the runs from the wearer's uptime to Unix time."""
        feed, anchor_s = wearer.windows, runs[0].anchor_s
        uptime_s = max(
            run.end_s(feed.windower.tracks[run.track].period_s if feed else 0) for run in runs
        )
        seen_s, wearer.on_our_clock = anchor_s or arrival_s, anchor_s is None
        clock = wearer.boot_clocks.setdefault(source.index, BootClock.starting(uptime_s, seen_s))
        clock.observe(uptime_s, seen_s)
        for run in runs:
            clock.shift(run)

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
