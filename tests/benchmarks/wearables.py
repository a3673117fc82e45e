"""Score the files that `auto` writes for signals, on subjects that they never saw.

Usage: python -m tests.benchmarks.wearables [SET...] [--parts N] [--first N] [--peers]
"""

import argparse
import sys
from functools import partial

import numpy as np
import pandas as pd

from tests.benchmarks import protocols
from tests.benchmarks.peers import wearables as peers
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
    "ppg-rhythms": DataOptions(window="10s"),
}
# Windows as the peers cut them. They have no times, so a model of them has no memory.
WINDOWS = {
    "bonn": "bonn",
    "gaitndd-windows": "gaitndd",
    "daphnet-windows": "daphnet",
    "afdb-windows": "afdb",
}


def dealt(subjects, parts, first):
    """The subjects are dealt into parts in the order of their names, as the peers' are."""
    names = np.unique(subjects)
    tested = (np.isin(subjects, names[part::parts]) for part in range(first))
    return [(np.flatnonzero(~rows), np.flatnonzero(rows)) for rows in tested]


def cross_validated(name, folds_of):
    if name in WINDOWS:
        return protocols.cross_validated(*protocols.recording(WINDOWS[name]), BATCH)
    dataset = training_data(DATA / "recordings" / name, RECORDINGS[name])
    folds = folds_of(dataset.subjects)
    return protocols.cross_validated(dataset, folds, BATCH, detect=RECORDINGS[name].detect)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=[*RECORDINGS, *WINDOWS])
    parser.add_argument("--parts", type=int, default=5, help="of the subjects")
    parser.add_argument("--first", type=int, help="test only so many of the parts")
    parser.add_argument("--peers", action="store_true", help="score the peers on the same splits")
    options, results = parser.parse_args(), {}
    folds_of = partial(dealt, parts=options.parts, first=options.first or options.parts)
    for name in options.sets:
        if options.peers and name in peers.JOBS:
            peers.main(name, DATA / "recordings", folds_of=folds_of)
        results[name] = cross_validated(name, folds_of)
        print(name, pd.Series(results[name]).round(4).to_dict(), file=sys.stderr)
    print(pd.DataFrame(results).T.round(4).to_string())
