"""One model and its wearers: who they are, what they send, and when they fall silent."""

import math
from collections.abc import Iterable
from zlib import crc32

from vitalgate_edge.config import Config
from vitalgate_edge.core.diagnosing import Diagnoser, NoInput
from vitalgate_edge.core.events import Admitted, Forgotten, Now, Output, Rejection
from vitalgate_edge.core.feeds import RecordFeed
from vitalgate_edge.core.intake import Intake, whole_ms
from vitalgate_edge.core.wearer import Wearer
from vitalgate_edge.errors import UserError
from vitalgate_edge.messages import Incoming
from vitalgate_edge.model import Model
from vitalgate_edge.model.card import Quantity
from vitalgate_edge.model.decision import Status
from vitalgate_edge.payloads.sources import Source, sources_for
from vitalgate_edge.payloads.stamps import resolve_repeated_hour
from vitalgate_edge.signal.runs import Run
from vitalgate_edge.signal.uptime import BootClock

# Hours of windows, and still only seconds of work.
MAX_ANSWERS_PER_MESSAGE = 20_000
# A silent wearer's samples are patient data, and wait no longer than this for their sequel.
KEEP_SAMPLES_S = 600.0
_KEEP_SAMPLES_OFFLINE_S = 6 * 3600.0
_EPISODE_HOLDS_PLACE_S = 3600.0


class Stream:
    def __init__(self, name: str, config: Config, model: Model, output: Output) -> None:
        self.name, self.config, self.model = name, config.streams[name], model
        self._output, self._window = output, model.card.window
        try:
            self.sources = sources_for(self.config, model.card.inputs, self._window)
            self.diagnoser = Diagnoser(config.gateway.name, name, self.config, model, output)
        except UserError as error:
            raise UserError(f"in [streams.{name}]: {error}") from None
        self.tracks = [track for source in self.sources for track in source.decoder.tracks]
        self.intake = Intake(name, config, model.card, self.tracks, self.diagnoser, output)
        self.wearers: dict[str, Wearer] = {}
        self.is_catching_up = False
        """Messages that the broker kept for us may be of any age."""
        self._waiting = self.intake.waiting
        self._quiet_until_s = -math.inf
        """No wearer can fall silent before this."""
        window, self.silence_s = self._window, self.diagnoser.cadence.silence_s
        self._patience_s = 3 * max(window.length_s, window.hop_s) if window else 0
        self.max_run_samples = MAX_ANSWERS_PER_MESSAGE * (window.hop if window else 1)

    @property
    def layout(self) -> str:
        """The shape of the samples that its wearers hold."""
        return self.layout_with(self.tracks)

    def layout_with(self, tracks: list[tuple[tuple[int, ...], float | None]]) -> str:
        names = [column.name for column in self.model.card.inputs]
        return repr((names, self._window and self._window.events, tracks, len(self.sources)))

    @property
    def alarm_classes(self) -> tuple[str, ...]:
        return self.diagnoser.alarm_classes

    @property
    def quantity(self) -> Quantity | None:
        return self.diagnoser.quantity

    def adopt(self, layout: str, wearers: Iterable[Wearer]) -> None:
        """Carry on with another stream's wearers, and with their samples if those still fit."""
        fits = layout == self.layout
        for wearer in wearers:
            if not fits:
                wearer.windows, wearer.records = self.intake.new_feed(), RecordFeed()
                wearer.heard_s = [wearer.last_heard_s] * len(self.sources)
                wearer.boot_clocks, wearer.past = {}, None
            for feed in (wearer.windows, wearer.past and wearer.past.windows):
                if feed:
                    feed.respecify(self.intake.specs)
            self.wearers[wearer.name] = wearer
            self._waiting[wearer] = None

    def admit(self, name: str, now: Now) -> Wearer:
        heard_s = [now.steady_s] * len(self.sources)
        wearer = Wearer(name, now.wall_s - now.steady_s, heard_s, now.steady_s, now.wall_s)
        wearer.windows = self.intake.new_feed()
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
        self.intake.record_new(wearer, wearer.windows, now)
        self.intake.close_past(wearer, now)
        self.diagnoser.abandon(wearer, wearer.episode)
        del self.wearers[wearer.name]
        self._waiting.pop(wearer, None)
        self._output.events.append(Forgotten(self.name, wearer.name))

    def take(
        self,
        wearer: Wearer,
        source: Source,
        runs: list[Run],
        message: Incoming,
        now: Now,
        part: int = 0,
    ) -> None:
        """Take the runs that one message holds for one device, which is its `part`-th."""
        if source.zone and runs[0].time_s:
            resolve_repeated_hour(runs, source.zone, wearer.recent.newest_s, now.wall_s)
        time_s = runs[0].time_s
        # A redelivery has the same packet id, which is all that marks a message without a time.
        sender = crc32(message.topic, seed := source.index << 26 ^ part << 16)
        origin = sender if time_s else crc32(message.topic, seed ^ message.mid)
        is_repeat = wearer.recent.is_repeat(crc32(message.payload, origin), time_s, message.dup)
        if is_repeat and not message.dup and wearer.windows:
            is_repeat = not wearer.windows.shares_stamps(runs[0])
        # A record that its device sends again is answered again, since it may be asking.
        if is_repeat and (message.dup or self._window or len(self.tracks) > 1):
            self._output.repeats += 1
            return
        wearer.on_our_clock = time_s is None
        if source.decoder.counts_from_boot and not self._leave_boot_clock(
            wearer, source, runs, now
        ):
            is_present = True
        elif self._window:
            is_present = self.intake.take_samples(wearer, runs, sender, now)
        elif time_s is None and message.mid and self.is_catching_up and len(self.tracks) > 1:
            self.intake.take_undated_values(wearer, runs, now)
            is_present = True
        else:
            # A QoS 1 backlog without times would look like a flood, so it is never limited.
            is_limited = not (message.mid and wearer.on_our_clock)
            is_present = self.intake.take_records(wearer, runs, now, is_limited, is_repeat)
        if is_present:
            wearer.heard_s[source.index] = now.steady_s
            if wearer.past:
                wearer.past.in_step = 0

    def settle(self, wearer: Wearer, now: Now) -> None:
        """Stop waiting for a wearer's messages that are overdue."""
        is_waiting = bool(wearer.boot_clocks) and self._release_backlog(wearer, now)
        if not (self.intake.settle(wearer, now) or is_waiting):
            del self._waiting[wearer]

    def notice_silence(self, now: Now) -> None:
        """A wearer that is heard, but never gives enough for an answer, has no data either."""
        if now.steady_s < self._quiet_until_s:
            return
        self._quiet_until_s = now.steady_s + self.silence_s
        for wearer in list(self.wearers.values()):
            due_s = min(*wearer.heard_s, wearer.answered_s + self._patience_s) + self.silence_s
            if wearer.silent:
                self._let_go(wearer, now)
            elif due_s > now.steady_s:
                self._quiet_until_s = min(self._quiet_until_s, due_s)
            else:
                x = NoInput(Status.NO_DATA, self._why_no_data(wearer, now))
                self.intake.diagnose(wearer, whole_ms(wearer.last_s + self.silence_s), x, now)
                wearer.silent = True

    def drop_old_samples(self, now: Now) -> None:
        """For while we cannot listen, when a sequel may still wait at the broker."""
        for wearer in self.wearers.values():
            if (
                now.steady_s - wearer.last_heard_s > _KEEP_SAMPLES_OFFLINE_S
                and wearer.holds_samples
            ):
                self.intake.drop_samples(wearer, now)

    def shed(self, wearer: Wearer, reason: str, now: Now) -> None:
        """Give up a wearer's samples; it gets a `poor_signal` and starts afresh."""
        if wearer.windows:
            x = NoInput(Status.POOR_SIGNAL, reason)
            self.intake.diagnose(wearer, whole_ms(wearer.last_s), x, now)
        self.intake.drop_samples(wearer, now)
        wearer.boot_clocks = {}
        self._output.shed += 1
        self._output.events.append(Rejection(self.name, wearer.name, reason))

    def _why_no_data(self, wearer: Wearer, now: Now) -> str:
        silent = [
            s for s in self.sources if wearer.heard_s[s.index] + self.silence_s <= now.steady_s
        ]
        if wearer.past:
            return "only data from the past comes; check the device's clock"
        if not silent:
            whole = "window" if self._window else "record"
            return f"messages come, but make no whole {whole}; check their times and channels"
        name = self.model.card.inputs[silent[0].decoder.tracks[0][0][0]].name
        what = f"no {name}" if len(silent) < len(self.sources) else "nothing"
        return f"{what} has come for {self.silence_s:.3g} s; check the sensor and its link"

    def _let_go(self, wearer: Wearer, now: Now) -> None:
        """As a silence goes on, give up the wearer's samples, then its episode, and then all."""
        quiet_s = now.steady_s - wearer.last_heard_s
        if wearer.past:
            return
        if quiet_s > self.config.forget_after_s:
            self.forget(wearer, now)
        elif not wearer.episode.outlasts(self.diagnoser.cadence, quiet_s):
            self.diagnoser.abandon(wearer, wearer.episode)
        if quiet_s > max(KEEP_SAMPLES_S, 2 * self.silence_s) and wearer.holds_samples:
            self.intake.drop_samples(wearer, now)

    def _leave_boot_clock(self, wearer: Wearer, source: Source, runs: list[Run], now: Now) -> bool:
        """Move the runs from the wearer's uptime to Unix time. False means that they are held."""
        feed, anchor_s = wearer.windows, runs[0].anchor_s
        uptime_s = 0.0
        for run in runs:
            period_s = feed.windower.tracks[run.track].clock.period_s if feed else 0
            uptime_s = max(uptime_s, run.end_s(period_s))
        seen_s = anchor_s or wearer.time_s(now)
        wearer.on_our_clock = anchor_s is None
        if (clock := wearer.boot_clocks.get(source.index)) is None:
            clock = wearer.boot_clocks[source.index] = BootClock.starting(uptime_s, seen_s)
        if clock.take(runs, uptime_s, seen_s, is_anchored=anchor_s is not None):
            return True
        self._waiting[wearer] = None
        self._release_backlog(wearer, now)
        return False

    def _release_backlog(self, wearer: Wearer, now: Now) -> bool:
        """Take what boot clocks held until its time was known. True if some is still held."""
        for clock in wearer.boot_clocks.values():
            if not clock.held:
                continue
            messages, back_s = clock.release(wearer.time_s(now))
            if back_s and wearer.last_s > messages[0][0].end_s(0) and wearer.diagnoses:
                self.intake.drop_samples(wearer, now)  # the present was timed by the old tie
                wearer.newest_s = -math.inf
            for runs in messages:
                sender = (wearer.windows and wearer.windows.senders[runs[0].track]) or 0
                if self._window:
                    self.intake.take_samples(wearer, runs, sender, now)
                else:
                    self.intake.take_records(wearer, runs, now, is_limited=False, is_repeat=False)
        return any(clock.held for clock in wearer.boot_clocks.values())
