"""Data in the form that a model takes, with what is needed to split and score it honestly."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.model.card import Input, Quantity, Window


class LabelSpans(NamedTuple):
    """A recording's stretches of one class: the times of the first and the last sample of each."""

    start_s: Array
    end_s: Array
    labels: Array

    @classmethod
    def of(cls, start_s: Array, end_s: Array, labels: Array) -> Self:
        """Neighbours of one class are joined."""
        changes = np.flatnonzero(labels[1:] != labels[:-1])
        firsts = np.append(0, changes + 1)
        return cls(start_s[firsts], end_s[np.append(changes, -1)], labels[firsts])


@dataclass(frozen=True)
class Dataset:
    """Records or windows. Every array has one entry for each."""

    x: Array
    """float32, [rows, columns] or [windows, channels, samples]; NaN is missing, and a category
    is its index in its input's list."""
    inputs: tuple[Input, ...]
    window: Window | None
    labels: Array | None
    """Class names or numbers as text, with "" where a row has none; None where no row has."""
    groups: Array
    """Integers. Rows of one group stay on one side of every split."""
    grouped_by: str
    """What a group is: "subject", "recording", "time block" or "row"."""
    subjects: Array | None = None
    """Subject ids as text, for reports; they never enter a model file."""
    recordings: Array | None = None
    """For windows: the name of the recording."""
    start_s: Array | None = None
    """For windows: the time of the first sample, on the recording's clock."""
    time_s: Array | None = None
    """For windows: the time of the last sample."""
    reasons: Array | None = None
    """For windows with their gaps: why each gap is one, and None for the others."""
    traits: Array | None = None
    """[rows, columns]: the columns that `--by` names, as text, with "" where one is missing."""
    spans: Mapping[str, LabelSpans] = field(default_factory=dict)
    """By recording, the labels themselves, where they have times of their own."""
    strides: tuple[int, ...] = (1,)
    """The multiples of the window's hop from which training may choose the model's."""
    quantity: Quantity | None = None
    """Set where the labels are numbers to be estimated."""

    @property
    def people(self) -> int:
        """As far as is known: time blocks are all of one person."""
        return 1 if self.grouped_by == "time block" else len(np.unique(self.groups))

    @property
    def values(self) -> Array:
        """The labels as numbers, where every row has one."""
        return np.asarray(self.labels).astype(float)
