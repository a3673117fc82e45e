"""A residual convolutional network on a window's samples."""

from functools import partial

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_training.datasets.dataset import Dataset
from vitalgate_training.datasets.folds import Fold
from vitalgate_training.features.running import run_graph
from vitalgate_training.fitting.convolution.augmentation import augmented
from vitalgate_training.fitting.convolution.network import Convolution
from vitalgate_training.fitting.convolution.views import Views
from vitalgate_training.fitting.held_out import HeldOut
from vitalgate_training.methods.parallel import run_all

# Further steps on few windows, or on few people, would only learn them by heart.
_MOST_STEPS, _STEPS_A_WINDOW, _STEPS_A_SUBJECT = 4000, 0.6, 300
# The augmented windows that all folds draw from: fewer, where each holds many values.
_EXAMPLES_A_STEP, _EXAMPLE_VALUES, _FEWEST_EXAMPLES = 20, 25_000_000, 4000
_VALUES_AT_ONCE = 2_000_000


def fit_convolution(
    dataset: Dataset, x: Array, views: Views, rows: HeldOut, folds: list[Fold], jobs: int | None
) -> tuple[Convolution, Array]:
    """The network, and its logits for each window of `x` by a fit that had not seen its subject.

    The folds serve calibration and memory alone, and so share the steps of one fit.
    """
    # Importing torch takes seconds, which small data should not wait for.
    from vitalgate_training.fitting.convolution.learning import learn

    subjects, classes = len(np.unique(rows.groups)), len(rows.start)
    steps = int(min(_MOST_STEPS, _STEPS_A_WINDOW * len(x), _STEPS_A_SUBJECT * subjects))
    count = min(_EXAMPLES_A_STEP * steps, max(_FEWEST_EXAMPLES, _EXAMPLE_VALUES // x[0].size))
    drawn, examples = _examples(dataset, views, rows, count)
    tasks = [partial(learn, examples, rows.y[drawn], classes, steps, rows.seed)]
    for kept in (np.isin(drawn, train) for train, _ in folds):
        own = examples[kept], rows.y[drawn[kept]]
        tasks.append(partial(learn, *own, classes, steps // len(folds), rows.seed))
    final, *others = run_all(tasks, "network", jobs)
    logits = np.empty_like(rows.probabilities)
    for weights, (_, test) in zip(others, folds, strict=True):
        logits[test] = Convolution(views, weights).logits(None, x[test])
    return Convolution(views, final), logits


def _examples(dataset: Dataset, views: Views, rows: HeldOut, count: int) -> tuple[Array, Array]:
    """Rows drawn with a leaning to the rare classes, and the views of each, augmented."""
    random, size = np.random.default_rng(rows.seed), dataset.x[0].size
    chances = np.bincount(rows.y)[rows.y] ** -0.5
    drawn = random.choice(len(rows.y), count, p=chances / chances.sum())
    parts = (
        augmented(dataset.x[some], views.sensors, views.window.events, random)
        for some in np.array_split(drawn, min(count, 1 + count * size // _VALUES_AT_ONCE))
    )
    return drawn, np.concatenate([run_graph(views.to_graph, part) for part in parts])
