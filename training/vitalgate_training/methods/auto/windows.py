"""`auto` for the features of windows, where there are many rows and few subjects."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np
from sklearn.base import clone
from sklearn.metrics import balanced_accuracy_score

from vitalgate_edge.arrays import Array
from vitalgate_edge.model.card import Input, Window
from vitalgate_edge.model.categories import fold_text
from vitalgate_training.datasets.folds import at_most
from vitalgate_training.features.bank import ACTIVITY, GAIN_FAMILIES, Feature
from vitalgate_training.methods.auto.committee import Committee, Learners
from vitalgate_training.methods.auto.members import STEPS, Linear, logistic
from vitalgate_training.methods.auto.rest import RestDetector
from vitalgate_training.methods.auto.stacking import weigh_by_loss
from vitalgate_training.methods.auto.training_set import TrainingSet, cell_means
from vitalgate_training.methods.settings import ANY, BOOLEAN, setting

_MOST_COLUMNS = 700
_MOST_ROWS = 15_000
# Features are logarithms and shares near 1, so a smaller spread than this is rounding noise.
LEAST_SPREAD = 0.005
# The penalty on a direction along which subjects of one class differ, beside 1 on any other.
_SUBJECT_PENALTY = 4
_FEW_ROWS = 5
# However many subjects there are, members that nearly tie share the vote.
_MOST_SUBJECTS = 40
_FIRST_MEMBER_LOG_PRIOR = 12
_LITTLE_SKILL, _DECISIVE_SKILL = 0.3, 0.8
_VITAL_SIGN_HZ = 5
_CALIBRATED_UNITS = {"g", "mg", "m/s2", "m/s^2", "m/s²", "deg/s", "rad/s", "bpm", "%", "mmhg", "°c"}


def gain_is_calibrated(window: Window, inputs: Sequence[Input]) -> bool:
    """Intervals, slow vital signs and signals in physical units mean the same on any device."""
    units = {fold_text(channel.unit or "") for channel in inputs}
    return window.events or window.rate_hz <= _VITAL_SIGN_HZ or units <= _CALIBRATED_UNITS


class AutoWindowClassifier(Committee):
    """Smooth members only: float32 features differ in their last bit between processors, and a
    tree would turn that into a different answer.

    `features` describes the columns, and `without` names families of them to leave unread.
    `use_gain` says whether the size of a signal may count. By default it may not where each
    subject has a single label, since it could then be the sensor's and not the patient's, unless
    it tells the classes apart and nothing else does.

    `boosting`, `network` and `memory` let the pipeline add those to the committee.
    """

    features: Sequence[Feature] = setting((), ANY)
    use_gain: bool | None = setting(None, BOOLEAN)
    boosting: bool = setting(True, BOOLEAN)
    network: bool = setting(True, BOOLEAN)
    memory: bool = setting(True, BOOLEAN)
    without: Sequence[str] = setting((), ANY)

    def fit(self, X: Array, y: Array, groups: Array | None = None) -> Self:
        suspect = self.use_gain is None and groups is not None and _one_label_each(y, groups)
        self.uses_gain_ = self.use_gain is not False and not suspect
        super().fit(X, y, groups)
        has_gain = any(feature.family in GAIN_FAMILIES for feature in self.features)
        if suspect and has_gain and self._skill(y) < _LITTLE_SKILL:
            with_gain = clone(self).set_params(use_gain=True).fit(X, y, groups)
            if with_gain._skill(y) >= _DECISIVE_SKILL:
                self.uses_gain_ = True
                super().fit(X, y, groups)
        self._drop_unread_columns()
        return self

    def _skill(self, y: Array) -> float:
        """The balanced accuracy on held-out subjects, from 0 for chance to 1."""
        counts = np.unique(y, return_counts=True)[1]
        answers = self.classes_[(self.out_of_fold_proba_ / counts).argmax(1)]
        return float(balanced_accuracy_score(y, answers, adjusted=True))

    def _drop_unread_columns(self) -> None:
        """Where the vote went to a few families, the file need not compute the others."""
        member, *others = self.members_
        if not others and isinstance(member, Linear) and member.basis is None:
            read = np.flatnonzero(member.weights.any(1))
            if len(read):
                self.preprocessing_ = self.preprocessing_.of(read)
                self.members_ = [replace(member, weights=member.weights[read])]

    def _allowed(self) -> list[int]:
        return [
            column
            for column, feature in enumerate(self.features)
            if (self.uses_gain_ or feature.family not in GAIN_FAMILIES)
            and feature.family not in self.without
        ]

    def _training_set(self, x: Array, y: Array, groups: Array, seed: int) -> TrainingSet:
        rest = None
        if any(self.features[column].family == "power" for column in self._allowed()):
            activity = [c for c, f in enumerate(self.features) if f.name.endswith(ACTIVITY)]
            rest = RestDetector.find(x, y, activity[-1])
        rows = np.flatnonzero(rest.is_active(x)) if rest else np.arange(len(y))
        rows = at_most(_MOST_ROWS, rows, y, seed)
        data = TrainingSet.prepare(
            x[rows],
            y[rows],
            groups[rows],
            balanced(y[rows], groups[rows]),
            allowed=np.array(self._allowed()),
            most_columns=_MOST_COLUMNS,
            least_spread=LEAST_SPREAD,
            seed=seed,
        )
        return replace(data, rest=rest)

    def _learners(self, x: Array, y: Array, groups: Array) -> Learners:
        """Members that read every feature, and simple ones for each family's channel means."""
        everything = np.ones(len(self.features), bool)
        learners: Learners = {
            "linear": partial(_linear, everything, 1000),
            "loose linear": partial(_linear, everything, 30_000),
            "additive": partial(_additive, 50_000),
        }
        pooled = np.array([f.channel == self.features[-1].channel for f in self.features])
        for family in dict.fromkeys(self.features[column].family for column in self._allowed()):
            own = pooled & [feature.family == family for feature in self.features]
            learners[family] = partial(_linear, own, 100)
        return learners

    def _votes(self, evidence: Array, offset: Array, y: Array, groups: Array) -> Array:
        subjects = min(len(np.unique(groups)), _MOST_SUBJECTS)
        # A handful of subjects cannot tell members apart, and the first is the safest guess.
        log_prior = _FIRST_MEMBER_LOG_PRIOR / max(subjects, 1) * (np.arange(len(evidence)) == 0)
        return weigh_by_loss(evidence, offset, y, balanced(y, groups), 4 * subjects, log_prior)


def _one_label_each(y: Array, groups: Array) -> bool:
    subjects = len(np.unique(groups))
    return subjects < len(y) and len(set(zip(groups, y, strict=True))) == subjects


def _cells(y: Array, groups: Array) -> Array:
    """A number for each pairing of a subject and a class."""
    return np.unique(groups * (y.max(initial=0) + 1) + y, return_inverse=True)[1]


def balanced(y: Array, groups: Array) -> Array:
    """Weights that add up to 1, equal for the classes overall and within each subject.

    Knowing the subject then says nothing of the class, so it does not pay to learn the person. A
    subject counts for more, the more rows it has outside its commonest class to compare.
    """
    cells = _cells(y, groups)
    in_cell = np.bincount(cells)[cells]
    commonest = np.zeros(groups.max(initial=0) + 1)
    np.maximum.at(commonest, groups, in_cell)
    others = np.bincount(groups)[groups] - commonest[groups]
    weights = np.sqrt(others + _FEW_ROWS) / (in_cell + _FEW_ROWS)
    weights /= np.bincount(y, weights)[y]
    return np.asarray(weights / weights.sum())


def _without_subjects(x: Array, data: TrainingSet) -> Callable[[Array], Array]:
    """A symmetric map of rows that shrinks the directions in which one class's subjects differ."""
    cells = _cells(data.y, data.groups)
    if cells.max() + 1 == len(cells):
        return lambda rows: rows
    residuals = x - cell_means(x, data.y, data.weights)[0].astype(x.dtype)[data.y]
    means, shares = cell_means(residuals, cells, data.weights)
    _, sizes, directions = np.linalg.svd(means * np.sqrt(shares)[:, None], full_matrices=False)
    shrunk = (1 - 1 / np.sqrt(1 + _SUBJECT_PENALTY * sizes**2)).astype(x.dtype)
    directions = directions.astype(x.dtype)
    return lambda rows: rows - rows @ directions.T * shrunk @ directions


def _regress(x: Array, data: TrainingSet, inverse_penalty: float) -> tuple[Array, Array]:
    shrink, rows = _without_subjects(x, data), len(x)
    weights, bias = logistic(
        shrink(x), data.y, data.weights * rows, C=inverse_penalty / rows / x.shape[1]
    )
    return shrink(weights.T).T, bias


def _linear(wanted: Array, inverse_penalty: float, data: TrainingSet) -> Linear:
    columns, classes = wanted[data.preprocessing.columns], data.y.max() + 1
    weights, bias = np.zeros((len(columns), classes)), np.zeros(classes)
    if columns.any():
        weights[columns], bias = _regress(data.scaled[:, columns], data, inverse_penalty)
    return Linear(None, weights, bias)


def _additive(inverse_penalty: float, data: TrainingSet) -> Linear:
    return Linear(STEPS, *_regress(STEPS.apply(data.scaled), data, inverse_penalty))
