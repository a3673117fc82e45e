"""Learn what a wearer's earlier windows add to an answer, and whether that is worth having."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array

from vitalgate_edge.arrays import Array
from vitalgate_edge.model.card import MAX_MEMORY_VALUES, Memory
from vitalgate_edge.model.memory import Recall, earlier_rows
from vitalgate_export.graph import Tensor, concat
from vitalgate_training.datasets.dataset import Dataset
from vitalgate_training.datasets.folds import split
from vitalgate_training.fitting.held_out import HeldOut
from vitalgate_training.fitting.memory.evidence import VoteFit, evidence_in, misranked
from vitalgate_training.fitting.memory.model import (
    ROWS_AT_ONCE,
    SPANS,
    WINDOWS,
    Baseline,
    EarlierWindows,
    MemoryModel,
    blend_baseline,
)
from vitalgate_training.methods.arithmetic import softmax
from vitalgate_training.methods.auto.members import logistic
from vitalgate_training.methods.auto.training_set import Preprocessing, cell_means
from vitalgate_training.methods.auto.windows import balanced

_FEWEST_WINDOWS = 500
_FEWEST_CHANGING_GROUPS = 3
# If most windows lie more than this many hops apart, the data is not a continuous recording.
_CONTINUOUS_HOPS = 1.75
_GAP_WINDOWS, _SHORTEST_GAP_S = 10, 60
_FOLDS, _MOST_ROWS, _INVERSE_PENALTY = 5, 4000, 100
# Memory must cut one minus the AUROC by this share.
_LEAST_GAIN = 0.01


def recall_of(dataset: Dataset) -> Recall | None:
    """Each recording as a wearer of whom nothing is known yet."""
    if dataset.recordings is None or dataset.time_s is None:
        return None
    return Recall.of_recordings(dataset.recordings, dataset.time_s)


def fit_memory(
    dataset: Dataset, features: Array, preprocessing: Preprocessing, rows: HeldOut, is_ill: Array
) -> tuple[MemoryModel | None, HeldOut]:
    """The memory, if it helps on held-out subjects, and the held-out answers with it.

    `is_ill` marks the class that raises alarms.
    """
    classes = len(rows.start)
    if len(rows.y) < _FEWEST_WINDOWS or 2 * classes * WINDOWS > MAX_MEMORY_VALUES:
        return None, rows
    if not (found := _continuity(dataset, rows)):
        return None, rows
    within_s, previous = found
    weights = _equal_shares_at_every_age(rows.y, previous)
    if not weights.any():
        return None, rows
    normal = np.where(is_ill, -np.inf, rows.start).argmax()
    contrast = (np.eye(classes)[normal] * classes - 1) / (classes - 1)
    sign_weights, signs = _signs(preprocessing.apply(features)[1], previous, rows, weights)
    summaries = np.hstack([evidence_in(rows.probabilities, rows.start), signs])
    kinds, usual_evidence = _kinds(summaries, previous, contrast)

    counts = 1, 1 + len(SPANS), len(kinds)
    alone, recent, full = (VoteFit.of(kinds[:count], rows, weights) for count in counts)
    first_vote = float(alone.votes[0])
    usual = softmax(usual_evidence * first_vote + rows.start)
    answers = blend_baseline(full.probabilities, recent.probabilities, usual, contrast)
    before, after = (misranked(each, rows.y, weights) for each in (alone.probabilities, answers))
    if after >= (1 - _LEAST_GAIN) * before:
        return None, rows
    memory = Memory(WINDOWS, 2 * classes, within_s)
    baseline = Baseline(preprocessing, sign_weights, contrast, full.votes)
    answers = np.where(previous[:, None] < 0, alone.probabilities, answers)
    return MemoryModel(memory, rows.start, first_vote, recent.votes, baseline), rows.after(answers)


def _continuity(dataset: Dataset, rows: HeldOut) -> tuple[float, Array] | None:
    """The longest gap to remember across, and the row before each, or -1.

    None unless labels change within unbroken stretches. Where each recording has one label, memory
    would look better than it is: nothing shows how late it would notice a change.
    """
    window, recordings, time_s = dataset.window, dataset.recordings, dataset.time_s
    if window is None or recordings is None or time_s is None:
        return None
    hop_s = window.hop_s
    window_s = max(window.length_s, hop_s)
    within_s = float(round(max(_GAP_WINDOWS * window_s, _SHORTEST_GAP_S)))
    previous = earlier_rows(Memory(1, 1, within_s), recordings, time_s)[:, 0]
    is_next = (previous >= 0) & (time_s - time_s[previous] <= _CONTINUOUS_HOPS * hop_s)
    changing = np.unique(rows.groups[is_next & (rows.y != rows.y[previous])])
    shows_change = is_next.mean() > 0.5 and len(changing) >= _FEWEST_CHANGING_GROUPS
    return (within_s, previous) if shows_change else None


def _with_earlier(previous: Array, rows: Array) -> Iterator[Array]:
    """Some of `rows` at a time, each followed by those it remembers, newest first, and then -1."""
    previous = np.append(previous, -1)
    for own in np.array_split(rows, 1 + len(rows) // ROWS_AT_ONCE):
        past = [own]
        while len(past) <= WINDOWS and past[-1].max() >= 0:
            past.append(previous[past[-1]])
        yield np.stack(past, 1)


def _equal_shares_at_every_age(y: Array, previous: Array) -> Array:
    """Row weights that give the classes the same shares at every age of a recording.

    A study's protocol often begins at rest. Under these weights, the time since the start says
    nothing of the class, so it does not pay to learn it.
    """
    ages = np.hstack([(own >= 0).sum(1) - 1 for own in _with_earlier(previous, np.arange(len(y)))])
    # Steps of half an octave.
    bins = np.unique(np.ceil(2 * np.log2(1 + ages)), return_inverse=True)[1]
    counts = np.zeros((bins.max() + 1, y.max() + 1))
    np.add.at(counts, (bins, y), 1)
    shares = counts / counts.sum(0)
    return np.asarray(shares.min(1)[bins] / shares[bins, y] / len(y))


def _kinds(summaries: Array, previous: Array, contrast: Array) -> tuple[Array, Array]:
    """`EarlierWindows.baseline_kinds` as [kinds, rows, classes], and the usual's evidence."""

    def build(windows: EarlierWindows) -> Tensor:
        usual = windows.usual_evidence(contrast).reshape(0, -1, 1)
        return concat([windows.baseline_kinds(contrast), usual], 2)

    table = np.vstack([summaries, np.full(summaries.shape[1], np.nan)]).astype(np.float32)
    parts = _with_earlier(previous, np.arange(len(previous)))
    found = np.vstack([EarlierWindows.run(build, table[part], len(contrast)) for part in parts])
    kinds = np.moveaxis(found.reshape(len(found), len(contrast), -1), 2, 0).astype(float)
    return kinds[:-1], kinds[-1]


def _signs(scaled: Array, previous: Array, rows: HeldOut, weights: Array) -> tuple[Array, Array]:
    """A linear model of how features differ from the wearer's mean so far.

    Returns its weights, and each row's signs by a model that had not seen its subject.
    """
    count = len(scaled)
    sample = np.flatnonzero(weights)[:: 1 + np.count_nonzero(weights) // _MOST_ROWS]
    scaled, means = scaled.astype(np.float32), []
    for remembered in _with_earlier(previous, sample):
        places, ages = np.nonzero(remembered >= 0)
        shares = (1 / np.bincount(places)[places]).astype(np.float32)
        means.append(
            csr_array((shares, (places, remembered[places, ages])), (len(remembered), count))
        )
    changes = scaled[sample] - np.vstack([mean @ scaled for mean in means])
    y, weights = rows.y[sample], (weights * balanced(rows.y, rows.groups))[sample]

    def fitted(kept: Array) -> Array:
        classes = len(rows.start)
        if len(np.unique(y[kept])) < classes:
            return np.zeros((scaled.shape[1], classes))
        x, worth = changes[kept], weights[kept] / np.bincount(y[kept], weights[kept])[y[kept]]
        centres = cell_means(x, y[kept], worth)[0]
        spread = np.sqrt(np.average((x - centres.mean(0)) ** 2, 0, worth) + 1e-3)
        # As for a table, a column weighs more if it separates the classes well by itself.
        emphasis = centres.std(0) / spread
        factors = emphasis / (np.linalg.norm(emphasis) + 1e-9) / spread
        slopes = logistic(x * factors, y[kept], worth / classes, C=_INVERSE_PENALTY)[0]
        return np.asarray(factors[:, None] * slopes)

    signs = np.empty((count, len(rows.start)))
    for train, test in split(rows.y, rows.groups, _FOLDS, rows.seed):
        signs[test] = scaled[test] @ fitted(np.isin(sample, train))
    return fitted(np.ones(len(sample), bool)), signs
