"""Check the times that a message holds, and turn them into seconds."""

import math
import re
import struct
from datetime import datetime, tzinfo
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from msgspec import Struct

from vitalgate_edge.arrays import Array
from vitalgate_edge.config.mapping import Stamp
from vitalgate_edge.errors import Refusal, UserError
from vitalgate_edge.payloads.packing import as_floats
from vitalgate_edge.payloads.paths import spread
from vitalgate_edge.signal.runs import Run

EARLIEST_S, LATEST_S = 946_684_800.0, 4_102_444_800.0  # the years 2000 and 2100
_SAME_MOMENT_S = 600.0
_NUMBER = re.compile(r"\d{1,20}(\.\d*)?", re.ASCII)
_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


class Stamps(Struct, gc=False):
    """One for each of several samples."""

    each_s: Array
    are_ordered: bool


Times = float | Stamps
"""One time for all of a message's samples, or one for each."""


class StampReader:
    """Turns stamps into seconds. It never guesses a unit: an impossible time is refused."""

    def __init__(self, stamp: Stamp) -> None:
        self.stamp = stamp
        self.epoch_s = EARLIEST_S if stamp.epoch == "2000" else 0.0
        self._earliest_s = 0.0 if stamp.epoch == "boot" else EARLIEST_S
        self.per_second = float(_PER_SECOND[stamp.unit])
        self._zone = time_zone(stamp.zone)

    def one(self, value: object) -> float:
        if isinstance(value, str) and _NUMBER.fullmatch(value):  # many sketches quote theirs
            value = float(value)
        if type(value) is float or (type(value) is int and abs(value) < 2**64):
            time_s = value / self.per_second + self.epoch_s
        elif isinstance(value, str):
            time_s = self._from_text(value)
        else:
            raise Refusal(f"`{self.stamp.path}` is neither a number nor an ISO 8601 time")
        if not self.are_possible(time_s, time_s):
            raise self._impossible()
        return time_s

    def read(self, found: list[Any]) -> Times:
        """What a path has led to: stamps, or lists of them."""
        values = found[0] if len(found) == 1 and type(found[0]) is list else found
        if len(values) < 2:
            return self.one(values[0] if values else None)
        try:
            times_s = as_floats(values)
        except (struct.error, OverflowError):
            each_s = [self.one(value) for value in spread(found) or [None]]
            return Stamps(as_floats(each_s), False) if len(each_s) > 1 else each_s[0]
        if math.isnan(sum(values, 0.0)):
            raise Refusal(f"`{self.stamp.path}` holds NaN")
        ordered = sorted(values)  # they nearly always are, which makes this quicker than numpy
        low_s, high_s = ordered[0] / self.per_second, ordered[-1] / self.per_second
        if not self.are_possible(low_s + self.epoch_s, high_s + self.epoch_s):
            raise self._impossible()
        if self.per_second != 1:
            times_s = times_s / self.per_second
        return Stamps(times_s + self.epoch_s if self.epoch_s else times_s, ordered == values)

    def are_possible(self, first_s: float, last_s: float) -> bool:
        return self._earliest_s <= first_s and last_s <= LATEST_S

    def _impossible(self) -> Refusal:
        return Refusal(
            f"`{self.stamp.path}` cannot be right as {self.stamp.unit} since the "
            f"{self.stamp.epoch} epoch: set the time's unit and epoch in the stream's config"
        )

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
