"""Alarms against the true episodes: for all the data, for a part of it, or for each group."""

from typing import Any

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_training.evaluation.counts import rate_interval, share_interval
from vitalgate_training.fitting.episodes import Alarms, TrueEpisodes, timeliness


class AlarmScores:
    """Each episode and each alarm is counted at its first row."""

    def __init__(self, truth: TrueEpisodes, alarms: Alarms) -> None:
        self._truth, time_s = truth, truth.time_s
        self._delays_s, is_false = truth.match(alarms)
        self._members = np.unique(truth.groups, return_inverse=True)[1]
        n_started = time_s[alarms.first].searchsorted(time_s, "right")
        is_on = n_started > time_s[alarms.last].searchsorted(time_s)
        hours, n_rows = truth.seconds / 3600, len(time_s)
        self._by_row = {
            "episodes": np.bincount(truth.nearest, minlength=n_rows),
            "found": np.bincount(truth.nearest[self._delays_s >= 0], minlength=n_rows),
            "false_alarms": np.bincount(alarms.first[is_false], minlength=n_rows),
            "hours": hours,
            "false_hours": hours * (is_on & ~truth.in_episode(time_s, time_s)),
        }

    def of(self, rows: Array | bool = True) -> dict[str, Any]:
        """The scores of the rows in a mask."""
        chosen = np.broadcast_to(rows, len(self._members))
        own = self._by_group(chosen)
        n_episodes, n_false, hours = (own[n].sum() for n in ("episodes", "false_alarms", "hours"))
        return {
            "episodes": int(n_episodes),
            **timeliness(self._delays_s[chosen[self._truth.nearest]]),
            "share_found": own["found"].sum() / n_episodes if n_episodes else np.nan,
            "false_alarms": int(n_false),
            "hours": hours,
            "false_alarms_per_hour": n_false / hours,
            "false_alarms_per_day": 24 * n_false / hours,
            "share_in_false_alarm": own["false_hours"].sum() / hours,
            "intervals": {
                "share_found": share_interval(own["found"], own["episodes"]),
                "false_alarms_per_day": rate_interval(own["false_alarms"], own["hours"] / 24),
            },
        }

    def errors_per_hour(self) -> Array:
        """For each group. Time in false alarm counts too, or an alarm that stays on would be one
        error: each stretch as long as the mean episode is one more."""
        own, truth = self._by_group(np.ones(len(self._members), bool)), self._truth
        usual_h = np.mean(truth.until_s - truth.onset_s) / 3600 if len(truth.onset_s) else 1
        errors = own["episodes"] - own["found"] + own["false_alarms"] + own["false_hours"] / usual_h
        return np.asarray(errors / own["hours"])

    def _by_group(self, chosen: Array) -> dict[str, Array]:
        members = self._members[chosen]
        return {name: np.bincount(members, each[chosen]) for name, each in self._by_row.items()}
