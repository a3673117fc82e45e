"""Let an answer use the wearer's earlier windows.

Memory adds differences between those windows and this one, so it has no term for the time that has
passed, and this window's own evidence always keeps its vote.
"""

from dataclasses import dataclass

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.model.card import Memory
from vitalgate_edge.model.memory import Lookup, Recall
from vitalgate_export.graph import Tensor, concat
from vitalgate_training.features.moments import fill
from vitalgate_training.methods.arithmetic import Values, softmax
from vitalgate_training.methods.auto.evidence import evidence_in
from vitalgate_training.methods.auto.training_set import Preprocessing

# A running mean forgets by a factor of e in this many windows, and wholly in four times as many.
SPANS = np.array([1, 4, 16, 64])
REACHES = 4 * SPANS
WINDOWS = int(REACHES[-1])
_AGES = np.arange(1, WINDOWS + 1)
_FADING = np.exp(-_AGES / SPANS[:, None]) * (REACHES[:, None] >= _AGES)
# The signs are steadied over the shortest spans alone; a longer mean would undo the baseline.
_SIGN_SPANS = 2
# In the wearer's usual, a block of this many windows weighs as its odds of the well class, to this
# power. Single windows would look well by chance.
_BLOCK, _WELLNESS_POWER = 8, 0.5
_BLOCKS = np.eye(WINDOWS // _BLOCK, dtype=np.float32).repeat(_BLOCK, 0)
_TINY = 1e-30
ROWS_AT_ONCE = 1024


@dataclass(frozen=True)
class Baseline:
    """Reads signs of each class from features, which count only against the wearer's usual.

    The usual leans toward the windows that look most well, so a long illness hardly moves it.
    """

    preprocessing: Preprocessing
    weights: Array
    """[columns, classes]."""
    wellness: Array
    """[classes]: from logits, the log odds of the class that a wearer is in when well."""

    def signs(self, features: Array) -> Array:
        return np.asarray(self.preprocessing.apply(features)[1] @ self.weights)


def contributions(summaries: Array, past: Array, wellness: Array | None) -> Array:
    """[kinds, rows, classes]: each kind of evidence that gets a vote.

    A summary is a window's evidence and then, with a baseline, its signs. `past` is
    [rows, windows, size], newest first, and NaN where nothing is remembered.
    With a baseline, one more kind comes last: the evidence in the wearer's usual, for `guarded`.
    """
    changes = past - summaries[:, None]
    known = ~np.isnan(changes[..., :1])
    changes = np.where(known, changes, 0)
    fading = _FADING[:, : past.shape[1]].astype(changes.dtype)
    recent = np.moveaxis(fading @ changes / (fading @ known + 1), 1, 0)
    if wellness is None:
        return np.concatenate([summaries[None], recent])
    classes, blocks = len(wellness), _BLOCKS[: past.shape[1]].T
    counts = blocks @ known
    means = blocks @ changes / np.maximum(counts, 1)
    log_odds = means[..., classes:] @ (_WELLNESS_POWER * wellness[:, None])
    usual = (softmax(log_odds + np.log(counts + _TINY)) * means).sum(1)
    # With few windows, the usual is partly this one.
    trust = 1 - 1 / (counts.sum(1) + 1)
    own, steadied = summaries[:, :classes], recent[:_SIGN_SPANS, :, classes:]
    # To be as usual is itself a sign of being well.
    of_usual = [-usual[:, classes:] * trust, wellness * trust, own + usual[:, :classes]]
    return np.concatenate([[own], recent[..., :classes], steadied, of_usual])


@dataclass(frozen=True)
class Remembering:
    """softmax(start + the contributions, each times its vote)."""

    memory: Memory
    start: Array
    votes: Array
    baseline: Baseline | None
    first_vote: float
    """The committee's own vote with nothing remembered, where there is less reason to be sure."""

    def of_first_windows(self, probabilities: Array) -> Array:
        return self._alone(evidence_in(probabilities, self.start))

    def _alone(self, evidence: Values) -> Values:
        return softmax(evidence * self.first_vote + self.start)

    def guarded(self, probabilities: Values, own: Values, usual: Values) -> Values:
        """As far as the wearer's usual looks ill itself, the window is judged alone."""
        assert self.baseline is not None
        is_well = (self.baseline.wellness > 0)[:, None].astype(float)
        alone = self._alone(own)
        mixed: Values = alone + (probabilities - alone) * (self._alone(usual) @ is_well)
        return mixed

    def apply(
        self,
        probabilities: Array,
        features: Array,
        recall: Recall,
        is_usable: Array,
        is_familiar: Array,
    ) -> Array:
        """As a gateway would: it skips a poor window, and learns nothing from an unfamiliar one."""
        summaries, wellness = evidence_in(probabilities, self.start), None
        if self.baseline:
            summaries = np.hstack([summaries, self.baseline.signs(features)])
            wellness = self.baseline.wellness
        kept, answers = np.where(is_familiar[:, None], summaries, np.nan).astype(np.float32), []
        for first in range(0, len(summaries), ROWS_AT_ONCE):
            rows = slice(first, first + ROWS_AT_ONCE)
            lookup = Lookup(self.memory, "", recall.part(rows), is_usable[rows])
            past = np.concatenate([lookup.remembered, kept[rows]])[lookup.earlier]
            lookup.remember(kept[rows])
            evidence = contributions(summaries[rows], past, wellness)
            later = softmax(self.start + np.tensordot(self.votes, evidence[: len(self.votes)], 1))
            if self.baseline:
                later = self.guarded(later, evidence[0], evidence[-1])
            is_first = np.isnan(past[..., :1]).all(1)
            answers.append(np.where(is_first, self._alone(evidence[0]), later))
        return np.vstack(answers)

    def to_graph(
        self, probabilities: Tensor, features: Tensor, width: int, novelty: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The probabilities, and the output `summary`. `features` has `width` columns."""
        graph, size, classes = features.graph, self.memory.size, len(self.start)
        summaries = own = evidence_in(probabilities.cast(np.float32), self.start)
        if self.baseline:
            scaled = self.baseline.preprocessing.to_graph(features, width)[1]
            summaries = concat([own, scaled @ self.baseline.weights])
        kept = summaries.like(np.nan).where(novelty.reshape(-1, 1) > 1, summaries)
        remembered = graph.optional_input("remembered", np.full((1, size), np.nan, np.float32))
        earlier = graph.optional_input("earlier", np.zeros((1, self.memory.windows), np.int64))
        changes = concat([remembered, kept], 0).op("Gather", earlier) - summaries.reshape(0, 1, -1)
        changes = changes.op("Transpose", perm=[0, 2, 1])
        known = 1 - changes.slice(0, 1, axis=1).op("IsNaN", dtype=bool).cast(np.float32)
        changes, fading = fill(changes, 0), _FADING[:, : self.memory.windows].T
        recent = (changes @ fading / (known @ fading + 1)).reshape(0, -1)
        span_votes = self.votes[None, 1 : 1 + len(SPANS)]
        if self.baseline:
            steadying = np.pad(self.votes[1 + len(SPANS) : -2], (0, len(SPANS) - _SIGN_SPANS))
            span_votes = np.vstack([span_votes, steadying])
        mixing = np.einsum("ks,cd->kcsd", span_votes, np.eye(classes)).reshape(-1, classes)
        count = known.reduce("Sum", keepdims=False)
        own_vote = own.like(self.votes[0]).where(count > 0, self.first_vote)
        logits = own * own_vote + recent.op("Gemm", mixing, self.start)
        if not self.baseline:
            return softmax(logits), kept
        counts, wellness = known @ _BLOCKS, self.baseline.wellness
        means = changes @ _BLOCKS / counts.op("Max", 1)
        log_odds = means.like(np.pad(_WELLNESS_POWER * wellness, (classes, 0))[None]) @ means
        shares = (log_odds + (counts + _TINY).op("Log")).op("Softmax")
        usual = (shares * means).reduce("Sum", keepdims=False)
        against_usual = self.votes[-1] * wellness - usual.slice(classes, size) * self.votes[-2]
        logits += against_usual * (1 - 1 / (count + 1))
        return self.guarded(softmax(logits), own, own + usual.slice(0, classes)), kept
