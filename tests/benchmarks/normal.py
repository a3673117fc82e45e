"""Score the files of `--normal` beside scikit-learn's outlier detectors, on unseen subjects.

All learn from the same rows, of which 3% are ill. The peers get the same features, standardised.

Usage: python -m tests.benchmarks.normal [SET...]
"""

import sys
from dataclasses import replace

import numpy as np
import pandas as pd
from sklearn.ensemble import IsolationForest
from sklearn.impute import SimpleImputer
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import LocalOutlierFactor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import OneClassSVM

from tests.benchmarks import protocols
from tests.benchmarks.wearables import RECORDINGS
from tests.support.data import DATA
from vitalgate_training.datasets.folds import split
from vitalgate_training.datasets.subsets import with_rows
from vitalgate_training.features.encoding import encode
from vitalgate_training.fitting.preparing import training_data

FOLDS, ILL_SHARE, MOST_ROWS = 3, 0.03, 1500
# The sets that have a healthy class.
HEALTHY = {
    "statlog-heart": "absent",
    "pima": "negative",
    "parkinson-speech": "healthy",
    "parkinsons": "healthy",
    "wisconsin": "benign",
    "wdbc": "benign",
    "hepatitis": "live",
    "spectf": "normal",
    "chronic-kidney-disease": "not_ckd",
    "arrhythmia": "normal",
    "colon-alon": "normal",
    "autism-gse28521-cortex": "control",
    "prostate-singh": "normal",
    "daphnet": "no_freeze",
    "weda-fall": "no_fall",
    "apnea-ecg": "normal",
    "e4-stress": "rest",
    "gaitndd": "control",
    "ppg-rhythms": "sinus",
}


def peers(rows):
    return {
        "isolation forest": IsolationForest(random_state=0),
        "local outlier factor": LocalOutlierFactor(min(20, rows - 1), novelty=True),
        "one-class SVM": OneClassSVM(),
    }


def scores(name):
    """The mean over the folds."""
    if name in RECORDINGS:
        dataset = training_data(DATA / "recordings" / name, RECORDINGS[name])
    else:
        dataset = protocols.table(name)[0]
    is_ill, random, found = dataset.labels != HEALTHY[name], np.random.default_rng(0), []
    for train, test in split(is_ill, dataset.groups, FOLDS, 0):
        well = random.permutation(train[~is_ill[train]])[:MOST_ROWS]
        ill = random.permutation(train[is_ill[train]])[: round(ILL_SHARE * len(well))]
        learnt = replace(with_rows(dataset, np.sort(np.r_[well, ill])), labels=None)
        unseen = with_rows(dataset, test := random.permutation(test)[:MOST_ROWS])
        answers = protocols.trained(learnt, normal=True)[0].diagnose(unseen.x)
        oddness, features = {"normal": answers.values[:, 0]}, [encode(learnt), encode(unseen)]
        for title, peer in peers(len(learnt.x)).items():
            fitted = make_pipeline(SimpleImputer(), StandardScaler(), peer).fit(features[0])
            oddness[title] = -fitted.score_samples(features[1])
        alarms = answers.label_index == 0
        found.append(
            {title: roc_auc_score(is_ill[test], each) for title, each in oddness.items()}
            | {"well flagged": alarms[~is_ill[test]].mean(), "ill": alarms[is_ill[test]].mean()}
        )
    return pd.DataFrame(found).mean()


if __name__ == "__main__":
    table = pd.DataFrame({name: scores(name) for name in sys.argv[1:] or HEALTHY}).T
    kinds = np.where(table.index.isin(RECORDINGS), "mean of recordings", "mean of tables")
    print(pd.concat([table, table.groupby(kinds).mean()]).round(3).to_string())
