"""`auto` for tables."""

from functools import partial

import numpy as np
from sklearn.ensemble import (
    ExtraTreesClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.neural_network import MLPClassifier

from vitalgate_edge.arrays import Array
from vitalgate_training.methods.auto.committee import Committee, Recipes
from vitalgate_training.methods.auto.lesson import Lesson
from vitalgate_training.methods.auto.members import (
    STEPS,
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
# The leaves of a forest are coarse enough that a tree has no more than about this many.
_MOST_LEAVES = 250
# A mean of members is a little less sure than it has reason to be.
_TOTAL_VOTE = 1.1
# In rows: about this many must speak against equal votes before they move far.
_FIRMNESS = 100


class AutoClassifier(Committee):
    """Linear, additive, kernel, network and tree models of the `max_columns` most relevant columns.

    `trees` is the size of each forest, and `folds` that of the validation that sets the votes.
    """

    def __init__(
        self, max_columns: int = 300, trees: int = 100, folds: int = 4, random_state: int | None = 0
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
        recipes = {
            "linear": _linear,
            "sparse linear": _sparse_linear,
            "additive": _additive,
            "kernel": _kernel,
            "network": _network,
            "extra trees": partial(_extra_trees, self.trees),
        }
        if len(y) < _MANY_ROWS:
            return recipes | {"forest": partial(_forest, self.trees)}
        return recipes | {"boosting": _boosting}

    def _votes(self, evidence: Array, offset: Array, y: Array, groups: Array) -> Array:
        usual = np.full(len(evidence), _TOTAL_VOTE / len(evidence))
        start = np.log(np.bincount(y, minlength=offset.shape[1]) + 0.01)
        return stack(evidence, start, y, _worth(groups), usual, _FIRMNESS)


def _worth(groups: Array) -> Array:
    """In independent rows, if the rows of one subject are about half alike."""
    return np.asarray(2 / (1 + np.bincount(groups)[groups]))


def _linear(lesson: Lesson) -> Smooth:
    """It leans hard on the columns that are telling by themselves."""
    emphasis = lesson.emphasis(1.5)
    weights, bias = logistic(lesson.scaled * emphasis, lesson.y, lesson.weights, C=2)
    return Smooth(None, weights * emphasis[:, None], bias)


def _sparse_linear(lesson: Lesson) -> Smooth:
    passes = int(np.clip(4e7 / lesson.scaled.size / (lesson.y.max() + 1), 3, 40))
    settings = {"l1_ratio": 0.9, "solver": "saga", "max_iter": passes, "random_state": lesson.seed}
    return Smooth(None, *logistic(lesson.scaled, lesson.y, lesson.weights, C=0.3, **settings))


def _additive(lesson: Lesson) -> Smooth:
    emphasis = STEPS.spread(lesson.emphasis(0.25))
    weights, bias = logistic(STEPS.apply(lesson.scaled) * emphasis, lesson.y, lesson.weights, C=2)
    return Smooth(STEPS, weights * emphasis[:, None], bias)


def _kernel(lesson: Lesson) -> Smooth:
    count = 256
    layer = Layer.of_cosines(lesson.emphasis(0.5), count, lesson.seed)
    cosines = layer.apply(lesson.scaled)
    return Smooth(layer, *logistic(cosines, lesson.y, lesson.weights, C=20 / count))


def _network(lesson: Lesson) -> Smooth:
    rows, columns = lesson.scaled.shape
    network = MLPClassifier((32,), solver="lbfgs", alpha=2.5, max_iter=80, random_state=lesson.seed)
    if rows >= _MANY_ROWS:
        network.set_params(
            hidden_layer_sizes=(64,),
            solver="adam",
            alpha=2.5 * 256 / rows,
            batch_size=256,
            learning_rate_init=0.004,
            max_iter=max(5, 600_000 // rows),
        )
    factor = min(1, 4 / np.sqrt(columns))
    fit_quietly(network, lesson.scaled * factor, lesson.y, lesson.weights)
    (inner, outer), (inner_bias, outer_bias) = network.coefs_, network.intercepts_
    layer = Layer(inner * factor, inner_bias, "Relu")
    return Smooth(layer, for_each_class(outer), for_each_class(outer_bias))


def _leaf_rows(lesson: Lesson) -> int:
    """At least two, so that no leaf is drawn round one patient's row."""
    return max(round(2 / lesson.weights.mean()), len(lesson.y) // _MOST_LEAVES)


def _extra_trees(count: int, lesson: Lesson) -> Trees:
    # Cuts are drawn between a column's extremes, so an outlier would waste most of them.
    inliers = np.clip(lesson.filled, *np.quantile(lesson.filled, [0.005, 0.995], axis=0))
    forest = ExtraTreesClassifier(
        count, criterion="entropy", min_samples_leaf=_leaf_rows(lesson), random_state=lesson.seed
    )
    return Trees(forest.fit(inliers, lesson.y))


def _forest(count: int, lesson: Lesson) -> Trees:
    forest = RandomForestClassifier(
        count, criterion="entropy", min_samples_leaf=_leaf_rows(lesson), random_state=lesson.seed
    )
    return Trees(forest.fit(lesson.filled, lesson.y))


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
