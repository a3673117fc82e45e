"""Score the files that `train --regress` writes, on subjects that they never saw.

Usage: python -m tests.benchmarks.regression [SET...]
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from tests.support.data import DATA
from vitalgate_edge.model import Model
from vitalgate_training import train
from vitalgate_training.datasets.folds import split, strata
from vitalgate_training.datasets.loading import DataOptions, load_for_training
from vitalgate_training.datasets.subsets import with_rows

FOLDS = 5
SETS = {
    "diabetes-progression": ("regression/diabetes-progression.csv", {"target": "progression"}),
    "troika": ("recordings/troika", {"target": "heart_rate_bpm", "window": "8s", "hop": "2s"}),
    "parkinsons-updrs": (
        "regression/parkinsons-updrs.csv",
        {"target": "total_UPDRS", "ignore": "motor_UPDRS"},
    ),
}


def cross_validated(source, options, path):
    """Errors are pooled over every row, whatever its status."""
    dataset = load_for_training(DATA / source, DataOptions(regress=True, **options))
    truth, folds = dataset.values, []
    found, constant, answered = np.zeros((len(truth), 3)), *np.zeros((2, len(truth)))
    for learnt, test in split(strata(truth), dataset.groups, FOLDS, 0):
        start_s = time.process_time()
        card = train(with_rows(dataset, learnt), path, regress=True, jobs=1)
        fit_s, model = time.process_time() - start_s, Model.load(path)
        start_s = time.process_time()
        answers = model.diagnose(dataset.x[test])
        row_us = (time.process_time() - start_s) / len(test) * 1e6
        found[test], answered[test] = answers.probabilities, answers.label_index >= 0
        constant[test] = truth[learnt].mean()
        folds.append((card.quantity.has_skill, fit_s, row_us, path.stat().st_size / 1000))
    value, low, high = found.T
    return {
        "mae": np.abs(value - truth).mean(),
        "constant": np.abs(constant - truth).mean(),
        "coverage": np.mean((low <= truth) & (truth <= high)),
        "width": np.mean(high - low),
        "answered": answered.mean(),
        **dict(zip(("skill", "fit_s", "row_us", "kB"), np.mean(folds, 0), strict=True)),
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "m.onnx")
        results = {name: cross_validated(*SETS[name], path) for name in sys.argv[1:] or SETS}
    print(pd.DataFrame(results).T.round(3).to_string())
