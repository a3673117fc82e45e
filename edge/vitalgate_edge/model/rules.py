"""An alarm rule, and the default ones. The sources of their limits are in docs/alarms.md."""

import math
from typing import Annotated, Literal, get_args

from msgspec import Meta, Struct

from vitalgate_edge.errors import UserError
from vitalgate_edge.model.measures import HEART_RATE

Priority = Literal["high", "medium", "low"]
PRIORITIES: tuple[Priority, ...] = get_args(Priority)
Seconds = Annotated[float, Meta(ge=0, le=1e9)]
Positive = Annotated[float, Meta(ge=1e-9, le=1e9)]

NO_SIGNAL = "no_signal"
# Movement upsets a sensor for some seconds, so no value shortens a delay to less than this.
_SHORTEST_DELAY_S = 10.0
_MARGIN_CLEAR_S = 600.0


class AlarmRule(Struct, frozen=True, omit_defaults=True):
    """It watches one measure or, without one, the label that it is named after."""

    measure: str | None = None
    above: float | None = None
    below: float | None = None
    for_s: Seconds = 0
    """How long the measure must be just past a limit."""
    halves_every: Positive | None = None
    """That delay is half as long for each so many units further."""
    clear_s: Seconds = 10
    """How long the measure must be back within its limits."""
    margin: Positive | None = None
    """A value that is back by less than this may only be wavering, and must last ten minutes."""
    priority: Priority = "medium"
    unless: tuple[str, ...] = ()
    """Graver rules that describe the same event. While one of them is on, this one is off."""
    note: str | None = None
    """The `reason` in its episode messages."""

    def __post_init__(self) -> None:
        below, above = limits(self.below, self.above)
        if self.measure and (below, above) == (-math.inf, math.inf):
            raise UserError("a rule for a measure needs `above` or `below`")

    def excess(self, value: float) -> float:
        """How far a value is past a limit; 0 if it is within them."""
        if self.below is not None and value < self.below:
            return self.below - value
        return value - self.above if self.above is not None and value > self.above else 0

    def delay_s(self, excess: float) -> float:
        halved_s = self.for_s * 0.5 ** (excess / self.halves_every if self.halves_every else 0)
        return float(max(halved_s, min(self.for_s, _SHORTEST_DELAY_S)))

    def recovery_s(self, value: float) -> float:
        """How long a value within the limits must last to end an episode."""
        if self.margin and (self.excess(value - self.margin) or self.excess(value + self.margin)):
            return max(self.clear_s, _MARGIN_CLEAR_S)
        return self.clear_s

    @property
    def condition(self) -> str:
        """Such as "below 40 or above 150"; empty where there is no limit."""
        sides = {"below": self.below, "above": self.above}
        return " or ".join(
            f"{side} {limit:g}"
            for side, limit in sides.items()
            if limit is not None and math.isfinite(limit)
        )


def limits(below: float | None, above: float | None) -> tuple[float, float]:
    """With an infinite one for each that is not given."""
    below, above = -math.inf if below is None else below, math.inf if above is None else above
    if not below < above:
        raise UserError(f"the alarm's low limit, {below:g}, must be under its high, {above:g}")
    return below, above


DEFAULT_RULES = {
    "bradycardia": AlarmRule(HEART_RATE, below=40, for_s=60, halves_every=4, priority="high"),
    "tachycardia": AlarmRule(HEART_RATE, above=130, for_s=120, halves_every=10),
    "low_oxygen": AlarmRule("spo2_percent", below=90, for_s=60, halves_every=4, priority="high"),
    "fever": AlarmRule("temperature_c", above=38, margin=0.25),
    "low_pressure": AlarmRule("systolic_mmhg", below=90, margin=3, priority="high"),
    "high_pressure": AlarmRule("systolic_mmhg", above=160, margin=3),
    # A battery's reading wavers under load, so it must recover for minutes.
    "low_battery": AlarmRule("battery_percent", below=15, clear_s=300, priority="low"),
    NO_SIGNAL: AlarmRule(for_s=30),
}
