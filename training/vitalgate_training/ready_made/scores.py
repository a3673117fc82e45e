"""Score a written file on real recordings, with its own alarm rule."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.metrics import recall_score, roc_auc_score

from vitalgate_edge.arrays import Array
from vitalgate_edge.model import Model
from vitalgate_edge.model.card import Card
from vitalgate_training.datasets.dataset import Dataset
from vitalgate_training.datasets.loading import DataOptions, load_for_model
from vitalgate_training.datasets.subsets import with_rows
from vitalgate_training.evaluation.outcomes import label_indices
from vitalgate_training.fitting.episodes import TrueEpisodes
from vitalgate_training.fitting.playback import Playback, evidence_for

LONG_EPISODE_S = 300


class Test(NamedTuple):
    title: str
    folder: str
    options: DataOptions = DataOptions()
    folds: int = 0
    """Where the examples hold its people: each fold of them is scored by a file made without."""
    is_continuous: bool = True
    """Alarms mean nothing in excerpts."""
    presumed: str | None = None
    """The class of a set that has no labels."""

    def load(self, recordings: Path, card: Card) -> Dataset:
        dataset = load_for_model(recordings / self.folder, card, self.options)
        if self.presumed:
            return replace(dataset, labels=np.full(len(dataset.x), self.presumed))
        return with_rows(dataset, np.asarray(dataset.labels) != "")

    def score(self, dataset: Dataset, models: Sequence[tuple[Model, Array]]) -> dict[str, float]:
        """Each model answers the rows that come with it."""
        card = models[0][0].card
        truth = label_indices(dataset, card.classes)
        labels, probabilities = np.empty_like(truth), np.empty((len(truth), len(card.classes)))
        for model, rows in models:
            answers = model.diagnose(dataset.x[rows])
            labels[rows], probabilities[rows] = answers.label_index, answers.probabilities
        answered = labels >= 0
        scores = {"people": len(np.unique(dataset.groups)), "answered": answered.mean()}
        present = np.unique(truth)
        recalls = recall_score(truth[answered], labels[answered], labels=present, average=None)
        if card.decision.detect is None:
            return _rounded(scores | {"balanced_accuracy": recalls.mean()})
        positive = card.classes.index(card.decision.detect)
        if len(present) > 1:
            scores["auroc"] = roc_auc_score(truth == positive, probabilities[:, positive])
        for label, recall in zip(present, recalls, strict=True):
            scores["sensitivity" if label == positive else "specificity"] = recall
        if self.is_continuous:
            evidence = evidence_for(positive, labels, probabilities)
            scores |= _alarm_scores(dataset, card, np.flatnonzero(answered), evidence[answered])
        return _rounded(scores)


def _alarm_scores(dataset: Dataset, card: Card, rows: Array, evidence: Array) -> dict[str, float]:
    """An alarm is false if it overlaps no episode, however short."""
    detect = str(card.decision.detect)
    long_spans = {
        name: spans._replace(
            labels=np.where(spans.end_s - spans.start_s > LONG_EPISODE_S, spans.labels, "")
        )
        for name, spans in dataset.spans.items()
    }
    every, long = (
        TrueEpisodes.of(d, detect) for d in (dataset, replace(dataset, spans=long_spans))
    )
    assert every and long
    alarms = Playback(every, rows, evidence, 1).alarms(card.episode)
    of_every, of_long = every.score(alarms), long.score(alarms)
    ever_ill = np.isin(dataset.groups[alarms.first], dataset.groups[every.nearest])
    scores = {name: of_every[name] for name in ("hours", "false_alarms", "false_alarms_per_day")}
    scores["alarms_in_people_without_it"] = np.count_nonzero(~ever_ill)
    if of_long["found"]:
        scores["episodes_over_5_min"] = of_long["episodes"]
        scores |= {name: of_long[name] for name in ("found", "median_delay_s")}
    return scores


def _rounded(scores: dict[str, float]) -> dict[str, float]:
    return {name: round(float(value), 3 if value < 1 else 1) for name, value in scores.items()}
