"""What records and windows share on their way to a case: whether each is of the present."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.config import Config
from vitalgate_edge.core.answering import Outcome
from vitalgate_edge.core.diagnosing import Case, Diagnoser
from vitalgate_edge.core.events import Now, Output, Recorded, Rejection
from vitalgate_edge.core.feeds import KEEP_SAMPLES_S, RecordFeed, WindowFeed
from vitalgate_edge.core.wearer import Lane, Past, Wearer
from vitalgate_edge.messages import Incoming
from vitalgate_edge.model.card import Card
from vitalgate_edge.model.decision import Status
from vitalgate_edge.model.readings import Values
from vitalgate_edge.model.watch import LONE_AFTER_S
from vitalgate_edge.signal.runs import Run
from vitalgate_edge.signal.timeline import FAR_FUTURE_S
from vitalgate_edge.signal.tracks import TrackSpec

Tracks = list[tuple[tuple[int, ...], float | None]]
"""Each track's inputs, and its rate where the config states one."""

# Clocks like round numbers, so no step of an id's time should begin at one.
_ODD_FRACTION = 0.3137
# How long another clock must keep pace with ours: briefly, unless its data could be an upload.
_BRIEF_TRIAL_S, _LONG_TRIAL_S = 5.0, 60.0
_NEAR_OUR_CLOCK_S = 60.0
_STRAY = "a message came too late, or its time does not fit those around it"
_SHARED_ID = Outcome(
    Status.POOR_SIGNAL, "two senders share this id, and their clocks differ; give each its own"
)


class Intake:
    def __init__(
        self,
        stream: str,
        config: Config,
        card: Card,
        tracks: Tracks,
        diagnoser: Diagnoser,
        output: Output,
    ) -> None:
        self._stream, self._diagnoser, self._output = stream, diagnoser, output
        self._card, self._tracks, self._readings = card, tracks, diagnoser.book.readings
        self._tracks_to_read = {
            number for number, (inputs, _) in enumerate(tracks) if self._readings.inputs & {*inputs}
        }
        self.is_recording = config.streams[stream].record
        self.saves_room = False
        """The stream has so many wearers that memory counts for more than CPU time."""
        self.waiting: dict[Wearer, None] = {}
        """Wearers that hold messages or readings for which time must pass."""
        self.specs: list[TrackSpec] = []
        self.hop_s = card.window.hop_s if card.window else 0.0
        """0 for records, and once arrival has had to time samples, since a wait would blur it."""
        # A window's time is worked out from rounded stamps, so its id goes by a coarser one.
        self._id_step_s = min(card.window.hop_s / 4, 1) if card.window else 1e-6

    def new_feed(self) -> WindowFeed | None:
        return WindowFeed.of(self.specs) if self.specs else None

    def take(
        self, wearer: Wearer, runs: list[Run], sender: int, message: Incoming | None, now: Now
    ) -> bool:
        """Take one message's runs. True if any is of the present."""
        raise NotImplementedError

    def settle(self, wearer: Wearer, now: Now) -> bool:
        """Stop waiting for what is overdue. True if anything still waits."""
        quiet_s = now.steady_s - wearer.past.heard_s if wearer.past else 0
        if quiet_s > self._diagnoser.book.cadence.silence_s:
            self.close_past(wearer, now)
        if wearer.awaiting and now.steady_s - wearer.awaiting.heard_s > KEEP_SAMPLES_S:
            wearer.awaiting = None
        lanes = [lane for lane in (wearer.present, wearer.past) if lane and lane.watch.has_lone]
        if now.steady_s - wearer.read_s >= LONE_AFTER_S:
            while lanes:
                self._trust_lone_readings(wearer, lanes.pop())
        return bool(wearer.past or wearer.awaiting or lanes)

    def close_past(self, wearer: Wearer, now: Now) -> None:
        if past := wearer.past:
            self.record_new(wearer, past.windows, now)
            self._diagnoser.flush()
            self._trust_lone_readings(wearer, past)
            self._diagnoser.abandon(wearer, past, past.watch.episodes)
            self._refuse_strays(wearer, max(0, past.unused))
            wearer.past = None

    def drop_samples(self, wearer: Wearer, now: Now) -> None:
        """Empty the wearer's buffers. Data from before those samples still counts as late."""
        self.record_new(wearer, wearer.present.windows, now)
        self.close_past(wearer, now)
        newest_s, wearer.awaiting = wearer.newest_s, None
        wearer.present.windows, wearer.present.records = self.new_feed(), RecordFeed()
        if self.specs:
            wearer.newest_s = newest_s

    def diagnose(
        self,
        wearer: Wearer,
        lane: Lane,
        time_s: float,
        x: bytes | Outcome,
        now: Now,
        covers_s: float = 0,
        is_repeat: bool = False,
        place: int = 0,
        values: Values | None = None,
        tracks: int = 0,
    ) -> None:
        is_silence = type(x) is Outcome and x.status is Status.NO_DATA
        is_late = lane is not wearer.present
        if not (is_late or is_repeat or is_silence):
            is_late = _is_old(wearer, time_s, now)
        if not is_late:
            wearer.silent, wearer.answered_for_s = is_silence, time_s
        if not (is_late or is_silence):
            wearer.answered_s = now.steady_s
            x = _SHARED_ID if now.steady_s < wearer.shared_until_s else x
        identity = f"{math.floor(time_s / self._id_step_s + _ODD_FRACTION)}.{place}"
        if wearer.on_our_clock:
            wearer.unstamped += 1
            identity += f"#{wearer.unstamped}"
            time_s = round(time_s + _to_wall_s(wearer, now), 3)
        case = Case(wearer, lane, time_s, x, identity, covers_s, is_late, is_repeat, values, tracks)
        if values and not (self._card.labels or is_late or is_repeat or wearer.on_our_clock):
            case.stood_s = int(wearer.clock.stood_s)
        self._diagnoser.queue(case)

    def record_new(self, wearer: Wearer, feed: WindowFeed | None, now: Now) -> None:
        for track in feed.windower.tracks if feed and self.is_recording else ():
            if track.reported < len(track.times):
                self._record(
                    wearer,
                    track.spec.channels,
                    *track.take_new(),
                    now,
                    feed is not wearer.present.windows,
                )

    def _values_of(
        self, wearer: Wearer, lane: Lane, inputs: Sequence[int], sample: Sequence[float], now: Now
    ) -> Values:
        values, lane.watch.beat_s = self._readings.of(inputs, sample, lane.watch.beat_s)
        wearer.read_s, self.waiting[wearer] = now.steady_s, None
        if wearer.sender:
            lane.watch.heard |= dict.fromkeys(values, (wearer.sender, now.steady_s))
        return values

    def _read(
        self, wearer: Wearer, lane: Lane, run: Run, times_s: Iterable[float], now: Now
    ) -> None:
        """Have a run's measures judged at once, with no wait for their window or record."""
        inputs, shift_s = self._tracks[run.track][0], _to_wall_s(wearer, now) * wearer.on_our_clock
        samples = np.frombuffer(run.values, np.float32).reshape(run.count, -1).tolist()
        tracks, is_past = bit_of(run.track), lane is not wearer.present
        for time_s, sample in zip(times_s, samples, strict=True):
            is_late = is_past or _is_old(wearer, time_s, now)
            case = Case(wearer, lane, whole_ms(time_s + shift_s), None, is_late=is_late)
            case.values = self._values_of(wearer, lane, inputs, sample, now)
            case.tracks, case.is_followed = tracks, sample is not samples[-1]
            self._diagnoser.queue(case)

    def _trust_lone_readings(self, wearer: Wearer, lane: Lane) -> None:
        changes = lane.watch.trust_lone_readings(self._diagnoser.book)
        self._diagnoser.announce(wearer, lane, changes)

    def _past_of(self, wearer: Wearer, now: Now) -> Past:
        windows = wearer.present.windows
        past = wearer.past = wearer.past or Past(windows and windows.sibling())
        past.heard_s, self.waiting[wearer] = now.steady_s, None
        return past

    def _lane_behind(
        self, wearer: Wearer, track: int, time_s: float, newest_s: float, now: Now
    ) -> Lane:
        """Where data goes that is behind the newest: the past, unless it is the present now."""
        past, arrival_s = self._past_of(wearer, now), wearer.time_s(now)
        is_first = (
            not past.trial.witnesses or past.overtaken_by
        ) and wearer.recent.new_in_a_row > 1
        is_now = abs(time_s - arrival_s) < min(_NEAR_OUR_CLOCK_S, newest_s - arrival_s)
        trial_s = _BRIEF_TRIAL_S if is_now or past.overtaken_by else _LONG_TRIAL_S
        witnessed_s = past.trial.witnessed_s
        keeps_pace = past.trial.keeps_pace(time_s, now.steady_s, trial_s)
        if past.trial.witnesses == 1 and past.trial.witnessed_s != witnessed_s:
            past.overtaken_by.clear()  # a new trial has begun
        if keeps_pace and past.overtaken_by:
            is_known = now.steady_s < wearer.shared_until_s
            if track in past.overtaken_by and (is_known or not self._fills_a_hole(wearer, time_s)):
                lasted_s = now.steady_s - witnessed_s
                wearer.shared_until_s = now.steady_s + max(4 * lasted_s, 2 * _BRIEF_TRIAL_S)
            past.trial.witnesses = 0
            return past
        if not keeps_pace:
            # Data of this very moment is the present, if the newest was a stray or a fast replay.
            if not (is_first and abs(time_s - arrival_s) < _NEAR_OUR_CLOCK_S):
                return past
            is_far_ahead = newest_s > time_s + _NEAR_OUR_CLOCK_S
            was_replay = is_far_ahead and self._was_diagnosed(wearer, time_s)
            has_no_rival = is_far_ahead and now.steady_s - wearer.last_heard_s > _NEAR_OUR_CLOCK_S
            if not (was_replay or has_no_rival or newest_s > arrival_s + FAR_FUTURE_S):
                return past
        self.record_new(wearer, wearer.present.windows, now)
        wearer.present.windows, past.windows, past.unused = past.windows, None, 0
        self.close_past(wearer, now)
        wearer.newest_record_s, wearer.handover = {}, None
        wearer.clock.accept(now.wall_s - time_s)
        return wearer.present

    def _was_diagnosed(self, wearer: Wearer, time_s: float) -> bool:
        self._diagnoser.flush()
        end_s = time_s + (self._card.window.length_s if self._card.window else 0)
        return any(end_s in spans for spans in wearer.diagnosed.values())

    def _fills_a_hole(self, wearer: Wearer, time_s: float) -> bool:
        """Whether the present has had no data of that time."""
        feed = wearer.present.windows
        for track in feed.windower.tracks if feed else ():
            track.bring_back()
            if track.times and not track.breaks and track.times[0] <= time_s:
                return False
        return not self._was_diagnosed(wearer, time_s)

    def _record(
        self,
        wearer: Wearer,
        channels: Iterable[int],
        times_s: Array,
        values: Array,
        now: Now,
        is_late: bool,
    ) -> None:
        names = tuple(self._card.inputs[channel].name for channel in channels)
        times_s = times_s + _to_wall_s(wearer, now) if wearer.on_our_clock else times_s
        is_late = is_late or bool(wearer.handover and times_s[-1] < wearer.handover.time_s)
        recorded = Recorded(self._stream, wearer.name, names, times_s, values, is_late)
        self._output.events.append(recorded)

    def _refuse_strays(self, wearer: Wearer, count: int) -> None:
        self._output.rejected += count
        self._output.events += [Rejection(self._stream, wearer.name, _STRAY)] * count


def _is_old(wearer: Wearer, time_s: float, now: Now) -> bool:
    """For the newest data: whether it lies well behind the present, or before this stay."""
    if wearer.on_our_clock:
        wearer.clock.is_behind = False
        return False
    if wearer.clock.is_old(time_s, now):
        return True
    return wearer.handover is not None and time_s < wearer.handover.time_s


def _to_wall_s(wearer: Wearer, now: Now) -> float:
    """What turns a time of arrival into Unix time, as the wall clock stands."""
    return now.wall_s - now.steady_s - wearer.clock_offset_s


def bit_of(track: int) -> int:
    """Tracks past the first few share bits, so that a wearer has few kinds of record."""
    return 1 << track % 8


def whole_ms(time_s: float) -> float:
    """It rounds up from just under a half, where no time falls. At the half itself, an error in
    the last digit would decide."""
    return math.floor(time_s * 1000 + 0.503) / 1000
