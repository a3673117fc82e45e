"""Does a model file give the same diagnoses on two machines? aarch64.sh runs both halves.

`record FOLDER` trains each method and keeps its file, the inputs and this machine's answers.
`compare FOLDER` needs only the edge install, and fails if any answer differs.
"""

import platform
import sys
from pathlib import Path

import numpy as np

from tests.support.data import DATA
from vitalgate_edge.model.runtime import PROBABILITY_TOLERANCE, Model

MAX_INPUTS = 1000
# A heartbeat is found or not, so where one lies on the threshold, rounding moves a probability.
MOST_TIES = 0.002


def cases():
    """The method, the data and its options."""
    from vitalgate_training.methods import METHODS

    yield from ((method, "tables/cleveland-heart.csv", {}) for method in METHODS)
    yield "auto", "tables/chronic-kidney-disease.csv", {}  # has categories
    yield "auto", "recordings/daphnet", {"window": "4s", "hop": "2s", "detect": "freeze"}
    yield "auto", "recordings/weda-fall", {"window": "3s", "hop": "1s", "detect": "fall"}
    yield "auto", "recordings/ppg-rhythms", {"window": "10s", "where": "subject=P0*"}
    few = {"columns": "MLII", "where": "record=20*"}
    yield "auto", "recordings/mitdb", {"window": "10s", "hop": "30s", "detect": "AFIB", **few}


def record(folder):
    from vitalgate_training import train
    from vitalgate_training.datasets.loading import DataOptions
    from vitalgate_training.fitting.preparing import load

    draft, random = folder.with_suffix(".new"), np.random.default_rng(0)
    draft.mkdir(parents=True, exist_ok=True)
    for method, data, options in cases():
        path = draft / f"{Path(data).stem} {method}.onnx"
        card = train(DATA / data, path, method=method, **options)
        x = random.permutation(load(DATA / data, DataOptions(), card).x)[: MAX_INPUTS // 2]
        # Copies with noise and holes land near the decision's borders, and on every status.
        numeric = [not column.categories for column in card.inputs]
        spread = np.nanstd(x, axis=0) * np.reshape(numeric, (-1, *[1] * (x.ndim - 2)))
        noisy = x + random.normal(size=x.shape) * spread * random.exponential(0.7, x[:, :1].shape)
        noisy[random.random(x.shape) < 0.02] = np.nan
        x = np.concatenate([x, noisy]).astype(np.float32)
        answers = Model.load(path).diagnose(x)
        np.savez(
            path.with_suffix(".npz"),
            x=x,
            status=answers.status_index,
            label=answers.label_index,
            probabilities=answers.probabilities,
            machine=platform.machine(),
        )
    draft.rename(folder)


def compare(folder):
    verdicts = []
    for path in sorted(folder.glob("*.onnx")):
        theirs = np.load(path.with_suffix(".npz"))
        ours = Model.load(path).diagnose(theirs["x"])
        differ = (ours.status_index != theirs["status"]) | (ours.label_index != theirs["label"])
        errors = np.abs(ours.probabilities - theirs["probabilities"]).max(1)
        moved = ~(errors <= PROBABILITY_TOLERANCE)
        print(
            f"{path.stem}: {differ.sum()} of {len(differ)} diagnoses differ between "
            f"{theirs['machine']} and {platform.machine()} (Python {platform.python_version()}); "
            f"probabilities by at most {errors.max():.1g}, {moved.sum()} beyond the tolerance; "
            f"each status {np.bincount(ours.status_index)}"
        )
        finds_beats = ours.heart_rate_bpm is not None
        verdicts.append(not differ.any() and moved.mean() <= MOST_TIES * finds_beats)
    sys.exit(0 if verdicts and all(verdicts) else "The diagnoses are not the same.")


if __name__ == "__main__":
    {"record": record, "compare": compare}[sys.argv[1]](Path(sys.argv[2]))
