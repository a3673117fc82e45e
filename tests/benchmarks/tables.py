"""Score the files that `auto` writes on the peers' tables and folds.

Usage: python -m tests.benchmarks.tables [TABLE...]
       python -m tests.benchmarks.tables sizes      (the time to fit large tables)
"""

import sys

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification

from tests.benchmarks import protocols
from vitalgate_edge.model.card import Input
from vitalgate_training.datasets.dataset import Dataset

BATCH = 256
SIZES = [(1000, 50), (5000, 30), (44_453, 50), (1000, 12_600)]


def scores(names):
    results = {}
    for name in names:
        dataset, repeats = protocols.table(name)
        runs = [protocols.cross_validated(dataset, folds, BATCH) for folds in repeats]
        results[name] = pd.DataFrame(runs).mean().drop(["accuracy", "auroc_weighted"])
        print(name, results[name].round(4).to_dict(), file=sys.stderr)
    frame = pd.DataFrame(results).T
    peers = pd.read_csv(protocols.PEERS / "tables.csv").groupby("table")
    frame["best_peer_auroc"] = peers["auroc"].max()
    frame["best_peer_log_loss"] = peers["log_loss"].min()
    frame.loc["mean"] = frame.mean()
    return frame


def simulated(rows, columns):
    x, y = make_classification(rows, columns, n_informative=10, flip_y=0.1, random_state=0)
    inputs = tuple(Input(f"x{number}") for number in range(columns))
    return Dataset(x.astype(np.float32), inputs, None, y.astype(str), np.arange(rows), "row")


def sizes():
    datasets = {
        name: protocols.table(name)[0] for name in ("covid-flu-cold-allergy", "prostate-singh")
    }
    datasets |= {
        f"simulated {rows} x {columns}": simulated(rows, columns) for rows, columns in SIZES
    }
    results = {}
    for name, dataset in datasets.items():
        model, columns, cost = protocols.trained(dataset)
        speed = protocols.microseconds_a_row(model, dataset.x[:BATCH, columns], BATCH)
        results[name] = cost | {f"us_in_{BATCH}": speed}
    return pd.DataFrame(results).T


if __name__ == "__main__":
    names = sys.argv[1:] or protocols.TABLES
    print((sizes() if names == ["sizes"] else scores(names)).round(4).to_string())
