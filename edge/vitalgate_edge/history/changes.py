"""What the daemon's thread hands to the database's. Applying a change twice does no harm.

The journal keeps those that are not yet stored, so their fields are part of the history's format.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from msgspec import Struct

from vitalgate_edge.arrays import Array
from vitalgate_edge.model.card import Input


class Layout(Struct, frozen=True, omit_defaults=True):
    """What the values of a chunk mean."""

    inputs: tuple[Input, ...]
    is_table: bool = False
    """They are records, each diagnosed alone, and no signal."""


class Holder(Struct, array_like=True, frozen=True, gc=False):
    """Whose a device is."""

    person: str
    name: str | None = None
    admitted_s: float | None = None
    earlier_person: str | None = None
    """Whose it was in the stay before."""


class Origin(Struct, array_like=True, frozen=True, gc=False):
    """Whose data a change is about."""

    stream: str
    device: str
    holder: Holder
    late: int
    """If 1, its stamps decide its stay. Otherwise it belongs to the stay in which it came."""


class _Change(Struct, array_like=True, tag=True, gc=False):
    pass


class Began(_Change):
    """An episode started. From `id` on, the fields are those of its message."""

    origin: Origin
    from_s: float
    """Where its first alarming window starts."""
    id: str
    since: float
    name: str
    time: float
    duration_s: float = 0
    no_data_s: float = 0
    seq: int = 0
    label: str = ""
    model: str = ""
    priority: str = "medium"
    equipment: int = 0
    measure: str | None = None
    value: float | None = None
    reason: str | None = None
    age_s: float | None = None


class Ended(_Change):
    """An episode is over. From `since` on, the fields are those of its message."""

    origin: Origin
    start_id: str | None
    to_s: float | None
    """Where its last alarming window ends. After a restart, neither may be known."""
    since: float
    name: str | None
    time: float
    duration_s: float
    no_data_s: float
    seq: int
    event: str


class Resumed(_Change):
    """These episodes are open at a start, and no others."""

    open: list[Began]


class Points(_Change):
    """A wearer's diagnoses, as far as the minutes' summaries need them."""

    origin: Origin
    previous_s: float
    """The time of the diagnosis before these."""
    window_s: float
    reach_s: float
    """Diagnoses further apart than this have a gap between them."""
    series: tuple[str, ...]
    values: bytes
    """A row of `_point` for each diagnosis."""

    @property
    def rows(self) -> Array:
        return np.frombuffer(self.values, _point(len(self.series)))


def pack_points(values: Sequence[float | None], series: int) -> bytes:
    """Takes each diagnosis's time, whether it has an answer, and a value for each series."""
    wide = np.array(values, float).reshape(-1, 2 + series)
    rows = np.empty(len(wide), _point(series))
    with np.errstate(over="ignore"):
        rows["time_s"], rows["is_answered"], rows["series"] = wide[:, 0], wide[:, 1], wide[:, 2:]
    return rows.tobytes()


@cache
def _point(series: int) -> np.dtype[Any]:
    return np.dtype([("time_s", "<f8"), ("is_answered", "?"), ("series", "<f4", (series,))])


class Chunk(_Change):
    origin: Origin
    is_clip: bool
    """It is what the gateway judged around an alarm, and not part of a recording."""
    layout: str
    """A `Layout`, as JSON."""
    start_s: float
    end_s: float
    size: int
    """Samples times channels."""
    packed: bytes


class Left(_Change):
    """A device's stay has ended, in every stream."""

    device: str
    time_s: float
    request: str | None = None
    """The id of the command that ended it. A command that is served twice ends one stay."""
    stamp_s: float | None = None
    """The time by the device's clock, if that is known. Earlier stamps belong to the stay."""


class Named(_Change):
    """The wearer of a device has been admitted, or has a new name. Their stay goes on."""

    device: str
    holder: Holder


class Acknowledged(_Change):
    """Someone has seen an alarm, and the wearer's earlier ones of its name. Or takes that back."""

    stream: str
    device: str
    name: str
    since: float
    by: str | None
    undo: bool
    time_s: float


Observed = Began | Ended | Points | Chunk
Change = Observed | Resumed | Left | Named | Acknowledged


class Unsaved(Struct):
    """The history's part of the journal."""

    format: int
    changes: list[Change]
