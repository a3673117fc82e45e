"""`auto` for tables."""

import math
from collections.abc import Iterable
from functools import partial

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.tree import DecisionTreeClassifier

from vitalgate_edge.arrays import Array
from vitalgate_training.methods.auto.committee import Committee, Recipes
from vitalgate_training.methods.auto.lesson import Lesson
from vitalgate_training.methods.auto.members import (
    STEPS,
    Forest,
    Layer,
    Smooth,
    Trees,
    fit_quietly,
    for_each_class,
    logistic,
)
from vitalgate_training.methods.auto.stacking import stack

# From this many rows on, boosting beats a forest, and a network learns faster in batches.
_MANY_ROWS = 2000
_ROWS_FOR_A_NETWORK = 400
# In a larger table, each of the extra trees sees a sample of the rows.
_VALUES_A_TREE = 500_000
# The leaves of a forest are coarse enough that a tree has no more than about this many.
_MOST_LEAVES = 250
# A mean of members is a little less sure than it has reason to be.
_TOTAL_VOTE = 1.1
# In rows: about this many must speak against equal votes before they move far.
_FIRMNESS = 300
_COSINES = 256


class AutoClassifier(Committee):
    """Linear, additive, kernel, network and tree models of the `max_columns` most relevant columns.

    `trees` is the size of each forest, and `folds` that of the validation that sets the votes.
    """

    def __init__(
        self, max_columns: int = 300, trees: int = 90, folds: int = 4, random_state: int | None = 0
    ) -> None:
        self.max_columns = max_columns
        self.trees = trees
        self.folds = folds
        self.random_state = random_state

    def _lesson(self, x: Array, y: Array, groups: Array, seed: int) -> Lesson:
        return Lesson.prepare(
            x,
            y,
            groups,
            _worth(groups),
            allowed=np.arange(x.shape[1]),
            most_columns=self.max_columns,
            least_spread=0,
            seed=seed,
        )

    def _recipes(self, x: Array, y: Array, groups: Array) -> Recipes:
        # With several classes, each leaf costs a row of a table in the graph.
        trees = self.trees if y.max() == 1 else math.ceil(self.trees * 2 / 3)
        recipes: Recipes = {
            "linear": _linear,
            "sparse linear": _sparse_linear,
            "additive": _additive,
            "kernel": _kernel,
            "extra trees": partial(_extra_trees, trees),
        }
        if _worth(groups).sum() >= _ROWS_FOR_A_NETWORK:
            recipes["network"] = _network
        if len(y) < _MANY_ROWS:
            return recipes | {"forest": partial(_forest, trees)}
        return recipes | {"boosting": _boosting}

    def _votes(self, evidence: Array, offset: Array, y: Array, groups: Array) -> Array:
        usual = np.full(len(evidence), _TOTAL_VOTE / len(evidence))
        start = np.log(np.bincount(y, minlength=offset.shape[1]) + 0.01)
        return stack(evidence, start, y, _worth(groups), usual, _FIRMNESS)


def _worth(groups: Array) -> Array:
    """In independent rows: one subject's rows are partly alike, and count for less."""
    return np.asarray(np.bincount(groups)[groups] ** -0.5)


def _affordable(lesson: Lesson, at_least: int) -> int:
    """How many columns a member reads. Members differ in this, which keeps their errors apart."""
    return max(at_least, int(lesson.weights.sum()) * at_least // 250)


def _linear(lesson: Lesson) -> Smooth:
    emphasis = lesson.emphasis(0, _affordable(lesson, 10))
    weights, bias = logistic(lesson.scaled * emphasis, lesson.y, lesson.weights, C=2)
    return Smooth(None, weights * emphasis[:, None], bias)


def _sparse_linear(lesson: Lesson) -> Smooth:
    passes = int(np.clip(4e7 / lesson.scaled.size / (lesson.y.max() + 1), 3, 40))
    settings = {"l1_ratio": 0.9, "solver": "saga", "max_iter": passes, "random_state": lesson.seed}
    return Smooth(None, *logistic(lesson.scaled, lesson.y, lesson.weights, C=0.25, **settings))


def _additive(lesson: Lesson) -> Smooth:
    emphasis = STEPS.spread(lesson.emphasis(0.25, _affordable(lesson, 30)))
    weights, bias = logistic(STEPS.apply(lesson.scaled) * emphasis, lesson.y, lesson.weights, C=1.5)
    return Smooth(STEPS, weights * emphasis[:, None], bias)


def _kernel(lesson: Lesson) -> Smooth:
    bandwidths = 0.85 * lesson.emphasis(0.25, _affordable(lesson, 30))
    layer = Layer.of_cosines(bandwidths, _COSINES, lesson.seed)
    cosines = layer.apply(lesson.scaled)
    return Smooth(layer, *logistic(cosines, lesson.y, lesson.weights, C=16 / _COSINES))


def _network(lesson: Lesson) -> Smooth:
    rows, columns = lesson.scaled.shape
    network = MLPClassifier((32,), solver="lbfgs", alpha=2.5, max_iter=80, random_state=lesson.seed)
    if rows >= _MANY_ROWS:
        network.set_params(
            hidden_layer_sizes=(64,),
            solver="adam",
            alpha=2 * 256 / rows,
            batch_size=256,
            learning_rate_init=0.004,
            max_iter=int(np.clip(600_000 // rows, 5, 120)),
        )
    factor = min(1, 4 / np.sqrt(columns))
    fit_quietly(network, lesson.scaled * factor, lesson.y, lesson.weights)
    (inner, outer), (inner_bias, outer_bias) = network.coefs_, network.intercepts_
    layer = Layer(inner * factor, inner_bias, "Relu")
    return Smooth(layer, for_each_class(outer), for_each_class(outer_bias))


def _grow(lesson: Lesson, x: Array, weights: Iterable[Array | None], splitter: str) -> Trees:
    read = lesson.emphasis(0, _affordable(lesson, 60)) > 0
    tree = DecisionTreeClassifier(
        criterion="entropy",
        splitter=splitter,
        # At least two, so that no leaf is drawn round one patient's row.
        min_samples_leaf=max(2, len(x) // _MOST_LEAVES),
        # A random cut is so weak that it must be picked from many.
        max_features=0.4 if splitter == "random" else float(read.sum() ** -0.5),
        random_state=np.random.RandomState(lesson.seed),
    )
    return Trees(Forest.grow(tree, x * read, lesson.y, weights))


def _extra_trees(count: int, lesson: Lesson) -> Trees:
    # Cuts are drawn between a column's extremes, so an outlier would waste most of them.
    low, high = np.quantile(lesson.filled, [0.02, 0.98], axis=0)
    inliers = np.where(low < high, np.clip(lesson.filled, low, high), lesson.filled)
    rows, random = len(inliers), np.random.default_rng(lesson.seed)
    share = min(1, _VALUES_A_TREE / inliers.size)
    samples = (random.random(rows) < share for _ in range(count))
    return _grow(lesson, inliers, samples, "random")


def _forest(count: int, lesson: Lesson) -> Trees:
    rows = len(lesson.y)
    draws = np.random.default_rng(lesson.seed).multinomial(rows, np.full(rows, 1 / rows), count)
    return _grow(lesson, lesson.filled, draws, "best")


def _boosting(lesson: Lesson) -> Trees:
    classes = lesson.y.max() + 1
    boosting = HistGradientBoostingClassifier(
        max_iter=int(np.clip(400 // classes, 20, 200)),
        learning_rate=0.1 if len(lesson.y) > 5 * _MANY_ROWS else 0.05,
        max_leaf_nodes=24,
        max_depth=7,
        max_features=0.5,
        l2_regularization=3,
        early_stopping=False,
        random_state=lesson.seed,
    )
    return Trees(boosting.fit(lesson.filled, lesson.y, sample_weight=lesson.weights))
