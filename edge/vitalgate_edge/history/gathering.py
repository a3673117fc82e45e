"""Turn one stream's events into changes. This runs for every diagnosis, so it does little."""

import math
from collections import deque
from collections.abc import Iterator

import msgspec
import numpy as np

from vitalgate_edge.addon import StreamView
from vitalgate_edge.arrays import Array
from vitalgate_edge.core.events import Recorded, Samples
from vitalgate_edge.history.changes import Began, Change, Chunk, Ended, Layout, Origin, Points
from vitalgate_edge.history.minutes import ANSWER
from vitalgate_edge.history.packing import pack_samples
from vitalgate_edge.history.trails import MARGIN_S, Cutter, Piece, Trail
from vitalgate_edge.messages import Diagnosis, EpisodeEvent
from vitalgate_edge.model.card import Input
from vitalgate_edge.model.decision import ANSWERED, Status

_NO_DATA = Status.NO_DATA
_SERIES = (ANSWER, "heart_rate_bpm", "rmssd_ms")
_LIVE_S = 10.0
_MOST_LIVE_RUNS = 4000


class _Wearer:
    __slots__ = ("live", "points", "previous_s", "runs", "trails")

    def __init__(self) -> None:
        self.points: list[float | None] = []
        self.previous_s = 0.0
        self.trails: dict[int, Trail] = {}
        """The present, and under 1 the late data."""
        self.runs: list[Recorded] = []
        self.live: deque[Recorded] = deque(maxlen=_MOST_LIVE_RUNS)


class Gatherer:
    """It serves one model. Only `live` may be called from another thread."""

    def __init__(self, name: str, stream: StreamView, changes: list[Change]) -> None:
        self._name, self._changes = name, changes
        self.model, self.card, self._digest = stream.model, stream.card, stream.digest
        self.alarm_classes = stream.book.classes
        self._alarm_keys = [f"p_{name}" for name in self.alarm_classes]
        self._wearers: dict[str, _Wearer] = {}
        card = stream.card
        self._cutter = Cutter(card)
        self._layout = Layout(card.inputs, is_table=bool(card.labels) and not card.window)
        self._layout_json = msgspec.json.encode(self._layout).decode()
        self._reach_s = max(stream.silence_s, self._cutter.window_s, 2 * self._cutter.hop_s)
        if card.window and not card.window.events:
            self._reach_s = self._cutter.window_s + 2 * self._cutter.hop_s

    def serves(self, stream: StreamView) -> bool:
        ours = self._digest, self.card.inputs, self.card.window, self.alarm_classes
        return ours == (stream.digest, stream.card.inputs, stream.card.window, stream.book.classes)

    def diagnosis(self, event: Diagnosis) -> None:
        if (status := event.status) is _NO_DATA:
            return
        wearer = self._wearers.get(event.device) or self._admit(event.device)
        share = event.probability
        if share is None:
            share = event.by_class.get("value")
        elif self._alarm_keys:
            share = 0.0
            for key in self._alarm_keys:
                share += event.by_class[key] or 0
        wearer.points += (
            event.time,
            status in ANSWERED,
            share,
            event.measures.get("heart_rate_bpm"),
            event.measures.get("rmssd_ms"),
        )

    def samples(self, event: Samples) -> None:
        diagnosis, cutter = event.diagnosis, self._cutter
        time_s, trails = diagnosis.time, self._wearers[diagnosis.device].trails
        trail = trails.get(diagnosis.late) or trails.setdefault(diagnosis.late, Trail(cutter))
        if time_s < trail.end_s:  # a clock was set back, or other late data begins
            self._finish_clip(diagnosis.device, trail)
            trail.pieces.clear()
            trail.end_s = trail.clip_until_s = -math.inf
        if cutter.window:
            trail.pieces.append((time_s, cutter.new_part(event.x, time_s - trail.end_s)))
            trail.x = event.x
        else:
            trail.pieces.append((time_s, event.x))
        trail.end_s = time_s
        trail.unstored += 1
        if diagnosis.label in self.alarm_classes:
            trail.alarming_s = time_s
        if time_s >= trail.clip_until_s > 0:
            self._finish_clip(diagnosis.device, trail)
            trail.clip_until_s = -math.inf

    def episode(self, event: EpisodeEvent) -> None:
        if event.equipment:
            return
        wearer = self._wearers.get(event.device) or self._admit(event.device)
        trail = wearer.trails.get(event.late) or Trail(self._cutter)
        origin = self._origin(event.device, event.late)
        course = {k: getattr(event, k) for k in ("since", "time", "duration_s", "no_data_s", "seq")}
        if event.event != "start":
            known = origin, trail.episode_id, trail.alarming_s
            self._changes.append(Ended(*known, name=None, event=event.event, **course))
            trail.episode_id = None
            return
        from_s = event.since - (self._cutter.lasts_s(trail.x) if trail.x else 0)
        self._changes.append(
            Began(
                origin,
                from_s,
                event.id,
                name=event.label,
                label=event.label,
                model=event.model,
                **course,
            )
        )
        trail.episode_id = event.id
        if self._cutter.window:
            self._add_clip(event.device, trail.take(from_s - MARGIN_S))
            trail.clip_until_s = event.time + MARGIN_S
        else:
            self._add_clip(event.device, trail.take())

    def recorded(self, event: Recorded) -> None:
        wearer = self._wearers.get(event.wearer) or self._admit(event.wearer)
        wearer.runs.append(event)
        wearer.live.append(event)

    def seal(self) -> None:
        """Put all that has gathered into changes."""
        for name, wearer in self._wearers.items():
            self._seal(name, wearer)

    def forget(self, name: str) -> None:
        if wearer := self._wearers.pop(name, None):
            self._seal(name, wearer)

    def live(self, name: str) -> list[tuple[Layout, Array, Array]]:
        """The newest samples: those being recorded, or else those that the model was given."""
        wearer = self._wearers.get(name) or _Wearer()
        if runs := list(wearer.live):
            return list(self._joined(runs))
        if (trail := wearer.trails.get(0)) and (pieces := list(trail.pieces)):
            return [(self._layout, *self._cutter.join(pieces))]
        return []

    def _admit(self, name: str) -> _Wearer:
        return self._wearers.setdefault(name, _Wearer())

    def _seal(self, name: str, wearer: _Wearer) -> None:
        for trail in wearer.trails.values():
            self._finish_clip(name, trail)
        if wearer.runs:
            for layout, times_s, values in self._joined(wearer.runs):
                self._add_recording(name, layout, times_s, values)
                if not self.model:  # no diagnosis says that it was worn
                    for second in np.unique(times_s // 1).tolist():
                        wearer.points += second, False, None, None, None
            wearer.runs, newest_s = [], wearer.live[-1].times_s[-1]
            while (
                len(wearer.live) > 30 and not 0 <= newest_s - wearer.live[0].times_s[-1] < _LIVE_S
            ):
                wearer.live.popleft()
        if points := wearer.points:
            spans = wearer.previous_s, self._cutter.window_s, self._reach_s
            self._changes.append(Points(self._origin(name), *spans, _SERIES, points))
            wearer.points, wearer.previous_s = [], points[-2 - len(_SERIES)] or 0

    def _finish_clip(self, name: str, trail: Trail) -> None:
        if trail.clip_until_s > 0:
            self._add_clip(name, trail.take())

    def _add_clip(self, name: str, pieces: list[Piece]) -> None:
        if pieces:
            chunk = self._cutter.packed(pieces)
            self._changes.append(Chunk(self._origin(name), True, self._layout_json, *chunk))

    def _add_recording(self, name: str, layout: Layout, times_s: Array, values: Array) -> None:
        json = msgspec.json.encode(layout).decode()
        # A chunk holds no long gap, so that its start and end say what it covers.
        starts = np.flatnonzero(np.diff(times_s) > self._reach_s) + 1
        for times, rows in zip(np.split(times_s, starts), np.split(values, starts), strict=True):
            chunk = pack_samples(times, rows, layout.is_table)
            self._changes.append(Chunk(self._origin(name), False, json, *chunk))

    def _origin(self, name: str, late: int = 0) -> Origin:
        return Origin(self._name, name, name, late)

    def _joined(self, runs: list[Recorded]) -> Iterator[tuple[Layout, Array, Array]]:
        known = {column.name: column for column in self._layout.inputs}
        for channels in dict.fromkeys(run.channels for run in runs):
            theirs = [run for run in runs if run.channels == channels]
            times_s = np.concatenate([run.times_s for run in theirs])
            order = np.argsort(times_s, kind="stable")
            inputs = tuple(known.get(name) or Input(name) for name in channels)
            values = np.concatenate([run.values for run in theirs])
            yield Layout(inputs, self._layout.is_table), times_s[order], values[order]
