"""A recording from any format: channels, their times, and labels that hold for a while."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.errors import UserError
from vitalgate_training.readers.names import Names
from vitalgate_training.readers.options import DataOptions
from vitalgate_training.readers.table import Texts, merge_spellings

UNNAMED_CHANNEL = "signal"


@dataclass(frozen=True)
class ChannelGroup:
    """Channels that share a clock and a rate."""

    names: tuple[str, ...]
    units: tuple[str | None, ...]
    times_s: Array
    """float64 [samples], never decreasing."""
    values: Array
    """float32 [samples, channels]; NaN is missing."""
    rate_hz: float | None = None
    """The rate that the file or its index states."""


class Episodes(NamedTuple):
    """Labels over time: each holds from its start until the next one's."""

    starts_s: Array
    labels: Texts

    @classmethod
    def of(cls, starts_s: Sequence[float] | Array, labels: Sequence[str]) -> "Episodes":
        return cls(np.asarray(starts_s, float), merge_spellings(labels, np.arange(len(labels))))


@dataclass(frozen=True)
class Recording:
    name: str
    groups: Sequence[ChannelGroup]
    subject: str | None = None
    episodes: Episodes | None = None

    @property
    def channels(self) -> list[str]:
        return [name for group in self.groups for name in group.names]


class LacksChannel(UserError):
    """This recording cannot be used, though others in its folder may be."""


@dataclass(frozen=True)
class Request:
    """What to read from a recording, and what is known of it beforehand."""

    options: DataOptions
    channels: Sequence[str] = ()
    """A model's inputs, which take the place of the options' choice."""
    rate_hz: float | None = None
    """The index's rate for this file."""
    model_rate_hz: float | None = None
    """The last resort for a file that has no clock."""
    intervals: tuple[str, float] | None = None
    """A model's input that can stand in for a clock, and its unit in seconds."""
    indexed: bool = False

    def pick(self, names: Names, default: Collection[int]) -> list[int]:
        """The channels to read."""
        if self.channels:
            found = [[names.find(name)] for name in self.channels]
            matches = [[index for index in one if index is not None] for one in found]
        else:
            matches = [names.matching(pattern) for pattern in self.options.columns]
        asked = zip(self.channels or self.options.columns, matches, strict=True)
        if absent := [name for name, match in asked if not match]:
            raise LacksChannel(names.lacks(absent))
        picked = list(dict.fromkeys(index for match in matches for index in match))
        if self.channels:
            return picked
        ignored = names.select(self.options.ignore, "--ignore")
        return [index for index in picked or default if index not in ignored]


class EvenChannel(NamedTuple):
    name: str
    unit: str | None
    rate_hz: float
    values: Array
    start_s: float = 0.0


def group_channels(channels: Sequence[EvenChannel]) -> list[ChannelGroup]:
    """Put together the evenly sampled channels that have the same times."""
    alike: dict[tuple[float, float, int], list[EvenChannel]] = {}
    for channel in channels:
        key = (channel.start_s, channel.rate_hz, len(channel.values))
        alike.setdefault(key, []).append(channel)
    return [
        ChannelGroup(
            tuple(channel.name for channel in members),
            tuple(channel.unit or None for channel in members),
            start_s + np.arange(samples) / rate_hz,
            np.stack([channel.values for channel in members], 1, dtype=np.float32),
            rate_hz,
        )
        for (start_s, rate_hz, samples), members in alike.items()
        if samples
    ]
