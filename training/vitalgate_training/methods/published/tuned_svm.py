"""SVMs that choose their own settings by inner cross-validation."""

from functools import cache
from typing import Any

import numpy as np
from scipy.special import softmax

from vitalgate_edge.arrays import Array
from vitalgate_training.methods.arithmetic import Values
from vitalgate_training.methods.calibration import Calibration
from vitalgate_training.methods.published.base import Classifier
from vitalgate_training.methods.published.kernels import SINGLE, Kernel, hybrid_mix
from vitalgate_training.methods.published.sampling import Folds, inner_folds, subjects_of, thin
from vitalgate_training.methods.published.searches.genetic import GeneticAlgorithm
from vitalgate_training.methods.published.svm import (
    MAX_ROWS,
    KernelSvm,
    fold_blocks,
    held_out_votes,
)
from vitalgate_training.methods.settings import COUNT, SEVERAL, one_of, setting

SEARCH_ROWS = 800
"""Settings are compared on this many rows at most; the final machine trains on more."""
GENE_STEPS = 8
"""Genes are rounded to eighths: finer mixtures score alike, and repeats cost nothing."""
PENALTIES = (0.5, 1.0, 2.0, 4.0, 8.0)
SMOOTH_DEFAULT = (1.0, 0.35)
"""A penalty and a sharpness."""


class _TunedSvm(Classifier):
    folds: int = setting(5, SEVERAL)
    max_rows: int = setting(MAX_ROWS, SEVERAL)

    def _choose(self, x: Array, y: Array, folds: Folds) -> dict[str, Any]:
        raise NotImplementedError

    def _fit(self, x: Array, y: Array, groups: Array | None) -> None:
        rng = self._rng()
        rows = thin(y, SEARCH_ROWS, rng)
        folds = inner_folds(y[rows], subjects_of(rows, groups), self.folds, rng)
        self.svm_ = KernelSvm(
            # Thinning evens out the classes, and the settings suit the balance that it left.
            shares=np.bincount(y[rows]).tolist(),
            folds=self.folds,
            max_rows=self.max_rows,
            random_state=self.random_state,
            **self._choose(x[rows], y[rows], folds),
        ).fit(x, y, groups)

    def _apply(self, x: Values) -> Values:
        return self.svm_._apply(x)


class GridSvm(_TunedSvm):
    """An RBF machine with the penalty and kernel width of least cross-validated log loss.

    On a small table the least loss is often luck, so each setting is charged two standard errors
    of its gain over a smooth default.
    """

    def _choose(self, x: Array, y: Array, folds: Folds) -> dict[str, Any]:
        losses = {}
        for sharpness in (0.125, 0.35, 1.0):
            gram = Kernel.scaled_to(x, SINGLE["rbf"], sharpness, degree=1).gram(x)
            blocks = list(fold_blocks(gram, folds))
            for penalty in (1.0, 4.0, 16.0):
                scores = held_out_votes(blocks, y, folds, penalty)
                proba = Calibration.fit_scores(scores, y).of_scores(scores)
                losses[penalty, sharpness] = -np.log(proba[np.arange(len(y)), y] + 1e-9)

        def charged(key: tuple[float, float]) -> float:
            change = losses[key] - losses[SMOOTH_DEFAULT]
            return float(change.mean() + 2 * change.std() / np.sqrt(len(y)))

        penalty, sharpness = min(losses, key=charged)
        return {"C": penalty, "sharpness": sharpness}


class GeneticSvm(_TunedSvm):
    """A genetic search for the hybrid kernel's mixture and the penalty, on inner accuracy.

    `alphas_` and `gamma_` are the paper's coefficients. With a single `kernel`, only the penalty
    is chosen.
    """

    kernel: str = setting("hybrid", one_of("hybrid", *SINGLE))
    degree: int = setting(3, COUNT)
    population: int = setting(10, SEVERAL)
    generations: int = setting(5, COUNT)

    def _choose(self, x: Array, y: Array, folds: Folds) -> dict[str, Any]:
        grams = [Kernel.scaled_to(x, mix, 1.0, self.degree).gram(x) for mix in SINGLE.values()]
        by_fold = zip(*(fold_blocks(gram, folds) for gram in grams), strict=True)
        stacks = [np.stack(blocks) for blocks in by_fold]
        truth = np.eye(y.max() + 1)[y]

        @cache
        def cost(mix: tuple[float, ...], penalty: float) -> float:
            blocks = (np.tensordot(mix, stack, 1) for stack in stacks)
            scores = held_out_votes(blocks, y, folds, penalty)
            # Many mixtures tie on accuracy. The Brier score, never worth a whole row, parts them.
            brier = np.mean((softmax(scores, axis=1) - truth) ** 2)
            return float(np.sum(scores.argmax(1) != y) + brier)

        def costs(genomes: Array) -> Array:
            return np.array([[cost(*self._express(genes)) for genes in genomes[0]]])

        search = GeneticAlgorithm(size=self.population, generations=self.generations)
        best = search.minimize(costs, 5, self._rng()).best[0, 0]
        if self.kernel == "hybrid":
            self.alphas_, self.gamma_ = _coefficients(best)
        mix, penalty = self._express(best)
        return {"C": penalty, "mix": mix, "degree": self.degree}

    def _express(self, genes: Array) -> tuple[tuple[float, ...], float]:
        mix = SINGLE.get(self.kernel) or tuple(hybrid_mix(*_coefficients(genes)).tolist())
        return mix, PENALTIES[round(genes[4] * (len(PENALTIES) - 1))]


def _coefficients(genes: Array) -> tuple[Array, float]:
    steps = np.round(genes * GENE_STEPS)
    alphas = steps[:3] if steps[:3].any() else np.ones(3)
    return alphas / alphas.sum(), float(steps[3] / GENE_STEPS)
