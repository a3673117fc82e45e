"""Fit the convolutional network, and give it a vote if held-out subjects show its worth."""

from functools import partial

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_export.graph import Tensor
from vitalgate_training.datasets.dataset import Dataset
from vitalgate_training.datasets.folds import split
from vitalgate_training.features.running import run_graph
from vitalgate_training.fitting.convolution.augmentation import augmented
from vitalgate_training.fitting.loss import LossySample
from vitalgate_training.methods.auto.convolution.network import Convolution, Weights, mean_logits
from vitalgate_training.methods.auto.convolution.views import Views
from vitalgate_training.methods.auto.evidence import Answered, Weighing, evidence_in
from vitalgate_training.methods.auto.windows import balanced
from vitalgate_training.methods.parallel import run_all

_FEWEST_WINDOWS, _FEWEST_GROUPS, _FEWEST_SAMPLES = 3000, 4, 32
_FOLDS, _LEAST_VOTE = 3, 0.1
# The augmented windows that all folds draw from: fewer, where each holds many values.
_EXAMPLES, _EXAMPLE_VALUES = (4000, 30_000), 25_000_000
_VALUES_AT_ONCE = 2_000_000


def fit_convolution(
    dataset: Dataset, lossy: LossySample, use_gain: bool, rows: Answered, jobs: int | None
) -> tuple[Convolution | None, Answered]:
    """The network, if it gets a vote, and the held-out answers after it.

    Each fold's network answers for the subjects that it left out. The file holds all of them, in
    place of one more fit to everyone.
    """
    x, classes = dataset.x, len(rows.start)
    groups = len(np.unique(rows.groups))
    if len(x) < _FEWEST_WINDOWS or groups < _FEWEST_GROUPS or x.shape[2] < _FEWEST_SAMPLES:
        return None, rows
    # A heart channel's beats are lost in views this coarse, and have a network of their own.
    if any(channel.signal for channel in dataset.inputs):
        return None, rows
    views, folds = Views.of(dataset, use_gain), split(rows.y, rows.groups, _FOLDS, rows.seed)
    if any(len(np.unique(rows.y[train])) < classes for train, _ in folds):
        return None, rows
    # Importing torch takes seconds, which small data should not wait for.
    from vitalgate_training.fitting.convolution.learning import learn

    drawn, examples = _examples(dataset, views, rows)
    tasks = [
        partial(learn, examples[kept], rows.y[drawn[kept]], classes, rows.seed + number)
        for number, kept in enumerate(np.isin(drawn, train) for train, _ in folds)
    ]
    networks, logits = run_all(tasks, "network", jobs), np.empty((len(x), classes))

    def logits_of(network: Weights, windows: Tensor) -> Tensor:
        return mean_logits([network], views.to_graph(windows))

    for network, (_, test) in zip(networks, folds, strict=True):
        windows, is_tested = x[test], np.isin(lossy.rows, test)
        windows[np.searchsorted(test, lossy.rows[is_tested])] = lossy.x[is_tested]
        logits[test] = run_graph(partial(logits_of, network), windows)
    evidence = np.stack([evidence_in(rows.probabilities, rows.start), logits])
    without, joined = (
        Weighing.of(kinds, rows, np.ones(len(x))) for kinds in (evidence[:1], evidence)
    )
    # Unlike memory, which can make an alarm late, one more opinion risks little.
    if joined.votes[1] < _LEAST_VOTE or not joined.beats(without, errors=0.5):
        return None, rows
    return Convolution(views, networks, rows.start, joined.votes), rows.after(joined.probabilities)


def _examples(dataset: Dataset, views: Views, rows: Answered) -> tuple[Array, Array]:
    """Rows drawn so that it does not pay to learn the person, and the views of each, augmented."""
    assert dataset.window is not None
    random, size = np.random.default_rng(rows.seed), dataset.x[0].size
    count = int(np.clip(_EXAMPLE_VALUES // size, *_EXAMPLES))
    drawn = random.choice(len(rows.y), count, p=balanced(rows.y, rows.groups))
    parts = (
        augmented(dataset.x[some], views.sensors, dataset.window.events, random)
        for some in np.array_split(drawn, min(count, 1 + count * size // _VALUES_AT_ONCE))
    )
    return drawn, np.concatenate([run_graph(views.to_graph, part) for part in parts])
