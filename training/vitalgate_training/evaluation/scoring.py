"""Score classifiers' trials on the same rows, and compare them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from vitalgate_edge.arrays import Array
from vitalgate_training.evaluation.alarms import AlarmTrial
from vitalgate_training.evaluation.measures import Estimate, bootstrap
from vitalgate_training.evaluation.paired import holm, p_values
from vitalgate_training.evaluation.stability import chosen_features, stability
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

_OF_SUBGROUPS = ("auroc", "balanced_accuracy", "sensitivity", "specificity", "coverage")


@dataclass(frozen=True, kw_only=True)
class ClassEvaluation(Evaluation):
    positive: int | None
    max_false_alarms: float | None = None

    @property
    def classes(self) -> list[str]:
        return self.trials[0].classes

    def _scores(self) -> list[dict[str, Any]]:
        estimates = [bootstrap(trial.outcomes, self.positive, self.seed) for trial in self.trials]
        differences = [None, *self._against_first(estimates)]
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
        supports = [fit.support for fit in trial.fits if fit.support is not None]
        rankings = [fit.ranking for fit in trial.fits if fit.ranking is not None]

        def of_subgroup(rows: Array) -> dict[str, Any]:
            own = bootstrap(outcomes.of_rows(rows), self.positive, self.seed)
            scores = with_intervals({name: own[name] for name in _OF_SUBGROUPS})
            return scores | {"alarms": alarms and alarms.scored.of(rows)}

        return {
            "classes": self.classes,
            "positive_class": None if self.positive is None else self.classes[self.positive],
            **with_intervals(estimates),
            "has_skill": estimates["auroc"].interval[0] > 0.5,
            **by_class(outcomes, self.classes),
            "by_recording": by_recording(self.dataset, outcomes, self.positive, self.seed),
            "by": self._by(of_subgroup),
            **stability(supports, rankings),
            "chosen_features": chosen_features(self.dataset, supports, rankings),
            "alarms": alarms and alarms.scores() | {"max_false_alarms": self.max_false_alarms},
            "baseline": majority_baseline(outcomes, self.classes, self.positive),
        }

    def _against_first(self, estimates: list[dict[str, Estimate]]) -> list[dict[str, Any]]:
        """Each later method less the first, with Holm's correction for their number."""
        first, *later = self.trials
        tests = [p_values(first.outcomes, t.outcomes, self.positive, self.seed) for t in later]
        corrected = {name: holm([test[name] for test in tests]) for name in HEADLINE}
        return [
            {
                "from": first.method,
                **with_intervals({name: own[name].minus(estimates[0][name]) for name in HEADLINE}),
                "p_values": {name: each[index] for name, each in corrected.items()},
            }
            for index, own in enumerate(estimates[1:])
        ]
