"""A model's answers to rows that it never learnt from, beside the truth."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.errors import UserError
from vitalgate_edge.model.card import Decision
from vitalgate_edge.model.decision import (
    ANSWERED,
    STATUSES,
    Status,
    choose_labels,
    plausible_classes,
)
from vitalgate_training.datasets.dataset import Dataset
from vitalgate_training.datasets.folds import pooled


@dataclass(frozen=True)
class Outcomes:
    """Every array has an entry for each row, and classes are indices."""

    truth: Array
    groups: Array
    probabilities: Array
    labels: Array
    """What the decision rule chose, whatever the status."""
    plausible: Array
    """[rows, classes]: the conformal sets."""
    statuses: Array

    @classmethod
    def decided(
        cls,
        truth: Array,
        groups: Array,
        probabilities: Array,
        rule: Decision,
        statuses: Array | None = None,
    ) -> Self:
        plausible = plausible_classes(rule, probabilities)
        if statuses is None:
            statuses = np.where(plausible.sum(1) > 1, STATUSES.index(Status.UNCERTAIN), 0)
        labels = choose_labels(rule, probabilities)
        return cls(truth, groups, probabilities, labels, plausible, statuses)

    @classmethod
    def pooled(cls, parts: Sequence[Self], rows: Sequence[Array]) -> Self:
        """The folds' outcomes, back in the order of the data."""
        columns = ([getattr(part, field.name) for part in parts] for field in fields(cls))
        return cls(*(pooled(column, rows) for column in columns))

    def of_rows(self, rows: Array) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))

    def widened(self, places: Array) -> Self:
        """Among more classes; `places` is a mask of [own classes, all classes].

        A class that lay wholly in the test fold was not learnt, and is never the answer.
        """
        return replace(
            self,
            probabilities=self.probabilities @ places,
            labels=places.argmax(1)[self.labels],
            plausible=self.plausible @ places,
        )

    def has_status(self, status: Status) -> Array:
        return np.asarray(self.statuses == STATUSES.index(status))

    @property
    def answered(self) -> Array:
        return is_answer(self.statuses)


def is_answer(statuses: Array) -> Array:
    return np.isin(statuses, [STATUSES.index(status) for status in ANSWERED])


def label_indices(dataset: Dataset, classes: Sequence[str]) -> Array:
    """Each row's label, as an index into a model's classes."""
    names, rows = np.unique(np.asarray(dataset.labels), return_inverse=True)
    if strangers := [name for name in names.tolist() if name not in classes]:
        raise UserError(
            f"the data has the label {strangers[0]!r}, but the model's classes are "
            f"{', '.join(classes)}; map it with --relabel"
        )
    return np.array([classes.index(name) for name in names])[rows]
