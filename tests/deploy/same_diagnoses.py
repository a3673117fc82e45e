"""Does a model file give the same diagnoses on two machines? aarch64.sh runs both halves.

`record FOLDER` trains each method and keeps its file, the inputs and this machine's answers.
`compare FOLDER` needs only the edge install, and fails if any answer differs.
"""

import platform
import shutil
import sys
from pathlib import Path

import numpy as np

from tests.support.data import DATA
from vitalgate_edge.builtin import PREFIX, model_path
from vitalgate_edge.model.runtime import PROBABILITY_TOLERANCE, Model

MAX_INPUTS = 1000
# A heartbeat is found or not, so where one lies on the threshold, rounding moves a probability.
# Only this share of the rows may pass the tolerance, and none by more than ten times.
MOST_TIES, LARGEST_TIE = 0.002, 10 * PROBABILITY_TOLERANCE
# For measures near zero. None is published with more than a few decimals.
MEASURE_ATOL = 1e-4


def cases():
    """The method or ready-made model, the data and its options."""
    from vitalgate_training.methods import METHODS

    yield from ((method, "tables/cleveland-heart.csv", {}) for method in METHODS)
    yield "auto", "tables/chronic-kidney-disease.csv", {}  # has categories
    yield "auto", "recordings/daphnet", {"window": "4s", "hop": "2s", "detect": "freeze"}
    yield "auto", "recordings/weda-fall", {"window": "3s", "hop": "1s", "detect": "fall"}
    yield "auto", "recordings/ppg-rhythms", {"window": "10s", "where": "subject=P0*"}
    few = {"columns": "MLII", "where": "record=20*"}
    yield "auto", "recordings/mitdb", {"window": "10s", "hop": "30s", "detect": "AFIB", **few}
    yield from ((f"{PREFIX}{name}", "recordings/mitdb", few) for name in ("ecg", "af-ecg"))


def record(folder):
    from vitalgate_training import train
    from vitalgate_training.datasets.given import load
    from vitalgate_training.datasets.loading import DataOptions

    draft, random = folder.with_suffix(".new"), np.random.default_rng(0)
    draft.mkdir(parents=True, exist_ok=True)
    for method, data, options in cases():
        path = draft / f"{Path(data).stem} {method}.onnx"
        if method.startswith(PREFIX):
            card = Model.load(shutil.copy(model_path(method), path)).card
            reading = DataOptions(columns=[options["columns"]], where=[options["where"]])
        else:
            card, reading = train(DATA / data, path, method=method, **options), DataOptions()
        x = random.permutation(load(DATA / data, reading, card).x)[: MAX_INPUTS // 2]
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
            **answers.measures,
        )
    draft.rename(folder)


def is_close(errors, finds_beats):
    """`errors` is how far each row has moved. NaN counts as too far."""
    if not finds_beats:
        return errors.max() <= PROBABILITY_TOLERANCE
    return errors.max() <= LARGEST_TIE and np.mean(errors > PROBABILITY_TOLERANCE) <= MOST_TIES


def compare(folder):
    passes = []
    for path in sorted(folder.glob("*.onnx")):
        theirs = np.load(path.with_suffix(".npz"))
        ours = Model.load(path).diagnose(theirs["x"])
        differ = (ours.status_index != theirs["status"]) | (ours.label_index != theirs["label"])
        for name, values in ours.measures.items():
            differ |= ~np.isclose(
                values, theirs[name], rtol=0.01, atol=MEASURE_ATOL, equal_nan=True
            )
        errors = np.abs(ours.probabilities - theirs["probabilities"]).max(1)
        moved = ~(errors <= PROBABILITY_TOLERANCE)
        print(
            f"{path.stem}: {differ.sum()} of {len(differ)} diagnoses differ between "
            f"{theirs['machine']} and {platform.machine()} (Python {platform.python_version()}); "
            f"probabilities by at most {errors.max():.1g}, {moved.sum()} beyond the tolerance; "
            f"each status {np.bincount(ours.status_index)}"
        )
        finds_beats = bool(ours.measures)
        passes.append(not differ.any() and is_close(errors, finds_beats))
    sys.exit(0 if passes and all(passes) else "The diagnoses are not the same.")


if __name__ == "__main__":
    {"record": record, "compare": compare}[sys.argv[1]](Path(sys.argv[2]))
