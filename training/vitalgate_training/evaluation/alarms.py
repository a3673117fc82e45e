"""Play a trial's answers through the episode rule of the fit that gave them, and score them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from msgspec.structs import asdict, replace

from vitalgate_training.evaluation.alarm_scores import AlarmScores
from vitalgate_training.evaluation.trials import MethodTrial
from vitalgate_training.fitting.alarms import THRESHOLDS
from vitalgate_training.fitting.episodes import Alarms, TrueEpisodes
from vitalgate_training.fitting.playback import Playback, evidence_for


@dataclass(frozen=True)
class AlarmTrial:
    truth: TrueEpisodes
    trial: MethodTrial
    positive: int

    @cached_property
    def _playbacks(self) -> list[Playback]:
        outcomes, playbacks = self.trial.outcomes, []
        evidence = evidence_for(self.positive, outcomes.labels, outcomes.probabilities)
        for fit in self.trial.fits:
            answered = fit.rows[outcomes.answered[fit.rows]]
            playbacks.append(Playback(self.truth, answered, evidence[answered], fit.stride))
        return playbacks

    def alarms(self, threshold: float | None = None) -> Alarms:
        """With each fit's own rule, or with `threshold` in place of the one that it chose."""
        change = {} if threshold is None else {"min_probability": threshold}
        rules = (replace(fit.card.episode, **change) for fit in self.trial.fits)
        return self.truth.joined(list(map(Playback.alarms, self._playbacks, rules)))

    @cached_property
    def scored(self) -> AlarmScores:
        return AlarmScores(self.truth, self.alarms())

    def scores(self) -> dict[str, Any]:
        rules = [
            {"hop": self.truth.window_at(fit.stride).hop, **asdict(fit.card.episode)}
            for fit in self.trial.fits
        ]
        return {**self.scored.of(), "rules": rules, "curve": self._curve()}

    def _curve(self) -> list[dict[str, float]]:
        """A point for each threshold that changes anything."""
        points: dict[tuple[int, int], dict[str, float]] = {}
        for threshold in THRESHOLDS.tolist():
            scores = self.truth.score(self.alarms(threshold))
            point = {n: scores[n] for n in ("found", "median_delay_s", "false_alarms_per_day")}
            key = scores["found"], scores["false_alarms"]
            points.setdefault(key, {"min_probability": threshold, **point})
        return list(points.values())
