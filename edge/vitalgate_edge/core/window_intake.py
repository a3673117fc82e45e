"""From a wearer's runs of samples to windows."""

import math
from functools import partial

import numpy as np

from vitalgate_edge.config import Config
from vitalgate_edge.core.answering import Outcome
from vitalgate_edge.core.diagnosing import Diagnoser
from vitalgate_edge.core.events import Now, Output
from vitalgate_edge.core.feeds import WindowFeed
from vitalgate_edge.core.intake import Intake, Tracks, whole_ms
from vitalgate_edge.core.wearer import Lane, Past, Wearer
from vitalgate_edge.errors import Refusal
from vitalgate_edge.messages import Incoming
from vitalgate_edge.model.card import Card
from vitalgate_edge.model.decision import Status
from vitalgate_edge.signal import reasons
from vitalgate_edge.signal.held import BY_ARRIVAL, times_of
from vitalgate_edge.signal.runs import Run
from vitalgate_edge.signal.senders import Overlap, Senders
from vitalgate_edge.signal.tracks import TrackSpec


class WindowIntake(Intake):
    def __init__(
        self,
        stream: str,
        config: Config,
        card: Card,
        tracks: Tracks,
        diagnoser: Diagnoser,
        output: Output,
    ) -> None:
        super().__init__(stream, config, card, tracks, diagnoser, output)
        window = card.window
        assert window
        jitter_s = config.streams[stream].max_jitter_s
        self.specs = [TrackSpec.of(window, card.inputs, *track, jitter_s) for track in tracks]
        self._window = window

    def take(
        self, wearer: Wearer, runs: list[Run], sender: int, message: Incoming | None, now: Now
    ) -> bool:
        lane, arrival_s, first = wearer.present, wearer.time_s(now), runs[0]
        feed = lane.windows
        assert feed
        if self._readings.beats:
            self._check_beats(runs)
        if is_untimed := first.time_s is None:
            self.hop_s = 0
            for run in runs:
                run.time_s, run.marks_last = arrival_s, True
        is_several = sender != feed.senders[first.track] or wearer.senders
        if is_several and not self._is_one_sender(wearer, feed, first, sender, now):
            return True
        time_s = first.time_s or 0.0
        if is_untimed:
            sender = BY_ARRIVAL
        elif time_s < (newest_s := feed.timelines[first.track].newest_s) and feed.is_behind(first):
            lane = self._lane_behind(wearer, first.track, time_s, newest_s, now)
            if isinstance(lane, Past):
                self._take_late(wearer, lane, runs, sender, now)
                return False
            feed = lane.windows or feed
        if wearer.past:
            wearer.past.overtaken_by[first.track] = None
        windower, is_due = feed.windower, False
        for run in runs:
            track, timeline = windower.tracks[run.track], feed.timelines[run.track]
            is_due |= timeline.add(track, run, arrival_s, sender, windower.wake_s)
            if timeline.held or timeline.ahead or self.is_recording:
                self.waiting[wearer] = None
            if not timeline.held and track.times and track.times[-1] >= windower.wake_s:
                is_due = True
        if self._tracks_to_read:
            self._read_runs(wearer, lane, feed, runs, now)
        if is_due:
            self._cut(wearer, lane, now)
        if self.saves_room:
            windower.save_room(first.count)
        return True

    def settle(self, wearer: Wearer, now: Now) -> bool:
        for lane in (wearer.present, wearer.past):
            if lane and lane.windows:
                self._cut(wearer, lane, now, is_idle=True)
                self.record_new(wearer, lane.windows, now)
        feed = wearer.present.windows
        return super().settle(wearer, now) or bool(feed and feed.is_waiting)

    def _check_beats(self, runs: list[Run]) -> None:
        """Intervals in another unit would be timed wrongly, and pass for a clock's fault."""
        assert self._readings.beats
        index = self._readings.beats[0]
        for run in runs:
            if index in (inputs := self._tracks[run.track][0]):
                values = np.frombuffer(run.values, np.float32)[inputs.index(index) :: len(inputs)]
                given = [value for value in values.tolist() if not math.isnan(value)]
                if given and not any(map(self._readings.is_beat, given)):
                    name = self._card.inputs[index].name
                    raise Refusal(f"`{name}` is no possible time between beats; check its unit")

    def _read_runs(
        self, wearer: Wearer, lane: Lane, feed: WindowFeed, runs: list[Run], now: Now
    ) -> None:
        for run in runs:
            ahead = feed.timelines[run.track].ahead
            if run.track in self._tracks_to_read and not (ahead and ahead.run is run):
                times_s = times_of(feed.windower.tracks[run.track], run).tolist()
                self._read(wearer, lane, run, times_s, now)

    def _is_one_sender(
        self, wearer: Wearer, feed: WindowFeed, run: Run, sender: int, now: Now
    ) -> bool:
        """For a run that may be on another topic than the last. False means that it is dropped."""
        before, feed.senders[run.track] = feed.senders[run.track], sender
        if before is None and not wearer.senders:
            return True
        track = feed.windower.tracks[run.track]
        wearer.senders = wearer.senders or Senders()
        overlap = wearer.senders.judge(track, run, sender, now.steady_s)
        if wearer.senders.is_settled(now.steady_s):
            wearer.senders = None
        if overlap is Overlap.COPY:
            self._output.repeats += 1
        elif overlap is Overlap.CLASH:
            self.drop_samples(wearer, now)
            if wearer.senders and wearer.senders.is_time_to_tell(track, now.steady_s):
                x = Outcome(Status.POOR_SIGNAL, reasons.two_senders(track.spec))
                self.diagnose(wearer, wearer.present, whole_ms(run.end_s(track.period_s)), x, now)
        return overlap is Overlap.NONE

    def _take_late(
        self, wearer: Wearer, past: Past, runs: list[Run], sender: int, now: Now
    ) -> None:
        assert past.windows and wearer.present.windows
        awaiting = wearer.awaiting and wearer.awaiting.windows
        if awaiting and awaiting.awaits(runs[0]):
            self.record_new(wearer, past.windows, now)
            past.windows, wearer.awaiting = awaiting, None
        elif past.windows.is_behind(runs[0]):
            self.record_new(wearer, past.windows, now)
            past.windows = wearer.present.windows.sibling()
        past.unused += past.unused >= 0
        for run in runs:
            track, timeline = (
                past.windows.windower.tracks[run.track],
                past.windows.timelines[run.track],
            )
            if timeline.newest_s < math.inf:  # or it is a copy that lacks nothing
                timeline.add(track, run, wearer.time_s(now), sender, -math.inf)
        self._read_runs(wearer, past, past.windows, runs, now)
        self._cut(wearer, past, now)

    def _cut(self, wearer: Wearer, lane: Lane, now: Now, is_idle: bool = False) -> None:
        feed = lane.windows
        assert feed
        may_keep = self.is_recording or len(self._tracks) > 1
        before_cutting = partial(self._keep, wearer, lane, now) if may_keep else None
        # A wait ends only between batches, when all that has come has been seen.
        for start_s, end_s, values, reason in feed.cuts(
            wearer.time_s(now) if is_idle else -math.inf, before_cutting
        ):
            x = Outcome(Status.POOR_SIGNAL, reason) if values is None else values.tobytes()
            covers_s = self._window.covers_s(end_s - start_s)
            self.diagnose(wearer, lane, whole_ms(end_s), x, now, covers_s)
            if isinstance(lane, Past):
                lane.unused = -1
        if strays := feed.take_strays():
            self._refuse_strays(wearer, strays)

    def _keep(self, wearer: Wearer, lane: Lane, now: Now) -> None:
        """Keep what is still needed of the samples that cutting is about to drop."""
        feed = lane.windows
        assert feed
        self.record_new(wearer, feed, now)
        tracks = feed.windower.tracks
        gaps_s = [t.times[at] - t.times[at - 1] for t in tracks for at in t.breaks if at]
        is_long = gaps_s and max(gaps_s) >= self._window.length_s
        if is_long and lane is wearer.present and not all(track.breaks for track in tracks):
            wearer.awaiting = Past(feed.without_gaps(), heard_s=now.steady_s)
            self.waiting[wearer] = None
