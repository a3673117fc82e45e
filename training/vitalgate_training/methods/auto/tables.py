"""`auto` for tables."""

import math
from collections.abc import Callable, Iterable
from functools import partial

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from vitalgate_edge.arrays import Array
from vitalgate_training.datasets.folds import draw_share, is_number, strata
from vitalgate_training.methods.auto.committee import BaseCommittee, Committee, Learners
from vitalgate_training.methods.auto.members import (
    STEPS,
    Forest,
    Layer,
    Linear,
    Member,
    NumberTrees,
    Steps,
    Trees,
    fit_linear,
)
from vitalgate_training.methods.auto.perceptron import fit_perceptron
from vitalgate_training.methods.auto.stacking import stack
from vitalgate_training.methods.auto.training_set import MANY_ROWS, TrainingSet, thinned
from vitalgate_training.methods.settings import COUNT, SEVERAL, setting

# From this many rows on, boosting beats a forest.
_ROWS_FOR_BOOSTING = 2000
_ROWS_FOR_A_NETWORK = 400
# In a larger table, each of the extra trees sees a sample of the rows.
_VALUES_A_TREE = 500_000
# The leaves of a forest are coarse enough that a tree has no more than about this many.
_MOST_LEAVES = 250
# A mean of members is a little underconfident, so the votes add up to more than 1.
_TOTAL_VOTE = 1.1
# It takes about this many rows to move the votes far from equal.
_VOTE_PENALTY = 300
_COSINES = 256
_BINS = 64
# Of a larger table, a sample sets the votes. Its scores are then known to about 0.003.
_ROWS_VALIDATED = 100_000
# These take about 1 GB to learn from. Of a longer table, a sample is learnt.
_MOST_VALUES = 32_000_000


class TableMembers(BaseCommittee):
    """Linear, additive, kernel, network and tree models of the most relevant columns."""

    max_columns: int = setting(300, COUNT)
    trees: int = setting(90, COUNT)
    """The size of each forest."""
    folds: int = setting(4, SEVERAL)

    def _training_set(self, x: Array, y: Array, groups: Array, seed: int) -> TrainingSet:
        count = max(_ROWS_VALIDATED, _MOST_VALUES // x.shape[1])
        rows, weights = thinned(count, y, row_weights(groups), seed)
        return TrainingSet.prepare(
            x[rows],
            y[rows],
            groups[rows],
            weights,
            allowed=np.arange(x.shape[1]),
            most_columns=self.max_columns,
            least_spread=0,
            seed=seed,
        )

    def _rows_to_validate(self, y: Array, seed: int) -> Array | slice:
        if len(y) <= _ROWS_VALIDATED:
            return slice(None)
        return draw_share(strata(y), _ROWS_VALIDATED / len(y), np.random.default_rng(seed))

    def _learners(self, x: Array, y: Array, groups: Array) -> Learners:
        trees = self.trees
        if len(y) >= _ROWS_FOR_BOOSTING:  # each leaf is then the mean of many rows
            trees = math.ceil(trees / 2)
        elif _outputs(y) > 2:  # each leaf then costs a row of a table in the graph
            trees = math.ceil(trees * 2 / 3)
        learners: Learners = {
            "linear": _linear,
            "sparse linear": _sparse_linear,
            "additive": _additive,
            "kernel": _kernel,
            "extra trees": partial(_extra_trees, trees),
        }
        learners = {name: partial(of_a_sample, learner) for name, learner in learners.items()}
        if row_weights(groups).sum() >= _ROWS_FOR_A_NETWORK:
            learners["network"] = _network
        if len(y) < _ROWS_FOR_BOOSTING:
            return learners | {"forest": partial(_forest, trees)}
        return learners | {"boosting": _boosting}


class AutoClassifier(TableMembers, Committee):
    def _votes(self, evidence: Array, offset: Array, y: Array, groups: Array) -> Array:
        usual = np.full(len(evidence), _TOTAL_VOTE / len(evidence))
        start = np.log(np.bincount(y, minlength=offset.shape[1]) + 0.01)
        return stack(evidence, start, y, row_weights(groups), usual, _VOTE_PENALTY)


def row_weights(groups: Array) -> Array:
    """In independent rows: one subject's rows are partly alike, and count for less."""
    return np.asarray(np.bincount(groups)[groups] ** -0.5)


def of_a_sample(learner: Callable[[TrainingSet], Member], data: TrainingSet) -> Member:
    return learner(data.sample())


def _growth(data: TrainingSet) -> float:
    """How many times its usual size the network or boosting is: 2.1 for a million rows."""
    return float(max(1, len(data.y) / MANY_ROWS) ** 0.25)


def _outputs(y: Array) -> int:
    return 1 if is_number(y) else int(y.max()) + 1


def _trees(data: TrainingSet, ensemble: object) -> Trees:
    return NumberTrees(ensemble) if is_number(data.y) else Trees(ensemble)


def _column_count(data: TrainingSet, at_least: int) -> int:
    """How many columns a member reads. Members differ in this, which keeps their errors apart."""
    return max(at_least, int(data.weights.sum()) * at_least // 250)


def fit_smooth(
    steps: Steps | None, power: float, columns: int, inverse_penalty: float, data: TrainingSet
) -> Linear:
    """Linear in the most relevant `columns`, or in steps along each."""
    emphasis, x = data.emphasis(power, columns), data.scaled
    if steps:
        emphasis, x = steps.spread(emphasis), steps.apply(x)
    read, weights = emphasis > 0, np.zeros((len(emphasis), _outputs(data.y)))
    x = x[:, read] * emphasis[read]
    weights[read], bias = fit_linear(x, data.y, data.weights, C=inverse_penalty)
    return Linear(steps, weights * emphasis[:, None], bias)


def fit_kernel(power: float, columns: int, scale: float, count: int, data: TrainingSet) -> Linear:
    layer = Layer.of_cosines(scale * data.emphasis(power, columns), count, data.seed)
    return Linear(layer, *fit_linear(layer.apply(data.scaled), data.y, data.weights, C=16 / count))


def _linear(data: TrainingSet) -> Linear:
    return fit_smooth(None, 0, _column_count(data, 10), 2, data)


def _sparse_linear(data: TrainingSet) -> Linear:
    passes = int(np.clip(4e7 / data.scaled.size / _outputs(data.y), 3, 40))
    settings = {"l1_ratio": 0.9, "solver": "saga", "max_iter": passes, "random_state": data.seed}
    return Linear(None, *fit_linear(data.scaled, data.y, data.weights, C=0.25, **settings))


def _additive(data: TrainingSet) -> Linear:
    return fit_smooth(STEPS, 0.25, _column_count(data, 30), 1.5, data)


def _kernel(data: TrainingSet) -> Linear:
    return fit_kernel(0.25, _column_count(data, 30), 0.85, _COSINES, data)


def _network(data: TrainingSet) -> Linear:
    rows, growth = len(data.y), _growth(data)
    units, penalty = (32, 2.5) if rows < _ROWS_FOR_BOOSTING else (round(64 * growth), 5)
    return fit_perceptron(data, units, int(max(8 * rows**0.5, 300) * growth), penalty)


def _grow(data: TrainingSet, x: Array, weights: Iterable[Array | None], splitter: str) -> Trees:
    """Rows must be drawn by their weights: a leaf of one class is not moved by weighing them."""
    read = data.emphasis(0, _column_count(data, 60)) > 0
    classifier = partial(DecisionTreeClassifier, criterion="entropy")
    tree = (DecisionTreeRegressor if is_number(data.y) else classifier)(
        splitter=splitter,
        # At least two, so that no leaf is drawn round one patient's row.
        min_samples_leaf=max(2, int(data.weights.sum()) // _MOST_LEAVES),
        # A random cut is so weak that it must be picked from many.
        max_features=0.4 if splitter == "random" else float(read.sum() ** -0.5),
        random_state=np.random.RandomState(data.seed),
    )
    return _trees(data, Forest.grow(tree, x * read, data.y, weights))


def _tree_count(count: int, data: TrainingSet) -> int:
    """Forests take most of a small table's time, and half of one answers nearly as the whole."""
    return math.ceil(count / 2) if data.is_fold else count


def _extra_trees(count: int, data: TrainingSet) -> Trees:
    # Cuts are drawn between a column's extremes, so an outlier would waste most of them.
    low, high = np.quantile(data.filled.astype(float), [0.02, 0.98], axis=0)
    inliers = np.where(low < high, np.clip(data.filled, low, high), data.filled)
    rows, random = len(inliers), np.random.default_rng(data.seed)
    chances = data.weights * min(1, _VALUES_A_TREE / inliers.size)
    draws = (random.random(rows) / chances for _ in range(_tree_count(count, data)))
    samples = (draw <= max(1, draw.min()) for draw in draws)  # never empty
    return _grow(data, inliers, samples, "random")


def _forest(count: int, data: TrainingSet) -> Trees:
    total, count = data.weights.sum(), _tree_count(count, data)
    draws = np.random.default_rng(data.seed).multinomial(round(total), data.weights / total, count)
    return _grow(data, data.filled, draws, "best")


def _boosting(data: TrainingSet) -> Trees:
    classes, growth = max(2, _outputs(data.y)), _growth(data)
    bins = min(round(_BINS * growth**2), 255)
    kind = HistGradientBoostingRegressor if is_number(data.y) else HistGradientBoostingClassifier
    boosting = kind(
        max_iter=int(np.clip(200 // classes, 20, 100)),
        learning_rate=0.2 if len(data.y) > 5 * _ROWS_FOR_BOOSTING else 0.1,
        max_leaf_nodes=round(24 * growth),
        max_depth=round(7 + 2 * math.log2(growth)),
        max_bins=bins,
        max_features=0.5,
        l2_regularization=3,
        early_stopping=False,
        random_state=data.seed,
    )
    binned = np.apply_along_axis(_binned, 0, data.filled, bins)
    return _trees(data, boosting.fit(binned, data.y, sample_weight=data.weights))


def _binned(column: Array, bins: int) -> Array:
    """Each value as the nearest of a few levels, so that boosting cuts midway between those.

    Left to find its own bins for weighted rows, it takes longer over them than over its trees.
    """
    levels = np.unique(column).astype(float)
    if len(levels) > bins:
        # Of the distinct values, and closer together in the tails, where a rare illness shows.
        levels = np.quantile(levels, np.sin(np.linspace(0, np.pi / 2, bins)) ** 2)
    return np.asarray(levels[np.searchsorted((levels[1:] + levels[:-1]) / 2, column)])
