"""A model's answer to each record or window of a file, as columns or as CSV."""

import csv
import math
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.model import Model
from vitalgate_edge.model.card import NO_LABEL, Card
from vitalgate_edge.model.decision import ESTIMATE, STATUSES, Answers
from vitalgate_edge.model.memory import Memories, Recall
from vitalgate_edge.spreadsheets import as_text_cell
from vitalgate_training.api.watching import Watcher
from vitalgate_training.datasets.dataset import Dataset
from vitalgate_training.datasets.loading import DataOptions, stream_for_model
from vitalgate_training.datasets.subsets import with_rows
from vitalgate_training.readers.archives import unpacked

_ROWS_PER_WRITE = 10_000

Columns = dict[str, Array | list[Any]]
"""Estimates are arrays, with NaN for none. Texts are lists, with None for none."""


def predictions(model: Model, parts: Iterable[Dataset]) -> Iterator[Columns]:
    """A block of rows at a time."""
    predictor = _Predictor(model)
    for part in parts:
        for start in range(0, len(part.x), _ROWS_PER_WRITE):
            yield predictor.columns(with_rows(part, slice(start, start + _ROWS_PER_WRITE)))


def write_predictions(model: Model, path: Path, options: DataOptions, output: TextIO) -> None:
    """A folder is read and answered a recording at a time."""
    parts = stream_for_model(path, model.card, options)
    blocks = (_as_cells(model.card, block) for block in predictions(model, parts))
    # In a folder, the header waits for the first labels, which a later recording may bring.
    waiting = []
    for block in blocks:
        waiting.append(block)
        if "truth" in block or not unpacked(path).is_dir():
            break
    writer = csv.writer(output, lineterminator="\n")
    writer.writerow(header := list(waiting[-1]))
    for block in chain(waiting, blocks):
        blank = [""] * len(block["status"])
        writer.writerows(zip(*(block.get(name, blank) for name in header), strict=True))


class _Predictor:
    """Carries each recording's memory and alarms from one block of rows to the next."""

    def __init__(self, model: Model) -> None:
        self._model, self._card = model, (card := model.card)
        self._watcher = Watcher(card) if card.window else None
        self._memories: dict[Hashable, Memories] = {}

    def columns(self, rows: Dataset) -> Columns:
        card, recall, place = self._card, None, Columns()
        if rows.recordings is not None and rows.time_s is not None:
            times_s = [round(time_s, 6) for time_s in rows.time_s.tolist()]
            place = {"recording": rows.recordings.tolist(), "time": times_s}
            if card.recalls:
                # Pieces only save work, so they need not pile up over a folder's recordings.
                known = self._memories if card.memory else None
                recall = Recall.of_recordings(rows.recordings, rows.time_s, known)
        answers = self._model.diagnose(rows.x, recall)
        columns: Columns = {"status": np.array(STATUSES)[answers.status_index].tolist()}
        columns |= _estimates(answers) if card.quantity else _classes(card, rows.x, answers)
        columns |= place
        if rows.labels is not None:
            columns["truth"] = rows.labels.tolist()
        gaps = [None] * len(rows.x) if rows.reasons is None else rows.reasons.tolist()
        reasons = [gap or own for gap, own in zip(gaps, answers.reasons, strict=True)]
        columns["reason"] = reasons
        if not card.quantity:
            columns["plausible"] = list(answers.plausible)
        measures = {measure.name: answers.measures[measure.name] for measure in card.measures}
        if not (self._watcher and place):
            return columns | measures
        names, equipment = self._watcher.after_each(rows, answers), self._watcher.book.equipment
        columns["alarm"] = [int(not equipment.issuperset(on)) for on in names]
        return columns | measures | {"alarms": ["|".join(on) for on in names]}


def _classes(card: Card, x: Array, answers: Answers) -> Columns:
    has_none: Array = np.asarray(~np.isfinite(answers.probabilities).all(1))
    if card.window is not None:
        has_none |= np.isnan(x).all((1, 2))
    probabilities = np.where(has_none, np.nan, answers.probabilities.T)
    labels = np.array([*card.classes, NO_LABEL])[answers.label_index]
    named = zip(card.classes, probabilities, strict=True)
    return {"label": labels.tolist(), **{f"p_{name}": p for name, p in named}}


def _estimates(answers: Answers) -> Columns:
    """Empty where the gateway would publish null."""
    found = np.where(answers.label_index >= 0, answers.values.T, np.nan)
    return dict(zip(ESTIMATE, found, strict=True))


def _as_cells(card: Card, block: Columns) -> dict[str, list[Any]]:
    forms = {measure.name: f".{measure.decimals + 1}f" for measure in card.measures}
    numbers, cells = {"time", "alarm", *["truth"] * bool(card.quantity)}, {}
    for name, column in block.items():
        if isinstance(column, np.ndarray):
            cells[name] = _as_numbers(column, forms.get(name, ".7g"))
        else:
            cells[name] = column if name in numbers else _as_text(column)
    return cells


def _as_numbers(values: Array, form: str) -> list[str]:
    return ["" if math.isnan(value) else format(value, form) for value in values.tolist()]


def _as_text(texts: Sequence[str | None]) -> list[str]:
    cells = {text: as_text_cell(text or "") for text in set(texts)}
    return [cells[text] for text in texts]
