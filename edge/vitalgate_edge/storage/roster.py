"""What must outlast a reboot: the people, who has a retained state, and their open episodes."""

import math
from pathlib import Path

import msgspec

from vitalgate_edge.core.events import Forgotten, Now
from vitalgate_edge.core.gateway import Gateway
from vitalgate_edge.core.people import Handover, People, Person
from vitalgate_edge.core.stream import Stream
from vitalgate_edge.core.wearer import Arrivals, Wearer
from vitalgate_edge.files import write_atomically
from vitalgate_edge.problems import Problems
from vitalgate_edge.storage.budget import WriteBudget
from vitalgate_edge.storage.format_2 import Episode2
from vitalgate_edge.storage.records import framed, salvage
from vitalgate_edge.storage.stored import RESTARTED, StoredEpisode, revive_episodes, stored_episodes


class _Wearer(msgspec.Struct, tag="wearer", omit_defaults=True):
    stream: str
    device: str
    heard_wall_s: float | None = None
    newest_s: float = -math.inf
    episodes: dict[str, StoredEpisode] = {}
    watched: tuple[float, float] | None = None
    """For one who was being watched: their pace, and the time of their last answer."""
    lag_s: float = 0.0
    episode_since_s: float | None = None
    episode: Episode2 | None = None
    """The one episode of format 1, and of format 2."""


class _Subscriptions(msgspec.Struct, tag="subscriptions"):
    filters: list[str]


_decoder = msgspec.msgpack.Decoder(_Wearer | Person | Handover | _Subscriptions)


class Roster:
    FILE = "roster.log"

    def __init__(self, folder: Path, problems: Problems) -> None:
        self._path, self._problems = folder / self.FILE, problems
        self._budget = WriteBudget()
        self.is_changed = False
        try:
            records, damaged_bytes = salvage(self._path.read_bytes(), _decoder)
            # The subscriptions are written last, so they show that the file is whole.
            whole = not damaged_bytes and records and isinstance(records[-1], _Subscriptions)
        except OSError as error:
            records, whole = [], isinstance(error, FileNotFoundError | NotADirectoryError)
        if not whole:
            problems.mention("roster", "roster.log is damaged: open episodes may have been lost")
        self._wearers = [record for record in records if isinstance(record, _Wearer)]
        self.people = People(records)
        self.subscriptions = {
            f for r in records if isinstance(r, _Subscriptions) for f in r.filters
        }
        """The filters that our session at the broker may hold."""

    @property
    def names(self) -> set[str]:
        """The wearers, people and their devices that the file held."""
        given = (name for p in self.people.admitted.values() for name in (p.id, *p.devices))
        return {*given, *(stored.device for stored in self._wearers)}

    def without_alarms(self) -> bytes:
        """The file with no open episode, and with no wearer who is being watched.

        The wearers stay, so that their states are sent afresh to brokers that we cannot read.
        """
        wearers = (_Wearer(w.stream, w.device, w.heard_wall_s, w.newest_s) for w in self._wearers)
        people = *self.people.admitted.values(), *self.people.handovers.values()
        return bytes(framed([*wearers, *people, _Subscriptions([])]))

    def restore(self, gateway: Gateway, now: Now) -> None:
        """Nothing current is known of a wearer that the journal lacks: it starts at `no_data`."""
        if self.subscriptions:
            gateway.listened_s = -math.inf
        for stored in self._wearers:
            if not (stream := gateway.streams.get(stored.stream)):
                gateway.output.events.append(Forgotten(stored.stream, stored.device))
            elif stored.device not in stream.wearers:
                _revive(stored, stream.admit(stored.device, gateway.people, now), stream, now)

    def may_save(self, steady_s: float) -> bool:
        return self._budget.left_bytes(steady_s) > 0

    def save(self, gateway: Gateway, now: Now) -> None:
        records = [
            *(_stored(wearer, stream, now) for stream, wearer in gateway.wearers()),
            *gateway.people.admitted.values(),
            *gateway.people.handovers.values(),
            _Subscriptions(sorted(self.subscriptions)),
        ]
        content = bytes(framed(records))
        self._budget.spend(len(content), now.steady_s)
        with self._problems.storing("open episodes"):
            write_atomically(self._path, content)
            self.is_changed = False


def _stored(wearer: Wearer, stream: Stream, now: Now) -> _Wearer:
    watch = wearer.present.watch
    paces_s = [stream.silence.pace_s(wearer, arrivals) for arrivals in wearer.arrivals]
    pace_s = max((pace_s for pace_s in paces_s if pace_s is not None), default=None)
    episodes = stored_episodes(watch, stream.book).items()
    return _Wearer(
        stream.name,
        wearer.name,
        now.wall_s - now.steady_s + wearer.last_heard_s,
        -math.inf if wearer.on_our_clock else wearer.newest_s,
        {name: one for name, one in episodes if one.since_s is not None},
        None if pace_s is None else (pace_s, watch.seen_s),
        wearer.clock.lag_s,
    )


def _revive(stored: _Wearer, wearer: Wearer, stream: Stream, now: Now) -> None:
    old, watch = stored.episode or Episode2(stored.episode_since_s), wearer.present.watch
    revive_episodes(watch, stored.episodes or old.named(stream.book), stream.book)
    for episode in watch.episodes.values():
        episode.progress = None
    stream.adopt(stream.layout, [wearer])
    quiet_s = max(stream.silence_s, now.wall_s - (stored.heard_wall_s or now.wall_s))
    wearer.arrivals = [Arrivals(now.steady_s - quiet_s, now.steady_s) for _ in wearer.arrivals]
    if stored.watched:
        pace_s, watch.readable_s = stored.watched
        for arrivals in wearer.arrivals:
            arrivals.assume(pace_s)
    wearer.clock.lag_s = stored.lag_s
    wearer.newest_s, wearer.silent = max(wearer.newest_s, stored.newest_s), True
    stream.diagnoser.show_no_data(wearer, round(now.wall_s, 3), RESTARTED)
