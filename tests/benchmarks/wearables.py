"""Score the files that `auto` writes, network and memory included, on wearers that they never saw.

Usage: python -m tests.benchmarks.wearables [SET...]
"""

import sys

import numpy as np
import pandas as pd
from sklearn.model_selection import GroupKFold

from tests.benchmarks import protocols
from tests.benchmarks.peers.tables import scores
from tests.support.data import DATA
from vitalgate_training.datasets.loading import DataOptions
from vitalgate_training.datasets.subsets import with_rows
from vitalgate_training.fitting.memory import recall_of
from vitalgate_training.fitting.preparing import training_data

SETS = {
    "apnea-ecg": DataOptions(window="64", detect="apnea"),
    "e4-stress": DataOptions(window="30s", detect="stress"),
    "weda-fall": DataOptions(window="3s", hop="1s", detect="fall"),
    "motionsense": DataOptions(window="4s", hop="2s"),
    "daphnet": DataOptions(window="4s", hop="1s", detect="freeze"),
    "gaitndd": DataOptions(window="10s"),
    "afdb": DataOptions(window="64", hop="64", detect="atrial_fibrillation"),
}


def auroc(y, probabilities):
    return scores(y, probabilities / probabilities.sum(1, keepdims=True), y)["auroc"]


def cross_validated(name):
    dataset = training_data(DATA / "recordings" / name, SETS[name])
    classes, y = np.unique(dataset.labels, return_inverse=True)
    probabilities, weighted, forgetting = np.zeros((3, len(y), len(classes)))
    costs = []
    for train, test in GroupKFold(5).split(y, y, dataset.subjects):
        model, _, cost = protocols.trained(with_rows(dataset, train), detect=SETS[name].detect)
        unseen = with_rows(dataset, test)
        probabilities[test] = model.run(unseen.x, recall_of(unseen))[0]
        weighted[test] = probabilities[test] * model.card.decision.weights
        forgetting[test] = model.run(unseen.x)[0]
        cost["us_in_1"] = protocols.microseconds_a_row(model, unseen.x, 1)
        costs.append(cost | {"with_memory": float(model.card.memory is not None)})
    results = scores(y, probabilities / probabilities.sum(1, keepdims=True), weighted.argmax(1))
    results |= {"auroc_weighted": auroc(y, weighted), "auroc_on_x_alone": auroc(y, forgetting)}
    labels = pd.Series(y).groupby(dataset.recordings)
    if labels.nunique().max() == 1:
        means = pd.DataFrame(probabilities).groupby(dataset.recordings).mean()
        results["auroc_by_recording"] = auroc(labels.first().to_numpy(), means.to_numpy())
    return results | dict(pd.DataFrame(costs).mean())


if __name__ == "__main__":
    results = {}
    for name in sys.argv[1:] or SETS:
        results[name] = cross_validated(name)
        print(name, pd.Series(results[name]).round(4).to_dict(), file=sys.stderr)
    print(pd.DataFrame(results).T.round(4).to_string())
