"""Answers to the training rows, each from a fit that had not seen the row's group."""

from typing import NamedTuple, Self

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.model.card import Decision
from vitalgate_training.fitting.decision_rule import Aims, fit_rule
from vitalgate_training.methods.auto.committee import Committee, tested_classes
from vitalgate_training.methods.calibration import Calibration


class HeldOut(NamedTuple):
    probabilities: Array
    """For a number, a column of values."""
    y: Array
    groups: Array
    seed: int
    rows: Array | slice = slice(None)
    """Which of the training rows these are. Of a large table, they are a sample."""

    def without_fold_shares(self, committee: Committee) -> Self:
        """With the class shares of all rows. A fold's own are biased against its test subjects."""
        odds = self.probabilities * np.exp(-committee.out_of_fold_start_) * np.bincount(self.y)
        return self.after(odds / odds.sum(1, keepdims=True))

    def after(self, probabilities: Array) -> Self:
        return self._replace(probabilities=probabilities)

    @property
    def start(self) -> Array:
        """The logits of a model that knows only the class shares."""
        return np.asarray(np.log(np.bincount(self.y) / len(self.y)))

    def tested(self, n_classes: int) -> Array:
        return tested_classes(self.y, self.groups, n_classes)

    def calibrate(self, classes: list[str], aims: Aims) -> tuple[Calibration, Decision]:
        counts = np.maximum(np.bincount(self.y, minlength=len(classes)), 1)
        priors = counts / counts.sum()
        rows = self.tested(len(classes))[self.y]
        raw, y, groups = self.probabilities[rows], self.y[rows], self.groups[rows]
        calibration = Calibration.fit(raw, y, groups, priors)
        return calibration, fit_rule(calibration.apply(raw), y, groups, priors, classes, aims)
