"""Turn one stream's events into changes. This runs for every diagnosis, so it does little."""

import math
from collections.abc import Callable, Iterator

import msgspec
import numpy as np

from vitalgate_edge.addon import StreamView
from vitalgate_edge.alarm_list import AlarmList
from vitalgate_edge.arrays import Array
from vitalgate_edge.core.events import Recorded, Samples
from vitalgate_edge.core.people import People
from vitalgate_edge.history.changes import (
    Began,
    Change,
    Chunk,
    Ended,
    Holder,
    Layout,
    Origin,
    Points,
    Resumed,
    pack_points,
)
from vitalgate_edge.history.handovers import holder_of
from vitalgate_edge.history.minutes import ANSWER
from vitalgate_edge.history.packing import pack_samples
from vitalgate_edge.history.queries import StoredSignal
from vitalgate_edge.history.trails import MARGIN_S, Cutter, Trail
from vitalgate_edge.messages import Diagnosis, EpisodeEvent
from vitalgate_edge.model.card import Input
from vitalgate_edge.model.decision import ANSWERED, Status

_NO_DATA = Status.NO_DATA
_LIVE_S = 10.0
_LEAST_LIVE_RUNS, _MOST_LIVE_RUNS = 30, 4000
_START_KEYS, _END_KEYS = Began.__struct_fields__[2:], Ended.__struct_fields__[3:]


class _Lane(Trail):
    """A wearer's present, or their late data."""

    __slots__ = ("alarming_s", "late", "packed", "points", "previous_s", "runs")

    def __init__(self, cutter: Cutter, late: int) -> None:
        super().__init__(cutter)
        self.late, self.previous_s = late, 0.0
        self.packed = b""
        self.points: list[float | None] = []
        """The values for the next `Points`: first those that are packed already."""
        self.runs: list[Recorded] = []
        self.alarming_s: dict[str, float] = {}
        """By class, when it was last the label."""


class _Wearer:
    __slots__ = ("began_s", "episode_ids", "holder", "is_diagnosed", "lanes", "live", "name")

    def __init__(self, name: str, people: People, cutter: Cutter) -> None:
        self.name, self.holder, self.is_diagnosed = name, holder_of(people, name), False
        self.began_s = handover.time_s if (handover := people.handover_of(name)) else -math.inf
        self.lanes = _Lane(cutter, 0), _Lane(cutter, 1)
        self.episode_ids: dict[str, str] = {}
        """By name, those of the open live episodes."""
        self.live: list[Recorded] = []


class Gatherer:
    """It serves one model and one set of rules. Only `live` may be called from another thread."""

    def __init__(
        self, name: str, stream: StreamView, people: Callable[[], People], changes: list[Change]
    ) -> None:
        self._name, self._people, self._changes = name, people, changes
        self.model, self.card, self._purpose = stream.model, stream.card, _purpose_of(stream)
        self._classes, self._measures = stream.book.classes, tuple(stream.book.measures)
        self._series = ANSWER, *self._measures
        self._alarm_keys = [f"p_{name}" for name in self._classes]
        self._wearers: dict[str, _Wearer] = {}
        card, self._cutter = stream.card, Cutter(stream.card)
        self._layout = Layout(card.inputs, is_table=bool(card.labels) and not card.window)
        self._layout_json = msgspec.json.encode(self._layout).decode()
        self._reach_s = max(stream.silence_s, self._cutter.window_s, 2 * self._cutter.hop_s)
        if card.window and not card.window.events:
            self._reach_s = self._cutter.window_s + 2 * self._cutter.hop_s

    def serves(self, stream: StreamView) -> bool:
        return self._purpose == _purpose_of(stream)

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
        points, wearer.is_diagnosed = wearer.lanes[event.late].points, True
        points += event.time, status in ANSWERED, share
        if self._measures:
            points += map(event.measures.get, self._measures)

    def samples(self, event: Samples) -> None:
        diagnosis = event.diagnosis
        wearer, time_s, label = self._wearers[diagnosis.device], diagnosis.time, diagnosis.label
        lane = wearer.lanes[diagnosis.late]
        if time_s < lane.end_s:  # a clock was set back, or other late data begins
            self._add_clip(wearer, lane)
            lane.clear()
        lane.add(time_s, event.x, event.may_lead_to_alarm)
        if label in self._classes:
            lane.alarming_s[label] = time_s
        if lane.clip_s and time_s >= lane.clip_s[1]:
            self._add_clip(wearer, lane)
            lane.clip_s = None

    def episode(self, event: EpisodeEvent) -> None:
        wearer = self._wearers.get(event.device) or self._admit(event.device)
        lane = wearer.lanes[event.late]
        origin, ids = self._origin(wearer, lane), {} if event.late else wearer.episode_ids
        if event.event != "start":
            to_s = lane.alarming_s.get(event.name)
            to_s = to_s if to_s and event.since <= to_s <= event.time else None
            keys = (getattr(event, key) for key in _END_KEYS)
            self._changes.append(Ended(origin, ids.pop(event.name, None), to_s, *keys))
            return
        from_s = event.since - (0 if event.equipment else lane.window_lasts_s)
        self._changes.append(Began(origin, from_s, *(getattr(event, key) for key in _START_KEYS)))
        ids[event.name] = event.id
        if not event.equipment:
            lane.want_clip(from_s - MARGIN_S, event.time + MARGIN_S)
            self._add_clip(wearer, lane)
            if self._layout.is_table:  # each record was judged alone, so later ones say nothing
                lane.clip_s = None

    def recorded(self, event: Recorded) -> None:
        wearer = self._wearers.get(event.wearer) or self._admit(event.wearer)
        spans_two_stays = event.times_s[0] < wearer.began_s <= event.times_s[-1]
        wearer.lanes[bool(event.late or spans_two_stays)].runs.append(event)
        if not event.late:
            (live := wearer.live).append(event)
            while len(live) > _MOST_LIVE_RUNS or (
                len(live) > _LEAST_LIVE_RUNS
                and not 0 <= event.times_s[-1] - live[0].times_s[-1] < _LIVE_S
            ):
                del live[0]

    def seal(self) -> None:
        """Put all that has gathered into changes."""
        for wearer in self._wearers.values():
            self._seal(wearer)

    def unsaved(self) -> Iterator[Points]:
        """Put the signal into changes, and give a copy of the points.

        A large ward has a checkpoint every few seconds, and a change for each would fill memory.
        """
        for wearer in self._wearers.values():
            for lane in wearer.lanes:
                self._add_signal(wearer, lane)
                if points := self._points(wearer, lane):
                    yield points

    def forget(self, name: str) -> None:
        if wearer := self._wearers.pop(name, None):
            self._seal(wearer)

    def follow(self, device: str, holder: Holder) -> None:
        """A device's present wearer has been admitted, or has a new name."""
        if wearer := self._wearers.get(device):
            wearer.holder = holder

    def live(self, name: str) -> list[StoredSignal]:
        """The newest samples: those being recorded, or else those that were judged."""
        if not (wearer := self._wearers.get(name)):
            return []
        if runs := list(wearer.live):
            return list(self._joined(runs))
        pieces = wearer.lanes[0].newest(_LIVE_S)
        return [StoredSignal(self._layout, *self._cutter.join(pieces))] if pieces else []

    def _admit(self, name: str) -> _Wearer:
        self._wearers[name] = _Wearer(name, self._people(), self._cutter)
        return self._wearers[name]

    def _seal(self, wearer: _Wearer) -> None:
        for lane in wearer.lanes:
            self._add_signal(wearer, lane)
            if points := self._points(wearer, lane):
                self._changes.append(points)
                lane.previous_s, lane.packed = points.rows["time_s"].item(-1), b""

    def _points(self, wearer: _Wearer, lane: _Lane) -> Points | None:
        if lane.points:
            lane.packed += pack_points(lane.points, len(self._series))
            lane.points = []
        if not lane.packed:
            return None
        spans = lane.previous_s, self._cutter.window_s, self._reach_s
        return Points(self._origin(wearer, lane), *spans, self._series, lane.packed)

    def _add_signal(self, wearer: _Wearer, lane: _Lane) -> None:
        self._add_clip(wearer, lane)
        if lane.runs:
            self._add_recording(wearer, lane)

    def _add_clip(self, wearer: _Wearer, lane: _Lane) -> None:
        for pieces in lane.take_clip():
            chunk = self._cutter.packed(pieces)
            self._changes.append(Chunk(self._origin(wearer, lane), True, self._layout_json, *chunk))

    def _add_recording(self, wearer: _Wearer, lane: _Lane) -> None:
        runs, lane.runs, origin = lane.runs, [], self._origin(wearer, lane)
        for layout, times_s, values in self._joined(runs):
            json = msgspec.json.encode(layout).decode()
            # A chunk holds no long gap, so that its start and end say what it covers.
            starts = np.flatnonzero(np.diff(times_s) > self._reach_s) + 1
            for part in zip(np.split(times_s, starts), np.split(values, starts), strict=True):
                chunk = pack_samples(*part, layout.is_table)
                self._changes.append(Chunk(origin, False, json, *chunk))
            if not (self.model or wearer.is_diagnosed):  # nothing else says that it was worn
                for second in np.unique(times_s // 1).tolist():
                    lane.points += second, False, None, *[None] * len(self._measures)

    def _origin(self, wearer: _Wearer, lane: _Lane) -> Origin:
        return Origin(self._name, wearer.name, wearer.holder, lane.late)

    def _joined(self, runs: list[Recorded]) -> Iterator[StoredSignal]:
        known = {column.name: column for column in self._layout.inputs}
        for channels in dict.fromkeys(run.channels for run in runs):
            theirs = [run for run in runs if run.channels == channels]
            times_s: Array = np.concatenate([run.times_s for run in theirs])
            order = np.argsort(times_s, kind="stable")
            inputs = tuple(known.get(name) or Input(name) for name in channels)
            values = np.concatenate([run.values for run in theirs])
            yield StoredSignal(Layout(inputs, self._layout.is_table), times_s[order], values[order])


def resumed(alarms: AlarmList, people: People) -> Resumed:
    """The episodes that are on, in place of starts that the history may have missed."""
    return Resumed(
        [
            Began(
                Origin(alarm.stream, alarm.device, holder_of(people, alarm.device), 0),
                from_s=alarm.since,
                time=alarm.since,
                **{key: getattr(alarm, key) for key in _START_KEYS if hasattr(alarm, key)},
            )
            for alarm in alarms.still_on()
        ]
    )


def _purpose_of(stream: StreamView) -> object:
    """All of a stream that a gatherer depends on."""
    card, book = stream.card, stream.book
    return stream.digest, card.inputs, card.window, book.classes, tuple(book.measures)
