"""Check the times that a message holds, and turn them into seconds."""

import re
from collections.abc import Sequence
from datetime import datetime, tzinfo
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.config.mapping import Stamp
from vitalgate_edge.errors import Refusal, UserError
from vitalgate_edge.signal.runs import Run

EARLIEST_S, LATEST_S = 946_684_800.0, 4_102_444_800.0  # the years 2000 and 2100
_LONGEST_UPTIME_S = LATEST_S
_SAME_MOMENT_S = 600.0
_NUMBER = re.compile(r"\d{1,20}(\.\d*)?", re.ASCII)
_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


class StampReader:
    """Turns stamps into seconds. It never guesses a unit: an impossible time is refused."""

    def __init__(self, stamp: Stamp) -> None:
        self.stamp = stamp
        self._epoch_s = EARLIEST_S if stamp.epoch == "2000" else 0
        self._range_s = (0, _LONGEST_UPTIME_S) if stamp.epoch == "boot" else (EARLIEST_S, LATEST_S)
        self._zone = time_zone(stamp.zone)

    def one(self, value: object) -> float:
        if isinstance(value, str) and _NUMBER.fullmatch(value):  # many sketches quote theirs
            value = float(value)
        if isinstance(value, str):
            time_s = self._from_text(value)
        elif type(value) is float or (type(value) is int and abs(value) < 2**64):
            time_s = value / _PER_SECOND[self.stamp.unit] + self._epoch_s
        else:
            raise Refusal(f"`{self.stamp.path}` is neither a number nor an ISO 8601 time")
        if not self._range_s[0] <= time_s <= self._range_s[1]:
            raise Refusal(
                f"`{self.stamp.path}` cannot be right as {self.stamp.unit} since the "
                f"{self.stamp.epoch} epoch: set the time's unit and epoch in the stream's config"
            )
        return time_s

    def many(self, values: Sequence[Any]) -> Array:
        """A time for each sample, of which there is at least one."""
        if {float, int}.issuperset(map(type, values)):
            self.one(min(values))
            self.one(max(values))
            times_s: Array = np.array(values, float) / _PER_SECOND[self.stamp.unit] + self._epoch_s
        else:
            times_s = np.array([self.one(value) for value in values])
        if np.isnan(times_s).any():
            raise Refusal(f"`{self.stamp.path}` holds NaN")
        return times_s

    def _from_text(self, text: str) -> float:
        try:
            moment = datetime.fromisoformat(text)
            if zone := moment.tzinfo or self._zone:
                return moment.replace(tzinfo=zone).timestamp()
        except (ValueError, OverflowError):
            raise Refusal(f"`{self.stamp.path}` is text, but not an ISO 8601 time") from None
        raise Refusal(f"`{self.stamp.path}` has no time zone: send one, or set the time's zone")


def resolve_repeated_hour(runs: list[Run], zone: tzinfo, newest_s: float, now_s: float) -> None:
    """At the end of summer time a date means two moments, and was read as the first. It is the
    second if the first is behind the wearer's newest, or if the second is now."""
    for run in runs:
        assert run.time_s is not None
        second_s = datetime.fromtimestamp(run.time_s, zone).replace(fold=1).timestamp()
        is_second = run.time_s < newest_s - _SAME_MOMENT_S or abs(second_s - now_s) < _SAME_MOMENT_S
        if second_s > run.time_s + 1 and is_second:
            run.shift(round(second_s - run.time_s))


def time_zone(name: str | None) -> tzinfo | None:
    if not name:
        return None
    try:
        return datetime.strptime(name, "%z").tzinfo if name[0] in "+-" else ZoneInfo(name)
    except (ValueError, ZoneInfoNotFoundError):
        raise UserError(f"{name!r} is not a time zone, such as Europe/Paris or +01:00") from None
