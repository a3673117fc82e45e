"""The peers' data and folds as datasets, and the way to score a written model file on them."""

import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import GroupKFold, StratifiedKFold

from tests.benchmarks.peers import recordings, tables
from tests.support.data import DATA
from vitalgate_edge.model import Model
from vitalgate_edge.model.card import Input, Window
from vitalgate_edge.model.decision import STATUSES, Status
from vitalgate_training.api.training import train
from vitalgate_training.datasets.dataset import Dataset
from vitalgate_training.datasets.loading import DataOptions, load_for_training
from vitalgate_training.datasets.subsets import with_rows
from vitalgate_training.fitting.memory import recall_of

PEERS = Path(__file__).parent / "peers"
TABLES = list(pd.read_csv(PEERS / "tables.csv")["table"].unique())

_AXES = [
    f"{place}_{axis}"
    for place in ("ankle", "thigh", "trunk")
    for axis in ("forward", "vertical", "lateral")
]
_CUT_BY_PEERS = {
    "daphnet": (Window(256, 64, 64), _AXES),
    "afdb": (Window(64, 64, 1.3, events=True), ["rr_ms"]),
    "gaitndd": (Window(500, 500, 50), ["left-foot", "right-foot"]),
}
_LOADED = {
    "gaitndd-raw": ("recordings/gaitndd", DataOptions(window="10s")),
    "bonn": ("tables/bonn-eeg.csv.gz", DataOptions(window="row", rate=173.61, detect="S_seizure")),
    "mitdb": (
        "recordings/mitdb",
        DataOptions(window="10s", detect="AFIB", columns=["MLII"], where=["channels=*MLII*"]),
    ),
}
RECORDINGS = [*_CUT_BY_PEERS, *_LOADED]


def table(name):
    """The dataset, and the folds of each repeat."""
    rows = tables.load(next((DATA / "tables").glob(f"{name}.csv*")))
    features = rows.drop(columns=["label", "subject"], errors="ignore")
    inputs = []
    for column in features.columns:
        categories = None
        if not pd.api.types.is_numeric_dtype(features[column]):
            codes, names = pd.factorize(features[column], sort=True)
            features[column], categories = np.where(codes < 0, np.nan, codes), tuple(names)
        inputs.append(Input(column, categories=categories))
    grouped_by = "subject" if "subject" in rows else "row"
    groups = pd.factorize(rows.get("subject", rows.index))[0]
    x, labels = features.to_numpy(np.float32), rows["label"].to_numpy(str)
    dataset = Dataset(x, tuple(inputs), None, labels, groups, grouped_by)
    return dataset, [list(tables.folds(rows, repeat)) for repeat in range(tables.REPEATS)]


def recording(name):
    """The dataset, and its five folds."""
    if name in _LOADED:
        path, options = _LOADED[name]
        dataset = load_for_training(DATA / path, options)
        subjects = dataset.groups
    else:
        window, channels = _CUT_BY_PEERS[name]
        x, labels, subjects = recordings.gather(
            getattr(recordings, name)(DATA / "recordings" / name)
        )
        inputs, groups = tuple(map(Input, channels)), pd.factorize(subjects)[0]
        dataset = Dataset(x.astype("f4"), inputs, window, labels.astype(str), groups, "subject")
    if dataset.grouped_by == "row":
        splitter = StratifiedKFold(5, shuffle=True, random_state=0)
        return dataset, list(splitter.split(dataset.x, dataset.labels))
    return dataset, list(GroupKFold(5).split(dataset.x, dataset.labels, subjects))


def trained(dataset, **options):
    """The model file that `train` writes, the columns it reads, its size and the CPU time."""
    with tempfile.TemporaryDirectory() as folder:
        path, start = Path(folder, "model.onnx"), time.process_time()
        train(dataset, path, jobs=1, **options)
        cost = {"fit_s": time.process_time() - start, "megabytes": path.stat().st_size / 1e6}
        model = Model.load(path)
    numbers = {column.name: number for number, column in enumerate(dataset.inputs)}
    return model, [numbers[column.name] for column in model.card.inputs], cost


def microseconds_a_row(model, x, batch):
    """The quickest of several runs of the whole file, on one thread."""
    x = np.ascontiguousarray(np.resize(x, (batch, *x.shape[1:])))
    times = []
    for _ in range(30):
        start = time.perf_counter()
        model.run(x)
        times.append(time.perf_counter() - start)
    return min(times) / batch * 1e6


def cross_validated(dataset, folds, batch, **options):
    """The pooled scores of one file for each fold, and the mean of what those files cost."""
    classes, y = np.unique(dataset.labels, return_inverse=True)
    probabilities, weighted, alone = np.zeros((3, len(y), len(classes)))
    unfamiliar, costs = np.zeros(len(y), bool), []
    for train_rows, test_rows in folds:
        model, columns, cost = trained(with_rows(dataset, train_rows), **options)
        x = np.ascontiguousarray(dataset.x[test_rows][:, columns])
        answers = model.diagnose(x, recall_of(with_rows(dataset, test_rows)))
        probabilities[test_rows] = answers.probabilities
        weighted[test_rows] = answers.probabilities * model.card.decision.weights
        alone[test_rows] = model.run(x)[0] if model.card.memory else answers.probabilities
        unfamiliar[test_rows] = answers.status_index == STATUSES.index(Status.UNFAMILIAR)
        speeds = {f"us_in_{size}": microseconds_a_row(model, x, size) for size in (1, batch)}
        costs.append(cost | speeds)
    tested = np.sort(np.concatenate([test_rows for _, test_rows in folds]))
    dataset, y, unfamiliar = with_rows(dataset, tested), y[tested], unfamiliar[tested]
    probabilities, weighted, alone = probabilities[tested], weighted[tested], alone[tested]
    results = tables.scores(y, _shares(probabilities), weighted.argmax(1))
    results["auroc_weighted"] = _auroc(y, weighted)
    if dataset.recordings is not None:
        results["auroc_without_memory"] = _auroc(y, alone)
        labels = pd.Series(y).groupby(dataset.recordings)
        if labels.nunique().max() == 1:
            means = pd.DataFrame(probabilities).groupby(dataset.recordings).mean()
            results["auroc_by_recording"] = _auroc(labels.first().to_numpy(), means.to_numpy())
    return results | {"unfamiliar": unfamiliar.mean(), **pd.DataFrame(costs).mean()}


def _shares(values):
    return values / values.sum(1, keepdims=True)


def _auroc(y, probabilities):
    return tables.scores(y, _shares(probabilities), y)["auroc"]
