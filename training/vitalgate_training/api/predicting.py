"""A model's answer to each record or window of a file, as CSV."""

import csv
import math
from collections.abc import Hashable
from itertools import chain
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.model import Model
from vitalgate_edge.model.card import NO_LABEL, Card
from vitalgate_edge.model.decision import ESTIMATE, STATUSES, VITALS, Answers
from vitalgate_edge.model.episodes import Alarm
from vitalgate_edge.model.memory import Memories, Recall
from vitalgate_edge.spreadsheets import as_text_cell
from vitalgate_training.datasets.dataset import Dataset
from vitalgate_training.datasets.loading import DataOptions, stream_for_model

_ROWS_PER_WRITE = 10_000


def write_predictions(model: Model, path: Path, options: DataOptions, output: TextIO) -> None:
    """A folder is read and answered a recording at a time."""
    card = model.card
    alarm = Alarm(card.episode, card.window) if card.window else None
    memories: dict[Hashable, Memories] = {}
    blocks = (
        _columns(model, part, slice(start, start + _ROWS_PER_WRITE), alarm, memories)
        for part in stream_for_model(path, model.card, options)
        for start in range(0, len(part.x), _ROWS_PER_WRITE)
    )
    # In a folder, the header waits for the first labels, which a later recording may bring.
    waiting = []
    for block in blocks:
        waiting.append(block)
        if "truth" in block or not path.is_dir():
            break
    writer = csv.writer(output, lineterminator="\n")
    writer.writerow(header := list(waiting[-1]))
    for block in chain(waiting, blocks):
        blank = [""] * len(block["status"])
        writer.writerows(zip(*(block.get(name, blank) for name in header), strict=True))


def _columns(
    model: Model,
    part: Dataset,
    rows: slice,
    alarm: Alarm | None,
    memories: dict[Hashable, Memories],
) -> dict[str, list[Any]]:
    x, card = part.x[rows], model.card
    recall = None
    if model.card.memory and part.recordings is not None and part.time_s is not None:
        recall = Recall.of_recordings(part.recordings[rows], part.time_s[rows], memories)
    answers = model.diagnose(x, recall)
    columns = {"status": np.array(STATUSES)[answers.status_index].tolist()}
    columns |= _estimates(answers) if card.quantity else _classes(card, x, answers)
    if part.recordings is not None and part.time_s is not None:
        columns["recording"] = as_text(part.recordings[rows])
        columns["time"] = [round(time_s, 6) for time_s in part.time_s[rows].tolist()]
    if part.labels is not None:
        truth = part.labels[rows]
        columns["truth"] = truth.tolist() if card.quantity else as_text(truth)
    gaps = [None] * len(x) if part.reasons is None else part.reasons[rows].tolist()
    reasons = [gap or own or "" for gap, own in zip(gaps, answers.reasons, strict=True)]
    columns["reason"] = as_text(np.array(reasons, object))
    if not card.quantity:
        columns["plausible"] = as_text(
            np.array([names or "" for names in answers.plausible], object)
        )
    if alarm:
        # Label -1, for no answer, takes the last entry.
        alarms = card.quantity.alarm_sides if card.quantity else [card.decision.detect]
        alarming = np.array([*(name in alarms for name in card.labels), None])
        answered = columns["recording"], alarming[answers.label_index], columns["time"]
        own = answers.probabilities[np.arange(len(x)), answers.label_index].tolist()
        own = [1.0] * len(x) if card.quantity else own
        columns["alarm"] = list(map(int, map(alarm.after, *answered, own)))
    for name in VITALS:
        if (values := getattr(answers, name)) is not None:
            columns[name] = ["" if np.isnan(value) else f"{value:.1f}" for value in values.tolist()]
    return columns


def _classes(card: Card, x: Array, answers: Answers) -> dict[str, list[str]]:
    unanswered: Array = np.asarray(~np.isfinite(answers.probabilities).all(1))
    if card.window is not None:
        unanswered |= np.isnan(x).all((1, 2))
    columns = {"label": as_text(np.array([*card.classes, NO_LABEL])[answers.label_index])}
    for name, probabilities in zip(card.classes, answers.probabilities.T, strict=True):
        pairs = zip(probabilities.tolist(), unanswered.tolist(), strict=True)
        columns[f"p_{name}"] = ["" if none else f"{p:.7g}" for p, none in pairs]
    return columns


def _estimates(answers: Answers) -> dict[str, list[str]]:
    """Empty where the gateway would publish null."""
    found = np.where(answers.label_index >= 0, answers.probabilities.T, np.nan).tolist()
    texts = (["" if math.isnan(value) else f"{value:.7g}" for value in column] for column in found)
    return dict(zip(ESTIMATE, texts, strict=True))


def as_text(cells: Array) -> list[str]:
    texts = cells.tolist()
    guarded = {text: as_text_cell(text) for text in set(texts)}
    return [guarded[text] for text in texts]
