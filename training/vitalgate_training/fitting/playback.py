"""Play held-out answers to the gateway's own episode rule, to see the alarms that it raises."""

from bisect import bisect_left
from functools import cache

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.model.card import Card, EpisodeRule
from vitalgate_edge.model.episodes import Cadence, Episode, Pace
from vitalgate_edge.model.rulebook import Rulebook
from vitalgate_edge.model.watch import Watch
from vitalgate_training.fitting.episodes import Alarms, TrueEpisodes


def evidence_for(positive: int, labels: Array, probabilities: Array) -> Array:
    """The probability of the alarming class where it is the label, and -1 where another is."""
    return np.where(labels == positive, probabilities[:, positive], -1)


class Playback:
    """For one alarming class. It skips the answers that can change nothing, so that thousands of
    rules can be tried.

    It plays every `stride`th window of `rows`. `evidence` has an entry for each of those.
    """

    def __init__(self, truth: TrueEpisodes, rows: Array, evidence: Array, stride: int) -> None:
        played = np.flatnonzero(truth.place[rows] % stride == 0)
        played = played[np.argsort(truth.time_s[rows[played]], kind="stable")]
        self._rows, self._evidence = rows[played], evidence[played]
        self._probabilities = [None if p < 0 else p for p in self._evidence.tolist()]
        self._window, self._times_s = truth.window_at(stride), truth.time_s[self._rows].tolist()
        # Another group is another wearer, or a block of time that was answered apart.
        self._is_new = (np.diff(truth.groups[self._rows], prepend=-1) != 0).tolist()
        self._timing, self._runs = cache(self._find_timing), cache(self._find_runs)

    def alarms(self, rule: EpisodeRule) -> Alarms:
        cadence, times_s = Cadence.of(self._window, rule), self._times_s
        in_row, is_break = self._timing(cadence)
        edges, sure_runs = self._runs(cadence, rule.min_probability)
        episode, turns, run = Episode(), [], 0
        while run < len(edges) - 1:
            if not episode.is_open and episode.progress is None:  # only a sure answer counts now
                if (run := sure_runs[bisect_left(sure_runs, run)]) == len(edges) - 1:
                    break
            elif is_break[edges[run]]:
                turns += [edges[run]] * episode.is_open
                episode = Episode()
            for at in range(edges[run], edges[run + 1]):
                if episode.count(rule, self._probabilities[at], times_s[at], in_row[at]):
                    episode.turn()
                    turns.append(at)
                elif episode.progress is None:  # nor will the like answers that follow count
                    break
            run += 1
        starts, stops = np.array(turns + [len(times_s)] * episode.is_open, int).reshape(-1, 2).T
        return Alarms(self._rows[starts], self._rows[stops - 1])

    def _find_timing(self, cadence: Cadence) -> tuple[list[bool], list[bool]]:
        """Whether each answer is in a row with the last, and whether it ends any episode."""
        in_row, is_break, pace = [], [], Pace()
        for time_s, is_new in zip(self._times_s, self._is_new, strict=True):
            pace = Pace() if is_new else pace
            in_row.append(pace.is_in_row(cadence, time_s))
            is_break.append(is_new or pace.has_lapsed(cadence, time_s - pace.last_s))
            pace.note(time_s)
        return in_row, is_break

    def _find_runs(self, cadence: Cadence, least: float) -> tuple[list[int], list[int]]:
        """The edges of each run of like answers, and which runs are of sure ones."""
        kinds = (self._evidence >= 0).astype(int) + (self._evidence >= least)
        is_first = (np.diff(kinds, prepend=-1) != 0) | np.array(self._timing(cadence)[1], bool)
        firsts = np.flatnonzero(is_first)
        sure_runs = np.flatnonzero(kinds[firsts] == 2).tolist()
        return [*firsts.tolist(), len(kinds)], [*sure_runs, len(firsts)]


def alarms_of_labels(truth: TrueEpisodes, rows: Array, labels: Array, card: Card) -> Alarms:
    """For a card with several alarming labels. `labels` has an index for each of `rows`."""
    order, book = np.argsort(truth.time_s[rows], kind="stable"), Rulebook(card)
    rows, labels, group, watch = rows[order], labels[order], None, Watch()
    firsts, lasts, was_on = [], [], False
    for row, label in zip(rows.tolist(), labels.tolist(), strict=True):
        if truth.groups[row] != group:
            group, watch, was_on = truth.groups[row], Watch(), False
        changes = watch.judge(book, float(truth.time_s[row]), 0, {}, label=card.labels[label])
        was_on &= not any(change.event == "abandoned" for change in changes)
        if (is_on := bool(watch.names_on(book))) and not was_on:
            firsts.append(row)
            lasts.append(row)
        if was_on := is_on:
            lasts[-1] = row
    return Alarms(np.array(firsts, int), np.array(lasts, int))
