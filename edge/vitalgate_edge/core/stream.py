"""One kind of input and its wearers: who they are, what they send, and how long they are kept."""

import dataclasses
import math
from collections.abc import Iterable
from zlib import crc32

from msgspec.structs import replace

from vitalgate_edge.config import Config, StreamConfig
from vitalgate_edge.config.alarms import changes_for
from vitalgate_edge.core.answering import Outcome
from vitalgate_edge.core.channels import card_of_channels
from vitalgate_edge.core.diagnosing import Diagnoser
from vitalgate_edge.core.events import Admitted, Forgotten, Now, Output, Rejection
from vitalgate_edge.core.feeds import KEEP_SAMPLES_S, RecordFeed
from vitalgate_edge.core.intake import Intake, Tracks, whole_ms
from vitalgate_edge.core.people import People
from vitalgate_edge.core.record_intake import RecordIntake
from vitalgate_edge.core.silence import Silence
from vitalgate_edge.core.wearer import Arrivals, Lane, Wearer
from vitalgate_edge.core.window_intake import WindowIntake
from vitalgate_edge.errors import UserError
from vitalgate_edge.messages import Incoming
from vitalgate_edge.model import Model
from vitalgate_edge.model.decision import Status
from vitalgate_edge.model.rulebook import Rulebook
from vitalgate_edge.model.rules import NO_SIGNAL
from vitalgate_edge.model.watch import LONE_AFTER_S
from vitalgate_edge.payloads.sources import Source, sources_for
from vitalgate_edge.payloads.stamps import resolve_repeated_hour
from vitalgate_edge.signal.runs import Run
from vitalgate_edge.signal.uptime import BootClock

# Hours of windows, and still only seconds of work.
MAX_ANSWERS_PER_MESSAGE = 20_000
_KEEP_SAMPLES_OFFLINE_S = 6 * 3600.0
_EPISODE_HOLDS_PLACE_S = 3600.0
# A stream's wearers share this many checksums, and hold this many samples as they are.
_SHARED_CHECKSUMS, _UNSQUEEZED_SAMPLES = 2**20, 2**20
_TRIM_EVERY_S = 60.0


class Stream:
    def __init__(self, name: str, config: Config, model: Model | None, output: Output) -> None:
        self.name, self.config, self.model = name, (own := config.streams[name]), model
        self._output, self.digest = output, model.digest if model else ""
        try:
            judged = _with_limits(model, own)
            self.card = card = judged.card if judged else card_of_channels(own)
            needs_all = bool(model or card.window)
            mapping = own if needs_all or own.optional is not None else replace(own, optional=True)
            self.sources = sources_for(mapping, card.inputs, card.window)
            changes = changes_for(name, config.alarms)
            self.book = Rulebook(card, changes, own.alarm, own.episode, own.silence_s)
        except UserError as error:
            raise UserError(f"in [streams.{name}]: {error}") from None
        self.tracks = [track for source in self.sources for track in source.decoder.tracks]
        is_watched = bool(model or any(rule.measure for rule in self.book.rules.values()))
        only_records = not is_watched and bool(own.record or card.window)
        self.diagnoser = Diagnoser(
            config.gateway.name, name, card, judged, self.book, only_records, output
        )
        kind = WindowIntake if card.window else RecordIntake
        self.intake: Intake = kind(name, config, card, self.tracks, self.diagnoser, output)
        self._first_inputs = [card.inputs[s.decoder.tracks[0][0][0]].name for s in self.sources]
        self.silence = Silence(own, card, self._first_inputs, self.intake, self.diagnoser)
        self.wearers: dict[str, Wearer] = {}
        self.silence_s = self.book.cadence.silence_s
        self.max_run_samples = MAX_ANSWERS_PER_MESSAGE * (card.window.hop if card.window else 1)
        self._waiting = self.intake.waiting
        self.quiet_until_s = -math.inf
        """No wearer can fall silent before this."""
        self._trimmed_s = math.inf

    @property
    def layout(self) -> str:
        """The shape of the samples that its wearers hold."""
        return self.layout_with(self.tracks)

    def layout_with(self, tracks: Tracks) -> str:
        names, window = [column.name for column in self.card.inputs], self.card.window
        return repr((names, window and window.events, tracks, len(self.sources)))

    def follow(self, people: People) -> None:
        self.silence.admitted = set(people.admitted)
        self.diagnoser.personal_books = {
            person.id: self.book.with_limits(person.limits)
            for person in people.admitted.values()
            if person.limits
        }

    def adopt(self, layout: str, wearers: Iterable[Wearer]) -> None:
        """Carry on with another stream's wearers, and with their samples if those still fit."""
        fits = layout == self.layout
        for wearer in wearers:
            if not fits:
                wearer.present.windows, wearer.present.records = (
                    self.intake.new_feed(),
                    RecordFeed(),
                )
                heard_s = wearer.last_heard_s
                wearer.arrivals = [Arrivals(heard_s, heard_s) for _ in self.sources]
                if wearer.past:
                    self.diagnoser.abandon(wearer, wearer.past, wearer.past.watch.episodes)
                wearer.boot_clocks, wearer.past, wearer.awaiting = {}, None, None
            for feed in wearer.feeds:
                feed.respecify(self.intake.specs)
            for lane in filter(None, (wearer.present, wearer.past)):
                self.diagnoser.abandon(wearer, lane, lane.watch.episodes.keys() - self.book.rules)
            self.wearers[wearer.name] = wearer
            self._waiting[wearer] = None
            self._make_room(wearer)

    def new_wearer(self, name: str, people: People, now: Now) -> Wearer:
        wearer = Wearer(
            name,
            people.owner_of(name),
            now.wall_s - now.steady_s,
            [Arrivals(now.steady_s, now.steady_s) for _ in self.sources],
            now.steady_s,
            now.wall_s,
            Lane(self.intake.new_feed()),
            now.steady_s,
            handover=people.handover_of(name),
        )
        if wearer.handover:
            wearer.newest_s, wearer.clock.lag_s = wearer.handover.time_s, wearer.handover.lag_s
        return wearer

    def admit(self, name: str, people: People, now: Now) -> Wearer:
        wearer = self.wearers[name] = self.new_wearer(name, people, now)
        self._output.events.append(Admitted(self.name, name))
        self._make_room(wearer)
        return wearer

    def expect(self, before: Wearer, people: People, now: Now) -> None:
        """A device that changes hands is still due at its pace, with the vital signs it gave."""
        paces_s = [self.silence.pace_s(before, arrivals) for arrivals in before.arrivals]
        if not (rule := self.book.no_signal) or None in paces_s:
            return
        wearer, watch = self.admit(before.name, people, now), before.present.watch
        for arrivals, pace_s in zip(wearer.arrivals, paces_s, strict=True):
            arrivals.assume(pace_s or 0)
        for name in self.book.vital_readings:
            pace = watch.paces.get(name)
            if pace and pace.usual_s < LONE_AFTER_S and watch.seen_s - pace.last_s < rule.for_s:
                time_s = now.wall_s - before.lag_s(now)
                wearer.present.watch.paces[name] = dataclasses.replace(pace, last_s=time_s)

    def can_spare(self, wearer: Wearer, now: Now) -> bool:
        """Whether a wearer may give its place to a new one."""
        quiet_s = now.steady_s - wearer.last_heard_s
        if wearer.episode_since_s is not None:
            return quiet_s >= max(self.silence_s, _EPISODE_HOLDS_PLACE_S)
        return len(wearer.recent.checksums) < 2 or quiet_s >= self.silence_s

    def forget(self, wearer: Wearer, now: Now) -> None:
        if wearer.last_heard_s == now.steady_s:  # its last case may still be waiting
            self.diagnoser.flush()
        self.intake.record_new(wearer, wearer.present.windows, now)
        self.intake.close_past(wearer, now)
        self.diagnoser.abandon(wearer, wearer.present, wearer.present.watch.episodes)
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
        time_s, intake = runs[0].time_s, self.intake
        # A redelivery has the same packet id, which is all that marks a message without a time.
        sender = crc32(message.topic, seed := source.index << 26 ^ part << 16)
        origin = sender if time_s else crc32(message.topic, seed ^ message.mid)
        is_repeat = wearer.recent.is_repeat(crc32(message.payload, origin), time_s, message.dup)
        if is_repeat and not message.dup and (feed := wearer.present.windows):
            is_repeat = not feed.shares_stamps(runs[0])
        if is_repeat:
            self._take_repeat(wearer, source, runs, message, now)
            return
        from_boot = source.decoder.counts_from_boot
        wearer.on_our_clock = time_s is None or (from_boot and runs[0].anchor_s is None)
        arrivals = wearer.arrivals[source.index]
        is_first_in_batch = arrivals.heard_s != now.steady_s  # the others have the same clocks
        if is_first_in_batch and not wearer.on_our_clock:
            wearer.follow_wall_clock(now)
        if arrivals.first_span_s is None:
            arrivals.first_span_s, wearer.began_s = self._span_s(runs), now.steady_s
        is_held = from_boot and not self._leave_boot_clock(wearer, source, runs, now)
        if (is_held or intake.take(wearer, runs, sender, message, now)) and is_first_in_batch:
            arrivals.note(now.steady_s)

    def note_fault(self, name: str, source: Source, reason: str | None, now: Now) -> None:
        """A wearer's message was refused for that reason, or with None it held no sample."""
        if wearer := self.wearers.get(name):
            empty = f"they hold no {self._first_inputs[source.index]}; check the sensor's contact"
            wearer.fault = now.steady_s, f"they are refused: {reason}" if reason else empty

    def settle(self, wearer: Wearer, now: Now) -> None:
        """Stop waiting for a wearer's messages that are overdue."""
        is_waiting = bool(wearer.boot_clocks) and self._release_backlog(wearer, now)
        if not (self.intake.settle(wearer, now) or is_waiting):
            del self._waiting[wearer]

    def notice_silence(self, now: Now, listening_since_s: float) -> None:
        if now.steady_s < self.quiet_until_s:
            return
        self.diagnoser.flush()
        self.quiet_until_s = now.steady_s + self.silence.soonest_s
        for wearer in list(self.wearers.values()):
            due_s = self.silence.notice(wearer, now, listening_since_s)
            if (quiet_at_s := wearer.last_heard_s + self.silence_s) > now.steady_s:
                due_s = min(due_s, quiet_at_s)
            elif wearer.silent and not wearer.past:
                self._let_go(wearer, now)
            self.quiet_until_s = min(self.quiet_until_s, due_s)

    def trim_checksums(self, now: Now) -> None:
        self._trimmed_s = min(self._trimmed_s, now.steady_s)
        if now.steady_s >= self._trimmed_s + _TRIM_EVERY_S:
            self._trimmed_s = now.steady_s
            for wearer in self.wearers.values():
                wearer.recent.trim(_SHARED_CHECKSUMS // len(self.wearers))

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
        if wearer.present.windows:
            x = Outcome(Status.POOR_SIGNAL, reason)
            self.intake.diagnose(wearer, wearer.present, whole_ms(wearer.last_s), x, now)
        self.intake.drop_samples(wearer, now)
        wearer.boot_clocks = {}
        self._output.shed += 1
        self._output.events.append(Rejection(self.name, wearer.name, reason))

    def _make_room(self, newcomer: Wearer) -> None:
        """A large ward spends CPU time to save memory. No answer changes."""
        samples = len(self.wearers) * (self.card.window.samples if self.card.window else 0)
        is_large = samples > _UNSQUEEZED_SAMPLES
        self.intake.saves_room = is_large and not self.intake.is_recording
        newcomer.present.memories.keeps_pieces = not is_large

    def _span_s(self, runs: list[Run]) -> float:
        """How much time a message's samples cover."""
        period_s = 1 / self.card.window.rate_hz if self.card.window else 0
        stamps_s = [s for run in runs if run.time_s for s in (run.time_s, run.end_s(0))]
        by_stamps_s = max(stamps_s, default=0) - min(stamps_s, default=0)
        return by_stamps_s or runs[0].count * period_s

    def _take_repeat(
        self, wearer: Wearer, source: Source, runs: list[Run], message: Incoming, now: Now
    ) -> None:
        is_one_record = self.model and len(self.tracks) == 1 and not source.decoder.counts_from_boot
        if isinstance(self.intake, RecordIntake) and is_one_record and not message.dup:
            self.intake.take_again(wearer, runs, now)
            wearer.arrivals[source.index].note(now.steady_s)
        else:
            self._output.repeats += 1

    def _let_go(self, wearer: Wearer, now: Now) -> None:
        """As a silence goes on, give up the wearer's samples, then its episodes, and then all."""
        quiet_s, watch = now.steady_s - wearer.last_heard_s, wearer.present.watch
        if quiet_s > self.config.forget_after_s:
            self.forget(wearer, now)
            return
        over = [
            name
            for name, episode in watch.episodes.items()
            if (episode.is_open and not episode.is_live)
            or (
                name != NO_SIGNAL
                and watch.pace_of(self.book, name).has_lapsed(self.book.cadence, quiet_s)
            )
        ]
        self.diagnoser.abandon(wearer, wearer.present, over)
        if quiet_s > max(KEEP_SAMPLES_S, 2 * self.silence_s) and wearer.holds_samples:
            self.intake.drop_samples(wearer, now)

    def _leave_boot_clock(self, wearer: Wearer, source: Source, runs: list[Run], now: Now) -> bool:
        """Move the runs from the wearer's uptime to Unix time. False means that they are held."""
        feed, anchor_s = wearer.present.windows, runs[0].anchor_s
        uptime_s = 0.0
        for run in runs:
            period_s = feed.windower.tracks[run.track].clock.period_s if feed else 0
            uptime_s = max(uptime_s, run.end_s(period_s))
        seen_s = anchor_s or wearer.time_s(now)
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
                self.intake.drop_samples(wearer, now)  # the present was timed by the old offset
                wearer.newest_s = -math.inf
            for runs in messages:
                feed = wearer.present.windows
                sender = (feed and feed.senders[runs[0].track]) or 0
                self.intake.take(wearer, runs, sender, None, now)
        return any(clock.held for clock in wearer.boot_clocks.values())


def _with_limits(model: Model | None, config: StreamConfig) -> Model | None:
    """The model, with each limit that the stream sets for its number in place of the card's."""
    limits = {"alarm_below": config.alarm_below, "alarm_above": config.alarm_above}
    limits = {key: limit for key, limit in limits.items() if limit is not None}
    if not (model and model.card.quantity):
        if limits:
            raise UserError(
                f"`{min(limits)}` needs a model that was trained with --regress; "
                "for a measure, add a rule in [alarms.NAME]"
            )
        return model
    if config.alarm:
        raise UserError("for a number, set `alarm_above` or `alarm_below`, and not `alarm`")
    return model.with_quantity(replace(model.card.quantity, **limits))
