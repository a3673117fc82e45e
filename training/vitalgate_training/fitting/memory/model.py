"""Let an answer use the wearer's earlier windows.

Memory adds differences between those windows and this one, so it has no term for the time that has
passed, and this window's own evidence always keeps its vote.

A window's summary is its evidence for each class and then its signs of each.
Training runs these same pieces of graph.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.model.card import Memory
from vitalgate_edge.model.memory import Lookup, Recall
from vitalgate_export.graph import Tensor, concat
from vitalgate_training.features.moments import fill
from vitalgate_training.features.running import run_graph
from vitalgate_training.fitting.memory.evidence import evidence_in
from vitalgate_training.methods.arithmetic import Values, softmax
from vitalgate_training.methods.auto.training_set import Preprocessing

# A running mean forgets by a factor of e in this many windows, and wholly in four times as many.
SPANS = np.array([1, 4, 16, 64])
REACHES = 4 * SPANS
WINDOWS = int(REACHES[-1])
_AGES = np.arange(1, WINDOWS + 1)[:, None]
_FADING = np.exp(-_AGES / SPANS) * (_AGES <= REACHES)
# The signs are steadied over the shortest spans alone; a longer mean would undo the baseline.
_SIGN_SPANS = 2
# The wearer's usual is a weighted mean of blocks of this many windows, since a single one can look
# normal by chance. A block's weight is its odds of the normal class, to this power.
_BLOCK, _NORMAL_ODDS_POWER = 8, 0.5
_BLOCKS = np.eye(WINDOWS // _BLOCK).repeat(_BLOCK, 0)
_TINY = 1e-30
ROWS_AT_ONCE = 1024


@dataclass(frozen=True)
class EarlierWindows:
    """A batch of windows, each with the earlier ones that its wearer remembers."""

    own: Tensor
    """[rows, size, 1]: each window's summary."""
    changes: Tensor
    """[rows, size, windows]: from that to the earlier ones, newest first; 0 where there is none."""
    known: Tensor
    """[rows, 1, windows]: 1 where there is one."""
    windows: int
    classes: int

    @classmethod
    def of(cls, summaries: Tensor, past: Tensor, windows: int, classes: int) -> Self:
        """`past` is [rows, windows, size], with NaN where nothing is remembered."""
        changes = (past - summaries.reshape(0, 1, -1)).op("Transpose", perm=[0, 2, 1])
        known = 1 - changes.slice(0, 1, axis=1).op("IsNaN", dtype=bool).cast(np.float32)
        return cls(summaries.reshape(0, -1, 1), fill(changes, 0), known, windows, classes)

    @classmethod
    def run(cls, build: Callable[[Self], Tensor], summaries: Array, classes: int) -> Array:
        """The matrix that `build` makes of [rows, a window and then its earlier ones, size]."""

        def built(x: Tensor) -> Tensor:
            own, past = x.slice(0, 1, axis=1), x.slice(1, None, axis=1)
            return build(cls.of(own, past, summaries.shape[1] - 1, classes)).reshape(0, -1)

        return run_graph(built, summaries)

    @property
    def count(self) -> Tensor:
        return self.known.reduce("Sum")

    @property
    def recent(self) -> Tensor:
        """[rows, size, spans]: the change to each running mean, which includes this window."""
        fading = _FADING[: self.windows]
        means: Tensor = self.changes @ fading / (self.known @ fading + 1)
        return means

    def usual(self, contrast: Array) -> Tensor:
        """[rows, size, 1]: the change to the wearer's usual, where normal windows weigh more."""
        blocks = _BLOCKS[: self.windows]
        counts = self.known @ blocks
        means = self.changes @ blocks / counts.op("Max", 1)
        log_odds = means.like(_NORMAL_ODDS_POWER * contrast[None]) @ self._signs(means)
        return ((log_odds + (counts + _TINY).op("Log")).op("Softmax") * means).reduce("Sum")

    def recent_kinds(self) -> Tensor:
        """[rows, classes, kinds]: this window's evidence, and its change to each running mean."""
        return self._evidence(concat([self.own, self.recent], 2))

    def baseline_kinds(self, contrast: Array) -> Tensor:
        """`recent_kinds`, then how the signs differ from their latest means and the usual."""
        # With few windows, the usual is partly this one.
        trust = 1 - 1 / (self.count + 1)
        steadied = self._signs(self.recent).slice(0, _SIGN_SPANS)
        unusual = -self._signs(self.usual(contrast)) * trust
        # The last kind favours the normal class, since a window like the usual ones suggests it.
        return concat([self.recent_kinds(), steadied, unusual, trust * contrast[:, None]], 2)

    def usual_evidence(self, contrast: Array) -> Tensor:
        return self._evidence(self.own + self.usual(contrast)).reshape(0, -1)

    def _evidence(self, summaries: Tensor) -> Tensor:
        return summaries.slice(0, self.classes, axis=1)

    def _signs(self, summaries: Tensor) -> Tensor:
        return summaries.slice(self.classes, 2 * self.classes, axis=1)


@dataclass(frozen=True)
class Baseline:
    """A linear score for each class, its sign, which is compared with the wearer's usual one."""

    preprocessing: Preprocessing
    weights: Array
    """[columns, classes]: from the scaled columns to the signs."""
    contrast: Array
    """[classes]: turns logits into the log odds of the normal class, the commonest safe one."""
    votes: Array
    """For each of `EarlierWindows.baseline_kinds`."""


def blend_baseline(
    with_baseline: Values, without: Values, usual: Values, contrast: Array
) -> Values:
    """Trust the baseline less when the baseline itself looks ill. All three are probabilities."""
    is_normal = (contrast > 0)[:, None].astype(float)
    mixed: Values = without + (with_baseline - without) * (usual @ is_normal)
    return mixed


@dataclass(frozen=True)
class MemoryModel:
    """softmax(start + each kind of evidence times its vote)."""

    memory: Memory
    start: Array
    first_vote: float
    """The vote of a window's own evidence when nothing is remembered."""
    votes: Array
    """For each of `EarlierWindows.recent_kinds`."""
    baseline: Baseline

    def of_first_windows(self, probabilities: Array) -> Array:
        return softmax(evidence_in(probabilities, self.start) * self.first_vote + self.start)

    def apply(
        self,
        probabilities: Array,
        features: Array,
        recall: Recall,
        is_usable: Array,
        is_familiar: Array,
    ) -> Array:
        """As a gateway would: it skips a poor window, and learns nothing from an unfamiliar one."""
        signs = self.baseline.preprocessing.apply(features)[1] @ self.baseline.weights
        summaries = np.hstack([evidence_in(probabilities, self.start), signs], dtype=np.float32)
        kept, answers = np.where(is_familiar[:, None], summaries, np.nan), []
        for first in range(0, len(summaries), ROWS_AT_ONCE):
            rows = slice(first, first + ROWS_AT_ONCE)
            lookup = Lookup(self.memory, "", recall.part(rows), is_usable[rows])
            past = np.concatenate([lookup.remembered, kept[rows]])[lookup.earlier]
            lookup.remember(kept[rows])
            windows = np.concatenate([summaries[rows, None], past], 1)
            answers.append(EarlierWindows.run(self._answers, windows, len(self.start)))
        return np.vstack(answers).astype(float)

    def to_graph(
        self, probabilities: Tensor, features: Tensor, width: int, novelty: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The probabilities, and the output `summary`. `features` has `width` columns."""
        graph, size, windows = features.graph, self.memory.size, self.memory.windows
        signs = self.baseline.preprocessing.to_graph(features, width)[1] @ self.baseline.weights
        summaries = concat([evidence_in(probabilities.cast(np.float32), self.start), signs])
        kept = summaries.like(np.nan).where(novelty.reshape(-1, 1) > 1, summaries)
        remembered = graph.optional_input("remembered", np.full((1, size), np.nan, np.float32))
        earlier = graph.optional_input("earlier", np.zeros((1, windows), np.int64))
        past = concat([remembered, kept], 0).op("Gather", earlier)
        return self._answers(EarlierWindows.of(summaries, past, windows, len(self.start))), kept

    def _answers(self, windows: EarlierWindows) -> Tensor:
        kinds, is_later = windows.recent_kinds(), windows.count.reshape(0, 1) > 0
        alone = kinds.slice(0, 1).reshape(0, -1) * self.first_vote

        def answers(kinds: Tensor, votes: Array) -> Tensor:
            evidence = (kinds @ votes[:, None]).reshape(0, -1)
            return softmax(evidence.where(is_later, alone) + self.start)

        without = answers(kinds, self.votes)
        contrast = self.baseline.contrast
        with_baseline = answers(windows.baseline_kinds(contrast), self.baseline.votes)
        usual = softmax(windows.usual_evidence(contrast) * self.first_vote + self.start)
        return blend_baseline(with_baseline, without, usual, contrast)
