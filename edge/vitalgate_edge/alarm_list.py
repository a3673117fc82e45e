"""The live alarms, each of which waits until someone acknowledges it. Any thread may use this.

The pages show this list, and notices are sent from it. It is kept in the journal, which outlasts a
kill on a full disk, and in a file of the state folder, which outlasts a power cut.
"""

import heapq
import math
import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from vitalgate_edge.core.alarming import digest
from vitalgate_edge.core.events import Discharged, Event, Now
from vitalgate_edge.core.gateway import Gateway
from vitalgate_edge.errors import UserError
from vitalgate_edge.files import write_atomically
from vitalgate_edge.messages import EpisodeEvent
from vitalgate_edge.model.card import NO_LABEL
from vitalgate_edge.model.measures import USUAL
from vitalgate_edge.model.rules import AlarmRule, Priority
from vitalgate_edge.problems import Problems
from vitalgate_edge.storage.budget import WriteBudget

FILE = "alarms.json"
Label = Annotated[str, Meta(pattern=r"^[^\s\x00-\x1f][^\x00-\x1f]*\Z", max_length=256)]

# An alarm that is over stays this long after its acknowledgement or, with none, after its end.
_UNDO_WITHIN_S, _WAITS_S = 3600, 7 * 86_400
_PRUNE_EVERY_S = 60
# A vital sign that goes this share of its limit further past it needs acknowledging again.
_WORSE_SHARE = 0.1
_MOST_OF_A_RULE, _MOST_OVER = 20, 10_000

_Key = tuple[str, str, str]
"""A stream, a device and a rule."""


class Alarm(Struct, gc=False):
    """A stored form. Up to `event`, the fields are those of its episode's messages."""

    id: str
    stream: str
    device: str
    person: str
    name: str
    since: float
    priority: Priority
    equipment: int
    label: str = NO_LABEL
    measure: str | None = None
    value: float | None = None
    reason: str | None = None
    duration_s: float = 0
    event: Literal["start", "end", "abandoned"] = "start"
    raised_s: float = 0
    """By the gateway's clock, where `since` is by the device's."""
    count: int = 1
    """How many alarms of its wearer and rule it stands for."""
    acknowledged: float | None = None
    acknowledged_by: str | None = None
    told: tuple[str, ...] = ()
    """The recipients who have had a notice of it."""

    @property
    def key(self) -> _Key:
        return self.stream, self.device, self.name


_FROM_START = Alarm.__struct_fields__[: Alarm.__struct_fields__.index("event")]


class Acknowledgement(Struct, tag="acknowledgement", forbid_unknown_fields=True):
    """Of an alarm, and of its wearer's earlier ones of the same rule. It spares any newer one."""

    id: str
    by: Label | None = None
    undo: bool = False
    """Take back what was acknowledged along with that alarm."""


class Acknowledged(Struct):
    """What an acknowledgement, or its undoing, has changed."""

    alarms: list[Alarm]
    """Oldest first."""
    by: str | None
    undo: bool
    time_s: float


class _Stored(Struct):
    revision: int = 0
    alarms: list[Alarm] = []
    news: list[Acknowledged] = []


class AlarmList:
    def __init__(self, folder: Path, problems: Problems) -> None:
        self._path, self._problems = folder / FILE, problems
        self._lock, self._writing = threading.RLock(), threading.Lock()
        self._by_key: dict[_Key, list[Alarm]] = {}
        self._news: list[Acknowledged] = []
        self._budget, self._prune_at_s = WriteBudget(), 0.0
        self._counted = -1, (0, 0)
        self.revision = self._saved_revision = 0
        """It grows with each change."""

    def waiting(self) -> list[Alarm]:
        """For each wearer and rule, the newest alarm that waits, with the `count` of them all."""
        newest = [replace(g[-1], count=sum(a.count for a in g)) for g in self.waiting_groups()]
        return sorted(newest, key=lambda alarm: -alarm.raised_s)

    def waiting_groups(self) -> list[list[Alarm]]:
        """For each wearer and rule, the alarms that wait, oldest first. They are only to read."""
        with self._lock:
            groups = ([a for a in g if a.acknowledged is None] for g in self._by_key.values())
            return [group for group in groups if group]

    def newest_first(self) -> list[Alarm]:
        with self._lock:
            return sorted(self._all(), key=lambda alarm: alarm.raised_s)[::-1]

    def still_on(self) -> list[Alarm]:
        with self._lock:
            return [alarm for alarm in self._all() if alarm.event == "start"]

    def counts(self) -> tuple[int, int]:
        """How many about a patient are on, and how many `waiting` would give."""
        with self._lock:
            if self._counted[0] != self.revision:
                on = sum(not alarm.equipment for alarm in self.still_on())
                self._counted = self.revision, (on, len(self.waiting_groups()))
            return self._counted[1]

    def acknowledged(self) -> list[Alarm]:
        """For each wearer and rule, the newest acknowledged alarm that can still be undone."""
        with self._lock:
            newest = {a.key: replace(a) for a in self._all() if a.acknowledged is not None}
        return sorted(newest.values(), key=lambda alarm: -(alarm.acknowledged or 0))

    def acknowledge(self, asked: Iterable[Acknowledgement]) -> None:
        """It is never refused. When this returns it is on the disk, if the disk takes it."""
        with self._lock:
            groups = {alarm.id: self._by_key[alarm.key] for alarm in self._all()}
            for one in asked:
                self._acknowledge(groups.get(one.id, []), one, round(time.time(), 3))
        with suppress(OSError):  # `tend` tries again, and reports it
            self._write()

    def note_judged(self, reviewers: Mapping[str, str | None]) -> None:
        """A verdict acknowledges its one alarm, and the history publishes it. The keys are ids."""
        with self._lock:
            for alarm in self._all():
                if alarm.id in reviewers and alarm.acknowledged is None:
                    alarm.acknowledged, alarm.acknowledged_by = time.time(), reviewers[alarm.id]
                    self.revision += 1

    def note_told(self, alarms: Iterable[Alarm], recipient: str) -> None:
        with self._lock:
            for alarm in alarms:
                alarm.told += (recipient,)
            self.revision += 1

    # The rest is for the daemon's thread.

    def take(self, events: Iterable[Event], wall_s: float) -> None:
        with self._lock:
            for event in events:
                if type(event) is Discharged:
                    self._keep([a for a in self._all() if a.device != event.wearer])
                elif type(event) is EpisodeEvent and not event.late:
                    self._follow(event, wall_s)

    def discharge(self, name: str) -> bool:
        """A person or a device, even one that the core has forgotten. False if it had no alarm."""
        with self._lock:
            return self._keep([a for a in self._all() if name not in (a.device, a.person)])

    def take_news(self) -> list[Acknowledged]:
        with self._lock:
            news, self._news = self._news, []
            self.revision += bool(news)
        return news

    def note_worse(self, gateway: Gateway, wall_s: float) -> None:
        """Whoever acknowledged a pressure of 85 has not been told of 55."""
        with self._lock:
            for alarm in [group[-1] for group in self._by_key.values()]:
                if (value := _worse_value(alarm, gateway)) is not None:
                    alarm.value, self.revision = value, self.revision + 1
                    if alarm.acknowledged is not None:
                        alarm.acknowledged = alarm.acknowledged_by = None
                        alarm.raised_s, alarm.told = wall_s, ()

    def tend(self, now: Now) -> None:
        if now.steady_s >= self._prune_at_s:
            self._prune_at_s = now.steady_s + _PRUNE_EVERY_S
            with self._lock:
                self._prune(now.wall_s)
        if self._budget.left_bytes(now.steady_s) > 0 and not self._writing.locked():
            self.save()

    def save(self) -> None:
        with self._problems.storing("the alarms that wait"):
            self._write()

    def unsaved(self) -> bytes:
        with self._lock:
            return msgspec.json.encode(_Stored(self.revision, list(self._all()), self._news))

    def resume(self, unsaved: bytes, events: Sequence[Event], gateway: Gateway, now: Now) -> None:
        """Go on from the journal or the file, whichever is newer, and the events since then."""
        on_disk = _Stored()
        try:
            on_disk = msgspec.json.decode(self._path.read_bytes(), type=_Stored)
        except (FileNotFoundError, NotADirectoryError):
            pass
        except (OSError, ValueError):
            text = f"{FILE} is damaged: alarms that are over may no longer wait"
            self._problems.mention("alarms", text)
        journalled = msgspec.json.decode(unsaved or b"{}", type=_Stored)
        stored = max(on_disk, journalled, key=lambda one: one.revision)
        with self._lock:
            self._keep(stored.alarms)
            self._news, self.revision = stored.news, stored.revision
            self._saved_revision = on_disk.revision
            known = {alarm.id for alarm in stored.alarms}
            episodes = [event for event in events if type(event) is EpisodeEvent]
            taken = max((n for n, event in enumerate(episodes, 1) if event.id in known), default=0)
            self.take(episodes[taken:], now.wall_s)
            self._agree_with(gateway, now.wall_s)

    def _all(self) -> Iterator[Alarm]:
        return (alarm for group in self._by_key.values() for alarm in group)

    def _keep(self, alarms: list[Alarm]) -> bool:
        """Make these the whole list. False if they are as many as it had."""
        if len(alarms) == sum(map(len, self._by_key.values())):
            return False
        self._by_key = {}
        for alarm in alarms:
            self._by_key.setdefault(alarm.key, []).append(alarm)
        self._news = [news for news in self._news if news.alarms[0].key in self._by_key]
        self.revision += 1
        return True

    def _prune(self, wall_s: float) -> None:
        over = (a for a in self._all() if a.event != "start" and _is_recent(a, wall_s))
        kept = {a.id for a in heapq.nlargest(_MOST_OVER, over, key=lambda a: a.raised_s)}
        self._keep([a for a in self._all() if a.event == "start" or a.id in kept])

    def _follow(self, event: EpisodeEvent, wall_s: float) -> None:
        group = self._by_key.get((event.stream, event.device, event.name))
        if event.event == "start":
            self._add(Alarm(**{key: getattr(event, key) for key in _FROM_START}, raised_s=wall_s))
        elif group and group[-1].since == event.since:
            group[-1].event, group[-1].duration_s = event.event, event.duration_s
            self.revision += 1

    def _add(self, alarm: Alarm) -> None:
        group = self._by_key.setdefault(alarm.key, [])
        group.append(alarm)
        self.revision += 1
        if len(group) > _MOST_OF_A_RULE:
            # The one that has waited longest stays, since an escalation counts from it.
            if group[0].acknowledged is None and group[1].acknowledged is None:
                group[0].count += group.pop(1).count
            else:
                del group[0 if group[0].acknowledged is not None else 1]

    def _acknowledge(self, group: list[Alarm], asked: Acknowledgement, time_s: float) -> None:
        up_to = max((n for n, alarm in enumerate(group, 1) if alarm.id == asked.id), default=0)
        if not up_to or ((was := group[up_to - 1].acknowledged) is not None) != asked.undo:
            return
        changed = [alarm for alarm in group[:up_to] if alarm.acknowledged == was]
        given = (None, None) if asked.undo else (time_s, asked.by)
        for alarm in changed:
            alarm.acknowledged, alarm.acknowledged_by = given
        self._news.append(Acknowledged(changed, asked.by, asked.undo, time_s))
        self.revision += 1

    def _agree_with(self, gateway: Gateway, wall_s: float) -> None:
        """A power cut, or an older release, may have hidden a start or an end from this list."""
        still_open = {(alarm.key, alarm.since): alarm for alarm in _open_alarms(gateway, wall_s)}
        for alarm in reversed(list(self._all())):
            if still_open.pop((alarm.key, alarm.since), None):
                alarm.event = "start"
            elif alarm.event == "start":
                alarm.event = "abandoned"
        for alarm in still_open.values():
            self._add(alarm)

    def _write(self) -> None:
        with self._writing:
            if (revision := self.revision) != self._saved_revision:
                self._budget.spend(len(content := self.unsaved()), time.monotonic())
                write_atomically(self._path, content)
                self._saved_revision = revision


def stored_alarms(folder: Path) -> list[Alarm]:
    """As the daemon last saved them."""
    with suppress(OSError, ValueError):
        return msgspec.json.decode((folder / FILE).read_bytes(), type=_Stored).alarms
    return []


def check_none_waits(alarms: Iterable[Alarm], moved: set[str], otherwise: str = "") -> None:
    """Giving a device or taking it back removes its alarms, though their patient is still here."""
    for alarm in alarms:
        if alarm.device in moved and alarm.acknowledged is None and not alarm.equipment:
            fix = f"acknowledge it first{otherwise}"
            raise UserError(f"{alarm.device} has an alarm that waits; {fix}")


def _worse_value(alarm: Alarm, gateway: Gateway) -> float | None:
    if alarm.event != "start" or alarm.equipment or alarm.measure not in USUAL:
        return None
    stream = gateway.streams.get(alarm.stream)
    if not (stream and (wearer := stream.wearers.get(alarm.device))):
        return None
    rule, value = stream.book.rules.get(alarm.name), wearer.present.watch.values.get(alarm.measure)
    if rule is None or value is None or alarm.value is None:
        return None
    step = _WORSE_SHARE * abs(rule.below or rule.above or math.inf)
    return value if rule.excess(value) >= rule.excess(alarm.value) + step else None


def _is_recent(alarm: Alarm, wall_s: float) -> bool:
    if alarm.acknowledged is not None:
        return wall_s - alarm.acknowledged < _UNDO_WITHIN_S
    return wall_s - alarm.raised_s - alarm.duration_s < _WAITS_S


def _open_alarms(gateway: Gateway, wall_s: float) -> Iterator[Alarm]:
    for stream, wearer in gateway.wearers():
        for name, episode in wearer.episodes.items():
            rule, since_s = stream.book.rules.get(name, AlarmRule()), episode.since_s or 0
            yield Alarm(
                id=digest(f"{stream.name}/{wearer.name}/{name}/{since_s}"),
                stream=stream.name,
                device=wearer.name,
                person=wearer.person,
                name=name,
                since=since_s,
                priority=rule.priority,
                equipment=int(name in stream.book.equipment),
                label=name if name in stream.book.classes else NO_LABEL,
                measure=rule.measure,
                raised_s=wall_s,
            )
