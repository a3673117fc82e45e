"""The alarms and measures that a gateway would publish for a recording's windows."""

import math

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.model.card import Card
from vitalgate_edge.model.decision import Answers, lengths
from vitalgate_edge.model.readings import Values, has_any, model_measures
from vitalgate_edge.model.rulebook import Rulebook
from vitalgate_edge.model.watch import Watch
from vitalgate_training.datasets.dataset import Dataset


class Watcher:
    """Carries a recording's alarms from one block of windows to the next."""

    def __init__(self, card: Card) -> None:
        assert card.window
        self._card, self._window, self.book = card, card.window, Rulebook(card)
        self._inputs = sorted(self.book.readings.inputs)
        self._recording, self._watch, self._read_s = None, Watch(), -math.inf

    def after_each(self, rows: Dataset, answers: Answers) -> list[list[str]]:
        """The names of the rules that are on after each window."""
        assert rows.recordings is not None and rows.start_s is not None and rows.time_s is not None
        card, book, found = self._card, self.book, []
        columns = model_measures(card, answers)
        spans_s = zip(rows.start_s.tolist(), rows.time_s.tolist(), strict=True)
        for row, (start_s, end_s) in enumerate(spans_s):
            if rows.recordings[row] != self._recording:
                self._recording, self._watch, self._read_s = (
                    rows.recordings[row],
                    Watch(),
                    -math.inf,
                )
            if self._inputs:
                self._read(rows.x[row], start_s, end_s)
            measures: Values = {name: column[row] for name, column in columns.items()}
            index, watch = int(answers.label_index[row]), self._watch
            label = card.labels[index] if index >= 0 else None
            probability = 1.0 if card.quantity else float(answers.values[row, index])
            covers_s = self._window.covers_s(end_s - start_s)
            watch.judge(
                book, end_s, covers_s, book.readings.beside(measures), True, label, probability
            )
            watch.note_answer(book, end_s, label is not None or has_any(measures))
            found.append(watch.names_on(book))
        return found

    def _read(self, x: Array, start_s: float, end_s: float) -> None:
        """Judge the measures in a window's new samples, as a gateway does when they come."""
        x, readings, watch = x[:, : lengths(x[None])[0]], self.book.readings, self._watch
        steps = np.ones(x.shape[1])
        if readings.beats and np.isfinite(intervals := x[readings.beats[0]]).any():
            steps = np.where(intervals > 0, intervals, np.nanmedian(intervals)).astype(float)
        elapsed = steps.cumsum() - steps[0]
        times_s = start_s + (end_s - start_s) * elapsed / (elapsed[-1] or 1)
        is_new = times_s > self._read_s + 0.25 * (end_s - start_s) / len(steps)
        samples = x[self._inputs][:, is_new].T.tolist()
        for time_s, sample in zip(times_s[is_new].tolist(), samples, strict=True):
            values, watch.beat_s = readings.of(self._inputs, sample, watch.beat_s)
            watch.judge(self.book, time_s, 0, values)
        self._read_s = end_s
