"""What must outlast a reboot: which wearers have a retained state, and their open episodes."""

import math
from pathlib import Path

import msgspec

from vitalgate_edge.core.events import Forgotten, Now
from vitalgate_edge.core.gateway import Gateway
from vitalgate_edge.files import write_atomically
from vitalgate_edge.model.episodes import Episode
from vitalgate_edge.problems import Problems
from vitalgate_edge.storage.checkpoint import StoredEpisode, copied
from vitalgate_edge.storage.records import framed, salvage

# An SD card's budget. A change is saved at once, unless changes have been using it up.
_BYTES_PER_S = 20 * 2**20 / 86_400
_BURST_BYTES = 2**20
_OVERHEAD_BYTES = 16_384  # what a file system writes to replace a file, however small
_RESTARTED = "nothing has come since the gateway started"


class _Wearer(msgspec.Struct, tag="wearer"):
    stream: str
    device: str
    episode_since_s: float | None
    episode: StoredEpisode | None = None
    heard_wall_s: float | None = None
    newest_s: float = -math.inf
    """Format 1 has none of these three."""


class _Subscriptions(msgspec.Struct, tag="subscriptions"):
    filters: list[str]


_decoder = msgspec.msgpack.Decoder(_Wearer | _Subscriptions)


class Roster:
    def __init__(self, folder: Path, problems: Problems) -> None:
        self._path, self._problems = folder / "roster.log", problems
        self._allowance_bytes: float = _BURST_BYTES
        self._saved_s = -math.inf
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
        self.subscriptions = {
            f for r in records if isinstance(r, _Subscriptions) for f in r.filters
        }
        """The filters that our session at the broker may hold."""

    @property
    def names(self) -> set[str]:
        """The wearers that the file held."""
        return {stored.device for stored in self._wearers}

    def restore(self, gateway: Gateway, now: Now) -> None:
        """Nothing current is known of a wearer that the journal lacks: it starts at `no_data`."""
        if self.subscriptions:
            gateway.listened_s = -math.inf
        for stored in self._wearers:
            if not (stream := gateway.streams.get(stored.stream)):
                gateway.output.events.append(Forgotten(stored.stream, stored.device))
            elif stored.device not in stream.wearers:
                wearer = stream.admit(stored.device, now)
                episode = stored.episode or StoredEpisode(stored.episode_since_s)
                wearer.episode, wearer.silent = copied(Episode, episode, streak=0), True
                wearer.newest_s = stored.newest_s
                quiet_s = max(stream.silence_s, now.wall_s - (stored.heard_wall_s or now.wall_s))
                wearer.heard_s = [now.steady_s - quiet_s] * len(wearer.heard_s)
                stream.diagnoser.show_no_data(wearer, round(now.wall_s, 3), _RESTARTED)

    def may_save(self, steady_s: float) -> bool:
        return self._allowance(steady_s) > 0

    def save(self, gateway: Gateway, now: Now) -> None:
        steady_s = now.steady_s
        wearers = [
            _Wearer(
                stream.name,
                wearer.name,
                wearer.episode_since_s,
                None if wearer.episode_since_s is None else copied(StoredEpisode, wearer.episode),
                now.wall_s - steady_s + wearer.last_heard_s,
                -math.inf if wearer.on_our_clock else wearer.newest_s,
            )
            for stream, wearer in gateway.wearers()
        ]
        records = [*wearers, _Subscriptions(sorted(self.subscriptions))]
        content = bytes(framed(records))
        self._allowance_bytes = self._allowance(steady_s) - len(content) - _OVERHEAD_BYTES
        self._saved_s = steady_s
        with self._problems.storing("open episodes"):
            write_atomically(self._path, content)
            self.is_changed = False

    def _allowance(self, steady_s: float) -> float:
        return min(_BURST_BYTES, self._allowance_bytes + (steady_s - self._saved_s) * _BYTES_PER_S)
