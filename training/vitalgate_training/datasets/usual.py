"""With `--normal`, every label becomes `usual` or `unusual`."""

from dataclasses import replace

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.errors import UserError
from vitalgate_edge.model.categories import text_key
from vitalgate_training.datasets.classes import UNUSUAL, USUAL, names_health, positive_class
from vitalgate_training.datasets.dataset import Dataset, LabelSpans
from vitalgate_training.readers.names import listed


def with_usual_labels(dataset: Dataset, detect: str | None, scored: bool) -> Dataset:
    """Data to learn from needs no labels, and its only class is usual. `scored` data needs both."""
    if dataset.labels is None:
        return dataset if scored else replace(dataset, labels=np.full(len(dataset.x), USUAL))
    classes = [name for name in np.unique(dataset.labels).tolist() if name]
    usual = classes if len(classes) < 2 and not (scored or detect) else _usual(classes, detect)

    def renamed(labels: Array) -> Array:
        return np.where(labels == "", "", np.where(np.isin(labels, usual), USUAL, UNUSUAL))

    spans = {
        name: LabelSpans.of(own.start_s, own.end_s, renamed(own.labels))
        for name, own in dataset.spans.items()
    }
    return replace(dataset, labels=renamed(dataset.labels), spans=spans)


def _usual(classes: list[str], detect: str | None) -> list[str]:
    others = [name for name in classes if text_key(name) != text_key(detect or UNUSUAL)]
    if others != classes:
        return others
    if detect:
        raise UserError(f"--detect names no class of the data, which has {listed(classes, 30)}")
    if len(classes) == 2 and (positive := positive_class(classes, None)) is not None:
        return [classes[1 - positive]]
    if classes and not any(map(names_health, classes)):
        raise UserError(
            f"cannot tell which of the classes {listed(classes, 30)} are healthy; name them, as "
            f"in --relabel {classes[0]}={USUAL}, or name the ill one with --detect"
        )
    return [*filter(names_health, classes)]
