"""A recording from any format: channels, their times, and labels that hold for a while."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.errors import UserError
from vitalgate_training.console import tally
from vitalgate_training.readers.categories import (
    Texts,
    are_codes,
    differing_by_case,
    merge_spellings,
)
from vitalgate_training.readers.lazy import LazyRows
from vitalgate_training.readers.names import Names
from vitalgate_training.readers.options import DataOptions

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
    def of(
        cls, starts_s: Sequence[float], labels: Sequence[str], alike: Sequence[str]
    ) -> "Episodes":
        """`alike` are labels of the same source that differ only by case, and stay apart."""
        names, codes = np.unique([*labels, *alike], return_inverse=True)
        keep_case = bool(alike) or are_codes(differing_by_case(names.tolist()))
        texts = merge_spellings(names.tolist(), codes, keep_case)
        return cls(np.array(starts_s), texts._replace(codes=texts.codes[: len(labels)]))

    @classmethod
    def whole(cls, label: str, alike: Sequence[str]) -> "Episodes":
        return cls.of([-np.inf], [label], alike)

    def first_samples(self, times_s: Array) -> Array:
        """Where each starts among these times. Its own is rounded, and must not miss its sample."""
        return times_s.searchsorted(np.maximum.accumulate(self.starts_s) - 1e-7)


class Annotations(NamedTuple):
    """Labels as a file of annotations gives them: each for a span, or until the next."""

    starts_s: Array
    ends_s: Array
    """NaN where a mark has no end of its own."""
    labels: Sequence[str]

    def episodes(self, detect: str | None, alike: Sequence[str] = ()) -> Episodes:
        """With a class to detect, unmarked time is the other class. Else it has no label."""
        unmarked = f"not_{detect}" if detect else ""
        order = np.argsort(self.starts_s, kind="stable")
        starts_s = self.starts_s[order]
        ends_s = np.where(np.isnan(self.ends_s[order]), [*starts_s[1:], np.inf], self.ends_s[order])
        marks = zip(
            starts_s.tolist(), ends_s.tolist(), (self.labels[i] for i in order), strict=True
        )
        changes = [(-np.inf, unmarked)]
        # Where two overlap, the later start wins, and the earlier one resumes after it.
        running: list[tuple[float, str]] = []
        for start_s, end_s, label in [*marks, (np.inf, np.inf, "")]:
            while running and running[-1][0] <= start_s:
                ended_s = running.pop()[0]
                running = [span for span in running if span[0] > ended_s]
                changes.append((ended_s, running[-1][1] if running else unmarked))
            changes.append((start_s, label))
            running.append((end_s, label))
        times_s, labels = zip(*changes, strict=True)
        return Episodes.of(times_s, labels, alike)


@dataclass(frozen=True)
class Recording:
    name: str
    groups: Sequence[ChannelGroup]
    subject: str | None = None
    episodes: Episodes | None = None
    listed_labels: Texts | None = None
    """In place of episodes: a label for each window, or for each sample."""
    zero_s: float | None = None
    """The Unix time at which a clock that has no dates reads zero, where the file says."""
    traits: Sequence[str] = ()
    """Its value in each column of `--by`, or ""."""

    @property
    def channels(self) -> list[str]:
        return [name for group in self.groups for name in group.names]

    @property
    def span_s(self) -> tuple[float, float]:
        starts, ends = zip(*((g.times_s[0], g.times_s[-1]) for g in self.groups), strict=True)
        return float(min(starts)), float(max(ends))

    @property
    def fastest(self) -> ChannelGroup:
        return max(self.groups, key=lambda group: len(group.times_s))


class LacksChannel(UserError):
    """This recording cannot be used, though others in its folder may be."""


@dataclass(frozen=True)
class ReadRequest:
    """What to read from a recording, and what is known of it beforehand."""

    options: DataOptions
    channels: Sequence[str] = ()
    """A model's inputs, which take the place of the options' choice."""
    rate_hz: float | None = None
    """The index's rate for this file."""
    model_rate_hz: float | None = None
    is_own_model: bool = False
    """Its rate is then the last resort for a file with no clock; a ready-made model's is not."""
    intervals: tuple[str, float] | None = None
    """A model's input that can stand in for a clock, and its unit in seconds."""
    model_detect: str | None = None
    indexed: bool = False
    """The label and the subject may come from outside the file."""
    lazily: bool = False
    """A group's `times_s` and `values` may be `LazyRows`, where the format allows."""

    @property
    def detect(self) -> str | None:
        return self.options.detect or self.model_detect

    def pick(self, names: Names, usual: Callable[[], Collection[int]]) -> dict[int, str]:
        """The channels to read, and what to call each. `usual` are read if none is asked for."""
        found = {name: names.find(name) for name in self.channels}
        if found and None not in found.values():
            return {index: name for name, index in found.items() if index is not None}
        if len(found) <= 1:
            chosen = self._chosen(names, usual)
            if not found:
                return {index: names[index] for index in chosen}
            if len(chosen) == 1:
                tally(names.source, f"gave {names[chosen[0]]!r} to the input {self.channels[0]!r}")
                return {chosen[0]: self.channels[0]}
        raise LacksChannel(names.lacks([name for name, index in found.items() if index is None]))

    def _chosen(self, names: Names, usual: Callable[[], Collection[int]]) -> list[int]:
        matches = {pattern: names.matching(pattern) for pattern in self.options.columns}
        if absent := [pattern for pattern, match in matches.items() if not match]:
            raise LacksChannel(names.lacks(absent))
        picked = dict.fromkeys(index for match in matches.values() for index in match)
        ignored = names.select(self.options.ignore, "--ignore")
        return [index for index in picked or usual() if index not in ignored]


class EvenChannel(NamedTuple):
    name: str
    unit: str | None
    rate_hz: float
    values: Array | LazyRows
    start_s: float = 0.0


def group_channels(channels: Sequence[EvenChannel], lazily: bool = False) -> list[ChannelGroup]:
    """Put together the evenly sampled channels that have the same times."""
    alike: dict[tuple[float, float, int], list[EvenChannel]] = {}
    for channel in channels:
        key = (channel.start_s, channel.rate_hz, len(channel.values))
        alike.setdefault(key, []).append(channel)
    return [_group(members, lazily) for members in alike.values() if len(members[0].values)]


def _group(members: Sequence[EvenChannel], lazily: bool) -> ChannelGroup:
    def times_s(start: int, stop: int) -> Array:
        return np.arange(start, stop, dtype=float) / first.rate_hz + first.start_s

    def values(start: int, stop: int) -> Array:
        return np.stack([channel.values[start:stop] for channel in members], 1, dtype=np.float32)

    def rows(read: Callable[[int, int], Array]) -> Array:
        return cast(Array, LazyRows(samples, read)) if lazily else read(0, samples)

    first, samples = members[0], len(members[0].values)
    names, units = zip(*((channel.name, channel.unit or None) for channel in members), strict=True)
    return ChannelGroup(names, units, rows(times_s), rows(values), first.rate_hz)
