"""How much real data of unseen subjects `unfamiliar` refuses, and how many mistakes it catches.

Usage: python -m tests.benchmarks.familiarity [SET...]

The check is the same for every method, so this runs its graph alone, on all of a set's inputs.
"""

import sys

import numpy as np
import pandas as pd

from tests.benchmarks import protocols
from vitalgate_training.fitting.familiarity import Familiarity

ROWS_A_MISTAKE = 200
FACTORS = {"x1000": 1000, "/1000": 0.001}
# Pounds and kilograms, g and m/s², and glucose in mg/dL and mmol/L.
NEAR_FACTORS = (2.2, 9.8, 18)
# A column with fewer distinct values holds codes or counts, which have no unit.
FEW_VALUES = 12
CLIPPED_AT = 0.8


def in_wrong_units(x, inputs, random):
    """For each mistake, the rows that it changes. Zero is the same in every unit."""
    is_number = np.array([column.categories is None for column in inputs])
    one = np.eye(len(inputs), dtype=bool)[random.choice(np.flatnonzero(is_number), len(x))]
    for scope, chosen in {"all": np.broadcast_to(is_number, one.shape), "one": one}.items():
        for name, factor in FACTORS.items():
            wrong = (x.T * np.where(chosen, factor, 1).T).T.astype(np.float32)
            yield f"{scope} {name}", wrong[(np.abs(wrong - x) > 0).reshape(len(x), -1).any(1)]


def in_near_units(x, everyone, random):
    """One column times or over a common factor that takes all its values out of their range."""
    sizes = np.ma.masked_equal(np.ma.masked_invalid(np.abs(everyone)), 0)
    ratios = np.ma.filled(sizes.max(0) / sizes.min(0), np.inf)
    ratios[[len(np.unique(column)) <= FEW_VALUES for column in everyone.T]] = np.inf
    for factor in NEAR_FACTORS:
        if len(columns := np.flatnonzero(ratios < factor)):
            wrong, cells = x.copy(), (np.arange(len(x)), random.choice(columns, len(x)))
            wrong[cells] *= random.choice([factor, 1 / factor], len(x))
            yield f"one {factor}", wrong[np.abs(x[cells]) > 0]


def clipped(x):
    """The top fifth of each channel's samples, cut off."""
    return np.minimum(x, np.nanquantile(x, CLIPPED_AT, axis=2, keepdims=True))


def from_elsewhere(shape, others, random):
    """Other sets' values, their channels and samples cut or repeated to fit."""
    parts = []
    for other in others:
        x = other[random.integers(len(other), size=ROWS_A_MISTAKE // len(others) + 1)]
        for axis, size in enumerate(shape, 1):
            x = x.take(np.arange(size), axis, mode="wrap")
        parts.append(x)
    return np.concatenate(parts)


def measure(dataset, folds, others):
    random, caught = np.random.default_rng(0), {}
    x, y = dataset.x, np.unique(dataset.labels, return_inverse=True)[1]
    refused = np.zeros(len(y), bool)
    for train, test in folds:
        check = Familiarity(dataset.window, dataset.inputs)
        check.fit(x[train], y[train], dataset.groups[train])
        refused[test] = check.novelty(x[test]) > 1
        rows = x[random.choice(test, ROWS_A_MISTAKE)]
        mistakes = dict(in_wrong_units(rows, dataset.inputs, random))
        if dataset.window is None:
            mistakes |= in_near_units(rows, x, random)
        elif not dataset.window.events:
            mistakes["clipped"] = clipped(rows)
        mistakes["other data"] = from_elsewhere(x.shape[1:], others, random)
        for name, wrong in mistakes.items():
            caught.setdefault(name, []).extend(check.novelty(wrong) > 1)
    return {
        "refused": refused.mean(),
        "in the worst class": pd.Series(refused).groupby(y).mean().max(),
        **{name: np.mean(flags) for name, flags in caught.items()},
    }


def main():
    tables = {name: protocols.table(name) for name in protocols.TABLES}
    kinds = [
        {name: (dataset, repeats[0]) for name, (dataset, repeats) in tables.items()},
        {name: protocols.recording(name) for name in protocols.RECORDINGS},
    ]
    for sets in kinds:
        results = {}
        for name, (dataset, folds) in sets.items():
            if name in sys.argv[1:] or not sys.argv[1:]:
                source = name.removesuffix("-raw")
                others = [d.x for other, (d, _) in sets.items() if not other.startswith(source)]
                results[name] = measure(dataset, folds, others)
        if results:
            frame = pd.DataFrame(results).T
            frame.loc["mean"] = frame.mean()
            print((100 * frame).round(1).to_string(), flush=True)


if __name__ == "__main__":
    main()
