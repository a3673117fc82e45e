"""Data in the form that a model takes, with what is needed to split and score it honestly."""

from dataclasses import dataclass

from vitalgate_edge.arrays import Array
from vitalgate_edge.model.card import Input, Window


@dataclass(frozen=True)
class Dataset:
    """Records or windows. Every array has one entry for each."""

    x: Array
    """float32, [rows, columns] or [windows, channels, samples]; NaN is missing, and a category
    is its index in its input's list."""
    inputs: tuple[Input, ...]
    window: Window | None
    labels: Array | None
    """Class names, with "" where a row has none; None where the data has no labels at all."""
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
