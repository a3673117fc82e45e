"""Cut samples into windows. Training, `predict` and the daemon all do it here.

Only the samples and their times decide where a window falls, never how they were delivered.
The fastest track leads: it sets each window's start and end, and the others supply that span.
A span with the model's number of samples passes through untouched; any other is resampled.
"""

import math
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.model.card import Window
from vitalgate_edge.signal import reasons
from vitalgate_edge.signal.resample import stretch, stretch_steadily
from vitalgate_edge.signal.tracks import USUAL_EVENTS, Track

# Samples whose rate is this close to the model's are not resampled.
_RATE_TOLERANCE = 0.004
_LEAST_PUT_ASIDE = 300


class Cut(NamedTuple):
    """A window, or a stretch of signal from which none can be had."""

    start_s: float
    end_s: float
    x: Array | None
    """float32 [channels, samples]."""
    reason: str | None = None
    """Why there is no `x`."""


@dataclass(slots=True)
class Windower:
    """The windows of one wearer. Add samples to its tracks, then call `cut`."""

    tracks: list[Track]
    lead: int = 0
    position: float = 0.0
    """Where the next window starts in the lead track; fractional when it is being resampled."""
    wake_s: float = -math.inf
    """Until a track has a gap or reaches this time, `cut` would find nothing."""
    gap_s: float | None = None
    """When the last gap was announced, unless a window has been cut since."""
    started: bool = False
    next_s: float | None = None
    """Where the next window starts, for events that are cut by time."""

    @classmethod
    def of(cls, tracks: list[Track]) -> "Windower":
        return cls(tracks, min(range(len(tracks)), key=lambda i: tracks[i].spec.period_s))

    def cut(self) -> Iterator[Cut]:
        """All the windows that are complete, one at a time: a message may hold thousands."""
        lead = self.tracks[self.lead]
        lead.bring_back()
        if (window := lead.spec.window).timed:
            yield from self._cut_by_time(window)
            return
        while True:
            first = round(self.position)
            stop = lead.breaks[0] if lead.breaks else len(lead.times)
            if (last := _last_sample(window, lead, first, stop)) is not None:
                if (found := self._cut_one(window, first, last)) is None:
                    break
                yield from found
            elif lead.breaks:
                self.position = lead.breaks.pop(0)
                yield from self._gap(lead.times[stop], reasons.gap(lead.spec))
            else:
                break
        self._forget_the_past(window)

    def save_room(self, frame_samples: int) -> None:
        """Between windows, the samples of a wearer's only track need not be at hand.

        Near a window's end each message brings them back, which is too often for short frames.
        """
        track = self.tracks[0]
        if len(track.times) <= _LEAST_PUT_ASIDE or len(self.tracks) > 1 or track.breaks:
            return
        if track.times[-1] < self.wake_s or frame_samples * track.period_s > track.slack_s:
            track.put_aside()

    def restart(self, time_s: float, reason: str) -> list[Cut]:
        """Empty every track, because what comes next cannot continue it."""
        for track in self.tracks:
            track.drop(len(track.times))
            track.older = []
        self.position, self.wake_s, self.next_s = 0.0, -math.inf, None
        return self._gap(time_s, reason)

    def _gap(self, time_s: float, reason: str) -> list[Cut]:
        # A broken signal is announced no more often than a whole one would be diagnosed.
        if self.gap_s is not None and abs(time_s - self.gap_s) < self.tracks[0].spec.window.hop_s:
            return []
        self.gap_s, self.started = time_s, True
        return [Cut(time_s, time_s, None, reason)]

    def _cut_by_time(self, window: Window) -> Iterator[Cut]:
        while all(track.times for track in self.tracks):
            if self.next_s is None:
                self.next_s = max(track.times[0] for track in self.tracks)
            start_s, end_s = self.next_s, self.next_s + window.length_s
            for track in self.tracks:
                track.drop(max(0, bisect_left(track.times, start_s) - USUAL_EVENTS))
                track.breaks = [index for index in track.breaks if track.times[index] > start_s]
            if min(track.times[-1] for track in self.tracks) < end_s:
                self.wake_s = end_s
                return
            broken = [t for t in self.tracks if t.breaks and t.times[t.breaks[0] - 1] < end_s]
            if broken:
                self.next_s = broken[0].times[broken[0].breaks[0]]
                yield from self._gap(self.next_s, reasons.gap(broken[0].spec))
            else:
                self.next_s, self.gap_s, self.started = start_s + window.hop_s, None, True
                yield self._events_between(window, start_s, end_s)

    def _events_between(self, window: Window, start_s: float, end_s: float) -> Cut:
        x = self._blank(window)
        for track in self.tracks:
            stop = bisect_left(track.times, end_s)
            first = max(bisect_left(track.times, start_s), stop - window.samples)
            events = track.read(first, stop - 1)
            # Events that were lost at the end would pass for padding.
            if not events.size or np.isnan(events).all(0).mean() > window.max_lost:
                return Cut(start_s, end_s, None, reasons.too_few_events(track.spec))
            x[track.spec.channels, : events.shape[1]] = events
        return Cut(start_s, end_s, x)

    def _cut_one(self, window: Window, first: int, last: int) -> list[Cut] | None:
        """Cut the lead's span, or skip past another track's gap. None means wait for samples."""
        lead = self.tracks[self.lead]
        start_s, end_s = lead.times[first], lead.times[last]
        spans = []
        for track in self.tracks:
            span = (first, last) if track is lead else _follow(window, track, start_s, end_s)
            if span is None:
                return None
            if isinstance(span, float):
                self.position = bisect_left(lead.times, span - lead.period_s / 2, first + 1)
                lead.breaks = [index for index in lead.breaks if index > self.position]
                is_news = self.started and self.gap_s is None
                return self._gap(span, reasons.gap(track.spec)) if is_news else []
            spans.append((track, *span))
        self.position += _hop(window, first, last)
        self.gap_s, self.started = None, True
        parts = []
        for track, first, last in spans:
            part = track.read(first, last)
            if last + 1 - first != window.samples:
                if reason := _too_slow(window, track, first, last):
                    return [Cut(start_s, end_s, None, reason)]
                part = _resampled(window, part)
            parts.append(part)
        return [Cut(start_s, end_s, self._side_by_side(window, parts) if parts[1:] else parts[0])]

    def _side_by_side(self, window: Window, parts: list[Array]) -> Array:
        x = self._blank(window)
        for track, part in zip(self.tracks, parts, strict=True):
            for channel, values in zip(track.spec.channels, part, strict=True):
                x[channel] = values
        return x

    def _blank(self, window: Window) -> Array:
        channels = sum([len(track.spec.channels) for track in self.tracks])
        return np.full((channels, window.samples), np.nan, np.float32)

    def _forget_the_past(self, window: Window) -> None:
        lead = self.tracks[self.lead]
        if not lead.times:
            return
        # Each track keeps its newest sample, against which the next gap is measured.
        keep = USUAL_EVENTS if window.events else 1
        # An even number goes, so that rounding `position` does not depend on when this runs.
        if (used := min(int(self.position), len(lead.times) - keep) & ~1) > 0:
            lead.drop(used)
            self.position -= used
        start_s, slack_s = lead.times[min(round(self.position), len(lead.times) - 1)], 0.0
        for track in self.tracks:
            period_s = track.clock.period_s
            slack_s = max(slack_s, track.slack_s + period_s)
            if track is not lead:
                track.drop(max(0, bisect_left(track.times, start_s - period_s) - 1))
        if not window.events:
            lasts_s = (window.samples - 1) / window.rate_hz * (1 - _RATE_TOLERANCE)
            self.wake_s = start_s + lasts_s - slack_s


def _hop(window: Window, first: int, last: int) -> float:
    """In the samples of a track that has these at a window's ends. Pieces need a whole number."""
    hop = window.hop * (last - first or 1) / (window.samples - 1)
    return max(1, round(hop)) if window.pieces else hop


def _resampled(window: Window, values: Array) -> Array:
    if not window.pieces:
        return stretch(values, window.samples)
    taken = int(_hop(window, 1, values.shape[1]))
    return stretch_steadily(values, window.samples, taken, window.hop)


def _too_slow(window: Window, track: Track, first: int, last: int) -> str | None:
    least_hz = track.spec.least_hz
    if window.events or last + 1 - first >= int(least_hz * window.length_s + 1e-9):
        return None
    taken_s = track.times[last] - track.times[first]
    rate_hz = (last - first) / taken_s if taken_s else 1 / track.period_s
    return reasons.too_slow(track.spec, rate_hz, least_hz)


def _last_sample(window: Window, track: Track, first: int, stop: int) -> int | None:
    """Where a window from `first` ends, or None if it does not end before `stop`."""
    counted = first + window.samples - 1
    if window.events or first >= stop:
        return counted if counted < stop else None
    times, lasts_s = track.times, (window.samples - 1) / window.rate_hz
    due_s = times[first] + lasts_s
    exact_s = max(1 / window.rate_hz, _RATE_TOLERANCE * lasts_s)
    if counted < stop:
        off_s = abs(times[counted] - due_s)
        if off_s <= exact_s:
            return counted
        if off_s <= track.slack_s and off_s <= 3 * _wobble_s(track, first, counted):
            return counted
    elif track.period_s * window.rate_hz < 1.1 and (
        times[stop - 1] <= due_s + max(exact_s, track.slack_s)
    ):
        return None  # it may yet prove to be jitter
    # The nearest sample, judged without waiting for the one after it.
    before = bisect_left(times, due_s, first + 1, stop) - 1
    step_s = (times[before] - times[first]) / (before - first) if before > first else track.period_s
    nearest = before if due_s - times[before] <= step_s / 2 else before + 1
    return nearest if nearest < stop else None


def _wobble_s(track: Track, first: int, last: int) -> float:
    """How far the stamps stray from a steady clock. A drifting clock is still a steady one."""
    times_s = np.frombuffer(track.times[first : last + 1])
    return float(np.abs(times_s - np.linspace(times_s[0], times_s[-1], len(times_s))).max())


def _follow(
    window: Window, track: Track, start_s: float, end_s: float
) -> tuple[int, int] | float | None:
    """A track's samples for a span; or when it resumes, if it lacks them; or None to wait."""
    times = track.times
    first = bisect_left(times, start_s - track.period_s / 2)
    if first == len(times):
        return None
    if (first == 0 or first in track.breaks) and times[first] > start_s + 0.75 * track.period_s:
        return float(times[first])
    stop = track.stop_after(first)
    if window.events:
        timed = bisect_left(times, end_s - track.period_s / 10, first, stop)
        last = timed if timed < stop else None
    else:
        last = _last_sample(window, track, first, stop)
    if last is not None:
        return first, last
    return float(times[stop]) if stop < len(times) else None
