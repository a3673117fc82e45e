"""Learn when to alarm: the hop, the threshold and the episode rule, from held-out answers."""

from itertools import product
from typing import Any, NamedTuple

import msgspec
import numpy as np
from scipy.ndimage import convolve1d
from scipy.special import expit

from vitalgate_edge.arrays import Array
from vitalgate_edge.model.card import Card, EpisodeRule
from vitalgate_edge.model.decision import choose_labels
from vitalgate_training.datasets.classes import positive_class
from vitalgate_training.datasets.dataset import Dataset
from vitalgate_training.datasets.folds import split
from vitalgate_training.fitting.decision_rule import Aims
from vitalgate_training.fitting.episodes import Alarms, TrueEpisodes
from vitalgate_training.fitting.playback import Playback, evidence_for

THRESHOLDS = np.unique(np.append(expit(np.arange(-6, 10, 0.25)).round(5), [0, 1]))
_START_AFTER = (1, 2, 3, 4, 6)
# A rule that waited longer would hide its false alarms inside each other.
_END_AFTER = (3, 5)
_FOLDS = 5
# The share of episodes to find, its margin in standard errors, and what each one short costs.
_AIM, _MARGIN, _SHORTFALL_COST = 0.9, 1.0, 4
_REPEAT_COST = 0.5
# Each step from the usual rule, or towards a shorter hop, must save these errors and this share.
_STEP_COST, _STEP_SHARE = 0.5, 0.02
# Under a stated limit, the other errors only decide between rules that find about as many.
_UNDER_A_LIMIT = 0.1


class Plan(NamedTuple):
    """How to alarm: on every `stride`th window, by this rule."""

    stride: int
    rule: EpisodeRule


def learn_alarms(
    card: Card, dataset: Dataset, probabilities: Array, aims: Aims, seed: int
) -> tuple[Card, dict[str, Any] | None]:
    """The card with its hop and episode rule, and the alarms' scores if the data is a stream.

    For the scores, each fold of the groups follows the rule that the other folds would choose.
    """
    positive = positive_class(card.classes, card.decision.detect)
    if positive is None or not (truth := TrueEpisodes.of(dataset, card.classes[positive])):
        return card, None
    evidence = evidence_for(positive, choose_labels(card.decision, probabilities), probabilities)
    folds = [test for _, test in split(np.asarray(dataset.labels), dataset.groups, _FOLDS, seed)]
    search = _Search(truth.within_reach(), evidence, folds, dataset.strides, aims)
    numbers = np.arange(len(folds))
    alarms = [
        Playback(truth, rows, evidence[rows], plan.stride).alarms(plan.rule)
        for fold, rows in enumerate(folds)
        for plan in [search.best(numbers != fold)]
    ]
    plan = search.best(numbers >= 0)
    card = msgspec.structs.replace(card, window=truth.window_at(plan.stride), episode=plan.rule)
    return card, truth.score(truth.joined(alarms))


class _Search:
    """Plays every candidate once, and keeps its counts for each fold."""

    def __init__(
        self,
        truth: TrueEpisodes,
        evidence: Array,
        folds: list[Array],
        strides: tuple[int, ...],
        aims: Aims,
    ) -> None:
        self._truth, self._limit = truth, aims.max_false_alarms
        self._n_folds, self._fold = len(folds), np.empty(len(evidence), int)
        for fold, rows in enumerate(folds):
            self._fold[rows] = fold
        order = np.argsort(truth.time_s)
        self._well_s = truth.seconds * ~truth.in_episode(truth.time_s, truth.time_s)
        self._well_so_far_s = np.cumsum(self._well_s[order])[np.argsort(order)]
        # Those that differ in what they let through. Asking for a sensitivity sets the threshold.
        passed = np.sort(evidence[evidence >= 0]).searchsorted(THRESHOLDS)
        thresholds = THRESHOLDS[(THRESHOLDS == 0) | (passed > 0)]
        if aims.min_sensitivity is not None and self._limit is None:
            thresholds = thresholds[:1]
        settings = list(product(_START_AFTER, _END_AFTER, [None], thresholds.tolist()))
        self._plans, counts = [], []
        for stride in strides:
            playback = Playback(truth, order, evidence[order], stride)
            for rule in (EpisodeRule(*setting) for setting in settings):
                self._plans.append(Plan(stride, rule))
                counts.append(self._count(playback.alarms(rule)))
        self._counts = np.array(counts).reshape(-1, len(thresholds), *counts[0].shape)
        self._steps = np.array([_steps(plan, max(strides)) for plan in self._plans])

    def _by_fold(self, rows: Array, values: Array | None = None) -> Array:
        return np.bincount(self._fold[rows], values, self._n_folds).astype(float)

    def _count(self, alarms: Alarms) -> Array:
        """[4, folds]: episodes found, false alarms, all alarms, and seconds in alarm while well."""
        (delays_s, is_false), (first, last) = self._truth.match(alarms), alarms
        well_s = self._well_so_far_s[last] - self._well_so_far_s[first] + self._well_s[first]
        found = self._by_fold(self._truth.nearest, delays_s >= 0)
        return np.array([found, *(self._by_fold(first, v) for v in (is_false, None, well_s))])

    def best(self, folds: Array) -> Plan:
        """The fewest errors for each episode found, in the folds that the mask names."""
        truth, counts = self._truth, self._counts[..., folds].sum(-1)
        own = folds[self._fold[truth.nearest]]
        episodes = own.sum()
        usual_s = np.mean((truth.until_s - truth.onset_s)[own]) if episodes else np.inf
        # A threshold is judged with its neighbours, since new wearers and lost frames shift it.
        smooth = convolve1d(counts, [0.25, 0.5, 0.25], axis=1, mode="nearest")
        found, false, raised, well_s = smooth.reshape(-1, 4).T
        repeats = np.maximum(raised - false - found, 0)
        burden = false + _REPEAT_COST * repeats + well_s / usual_s + _STEP_COST * self._steps
        if self._limit is None:
            aim = min(_AIM * episodes + _MARGIN * np.sqrt(_AIM * (1 - _AIM) * episodes), episodes)
            errors = episodes - found + _SHORTFALL_COST * np.maximum(aim - found, 0) + burden
            return self._plans[np.argmin(errors * (1 + _STEP_SHARE * self._steps) / (found + 1))]
        allowed = self._limit * truth.seconds[folds[self._fold]].sum() / 86_400
        # A standard error to spare, since the best of many rules has been lucky.
        counted = counts[..., 1].ravel()
        excess = np.maximum(counted + np.sqrt(counted) - allowed, 0)
        return self._plans[int(np.lexsort((_UNDER_A_LIMIT * burden - found, excess))[0])]


def _steps(plan: Plan, longest_stride: int) -> float:
    rule, usual = plan.rule, EpisodeRule()
    waits = abs(rule.start_after - usual.start_after) + abs(rule.end_after - usual.end_after)
    return float(waits + (rule.min_probability > 0) + np.log2(longest_stride / plan.stride))
