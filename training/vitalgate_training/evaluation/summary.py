"""Scores as plain values, for `--json` and for the model card."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.model.card import Decision
from vitalgate_edge.model.decision import Status
from vitalgate_training.datasets.classes import positive_class
from vitalgate_training.datasets.dataset import Dataset
from vitalgate_training.evaluation.measures import Estimate, Metrics, bootstrap, confusion_matrix
from vitalgate_training.evaluation.outcomes import Outcomes

HEADLINE = ("accuracy", "balanced_accuracy", "auroc", "log_loss")
_IN_CARD = (*HEADLINE, "sensitivity", "specificity", "coverage", "uncertain")
_OF_RECORDINGS = ("auroc", "accuracy", "balanced_accuracy", "sensitivity", "specificity", "f1")
_DECIMALS = 6


def plain(value: Any, decimals: int = _DECIMALS) -> Any:
    """What strict JSON can hold: no numpy types, and null for a measure that is undefined."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: plain(item, decimals) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item, decimals) for item in value]
    if isinstance(value, float):
        return round(value, decimals) if math.isfinite(value) else None
    return value


def with_intervals(estimates: Mapping[str, Estimate]) -> dict[str, Any]:
    return {
        **{name: estimate.value for name, estimate in estimates.items()},
        "intervals": {name: estimate.interval for name, estimate in estimates.items()},
    }


def card_performance(
    outcomes: Outcomes, classes: Sequence[str], detect: str | None, validation: str, seed: int
) -> Any:
    """The few scores that travel in a model file."""
    positive = positive_class(classes, detect)
    estimates = bootstrap(outcomes, positive, seed)
    performance = {
        "validation": validation,
        "rows": len(outcomes.truth),
        "groups": len(np.unique(outcomes.groups)),
        "positive_class": None if positive is None else classes[positive],
        **with_intervals({name: estimates[name] for name in _IN_CARD}),
    }
    return plain(performance, decimals=4)


def by_class(outcomes: Outcomes, classes: Sequence[str]) -> dict[str, Any]:
    measured = Metrics(outcomes, None).by_class

    def of_class(label: int) -> dict[str, Any]:
        rows = outcomes.truth == label
        return {
            "rows": rows.sum(),
            **{name: values[label] for name, values in measured.items()},
            "coverage": _share(outcomes.plausible[rows, label]),
            "unfamiliar": _share(outcomes.has_status(Status.UNFAMILIAR)[rows]),
        }

    return {
        "confusion_matrix": confusion_matrix(outcomes),
        "per_class": {name: of_class(label) for label, name in enumerate(classes)},
    }


def by_recording(
    dataset: Dataset, outcomes: Outcomes, positive: int | None, seed: int
) -> dict[str, Any] | None:
    """The scores of one answer for each recording, or a table's subject, if each has one label."""
    unit, names = (
        ("recording", dataset.recordings) if dataset.window else ("subject", dataset.subjects)
    )
    if names is None or (names == "").any():
        return None
    _, firsts, members, sizes = np.unique(names, True, True, True)
    truth = outcomes.truth[firsts]
    if len(firsts) in (1, len(names)) or (truth[members] != outcomes.truth).any():
        return None
    each = np.eye(outcomes.probabilities.shape[1], dtype=bool)
    probabilities, votes = (
        np.column_stack([np.bincount(members, column) for column in values.T])
        for values in (outcomes.probabilities / sizes[members, None], each[outcomes.labels])
    )
    labels = (votes + probabilities / 2).argmax(1)  # the probabilities only break ties
    statuses = np.zeros_like(truth)
    wholes = Outcomes(truth, outcomes.groups[firsts], probabilities, labels, each[labels], statuses)
    estimates = bootstrap(wholes, positive, seed)
    return {
        "unit": unit,
        "count": len(truth),
        **with_intervals({name: estimates[name] for name in _OF_RECORDINGS}),
        "confusion_matrix": confusion_matrix(wholes),
    }


def _share(flags: Array) -> float:
    return float(flags.mean()) if len(flags) else math.nan


def majority_baseline(outcomes: Outcomes, classes: Sequence[str], positive: int | None) -> Any:
    """The scores of always answering with the commonest class, and with the class shares."""
    n_rows = len(outcomes.truth)
    shares = np.bincount(outcomes.truth, minlength=len(classes)) / n_rows
    constant = Outcomes.decided(
        outcomes.truth, outcomes.groups, np.tile(shares, (n_rows, 1)), Decision((1,) * len(classes))
    )
    measured = Metrics(constant, positive).overall(np.ones((1, n_rows)))
    of_statuses = ("coverage", "uncertain", "unfamiliar", "poor_signal", "accuracy_when_ok")
    return {
        "label": classes[int(shares.argmax())],
        **{name: value[0] for name, value in measured.items() if name not in of_statuses},
    }
