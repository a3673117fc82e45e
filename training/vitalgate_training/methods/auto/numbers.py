"""`auto` for a number: the same committee, whose one logit is the standardised value."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

import numpy as np
from sklearn.base import RegressorMixin

from vitalgate_edge.arrays import Array
from vitalgate_export.graph import Tensor
from vitalgate_training.datasets.folds import Fold
from vitalgate_training.features.bank import GAIN_FAMILIES, Feature
from vitalgate_training.features.rates import RATE_FAMILY
from vitalgate_training.methods.auto.committee import BaseCommittee, Learners
from vitalgate_training.methods.auto.members import STEPS, Linear, fit_linear
from vitalgate_training.methods.auto.rates import RateFinder
from vitalgate_training.methods.auto.scaling import Scaling
from vitalgate_training.methods.auto.stacking import blend, credence
from vitalgate_training.methods.auto.tables import (
    TableMembers,
    fit_kernel,
    fit_smooth,
    of_a_sample,
    row_weights,
)
from vitalgate_training.methods.auto.training_set import Preprocessing, TrainingSet
from vitalgate_training.methods.settings import ANY, BOOLEAN, setting

_MOST_COLUMNS = 400
_MOST_ROWS = 15_000
_LEAST_SPREAD = 0.005
_COSINES = 384
# Where no member earns a vote, the file holds only the first, which is small.
_TRACE = 1e-12
# Steps along every feature of a window are too many to learn from a few subjects.
_ADDITIVE_COLUMNS = 40


class NumberCommittee(RegressorMixin, BaseCommittee):
    """Where held-out subjects show no skill, every vote is 0 and the answer is a constant."""

    vote_penalty: ClassVar[float]
    """It takes about this many rows to move the votes far from equal."""

    def _encoded(self, y: Array) -> Array:
        self.mean_, self.spread_ = float(np.mean(y)), float(np.std(y)) or 1.0
        return np.asarray((y.astype(float) - self.mean_) / self.spread_)

    def _start(self, y: Array, weights: Array | None = None) -> Array:
        return np.array([np.average(y, weights=weights)])

    def _try_fold(
        self, x: Array, y: Array, groups: Array, learners: Learners, seed: int, fold: Fold
    ) -> tuple[Array, Array, Array]:
        train, test = fold
        data = self._fold_set(x[train], y[train], groups[train], seed)
        seen, start = data.preprocessing.apply(x[test]), self._start(y[train])
        answers = np.array([learner(data).logits(*seen) for learner in learners.values()])
        return np.zeros(1), start, answers - self._start(data.y, data.weights)

    def _votes(self, evidence: Array, offset: Array, y: Array, groups: Array) -> Array:
        evidence, excess, weights = evidence[..., 0], y - offset[:, 0], row_weights(groups)
        usual = np.full(len(evidence), 1 / len(evidence))
        votes = blend(evidence, excess, weights, usual, self.vote_penalty)
        votes *= credence(votes @ evidence, excess, weights, groups)
        votes[0] += _TRACE
        return votes

    def _keep_held_out(self, logits: Array) -> None:
        self.out_of_fold_ = logits[:, 0] * self.spread_ + self.mean_

    def predict(self, X: Array) -> Array:
        return np.asarray(self._all_logits(X)[:, 0] * self.spread_ + self.mean_)

    def to_graph(self, x: Tensor) -> Tensor:
        return self._logits_graph(x).cast(np.float64) * self.spread_ + self.mean_


class AutoRegressor(TableMembers, NumberCommittee):
    """A table's usual members, and one that is linear in the columns as they were written."""

    vote_penalty = 50

    def _learners(self, x: Array, y: Array, groups: Array) -> Learners:
        columns = max(10, int(row_weights(groups).sum()) // 4)
        straight = partial(of_a_sample, partial(_straight, columns))
        return {"straight": straight} | super()._learners(x, y, groups)


@dataclass(frozen=True)
class _Unbent:
    """The scaled columns without their curve, though still within its limits."""

    scaling: Scaling

    @property
    def _width(self) -> Array:
        return np.asarray(1 / np.where(self.scaling.factor > 0, self.scaling.factor, np.inf))

    def apply(self, scaled: Array) -> Array:
        return np.asarray(np.sinh(scaled * self._width + self.scaling.mean))

    def to_graph(self, scaled: Tensor) -> Tensor:
        return (scaled * self._width + self.scaling.mean).op("Sinh")


def _straight(columns: int, data: TrainingSet) -> Linear:
    """Linear in the most relevant `columns` as they were written, before scaling bent them."""
    basis = _Unbent(data.preprocessing.scaling)
    x = basis.apply(data.scaled)
    factors = data.emphasis(0, columns) / (x.std(0) + 1e-6)
    weights, bias = fit_linear(x * factors, data.y, data.weights, C=10)
    return Linear(basis, weights * factors[:, None], bias)


@dataclass(frozen=True)
class _WithSpectra(Preprocessing):
    """No member for windows reads the unscaled columns, so the rate spectra take their place."""

    spectra: Array

    def apply(self, x: Array) -> tuple[Array, Array]:
        return x[:, self.spectra], super().apply(x)[1]

    def to_graph(self, x: Tensor, width: int) -> tuple[Tensor, Tensor]:
        return x.take(self.spectra).cast(np.float32), super().to_graph(x, width)[1]


class AutoWindowRegressor(NumberCommittee):
    """Smooth members, as for classes; and where the number could be a rate, one that finds it.

    `use_gain` says whether the size of a signal may count. `hz` is the grid of the rate spectra.
    """

    features: Sequence[Feature] = setting((), ANY)
    hz: Array | None = setting(None, ANY)
    use_gain: bool = setting(True, BOOLEAN)

    vote_penalty = 2

    @property
    def _are_spectra(self) -> Array:
        return np.array([feature.family == RATE_FAMILY for feature in self.features])

    @property
    def support_(self) -> Array:
        """The file computes only what a member with a vote reads."""
        finds_rate = [isinstance(member, RateFinder) for member in self.members_]
        plain = super().support_ & (not all(finds_rate))
        return np.asarray(plain | (self._are_spectra & any(finds_rate)))

    def _training_set(self, x: Array, y: Array, groups: Array, seed: int) -> TrainingSet:
        rows = np.sort(np.random.default_rng(seed).permutation(len(y))[:_MOST_ROWS])
        fair = [self.use_gain or feature.family not in GAIN_FAMILIES for feature in self.features]
        data = TrainingSet.prepare(
            x[rows],
            y[rows],
            groups[rows],
            row_weights(groups[rows]),
            allowed=np.flatnonzero(~self._are_spectra & fair),
            most_columns=_MOST_COLUMNS,
            least_spread=_LEAST_SPREAD,
            seed=seed,
        )
        spectra = np.flatnonzero(self._are_spectra)
        preprocessing = _WithSpectra(**vars(data.preprocessing), spectra=spectra)
        return replace(data, preprocessing=preprocessing, filled=x[np.ix_(rows, spectra)])

    def _learners(self, x: Array, y: Array, groups: Array) -> Learners:
        learners: Learners = {
            "linear": partial(fit_smooth, None, 0, _MOST_COLUMNS, 2),
            "loose linear": partial(fit_smooth, None, 0.5, _MOST_COLUMNS, 100),
            "additive": partial(fit_smooth, STEPS, 0.5, _ADDITIVE_COLUMNS, 10),
            "narrow": partial(fit_smooth, STEPS, 1, 4, 50),
            "kernel": partial(fit_kernel, 0.5, _ADDITIVE_COLUMNS, 0.7, _COSINES),
            "straight": partial(_straight, 2),
        }
        if self.hz is not None:
            values = self.mean_ + self.spread_ * y
            if (rates := RateFinder.rates_for(self.hz, values)) is not None:
                learners["rate"] = partial(_rate, (rates - self.mean_) / self.spread_)
        return learners


def _rate(rates: Array, data: TrainingSet) -> RateFinder:
    return RateFinder.fit(data.filled, data.y, data.weights, rates, data.seed)
