"""Which features matter: how far the held-out log loss, or error, rises when one is shuffled."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from scipy.stats import rankdata

from vitalgate_edge.arrays import Array
from vitalgate_edge.model import Model
from vitalgate_training.datasets.folds import is_number, strata

_MOST_FEATURES = 300
_LIKELIEST = 40
_MOST_ROWS = 400
_MOST_VALUES = 500_000


def likeliest(x: Array, y: Array, columns: Mapping[str, Array]) -> dict[str, Array]:
    """Of very many features, shuffle only those whose ranks differ most between the classes."""
    if len(columns) <= _MOST_FEATURES:
        return dict(columns)
    step, y = 1 + len(y) // 2000, strata(y)
    ranks, y = rankdata(np.nan_to_num(x[::step]), axis=0) - (len(y[::step]) + 1) / 2, y[::step]
    between = sum((y == c).sum() * ranks[y == c].mean(0) ** 2 for c in np.unique(y))
    names = sorted(columns, key=lambda name: -np.asarray(between)[columns[name]].max())
    return {name: columns[name] for name in names[:_LIKELIEST]}


def shuffling_losses(
    predict: Callable[[Array], Array], x: Array, y: Array, columns: Mapping[str, Array], seed: int
) -> dict[str, float]:
    """`columns` gives each feature's positions on the second axis of `x`."""
    random = np.random.default_rng(seed)
    # A few rows are each used several times, with different partners.
    n_rows = int(np.clip(_MOST_VALUES // x[0].size, 20, _MOST_ROWS))
    rows = np.resize(random.permutation(len(y)), min(n_rows, 5 * len(y)))
    partners, sample = random.permutation(rows), x[rows]

    def loss() -> float:
        if is_number(y):
            return float(np.nanmean(np.abs(predict(sample)[:, 0] - y[rows])))
        own = predict(sample)[np.arange(len(rows)), y[rows]]
        return float(-np.log(np.fmax(own, 1e-6)).mean())

    intact, losses = loss(), {}
    for name, positions in columns.items():
        saved = sample[:, positions]
        sample[:, positions] = x[np.ix_(partners, positions)]
        losses[name] = loss() - intact
        sample[:, positions] = saved
    return losses


def losses_of_inputs(model: Model, x: Array, y: Array, seed: int) -> dict[str, float]:
    """For a finished file, whose features are out of reach."""
    columns = {each.name: np.array([i]) for i, each in enumerate(model.card.inputs)}
    losses = shuffling_losses(lambda x: model.run(x)[0], x, y, likeliest(x, y, columns), seed)
    return mean_losses([losses])


def mean_losses(folds: Sequence[Mapping[str, float]]) -> dict[str, float]:
    """Largest first. A feature that a fold did not use cost it nothing."""
    names = dict.fromkeys(name for fold in folds for name in fold)
    means = {name: float(np.mean([fold.get(name, 0) for fold in folds])) for name in names}
    return dict(sorted(means.items(), key=lambda item: -item[1]))
