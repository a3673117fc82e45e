"""Play the answers to a stream through the gateway's episode rule, and score its alarms."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.model.card import EpisodeRule
from vitalgate_edge.model.episodes import Alarm
from vitalgate_training.datasets.dataset import Dataset
from vitalgate_training.evaluation.outcomes import Outcomes

_SECONDS_IN_HOUR = 3600
_USUAL_RULE = EpisodeRule()


def score_alarms(
    dataset: Dataset, outcomes: Outcomes, positive: int | None, rule: EpisodeRule = _USUAL_RULE
) -> dict[str, float]:
    """Empty unless the data is a stream with one alarming class.

    A true episode is a run of windows of that class. It is found if an alarm is open during it,
    and its delay runs from its first sample. An alarm that overlaps none is false.
    """
    window, start_s, time_s = dataset.window, dataset.start_s, dataset.time_s
    if window is None or positive is None or start_s is None or time_s is None:
        return {}
    recordings = np.unique(np.asarray(dataset.recordings), return_inverse=True)[1]
    order = np.lexsort((time_s, recordings))
    streams = np.split(order, np.flatnonzero(np.diff(recordings[order])) + 1)
    if len(streams) == len(order):  # each row of a table is a window of its own
        return {}
    alarming = np.where(outcomes.answered, outcomes.labels == positive, None)
    n_episodes, n_false, delays_s = 0, 0, []
    for rows in streams:
        ill, answers = outcomes.truth[rows] == positive, alarming[rows].tolist()
        follow = partial(Alarm(rule, window).after, None)
        alarm = np.array([*map(follow, answers, time_s[rows].tolist())])
        n_false += sum(not ill[run].any() for run in _runs(alarm))
        for run in _runs(ill):
            n_episodes += 1
            if alarm[run].any():
                delays_s.append(time_s[rows[run]][alarm[run].argmax()] - start_s[rows[run.start]])
    # Each window adds a hop's worth of time, so gaps and unlabelled stretches add none.
    hops = min(window.hop, window.samples) / (window.samples - 1)
    hours = float((time_s - start_s).sum()) * hops / _SECONDS_IN_HOUR
    return {
        "episodes": n_episodes,
        "found": len(delays_s),
        "median_delay_s": float(np.median(delays_s)) if delays_s else np.nan,
        "false_alarms": n_false,
        "hours": hours,
        "false_alarms_per_hour": n_false / hours,
    }


def _runs(flags: Array) -> Iterator[slice]:
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False))
    return map(slice, edges[0::2], edges[1::2])
