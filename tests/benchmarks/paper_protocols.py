"""The papers' own protocols, label leaks included. They exist here and nowhere in the product.

Each takes a table and returns accuracies by name. `protocol` is our best reading of the paper;
any other is a further leak that the text leaves possible.
"""

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist
from sklearn.impute import SimpleImputer
from sklearn.model_selection import StratifiedKFold, StratifiedShuffleSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import scale
from sklearn.svm import SVC

from vitalgate_training.methods.published.autoencoders import DeepFeatures
from vitalgate_training.methods.published.bee_selection import BeeColonySelector
from vitalgate_training.methods.published.components import PrincipalComponents
from vitalgate_training.methods.published.data_perturbation import PartitionSelector
from vitalgate_training.methods.published.dsae_pso import DsaePso
from vitalgate_training.methods.published.function_perturbation import SwarmSelector
from vitalgate_training.methods.published.leaky_network import LeakyNetwork
from vitalgate_training.methods.published.sampling import draw
from vitalgate_training.methods.published.sp_dfsaela import DiamondModel
from vitalgate_training.methods.published.standardizer import Standardizer
from vitalgate_training.methods.published.tuned_svm import GeneticSvm, GridSvm


def arrays(table):
    features = table.drop(columns=["label", "subject"], errors="ignore")
    x = pd.get_dummies(features, dtype=float).to_numpy(np.float32).astype(float)
    return x, np.unique(table["label"], return_inverse=True)[1]


def accuracy(model, x, y, splits):
    if isinstance(splits, int):
        splits = StratifiedKFold(splits, shuffle=True, random_state=0)
    return cross_val_score(model, x, y, cv=splits, error_score="raise").mean()


def holdouts(train_share):
    return StratifiedShuffleSplit(5, train_size=train_share, random_state=0)


def sp_dfsaela(table):
    """Equal classes, partners from the row's own class, then 5 folds of the pair model."""
    x, y = arrays(table)
    counts = np.bincount(y)
    rows = draw(y, np.full_like(counts, counts.min()), np.random.default_rng(0))
    # Unscaled, as the paper mentions no scaling: a plain SVM then gives its 91.7 on Heart.
    x, y = SimpleImputer(strategy="median").fit_transform(x[rows]), y[rows]
    distances = np.where((y[:, None] == y) & ~np.eye(len(y), dtype=bool), cdist(x, x), np.inf)
    pairs = np.hstack([x, x[distances.argmin(1)]])
    deep = make_pipeline(Standardizer(), DeepFeatures()).fit_transform(pairs, y)
    return {
        "protocol": accuracy(DiamondModel(pairs=False), pairs, y, 5),
        "FESSAE fitted first": accuracy(DiamondModel(pairs=False, deep_features=False), deep, y, 5),
    }


def dsae_pso(table):
    """The mean of 5 runs, of two classes as the paper's measures are. SPECTF has its own split."""
    x, y = arrays(table)
    if y.max() > 1:
        y = (table["label"] != "normal").to_numpy(int)
    runs = [(0, *split) for split in holdouts(0.5 if len(y) == 200 else 0.7).split(x, y)]
    if len(y) == 267:
        runs = [(seed, *np.split(np.arange(267), [80])) for seed in range(5)]
    honest, leaking = [], []
    for seed, train, test in runs:
        model = DsaePso(random_state=seed).fit(x[train], y[train])
        honest.append(model.score(x[test], y[test]))
        # The most that any swarm could reach, were it fitted on the rows that it is scored on.
        standardizer, linear = model.stages_
        z = standardizer.transform(x[test])
        design = np.column_stack([linear.estimator_.predict_proba(z), z])
        fit = design @ np.linalg.lstsq(design, y[test])[0]
        leaking.append(np.mean((fit > 0.5) == y[test]))
    return {"protocol": np.mean(honest), "linear model fitted on the test rows": np.mean(leaking)}


def abcfs_svm(table):
    """Gaps filled from the row's own class, features chosen on all rows, then 10 folds."""
    x, y = arrays(table)
    x = pd.DataFrame(x).groupby(y).transform(lambda own: own.fillna(own.mode()[0])).to_numpy()
    chosen = BeeColonySelector(cycles=300).fit_transform(x, y)
    return {
        "protocol": accuracy(make_pipeline(Standardizer(), GridSvm()), chosen, y, 10),
        "columns chosen by the reported score": _forward_selection(scale(x), y),
    }


def _forward_selection(x, y):
    """The best 10-fold accuracy met while adding, each time, the column that raises it most."""
    svm, chosen, best = SVC(C=100, gamma=0.02), [], 0
    while len(chosen) < min(x.shape[1], 12):
        left = [column for column in range(x.shape[1]) if column not in chosen]
        scores = [accuracy(svm, x[:, [*chosen, column]], y, 10) for column in left]
        chosen.append(left[np.argmax(scores)])
        best = max(best, *scores)
    return best


def ihegs_dnn(table):
    """Genes chosen on all rows, then 5 folds that ignore subjects."""
    x, y = arrays(table)
    chosen = make_pipeline(PartitionSelector(), SwarmSelector()).fit_transform(x, y)
    return {"protocol": accuracy(make_pipeline(Standardizer(), LeakyNetwork()), chosen, y, 5)}


def pca_ga_hksvm(table):
    """PCA on all rows, then an 80/20 holdout: the mean of 5, since one is mostly luck."""
    x, y = arrays(table)
    components = make_pipeline(Standardizer(), PrincipalComponents()).fit_transform(x)
    return {"protocol": accuracy(GeneticSvm(), components, y, holdouts(0.8))}
