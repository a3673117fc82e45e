"""The model card: the JSON in a model file that says how to feed it and read its answers."""

import math
from typing import Annotated, Any, Literal

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType

from vitalgate_edge.errors import UserError
from vitalgate_edge.model.measures import Measure
from vitalgate_edge.model.rules import AlarmRule, Positive, limits

METADATA_KEY = "vitalgate"
FORMAT = 3
NO_LABEL = "unknown"
NO_SKILL = "no skill: on unseen data it is not clearly better than a constant"
UNSEEN_CATEGORY = -1.0
# Where a number lies against its alarm limits. These are its labels, and name its alarm rules.
SIDES = ("below", "within", "above")
# Half an hour of two-lead ECG at 500 Hz; a larger window is a mistake or an attack on memory.
MAX_INPUT_VALUES = 2_000_000
# 64 KB for each wearer.
MAX_MEMORY_VALUES = 16_384
# The largest share of a window's samples whose loss training simulates.
MAX_LOST = 0.25

Name = Annotated[str, Meta(min_length=1, max_length=256)]
Sentence = Annotated[str, Meta(min_length=1, max_length=200)]
Count = Annotated[int, Meta(ge=1)]
Share = Annotated[float, Meta(ge=0, le=1)]
SignalKind = Literal["ecg", "ppg"]


class Input(Struct, frozen=True, omit_defaults=True):
    """A column of a table, or a channel of a window."""

    name: Name
    unit: str | None = None
    categories: tuple[str, ...] | None = None
    """For a text column: the model takes the index in this list."""
    rate_hz: Positive | None = None
    """The channel's own rate in training, where that was below the window's."""
    interval_s: Positive | None = None
    """Set where a value is the time since the previous event: the seconds in one unit of it."""
    may_be_flat: bool = False
    """The channel often stood still for a whole window in training, so that is no fault."""
    may_rest: bool = False
    """The channel was often nearly still in training, so it may be flat while another varies."""
    signal: SignalKind | None = None
    """Set where the model finds heartbeats in the channel."""
    min_rate_hz: Positive | None = None
    """In training the channel was held or interpolated from samples as slow as this."""


class Window(Struct, frozen=True):
    """How a stream of samples is cut."""

    samples: Annotated[int, Meta(ge=2)]
    hop: Annotated[int, Meta(ge=1)]
    rate_hz: Positive
    """Samples a second; for events, their typical rate."""
    events: bool = False
    """Samples are events, such as heartbeats: counted, and never resampled."""
    max_lost: Share = 0
    """The share of a channel's samples that may be lost, each marked NaN in its place, for which
    the file was tested. With 0, a gap restarts the window."""
    shortest: Annotated[int, Meta(ge=1)] | None = None
    """Set where training had recordings shorter than a window: the fewest samples. NaN past this
    many, in all channels to the window's end, is padding and no loss."""
    timed: bool = False
    """For events: a window holds those of `samples / rate_hz` seconds, and then padding. So
    `rate_hz` is the most that it has room for."""
    pieces: Annotated[tuple[Annotated[int, Meta(ge=0)], ...], Meta(max_length=16)] = ()
    """Where the graph offers a step: the first sample of each piece that it reads apart. They are
    of one length, and leave out as many samples at the window's end as at its start."""

    @property
    def piece_samples(self) -> int:
        return self.samples - self.pieces[0] - self.pieces[-1]

    @property
    def pieces_kept(self) -> int:
        """How many windows' newest pieces are still to come again."""
        return (self.pieces[-1] - self.pieces[0]) // self.hop

    @property
    def length_s(self) -> float:
        return self.samples / self.rate_hz

    @property
    def hop_s(self) -> float:
        return self.hop / self.rate_hz

    def covers_s(self, span_s: float) -> float:
        """How much time a window of that span speaks for, with any that its hop skips."""
        span_s = max(span_s, 0.0)  # the stamps of crowded events may pass each other
        return span_s * self.hop / self.samples if self.hop > self.samples else span_s


class Memory(Struct, frozen=True):
    """What an answer may use of the wearer's earlier windows: the graph's summary of each."""

    windows: Count
    size: Count
    """The numbers in one summary."""
    within_s: Positive
    """After a longer gap, nothing is remembered."""

    def __post_init__(self) -> None:
        if self.windows * self.size > MAX_MEMORY_VALUES:
            raise UserError(f"a model may remember at most {MAX_MEMORY_VALUES:,} values")


class Decision(Struct, frozen=True):
    """How probabilities become a label and a status."""

    weights: tuple[Positive, ...]
    """The label is the class with the largest probability times weight."""
    plausible_from: tuple[Share, ...] | None = None
    """Conformal thresholds: a class at or above its own cannot be ruled out."""
    coverage: Share | None = None
    """The share of true classes that those thresholds are set to keep."""
    detect: str | None = None
    """The class that raises alarms."""
    max_missing: Share = 0.5
    """More than this share missing, of a record or of any channel of a window, is a poor signal.
    A window's `max_lost`, where it has one, takes its place."""


class Quantity(Struct, frozen=True):
    """The number that a model estimates in place of classes."""

    name: Name
    unit: str | None = None
    spread: Annotated[float, Meta(ge=1e-30, le=1e30)] = 1
    """About its standard deviation, by which it is rounded and a test vector is judged."""
    margin: Annotated[float, Meta(ge=0)] | None = None
    """The conformal interval reaches this far to each side of the value. Null if it is unknown."""
    never_negative: bool = False
    """Neither the value nor its interval goes below 0."""
    alarm_below: float | None = None
    alarm_above: float | None = None
    has_skill: bool | None = None
    """Whether it beat a constant on unseen subjects. If it did not, every answer is uncertain."""

    def __post_init__(self) -> None:
        limits(self.alarm_below, self.alarm_above)

    @property
    def limits(self) -> tuple[float, float]:
        return limits(self.alarm_below, self.alarm_above)

    @property
    def alarm_sides(self) -> tuple[str, ...]:
        pairs = zip(SIDES[::2], self.limits, strict=True)
        return tuple(side for side, limit in pairs if math.isfinite(limit))

    @property
    def alarm_text(self) -> str:
        """Such as "below 40 or above 150"; empty where there is no limit."""
        return AlarmRule(above=self.alarm_above, below=self.alarm_below).condition

    @property
    def decimals(self) -> int:
        """As many as a reader needs."""
        return max(0, 1 - math.floor(math.log10(self.spread)))

    @property
    def title(self) -> str:
        is_said = not self.unit or self.name.rstrip(")]").endswith(self.unit)
        return self.name if is_said else f"{self.name} ({self.unit})"


class EpisodeRule(Struct, frozen=True, forbid_unknown_fields=True):
    """It takes more evidence to end an episode than to start one, so an alarm does not flicker."""

    start_after: Count = 2
    """Alarming answers in a row."""
    end_after: Count = 3
    """Other answers in a row."""
    within_s: Positive | None = None
    """Answers further apart than this are not in a row. By default it follows the stream."""
    min_probability: Share = 0
    """An alarming answer less likely than this keeps an episode open, but does not start one."""


class Check(Struct, frozen=True, omit_defaults=True):
    """What to say when one of some neighbouring columns of the output `departures` passes ±1."""

    names: tuple[str, ...]
    """For each column, what stands for `{name}` in a sentence."""
    above: Sentence
    below: Sentence | None = None
    """Where it differs from `above`."""
    decades: tuple[float, ...] = ()
    """For each column, the powers of ten in a departure of 1, from which `{times}` is worded."""
    poor_signal: bool = False
    """The status is `poor_signal`, and not `unfamiliar`."""
    explains: bool = False
    """For the last check: its columns are shares, and the largest give the reason of an alarm."""

    def __post_init__(self) -> None:
        if len(self.decades) not in (0, len(self.names)):
            raise UserError("a check needs as many decades as names")


class Profile(Struct, frozen=True):
    """The training data in brief, to tell drift by. `model/drift.py` says what its figures are."""

    means: list[list[float]]
    """[classes, figures]."""
    spreads: list[float]
    """Around those means; 0 for a figure that is not watched."""
    shares: list[float]
    """Of each class among the answers."""
    people: Count
    rows_are_people: bool


class About(Struct, frozen=True):
    """What someone who did not train a model must know of it."""

    purpose: str
    limits: tuple[str, ...]
    """What it must not be used for."""
    data: tuple[str, ...]
    """What it learnt from, with citations."""
    tests: dict[str, dict[str, float]] = {}
    """By each test's description, its scores."""


class TestVector(Struct, frozen=True, omit_defaults=True):
    """A synthetic input, flattened, and the answer that the file gave when it was written."""

    __test__ = False

    x: list[float | None]
    probabilities: list[float] = []
    value: float | None = None


class Card(Struct, frozen=True, kw_only=True):
    """Everything about a model that is not in its graph."""

    format: int = FORMAT
    inputs: Annotated[tuple[Input, ...], Meta(min_length=1)]
    classes: Annotated[tuple[Name, ...], Meta(max_length=1000)]
    quantity: Quantity | UnsetType = UNSET
    """Set, with no classes, where the model answers with a number."""
    window: Window | None = None
    memory: Memory | None = None
    decision: Decision
    episode: EpisodeRule = EpisodeRule()
    """When labels raise an alarm, unless the stream says otherwise."""
    measures: Annotated[tuple[Measure, ...], Meta(max_length=64)] = ()
    """Each is an output of the graph, [rows, 1], with NaN where it is not known."""
    alarms: Annotated[dict[Name, AlarmRule], Meta(max_length=64)] = {}
    """Rules for its measures. One that has a class's name and no measure is that class's."""
    checks: tuple[Check, ...] = ()
    method: str
    settings: dict[str, Any] = {}
    holds_training_rows: bool | None = None
    """Whether patients' rows can be read from the file; null where that is not known."""
    fingerprint: Annotated[str, Meta(pattern="^([A-Za-z0-9+/]{4})+\\Z", max_length=2048)] | None = (
        None
    )
    """A digest of the training rows, by which `evaluate` knows them again."""
    profile: Profile | None = None
    performance: dict[str, Any] = {}
    about: About | None = None
    versions: dict[str, str] = {}
    test_vectors: tuple[TestVector, ...] = ()

    def __post_init__(self) -> None:
        names = [column.name for column in self.inputs]
        if len(set(names)) < len(names) or len(set(self.classes)) < len(self.classes):
            raise UserError("two inputs or two classes have the same name")
        if NO_LABEL in self.classes:
            raise UserError(f"the class name {NO_LABEL!r} is reserved; rename that class")
        rule = self.decision
        if {len(rule.weights), len(rule.plausible_from or rule.weights)} != {len(self.classes)}:
            raise UserError("the decision rule needs one number for each class")
        if rule.detect not in (None, *self.classes):
            raise UserError(f"the class to detect, {rule.detect!r}, is not one of the classes")
        if profile := self.profile:
            figures = {len(profile.spreads), *map(len, profile.means)}
            fits = figures == {len(self.inputs) * (2 if self.window else 1)}
            if not (fits and len(profile.means) == len(profile.shares) == (len(self.classes) or 1)):
                raise UserError("the profile needs a figure for each input and class")
        if len(self.inputs) * (self.window.samples if self.window else 1) > MAX_INPUT_VALUES:
            raise UserError(f"one input may hold at most {MAX_INPUT_VALUES:,} values")

    @property
    def labels(self) -> tuple[str, ...]:
        """What an answer's label is one of. Empty for a stream with no model."""
        return SIDES if self.quantity else self.classes

    @property
    def alarming_labels(self) -> tuple[str, ...]:
        if self.quantity:
            return self.quantity.alarm_sides
        named = self.decision.detect, *(n for n, rule in self.alarms.items() if not rule.measure)
        return tuple(name for name in self.classes if name in named)

    @property
    def recalls(self) -> bool:
        """Whether it is of use to know whose windows are answered, and in what order."""
        return bool(self.memory or (self.window and self.window.pieces))

    @property
    def output(self) -> str:
        """The name of the graph's answer."""
        return "value" if self.quantity else "probabilities"

    def change_from(self, old: "Card") -> str | None:
        """How its answers differ in kind from another model's, to follow "the new model"."""
        if self.quantity or old.quantity:
            now, before = (
                f"the number {card.quantity.title}" if card.quantity else "classes"
                for card in (self, old)
            )
            return f"gives {now}, not {before}" if now != before else None
        if self.classes != old.classes:
            return f"has the classes {', '.join(self.classes)}, not {', '.join(old.classes)}"
        return None

    @property
    def shape(self) -> tuple[int, ...]:
        """One row of the input `x`: (columns,) or (channels, samples)."""
        return (len(self.inputs), self.window.samples) if self.window else (len(self.inputs),)

    @property
    def max_missing(self) -> float:
        """The largest share of NaN, in a record or in a channel of a window, that is answered."""
        return (self.window and self.window.max_lost) or self.decision.max_missing


class Versioned(Struct):
    """What is read first of a stored form, since the rest may be of a later release."""

    format: int


def read_card(text: str | bytes) -> Card:
    """Parse and check a card, which is untrusted input."""
    try:
        version = msgspec.json.decode(text, type=Versioned).format
        if not 1 <= version <= FORMAT:
            raise UserError(
                f"it has format {version}, and this vitalgate reads 1 to {FORMAT}: upgrade"
            )
        card = msgspec.json.decode(text, type=Card)
        if bool(card.classes) if card.quantity else len(card.classes) < 2:
            raise UserError("its card is not valid: it needs two classes or more, or a quantity")
        if version == 1 and card.method.startswith("scikit-learn") and not card.holds_training_rows:
            # Format 1 says false even of a part that skl2onnx converted, which may hold rows.
            return msgspec.structs.replace(card, holds_training_rows=None)
        return card
    except (msgspec.MsgspecError, RecursionError, UnicodeError) as error:
        raise UserError(f"its card is not valid: {error}") from None
