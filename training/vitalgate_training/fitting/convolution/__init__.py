"""A small convolutional network on a window's samples, fitted once for each fold."""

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
from vitalgate_training.fitting.loss import LossySample
from vitalgate_training.methods.parallel import run_all

# The augmented windows that all folds draw from: fewer, where each holds many values.
_EXAMPLES, _EXAMPLE_VALUES = (4000, 30_000), 25_000_000
_VALUES_AT_ONCE = 2_000_000


def fit_convolution(
    dataset: Dataset,
    lossy: LossySample,
    use_gain: bool,
    rows: HeldOut,
    folds: list[Fold],
    jobs: int | None,
) -> tuple[Convolution, Array]:
    """The network, and each row's logits by the fold that had not seen its subject.

    The file holds the networks of all folds, in place of one more fit to everyone.
    """
    # Importing torch takes seconds, which small data should not wait for.
    from vitalgate_training.fitting.convolution.learning import learn

    views, classes = Views.of(dataset, use_gain), len(rows.start)
    drawn, examples = _examples(dataset, views, rows)
    tasks = [
        partial(learn, examples[kept], rows.y[drawn[kept]], classes, rows.seed + number)
        for number, kept in enumerate(np.isin(drawn, train) for train, _ in folds)
    ]
    networks, logits = run_all(tasks, "network", jobs), np.empty_like(rows.probabilities)
    for network, (_, test) in zip(networks, folds, strict=True):
        windows, is_tested = dataset.x[test], np.isin(lossy.rows, test)
        windows[np.searchsorted(test, lossy.rows[is_tested])] = lossy.x[is_tested]
        logits[test] = Convolution(views, [network]).logits(None, windows)
    return Convolution(views, networks), logits


def _examples(dataset: Dataset, views: Views, rows: HeldOut) -> tuple[Array, Array]:
    """Rows drawn equally often from each class, and the views of each, augmented."""
    assert dataset.window is not None
    random, size = np.random.default_rng(rows.seed), dataset.x[0].size
    count = int(np.clip(_EXAMPLE_VALUES // size, *_EXAMPLES))
    chances = 1 / np.bincount(rows.y)[rows.y]
    drawn = random.choice(len(rows.y), count, p=chances / chances.sum())
    parts = (
        augmented(dataset.x[some], views.sensors, dataset.window.events, random)
        for some in np.array_split(drawn, min(count, 1 + count * size // _VALUES_AT_ONCE))
    )
    return drawn, np.concatenate([run_graph(views.to_graph, part) for part in parts])
