"""The messages that a gateway publishes. Each is flat JSON, and none holds NaN."""

from typing import Literal

from msgspec import Struct

from vitalgate_edge.model.decision import Status


class Diagnosis(Struct, gc=False):
    """One for each record or window. A `p_<class>` key for each class follows these."""

    id: str
    gateway: str
    stream: str
    device: str
    time: float
    status: Status
    label: str
    label_index: int
    probability: float | None
    alarm: Literal[0, 1]
    model: str


class State(Diagnosis):
    """A device's newest diagnosis, sent when its status, label or alarm changes."""

    episode_since: float | None


class EpisodeEvent(Struct):
    """An alarm began or ended. `abandoned` means that its device was forgotten: not a recovery."""

    id: str
    gateway: str
    stream: str
    device: str
    time: float
    event: Literal["start", "end", "abandoned"]
    since: float
    duration_s: float
    label: str
    alarm: Literal[0, 1]
    model: str


class Rejected(Struct):
    """Why input was refused or shed, and how often since this was last said."""

    gateway: str
    stream: str | None
    device: str | None
    time: float
    reason: str
    count: int


class Health(Struct, kw_only=True):
    """Counts are since the process started."""

    gateway: str
    time: float
    uptime_s: float
    connected: bool
    received: int
    """Messages in."""
    rejected: int
    """Messages that could not be used."""
    repeats: int
    """Messages dropped because they had come before, or were retained copies."""
    shed: int
    """Records, buffers and waiting messages given up at a limit."""
    diagnoses: int
    delivered: int
    """Diagnoses and episodes that the broker took."""
    refused: int
    """Publishes that the broker would not take."""
    waiting: int
    """Diagnoses and episodes not yet delivered."""
    lag_s: float
    """The longest that a message waited in the gateway since the last report."""
    devices: int
    can_store: bool
    models: dict[str, str]
    """The digest of each stream's model."""
    problems: list[str]
    """What needs an operator now; empty when all is well."""
