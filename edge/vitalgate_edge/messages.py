"""The messages that a gateway takes and publishes. What it publishes is flat JSON, never NaN."""

from collections.abc import Hashable
from functools import lru_cache
from typing import Any, Literal, NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import asdict

from vitalgate_edge.model.decision import Status
from vitalgate_edge.model.rules import Priority
from vitalgate_edge.topics import output_topic


class Incoming(Struct, array_like=True, gc=False):
    """A message from the broker. A payload past the limit is cut, but still longer than it."""

    topic: bytes
    payload: bytes
    mid: int = 0
    """0 at QoS 0, where there is nothing to acknowledge."""
    dup: bool = False
    """The broker may have delivered it before."""
    retain: bool = False


class Notice(NamedTuple):
    """A message about the present. It goes ahead of results, and a newer one replaces it."""

    topic: str
    body: bytes
    retain: bool = False
    subject: Hashable = None
    """Tells apart notices that share a topic."""
    expiry_s: int = 0
    """If set, an MQTT 5 broker drops it after this long."""


class Diagnosis(Struct, gc=False):
    """One for each record or window."""

    id: str
    gateway: str
    stream: str
    device: str
    person: str
    """Whose the device is; its own id if it was given to no one."""
    time: float
    status: Status
    label: str
    label_index: int
    probability: float | None
    alarm: Literal[0, 1]
    """1 while any rule about the patient is on."""
    alarms: str
    """The names of the rules that are on, the most urgent first, joined by `|`."""
    model: str
    """The start of the model file's SHA-256; empty in a stream with no model."""
    reason: str | None
    """Why there is no answer, or the inputs that make it `unusual`; else null."""
    plausible: str | None
    """If `uncertain`, the classes that are not ruled out, joined by `|`; else null."""
    late: Literal[0, 1]
    """1 if the data was old, or newer data had come before: this says nothing of the present."""
    seq: int
    """Counts this topic's messages, so that a consumer can see a hole. It may start again at 1."""
    by_class: dict[str, float | None]
    """Each class's probability, as `p_<class>`. In JSON these are keys of the message itself.
    For a number they are `value`, `low` and `high`, and the label and probability are not sent."""
    measures: dict[str, float | None]
    """By name, and null where unknown. These too are keys of the message itself."""


class State(Diagnosis):
    """A wearer's newest diagnosis, with their current alarms and measures. A change sends it."""

    episode_since: float | None
    """When the earliest of the patient's open episodes began."""


class EpisodeEvent(Struct):
    """An alarm began or ended. `abandoned` means that its data stopped: it is no recovery."""

    id: str
    gateway: str
    stream: str
    device: str
    person: str
    time: float
    event: Literal["start", "end", "abandoned"]
    name: str
    """The rule's. Each rule has its own episodes, so several may be open at once."""
    priority: Priority
    equipment: Literal[0, 1]
    """1 if the rule is about the equipment, and not the patient."""
    since: float
    duration_s: float
    no_data_s: float
    """How much of that duration had no answer."""
    label: str
    """The newest answer's. For a number, its side of the limits: `below`, `within` or `above`."""
    measure: str | None
    value: float | None
    """The measure that the rule watches, and its newest value; null for other rules."""
    reason: str | None
    """For `no_signal` its cause, for `unusual` the inputs that depart, and else the rule's note."""
    alarm: Literal[0, 1]
    """As in a diagnosis: 1 while any rule about the patient is on."""
    model: str
    late: Literal[0, 1]
    """1 for an episode of the past, found in late data. It is no live alarm."""
    age_s: float | None
    """If it is late, how long before this message the event happened."""
    seq: int
    """Counts this topic's messages, as in a diagnosis."""


class Review(Struct):
    """What someone said of an episode on the page, or a stretch of signal that they marked."""

    id: str
    """That of the episode's start, or of the mark."""
    gateway: str
    stream: str
    device: str
    person: str
    name: str
    """That of the alarm's rule, or the mark's label."""
    time: float
    since: float
    duration_s: float
    verdict: Literal["acknowledged", "unacknowledged", "true", "false", "marked", "withdrawn"]
    by: str | None
    """The name that the reviewer gave."""
    label: str | None
    """What it truly was."""
    note: str


REVIEWED_KEYS = "id", "stream", "device", "person", "name", "since", "duration_s"
"""What a review repeats of its episode."""


class Rejected(Struct):
    """Why input was refused or shed, and how often since this was last said."""

    gateway: str
    stream: str | None
    device: str | None
    time: float
    reason: str
    count: int


LAST_HEALTH = "health/last"
"""The retained copy of `health`. It outlives its gateway, so it has a topic of its own."""


class Health(Struct, kw_only=True):
    """Counts are since the process started."""

    gateway: str
    version: str
    time: float
    every_s: float
    """How often this is sent."""
    uptime_s: float
    connected: bool
    received: int
    """Messages in."""
    rejected: int
    """Messages that could not be used."""
    unrouted: int
    """Messages on a topic that no stream reads."""
    repeats: int
    """Messages dropped because they had come before, or were retained copies."""
    shed: int
    """Records, buffers and waiting messages given up at a limit."""
    diagnoses: int
    answered_share: float | None
    """The share of records and windows that got a label; null before the first."""
    delivered: int
    """Diagnoses and episodes that the broker took."""
    refused: int
    """Publishes that the broker would not take."""
    waiting: int
    """Diagnoses and episodes not yet delivered."""
    lag_s: float
    """The longest that a message waited in the gateway since the last report."""
    devices: int
    people: int
    """Those who were admitted, and the devices that are given to no one."""
    alarms: int
    """Live episodes about a patient that are open now."""
    unacknowledged: int
    """Alarms that wait for an acknowledgement: at most one for each wearer and rule."""
    can_store: bool
    models: dict[str, str]
    """The digest of each stream's model."""
    drift: dict[str, list[str]]
    """For each stream that has drifted, the inputs that moved, or a label as `label=NAME`."""
    problems: list[str]
    """What needs an operator now; empty when all is well."""


class Instance(Struct):
    """The process that last claimed the gateway's name. Two that share a name see each other."""

    gateway: str
    time: float
    process: str
    """Random at each start."""
    host: str
    state: int
    """The inode of its state folder."""
    clash_at: float | None
    """When it last heard of another process with its name."""
    standby: bool = False
    """It does not hold the name, and asks whether the holder is alive. This is not retained."""


UpdateResult = Literal[
    "ready", "receiving", "applied", "rolled_back", "unchanged", "skipped", "refused", "failed"
]


class UpdateOutcome(Struct, kw_only=True):
    """What became of an update, and where its stream stands now."""

    gateway: str
    stream: str
    time: float
    update: str | None
    """The id of the update that this answers; null before the first."""
    result: UpdateResult
    detail: str
    model: str | None
    """The digest of the model in use; null if the gateway has no such stream."""
    model_sequence: int | None
    """The number of the update that brought that model; null for the configured file."""
    sequence: int
    """An update is taken only if its number is higher than this."""
    max_chunk_bytes: int
    """The largest message that the gateway takes."""


Result = Diagnosis | EpisodeEvent
"""What must reach the broker, in order, whatever happens."""

MESSAGE_KEYS = frozenset(State.__struct_fields__) - {"by_class", "measures"}
"""No measure can be published under one of these."""

_encode = msgspec.json.Encoder().encode


def _flat(diagnosis: Diagnosis) -> dict[str, Any]:
    keys = asdict(diagnosis)
    by_class, measures = keys.pop("by_class"), keys.pop("measures")
    keys |= measures
    keys |= by_class
    if "value" in by_class:
        del keys["label"], keys["label_index"], keys["probability"]
    return keys


def encode_state(latest: Diagnosis, episode_since_s: float | None) -> bytes:
    return _encode(_flat(latest) | {"episode_since": episode_since_s})


def addressed(result: Result) -> tuple[bytes, bytes]:
    """Its topic and body."""
    kind, body = ("diagnosis", _flat(result)) if type(result) is Diagnosis else ("episode", result)
    return _topic(result.gateway, kind, result.stream, result.device), _encode(body)


@lru_cache(20_000)
def _topic(gateway: str, *levels: str) -> bytes:
    return output_topic(gateway, *levels).encode()
