"""What the core is told besides messages, and what it tells in return."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec import Struct

from vitalgate_edge.arrays import Array
from vitalgate_edge.messages import Diagnosis, EpisodeEvent


class Now(Struct, array_like=True, frozen=True, gc=False):
    """The core never reads a clock: it is told."""

    steady_s: float
    """Monotonic. Every timer and window uses this one."""
    wall_s: float
    """Unix time, which may jump."""


class Rejection(NamedTuple):
    """Input was refused or shed."""

    stream: str | None
    wearer: str | None
    reason: str


class Samples(Struct, gc=False):
    """The record or window behind the diagnosis that it follows. Given only on request."""

    diagnosis: Diagnosis
    x: bytes
    """float32, in the card's shape."""
    may_lead_to_alarm: bool
    """An alarm is on its way, or is raised just now."""


class Recorded(Struct, gc=False):
    """Samples of a stream that has `record`, in the order in which they were timed."""

    stream: str
    wearer: str
    channels: tuple[str, ...]
    times_s: Array
    """Unix times, [samples]."""
    values: Array
    """float32 [samples, channels]; NaN where a sample was lost."""
    late: bool = False
    """They came after newer samples, or are from before this stay."""


class WearerEvent(NamedTuple):
    stream: str
    wearer: str


class Admitted(WearerEvent):
    """A wearer was heard for the first time."""


class StateChanged(WearerEvent):
    """A wearer's status, label, reason, alarms or measures are not what they were."""


class Forgotten(WearerEvent):
    """Nothing is known of a wearer any more."""


class Discharged(WearerEvent):
    """A wearer's stay has ended: whoever next sends under this id is another person."""


Event = Diagnosis | EpisodeEvent | Rejection | Samples | Recorded | WearerEvent


class Excuse(NamedTuple):
    """Why a device gives no data, from a part that knows more than its messages tell."""

    reason: str
    is_by_design: bool
    """As when a cuff sleeps between readings."""


Excuses = Mapping[tuple[str, str], Excuse]
"""By stream and wearer."""


@dataclass(slots=True)
class Output:
    """Where the core gathers a step's events, and its counts since the process started."""

    events: list[Event] = field(default_factory=list)
    with_samples: bool = False
    excuses: Excuses = field(default_factory=dict)
    wall_s: float = 0.0
    """The time of this step."""
    diagnoses: int = 0
    answered: int = 0
    silences: int = 0
    """How many of the diagnoses had a label, and how many were `no_data`."""
    rejected: int = 0
    unrouted: int = 0
    repeats: int = 0
    shed: int = 0

    @property
    def answered_share(self) -> float | None:
        asked = self.diagnoses - self.silences
        return round(self.answered / asked, 4) if asked > 0 else None

    def take_events(self) -> list[Event]:
        events, self.events = self.events, []
        return events

    def start_over(self, events: list[Event]) -> None:
        self.events = events
        self.diagnoses = self.answered = self.silences = 0
        self.rejected = self.unrouted = self.repeats = self.shed = 0
