"""Score the files that `auto` writes for signals, on subjects that they never saw.

Usage: python -m tests.benchmarks.wearables [SET...]
"""

import sys

import pandas as pd
from sklearn.model_selection import GroupKFold

from tests.benchmarks import protocols
from tests.support.data import DATA
from vitalgate_training.datasets.loading import DataOptions
from vitalgate_training.fitting.preparing import training_data

BATCH = 16
# Folders of recordings, read as `train` reads them.
RECORDINGS = {
    "gaitndd": DataOptions(window="10s"),
    "e4-stress": DataOptions(window="30s", detect="stress"),
    "daphnet": DataOptions(window="4s", hop="1s", detect="freeze"),
    "weda-fall": DataOptions(window="3s", hop="1s", detect="fall"),
    "motionsense": DataOptions(window="4s", hop="2s"),
    "apnea-ecg": DataOptions(window="64", detect="apnea"),
}
# Windows as the peers cut them. They have no times, so a model of them has no memory.
WINDOWS = {
    "bonn": "bonn",
    "gaitndd-windows": "gaitndd",
    "daphnet-windows": "daphnet",
    "afdb-windows": "afdb",
}


def cross_validated(name):
    if name in WINDOWS:
        return protocols.cross_validated(*protocols.recording(WINDOWS[name]), BATCH)
    dataset = training_data(DATA / "recordings" / name, RECORDINGS[name])
    folds = GroupKFold(5).split(dataset.x, dataset.labels, dataset.subjects)
    return protocols.cross_validated(dataset, folds, BATCH, detect=RECORDINGS[name].detect)


if __name__ == "__main__":
    results = {}
    for name in sys.argv[1:] or [*RECORDINGS, *WINDOWS]:
        results[name] = cross_validated(name)
        print(name, pd.Series(results[name]).round(4).to_dict(), file=sys.stderr)
    print(pd.DataFrame(results).T.round(4).to_string())
