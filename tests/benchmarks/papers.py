"""Score the five published methods against their papers, and fill the tables of docs/scores.md.

    python -m tests.benchmarks.papers [--method M]... [--table T]... [--part P]... [--fresh]

Each finished cell is kept in the cache folder, so a run can be stopped and taken up again.
"""

import argparse
import json
import multiprocessing
import re
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path
from tempfile import gettempdir

import numpy as np
import pandas as pd

from tests.benchmarks.peers import tables
from tests.benchmarks.protocols import DATA
from vitalgate_training.datasets.loading import DataOptions, load_for_training
from vitalgate_training.evaluation.stability import stability
from vitalgate_training.features.encoding import encode
from vitalgate_training.methods import make_method

PAGE = Path(__file__).parents[2] / "docs" / "scores.md"
RESPIRATORY = "covid-flu-cold-allergy"
PUBLISHED = {
    "sp-dfsaela": {
        "statlog-heart": 96.67,
        "pima": 84.54,
        "parkinson-speech": 79.93,
        "wisconsin": 99.37,
        "parkinsons": 97.89,
        "vehicle": 87.80,
        "wdbc": 99.53,
        "lung-cancer": 95.24,
    },
    "dsae-pso": {"bonn-eeg": 100, "bonn-features": None, "spectf": 98.93, "arrhythmia": 99.34},
    "abcfs-svm": {"hepatitis": 94.92, "bupa": 74.81, "pima": 79.29},
    # The paper's six series are not among the tables. It gives 93 to 99 on them, 96.25 on average.
    "ihegs-dnn": dict.fromkeys(
        [
            "autism-gse28521-cortex",
            "colon-alon",
            "leukemia-golub",
            "prostate-singh",
            "autism-gse25507-preselected",
            "autism-gse42133-preselected",
        ]
    ),
    "pca-ga-hksvm": {
        "wdbc": 92.98,
        "chronic-kidney-disease": 93.75,
        "lymphography": 82.86,
        "cleveland-heart": 80.49,
        "acute-inflammations-nephritis": 100,
        "acute-inflammations-bladder": 100,
        RESPIRATORY: 96.35,
    },
}
ABLATIONS = {
    "sp-dfsaela": {
        "no pairs": {"pairs": False},
        "no pairs or deep features": {"pairs": False, "deep_features": False},
        "no pairs or reduction": {"pairs": False, "reduction": False},
    },
    "dsae-pso": {"no linear model": {"linear_model": False}},
    "abcfs-svm": {"no selection": {"selection": False}},
    "ihegs-dnn": {"no selection": {"selection": False}},
    "pca-ga-hksvm": {kernel: {"kernel": kernel} for kernel in ("rbf", "linear", "poly")},
}
ONE_REPEAT = ("bonn-eeg", RESPIRATORY)
"""The slowest tables get the first repeat of the peers' folds only."""
TIMED = [
    ("pca-ga-hksvm", "wdbc"),
    *[(method, "pima") for method in PUBLISHED],
    ("ihegs-dnn", "prostate-singh"),
    ("dsae-pso", "bonn-eeg"),
    *[(method, RESPIRATORY) for method in ("pca-ga-hksvm", "abcfs-svm", "sp-dfsaela")],
]
PARTS = ("leak-free", "svm", "protocol", "ablations", "time")


def path_of(name):
    return next((DATA / "tables").glob(f"{name}.csv*"))


@cache
def load(name):
    """The peers' rows, cut down where the paper cut them."""
    table = tables.load(path_of("bonn-eeg" if name == "bonn-features" else name))
    if name == "bonn-features":
        windows = load_for_training(path_of("bonn-eeg"), DataOptions(window="row", rate=173.61))
        table = pd.DataFrame(encode(windows)).assign(label=windows.labels)
    if name.startswith("bonn"):
        table = table[table["label"].str[0].isin(["Z", "S"])]
    if name == RESPIRATORY:
        table = table.groupby("label").sample(1000, random_state=0)
    return table.reset_index(drop=True)


def leak_free(make, name):
    """The peers' scores on the peers' folds, with everything fitted inside each."""
    from tests.benchmarks.paper_protocols import arrays

    table = load(name)
    x, y = arrays(table)
    runs, supports, rankings = [], [], []
    for repeat in range(1 if name in ONE_REPEAT else tables.REPEATS):
        proba = np.zeros((len(y), y.max() + 1))
        for train, test in tables.folds(table, repeat):
            model = make(
                x[train], y[train], table["subject"][train] if "subject" in table else None
            )
            proba[test] = model.predict_proba(x[test])
            if hasattr(model, "feature_ranking_"):
                supports.append(model.support_)
                rankings.append(model.feature_ranking_)
        runs.append(tables.scores(y, proba, proba.argmax(1)))
    return pd.DataFrame(runs).mean().to_dict() | stability(supports, rankings)


def ours(method, name, settings):
    return leak_free(make_method(method, None, 0).set_params(**settings).fit, name)


def plain_svm(name):
    """The peers' `rbf-svm`, which they score on some of these tables only."""
    from sklearn.calibration import CalibratedClassifierCV
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler
    from sklearn.svm import SVC

    svm = CalibratedClassifierCV(SVC(), ensemble=False, cv=3)
    model = make_pipeline(SimpleImputer(strategy="median"), StandardScaler(), svm)
    return leak_free(lambda x, y, groups: model.fit(x, y), name)


def paper_protocol(method, name):
    from tests.benchmarks import paper_protocols  # loads torch, which the timings must not

    return getattr(paper_protocols, method.replace("-", "_"))(load(name))


def _time_fit(method, name):
    from vitalgate_training.fitting.decision_rule import Aims
    from vitalgate_training.fitting.pipeline import FitSpec, fit_pipeline

    dataset = load_for_training(path_of(name), DataOptions())
    spec = FitSpec(method, make_method(method, dataset, 0), Aims(), 0)
    start = time.process_time()
    fit_pipeline(dataset, encode(dataset), spec, jobs=1)
    seconds = time.process_time() - start
    return {"seconds": seconds, "megabytes": resource.getrusage(0).ru_maxrss / 1024}


def time_fit(method, name):
    """All that `train` fits, calibration included, on one core in a process of its own."""
    # A child of this process would start with its peak memory; the fork server's children do not.
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(_time_fit, method, name).result()


def cells():
    """(part, method, table, variant) of each cell, with the function that measures it."""
    for method, names in PUBLISHED.items():
        for name in names:
            yield ("leak-free", method, name, ""), partial(ours, method, name, {})
            yield ("svm", method, name, ""), partial(plain_svm, name)
            yield ("protocol", method, name, ""), partial(paper_protocol, method, name)
            for variant, settings in ABLATIONS[method].items():
                yield ("ablations", method, name, variant), partial(ours, method, name, settings)
    for method, name in TIMED:
        yield ("time", method, name, ""), partial(time_fit, method, name)


def _pair(scores):
    return f"{100 * scores['accuracy']:.1f} / {scores['auroc']:.3f}" if scores else "not run"


def _mean(scores):
    return pd.DataFrame(scores).mean().to_dict() if all(scores) else None


def _accuracy_rows(method, results):
    def each(part, variant=""):
        scores = [results.get((part, method, name, variant)) for name in PUBLISHED[method]]
        return [*scores, _mean(scores)]

    published = [*PUBLISHED[method].values()]
    known = [figure for figure in published if figure]
    ablations = zip(*(each("ablations", variant) for variant in ABLATIONS[method]), strict=True)
    for name, figure, protocol, honest, svm, ablated in zip(
        [*PUBLISHED[method], "**mean**"],
        [*published, np.mean(known) if len(known) == len(published) else None],
        each("protocol"),
        each("leak-free"),
        each("svm"),
        ablations,
        strict=True,
    ):
        first, *others = [f"{100 * value:.1f}" for value in (protocol or {}).values()] or [
            "not run"
        ]
        notes = [f"{key} {_pair(one)}" for key, one in zip(ABLATIONS[method], ablated, strict=True)]
        if honest and not np.isnan(honest["jaccard"]):
            notes.append(
                "kept {features_kept:.0f}, J {jaccard:.2f}, S {spearman:.2f}".format(**honest)
            )
        yield [
            f"`{method}`",
            name,
            f"{figure:.1f}" if figure else "",
            first + "".join(f" ({other})" for other in others),
            _pair(honest),
            _pair(svm),
            "; ".join(notes),
        ]


def markdown(results):
    """The tables to print, by name. Those with a marker of that name go on the page too."""
    accuracy = [row for method in PUBLISHED for row in _accuracy_rows(method, results)]
    times = [
        [f"`{method}`", name, f"{cost['seconds']:.1f}", f"{cost['megabytes']:.0f}"]
        for method, name in TIMED
        if (cost := results.get(("time", method, name, "")))
    ]
    headers = ["Published", "Paper's protocol", "Leak-free", "Plain SVM"]
    ablations = [[method, name, notes] for method, name, *_, notes in accuracy]
    means = [[method, notes] for method, name, notes in ablations if name == "**mean**"]
    return {
        "accuracy": _table(["Method", "Table", *headers], [row[:-1] for row in accuracy]),
        "ablations": _table(["Method", "Mean with a stage removed, or with one kernel"], means),
        "each ablation": _table(["Method", "Table", "Ablations"], ablations),
        "time": _table(["Method", "Table", "CPU seconds", "Peak MB"], times),
    }


def _table(header, rows):
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *rows])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--method", action="append", choices=PUBLISHED)
    parser.add_argument("--table", action="append")
    parser.add_argument("--part", action="append", choices=PARTS)
    parser.add_argument("--fresh", action="store_true", help="measure the chosen cells again")
    parser.add_argument("--cache", type=Path, default=Path(gettempdir()) / "vitalgate-papers")
    options = parser.parse_args()
    options.cache.mkdir(parents=True, exist_ok=True)
    results = {}
    for key, measure in cells():
        file = options.cache / f"{'_'.join(key)}.json"
        filters = zip(key, (options.part, options.method, options.table), strict=False)
        chosen = all(not wanted or value in wanted for value, wanted in filters)
        if chosen and (options.fresh or not file.exists()):
            start = time.process_time()
            file.write_text(json.dumps(result := measure()))
            shown = _pair(result) if "auroc" in result else result
            print(*key, shown, f"({time.process_time() - start:.0f} s)", file=sys.stderr)
        if file.exists():
            results[key] = json.loads(file.read_text())
    page = PAGE.read_text()
    for name, table in markdown(results).items():
        print(table)
        page = re.sub(
            rf"(<!-- {name} -->\n).*?(<!-- end -->)", rf"\1\n{table}\n\2", page, flags=re.S
        )
    PAGE.write_text(page)


if __name__ == "__main__":
    main()
