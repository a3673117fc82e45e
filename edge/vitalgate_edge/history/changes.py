"""What the daemon's thread hands to the database's. Applying a change twice does no harm."""

from typing import Any

from msgspec import Struct

from vitalgate_edge.messages import EpisodeEvent
from vitalgate_edge.model.card import Input


class Layout(Struct, frozen=True, omit_defaults=True):
    """What the values of a chunk mean."""

    inputs: tuple[Input, ...]
    is_table: bool = False
    """They are records, each diagnosed alone, and no signal."""


class _Change(Struct, array_like=True, tag=True, gc=False):
    pass


class Began(_Change):
    event: EpisodeEvent
    from_s: float
    """Where its first alarming window starts."""


class Ended(_Change):
    event: EpisodeEvent
    start_id: str | None
    to_s: float | None
    """Where its last alarming window ends. After a restart, neither may be known."""


class Resumed(_Change):
    """These episodes are open at a start, and no others."""

    open: list[Began]


class Answers(_Change):
    stream: str
    device: str
    previous_s: float
    """The time of the answer before these."""
    window_s: float
    reach_s: float
    """Answers further apart than this have a gap between them."""
    points: list[float | bool | None]
    """For each diagnosis: its time, whether it has an answer, and then `minutes.MEASURES`."""


class Chunk(_Change):
    stream: str
    device: str
    is_clip: bool
    """It is what the model saw around an alarm, and not part of a recording."""
    layout: str
    """A `Layout`, as JSON."""
    start_s: float
    end_s: float
    size: int
    """Samples times channels."""
    packed: bytes


class Left(_Change):
    """A wearer's stay has ended, in every stream."""

    device: str
    time_s: float


Change = Began | Ended | Resumed | Answers | Chunk | Left


def named(change: Change) -> Any:
    """Whatever has its `device`, and but for `Left` its `stream`."""
    return getattr(change, "event", change)
