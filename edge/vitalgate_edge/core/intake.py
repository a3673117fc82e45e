"""From a wearer's runs of samples to cases: windows or records, of the present or the past."""

import math
from collections.abc import Iterable
from functools import partial

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.config import Config
from vitalgate_edge.core.diagnosing import Case, Diagnoser, NoInput
from vitalgate_edge.core.events import Now, Output, Recorded, Rejection
from vitalgate_edge.core.feeds import JOIN_WITHIN_S, RecordFeed, WindowFeed, split_records
from vitalgate_edge.core.past import Past
from vitalgate_edge.core.wearer import Wearer
from vitalgate_edge.model.card import Card
from vitalgate_edge.model.decision import Status
from vitalgate_edge.model.memory import Memories
from vitalgate_edge.signal import reasons
from vitalgate_edge.signal.held import BY_ARRIVAL
from vitalgate_edge.signal.runs import Run
from vitalgate_edge.signal.senders import Overlap, Senders
from vitalgate_edge.signal.timeline import FAR_FUTURE_S
from vitalgate_edge.signal.tracks import TrackSpec

# Clocks like round numbers, so no step of an id's time should begin at one.
_ODD_FRACTION = 0.3137
# How long another clock must keep pace with ours: briefly, unless its data could be an upload.
_BRIEF_TRIAL_S, _LONG_TRIAL_S = 5.0, 60.0
_NEAR_OUR_CLOCK_S = 60.0
_STRAY = "a message came too late, or its time does not fit those around it"


class Intake:
    def __init__(
        self,
        stream: str,
        config: Config,
        card: Card,
        tracks: list[tuple[tuple[int, ...], float | None]],
        diagnoser: Diagnoser,
        output: Output,
    ) -> None:
        self._stream, self._diagnoser, self._output = stream, diagnoser, output
        self._window, self._inputs = card.window, card.inputs
        self._records_per_s = config.limits.records_per_s
        self._input_of_track = [channels[0] for channels, _ in tracks]
        self.is_recording = config.streams[stream].record
        self.waiting: dict[Wearer, None] = {}
        """Wearers that hold messages for which time must pass."""
        self.specs: list[TrackSpec] = []
        self._id_step_s, self._windows_a_hop = 1e-6, 1.0
        if window := card.window:
            jitter_s = config.streams[stream].max_jitter_s
            self.specs = [TrackSpec.of(window, card.inputs, *track, jitter_s) for track in tracks]
            # A window's time is worked out from rounded stamps, so its id goes by a coarser one.
            self._id_step_s = min(window.hop_s / 4, 1)
            self._windows_a_hop = max(1, window.hop / window.samples)

    def new_feed(self) -> WindowFeed | None:
        return WindowFeed.of(self.specs) if self.specs else None

    def take_samples(self, wearer: Wearer, runs: list[Run], sender: int, now: Now) -> bool:
        """True if they are of the present."""
        feed, arrival_s = wearer.windows, wearer.time_s(now)
        assert feed
        first = runs[0]
        if is_untimed := first.time_s is None:
            for run in runs:
                run.time_s, run.marks_last = arrival_s, True
        is_several = sender != feed.senders[first.track] or wearer.senders
        if is_several and not self._is_one_sender(wearer, feed, first, sender, now):
            return True
        time_s = first.time_s or 0.0
        if is_untimed:
            sender = BY_ARRIVAL
        elif time_s < (newest_s := feed.timelines[first.track].newest_s) and feed.is_behind(first):
            if past := self._past_for(wearer, time_s, newest_s, now):
                self._take_late_samples(wearer, past, runs, sender, now)
                return False
            feed = wearer.windows or feed
        windower, is_due = feed.windower, False
        for run in runs:
            track, timeline = windower.tracks[run.track], feed.timelines[run.track]
            is_due |= timeline.add(track, run, arrival_s, sender, windower.wake_s)
            if timeline.held or timeline.ahead or self.is_recording:
                self.waiting[wearer] = None
            if not timeline.held and track.times and track.times[-1] >= windower.wake_s:
                is_due = True
        if is_due:
            self._cut(wearer, feed, now)
        return True

    def take_records(
        self, wearer: Wearer, runs: list[Run], now: Now, is_limited: bool, is_repeat: bool
    ) -> bool:
        """True if any is of the present."""
        arrival_s = wearer.time_s(now)
        is_present, is_stamped = True, runs[0].time_s is not None
        if len(self._input_of_track) > 1:
            feed = wearer.records
            if is_stamped and runs[0].end_s(0) < wearer.newest_record_s - JOIN_WITHIN_S:
                wearer.past = wearer.past or Past(None, heard_s=arrival_s)
                feed, is_present, self.waiting[wearer] = wearer.past.records, False, None
            records = list(feed.join(runs, self._input_of_track, arrival_s))
        else:
            records = split_records(runs[0], arrival_s)
        for place, (time_s, x) in enumerate(records):
            if is_limited and not wearer.rate_limit.admits(time_s, self._records_per_s):
                self._output.shed += 1
                self._tell(wearer, f"shed: more than {self._records_per_s:g} records a second")
                continue
            is_late = False
            if is_stamped and not is_repeat:
                if time_s < wearer.newest_record_s:
                    is_late = bool(self._past_for(wearer, time_s, wearer.newest_record_s, now))
                if is_present := not is_late:
                    wearer.newest_record_s = time_s
            place = place if place and time_s == records[0][0] else 0
            self.diagnose(wearer, time_s, x, now, 0, is_late, is_repeat, place)
            if self.is_recording and not is_repeat:
                values = np.frombuffer(x, np.float32)[None]
                self._record(wearer, range(len(self._inputs)), np.array([time_s]), values, now)
        return is_present

    def take_undated_values(self, wearer: Wearer, runs: list[Run], now: Now) -> None:
        """They waited for us for an unknown time, so only one message's values are one record."""
        wearer.records = RecordFeed()
        self.take_records(wearer, runs, now, is_limited=False, is_repeat=False)
        if wearer.records.parts:
            wearer.records = RecordFeed()
            self._output.rejected += 1
            self._tell(wearer, "a value without a time came in a backlog, so it fits no record")

    def settle(self, wearer: Wearer, now: Now) -> bool:
        """Stop waiting for messages that are overdue. True if anything still waits."""
        past = wearer.past
        for feed in (wearer.windows, past and past.windows):
            if feed:
                self._cut(wearer, feed, now, is_idle=True)
                self.record_new(wearer, feed, now)
        quiet_s = wearer.time_s(now) - past.heard_s if past else 0
        if quiet_s > self._diagnoser.cadence.silence_s:
            self.close_past(wearer, now)
        return bool(wearer.past or (wearer.windows and wearer.windows.is_waiting))

    def close_past(self, wearer: Wearer, now: Now) -> None:
        if past := wearer.past:
            self.record_new(wearer, past.windows, now)
            self._diagnoser.flush()
            self._diagnoser.abandon(wearer, wearer.past_episode)
            self._refuse_strays(wearer, max(0, past.unused))
            wearer.past, wearer.past_memories = None, Memories()

    def drop_samples(self, wearer: Wearer, now: Now) -> None:
        """Empty the wearer's buffers. Data from before those samples still counts as late."""
        self.record_new(wearer, wearer.windows, now)
        self.close_past(wearer, now)
        newest_s = wearer.newest_s
        wearer.windows, wearer.records = self.new_feed(), RecordFeed()
        wearer.newest_s = newest_s

    def diagnose(
        self,
        wearer: Wearer,
        time_s: float,
        x: bytes | NoInput,
        now: Now,
        covers_s: float = 0,
        is_late: bool = False,
        is_repeat: bool = False,
        place: int = 0,
    ) -> None:
        if not is_late:
            wearer.silent, wearer.answered_s, wearer.answered_for_s = False, now.steady_s, time_s
        identity = f"{math.floor(time_s / self._id_step_s + _ODD_FRACTION)}.{place}"
        if wearer.on_our_clock:
            wearer.unstamped += 1
            identity += f"#{wearer.unstamped}"
            time_s = round(time_s + _to_wall_s(wearer, now), 3)
        self._diagnoser.queue(Case(wearer, time_s, x, identity, covers_s, is_late, is_repeat))

    def record_new(self, wearer: Wearer, feed: WindowFeed | None, now: Now) -> None:
        for track in feed.windower.tracks if feed and self.is_recording else ():
            if track.reported < len(track.times):
                self._record(wearer, track.spec.channels, *track.take_new(), now)

    def _is_one_sender(
        self, wearer: Wearer, feed: WindowFeed, run: Run, sender: int, now: Now
    ) -> bool:
        """For a run that may be on another topic than the last. False means that it is dropped."""
        before, feed.senders[run.track] = feed.senders[run.track], sender
        if before is None and not wearer.senders:
            return True
        track, arrival_s = feed.windower.tracks[run.track], wearer.time_s(now)
        wearer.senders = wearer.senders or Senders()
        overlap = wearer.senders.judge(track, run, sender, arrival_s)
        if wearer.senders.is_settled(arrival_s):
            wearer.senders = None
        if overlap is Overlap.COPY:
            self._output.repeats += 1
        elif overlap is Overlap.CLASH:
            self.drop_samples(wearer, now)
            if wearer.senders and wearer.senders.is_time_to_tell(track, arrival_s):
                x = NoInput(Status.POOR_SIGNAL, reasons.two_senders(track.spec))
                self.diagnose(wearer, whole_ms(run.end_s(track.period_s)), x, now)
        return overlap is Overlap.NONE

    def _past_for(self, wearer: Wearer, time_s: float, newest_s: float, now: Now) -> Past | None:
        """Where data goes that is behind the newest. None means that it is the present now."""
        arrival_s = wearer.time_s(now)
        past = wearer.past = wearer.past or Past(wearer.windows and wearer.windows.sibling())
        self.waiting[wearer] = None
        is_first = not past.in_step and wearer.recent.new_in_a_row > 1
        is_now = abs(time_s - arrival_s) < min(_NEAR_OUR_CLOCK_S, newest_s - arrival_s)
        if not past.keeps_pace(time_s, arrival_s, _BRIEF_TRIAL_S if is_now else _LONG_TRIAL_S):
            # Data of this very moment is the present, if the newest was a stray or a fast replay.
            if not (is_first and abs(time_s - arrival_s) < _NEAR_OUR_CLOCK_S):
                return past
            self._diagnoser.flush()
            window_end_s = time_s + (self._window.length_s if self._window else 0)
            was_replay = newest_s > time_s + _NEAR_OUR_CLOCK_S and window_end_s in wearer.diagnosed
            if not (was_replay or newest_s > arrival_s + FAR_FUTURE_S):
                return past
        self.record_new(wearer, wearer.windows, now)
        wearer.windows, past.windows, past.unused = past.windows, None, 0
        self.close_past(wearer, now)
        return None

    def _take_late_samples(
        self, wearer: Wearer, past: Past, runs: list[Run], sender: int, now: Now
    ) -> None:
        assert past.windows
        assert wearer.windows
        if past.windows.is_behind(runs[0]):
            self.record_new(wearer, past.windows, now)
            past.windows = wearer.windows.sibling()
        past.unused += past.unused >= 0
        for run in runs:
            track = past.windows.windower.tracks[run.track]
            past.windows.timelines[run.track].add(track, run, past.heard_s, sender, -math.inf)
        self._cut(wearer, past.windows, now)

    def _cut(self, wearer: Wearer, feed: WindowFeed, now: Now, is_idle: bool = False) -> None:
        past = wearer.past if feed is not wearer.windows else None
        record = partial(self.record_new, wearer, feed, now) if self.is_recording else None
        # A wait ends only between batches, when all that has come has been seen.
        for start_s, end_s, values, reason in feed.cuts(
            wearer.time_s(now) if is_idle else -math.inf, record
        ):
            x = NoInput(Status.POOR_SIGNAL, reason or "") if values is None else values.tobytes()
            covers_s = (end_s - start_s) * self._windows_a_hop
            self.diagnose(wearer, whole_ms(end_s), x, now, covers_s, past is not None)
            if past:
                past.unused = -1
        if strays := feed.take_strays():
            self._refuse_strays(wearer, strays)

    def _record(
        self, wearer: Wearer, channels: Iterable[int], times_s: Array, values: Array, now: Now
    ) -> None:
        names = tuple(self._inputs[channel].name for channel in channels)
        times_s = times_s + _to_wall_s(wearer, now) if wearer.on_our_clock else times_s
        self._output.events.append(Recorded(self._stream, wearer.name, names, times_s, values))

    def _refuse_strays(self, wearer: Wearer, count: int) -> None:
        self._output.rejected += count
        self._output.events += [Rejection(self._stream, wearer.name, _STRAY)] * count

    def _tell(self, wearer: Wearer, reason: str) -> None:
        self._output.events.append(Rejection(self._stream, wearer.name, reason))


def _to_wall_s(wearer: Wearer, now: Now) -> float:
    """What turns a time of arrival into Unix time, as the wall clock stands."""
    return now.wall_s - now.steady_s - wearer.clock_offset_s


def whole_ms(time_s: float) -> float:
    """It rounds up from just under a half, where no time falls. At the half itself, an error in
    the last digit would decide."""
    return math.floor(time_s * 1000 + 0.503) / 1000
