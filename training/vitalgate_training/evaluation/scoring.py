"""Score classifiers' trials on the same rows, and compare them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from vitalgate_training.evaluation.alarms import AlarmTrial
from vitalgate_training.evaluation.measures import Estimate, bootstrap
from vitalgate_training.evaluation.stability import stability
from vitalgate_training.evaluation.summary import (
    HEADLINE,
    by_class,
    by_recording,
    majority_baseline,
    plain,
    with_intervals,
)
from vitalgate_training.evaluation.trials import Evaluation, MethodTrial
from vitalgate_training.fitting.episodes import TrueEpisodes


@dataclass(frozen=True, kw_only=True)
class ClassEvaluation(Evaluation):
    positive: int | None

    @property
    def classes(self) -> list[str]:
        return self.trials[0].classes

    def _scores(self) -> list[dict[str, Any]]:
        estimates = [bootstrap(trial.outcomes, self.positive, self.seed) for trial in self.trials]
        differences = [None, *_against_first(self.trials[0].method, estimates)]
        return [
            plain({**self._of_trial(trial, measured), "difference": difference})
            for trial, measured, difference in zip(self.trials, estimates, differences, strict=True)
        ]

    @cached_property
    def alarms(self) -> dict[str, AlarmTrial]:
        """By method. Empty unless the data is a stream with one alarming class."""
        positive = self.positive
        if positive is None or not (truth := TrueEpisodes.of(self.dataset, self.classes[positive])):
            return {}
        return {trial.method: AlarmTrial(truth, trial, positive) for trial in self.trials}

    def _of_trial(self, trial: MethodTrial, estimates: dict[str, Estimate]) -> dict[str, Any]:
        outcomes, alarms = trial.outcomes, self.alarms.get(trial.method)
        return {
            "classes": self.classes,
            "positive_class": None if self.positive is None else self.classes[self.positive],
            **with_intervals(estimates),
            **by_class(outcomes, self.classes),
            "by_recording": by_recording(self.dataset, outcomes, self.positive, self.seed),
            **stability(
                [fit.support for fit in trial.fits if fit.support is not None],
                [fit.ranking for fit in trial.fits if fit.ranking is not None],
            ),
            "alarms": alarms and alarms.scores(),
            "baseline": majority_baseline(outcomes, self.classes, self.positive),
        }


def _against_first(method: str, estimates: list[dict[str, Estimate]]) -> list[dict[str, Any]]:
    """Each later method less the first, on the same resamples, with Holm's correction."""
    first, *later = estimates
    differences = [{name: each[name].minus(first[name]) for name in HEADLINE} for each in later]
    p_values = {name: _holm([each[name].p_value() for each in differences]) for name in HEADLINE}
    return [
        {"from": method, **with_intervals(each), "p_values": {n: p[i] for n, p in p_values.items()}}
        for i, each in enumerate(differences)
    ]


def _holm(p_values: list[float]) -> list[float]:
    order = np.argsort(p_values)
    stepped = np.maximum.accumulate(np.sort(p_values) * np.arange(len(p_values), 0, -1))
    return list(np.minimum(stepped, 1)[np.argsort(order)])
