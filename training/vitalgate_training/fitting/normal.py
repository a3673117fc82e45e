"""Fit `--normal`: the detector and its limit, and the naming of the inputs that depart."""

from typing import Self

import numpy as np
from sklearn.base import clone

from vitalgate_edge.arrays import Array
from vitalgate_edge.model.card import Check
from vitalgate_export.graph import Tensor, concat
from vitalgate_training.datasets.dataset import Dataset
from vitalgate_training.features.encoding import TableEncoding, encoding_for, signal_features
from vitalgate_training.fitting.decision_rule import conformal_limit
from vitalgate_training.fitting.familiarity import Familiarity
from vitalgate_training.fitting.loss import LossySample
from vitalgate_training.fitting.orientation import directed_features
from vitalgate_training.methods.auto.windows import LEAST_SPREAD
from vitalgate_training.methods.normal import Autoencoder, NormalDetector


def fit_detector(
    dataset: Dataset, features: Array, unfitted: NormalDetector, seed: int
) -> NormalDetector:
    """Neither lost samples nor a sensor that is worn another way should be unusual."""
    if dataset.window:
        hidden = directed_features(dataset, features)
        features = np.where(hidden, np.nan, LossySample.draw(dataset, seed).among(features))
    detector: NormalDetector = clone(unfitted)
    detector.fit(features, dataset.groups, LEAST_SPREAD if dataset.window else 0)
    detector.limits_ = [
        conformal_limit(each, dataset.groups, detector.usual_share) for each in detector.held_out_.T
    ]
    return detector


class Departures(Familiarity):
    """Each input's share of a row's error takes the place of the fences.

    Fences around healthy data would refuse the sickest patients, who must raise the alarm.
    """

    def of(self, dataset: Dataset, autoencoder: Autoencoder) -> Self:
        self._fit_hearts(dataset.x)
        names = tuple(column.name for column in self.inputs)
        self.checks_ += (Check(names, "unusual in {name}", explains=True),)
        self._encoding, self._autoencoder = encoding_for(dataset), autoencoder
        if dataset.window:
            sources = [feature.channel for feature in signal_features(dataset).describe()]
        else:
            sources = TableEncoding(self.inputs).sources.tolist()
        # An input's features are neighbours, so their sum is a difference of two running sums.
        ends = {source: at + 1 for at, source in enumerate(sources)}
        starts = {source: at for at, source in reversed([*enumerate(sources)])}
        self._bounds = [[side[at] for at in range(len(names))] for side in (starts, ends)]
        return self

    def outputs(self, x: Tensor) -> dict[str, Tensor]:
        errors = self._autoencoder.errors(self._encoding.to_graph(x).cast(np.float64))
        sums = errors.op("CumSum", x.graph.ints(1)).op("Pad", x.graph.ints([0, 1, 0, 0]))
        before, after = map(sums.take, self._bounds)
        shares = ((after - before) / errors.reduce("Sum")).op("Min", 1)
        checks = self._heart_departures(x)
        novelty = concat([*checks, shares.slice(0, 1) * 0]).op("Abs").reduce("Max", keepdims=False)
        return {"novelty": novelty, "departures": concat([*checks, shares])}
