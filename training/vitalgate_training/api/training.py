"""`train`: from labelled data to one verified model file."""

import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from threadpoolctl import threadpool_limits

from vitalgate_edge.errors import UserError
from vitalgate_edge.model.card import Card
from vitalgate_export.writing import check_writable, write_model
from vitalgate_training.console import tell
from vitalgate_training.datasets.classes import UNUSUAL
from vitalgate_training.datasets.dataset import Dataset
from vitalgate_training.datasets.fingerprint import fingerprint
from vitalgate_training.datasets.folds import split
from vitalgate_training.datasets.given import Data, paths_of
from vitalgate_training.datasets.subsets import with_rows
from vitalgate_training.evaluation.numbers import number_performance
from vitalgate_training.evaluation.outcomes import Outcomes
from vitalgate_training.evaluation.provenance import flag_for
from vitalgate_training.evaluation.stability import chosen_features
from vitalgate_training.evaluation.summary import card_performance, plain
from vitalgate_training.evaluation.verdicts import limit_missed
from vitalgate_training.evaluation.verifying import verified
from vitalgate_training.features.encoding import encode
from vitalgate_training.fitting.held_out import HeldOut
from vitalgate_training.fitting.memory import recall_of
from vitalgate_training.fitting.pipeline import FitSpec, FittedPipeline, fit_pipeline
from vitalgate_training.fitting.preparing import (
    make_specs,
    methods_for,
    read_options,
    training_data,
)
from vitalgate_training.methods import DEFAULT_METHOD

_RULE_FOLDS = 5


def train(
    data: Data,
    output: str | os.PathLike[str],
    *,
    method: str = DEFAULT_METHOD,
    settings: Mapping[str, Any] | None = None,
    seed: int = 0,
    jobs: int | None = None,
    **keywords: Any,
) -> Card:
    """Fit a method, prove the exported graph on the training rows, write it, and return its card.

    The arguments are those of `vitalgate train`; `keywords` are fields of `DataOptions` and `Aims`.
    """
    options, aims = read_options(keywords)
    check_writable(Path(output), sources=[*paths_of(data), options.labels])
    methods, dataset = methods_for(options, [method], aims), training_data(data, options)
    if options.normal and (is_ill := np.asarray(dataset.labels) == UNUSUAL).any():
        tell(f"left out {is_ill.sum():,} of {len(is_ill):,} rows, whose labels are not healthy")
        dataset = with_rows(dataset, ~is_ill)
    (spec,) = make_specs(methods, dataset, settings or {}, aims, seed)
    features = encode(dataset)
    fitted = fit_pipeline(dataset, features, spec, jobs)
    sample = with_rows(dataset, rows := fitted.held_out.rows)
    performance = {} if options.normal else _performance(fitted, spec, sample)
    if performance and len(sample.x) < len(dataset.x):
        performance["validation"] += f", on a sample of {len(sample.x):,} rows"
        performance |= {"rows": len(dataset.x), "groups": len(np.unique(dataset.groups))}
    graph, holds_training_rows = fitted.to_onnx(dataset)
    x = np.ascontiguousarray(dataset.x[:, fitted.kept_inputs], np.float32)
    card = msgspec.structs.replace(
        fitted.card,
        holds_training_rows=holds_training_rows,
        fingerprint=fingerprint(x),
        performance=performance,
    )
    x = x[rows]
    with threadpool_limits(1):  # on a busy machine, boosting's threads mostly wait for each other
        answers = fitted.probabilities(features[rows], x, recall_of(sample))
    return write_model(
        Path(output),
        graph,
        card,
        x,
        answers,
        fitted.familiarity.novelty(x),
        recall_of(sample),
        partial(verified, sample),
        sample.people,
    )


def _performance(fitted: FittedPipeline, spec: FitSpec, dataset: Dataset) -> Any:
    """Scores of the held-out answers, each calibrated and decided without its own group."""
    held_out, classes = fitted.held_out, list(fitted.card.classes)
    validation = f"cross-validated by {dataset.grouped_by}"
    if quantity := fitted.card.quantity:
        values, coverage = held_out.probabilities, spec.aims.coverage
        return number_performance(dataset, values, quantity, coverage, validation)
    if held_out.tested(len(classes)).sum() < 2:
        lack = f"two classes must each occur in more than one {dataset.grouped_by}"
        for aim in ("min_sensitivity", "max_false_alarms"):
            if getattr(spec.aims, aim) is not None:
                raise UserError(f"{flag_for(aim)} cannot be measured: {lack}; add data, or omit it")
        tell(f"the model is untested, and its card has no scores: {lack}")
        return {}
    raw, y, groups = held_out.probabilities, held_out.y, held_out.groups
    folds, parts = split(y, groups, _RULE_FOLDS, spec.seed), []
    for others, rows in folds:
        rest = HeldOut(raw[others], y[others], groups[others], spec.seed)
        calibration, rule = rest.calibrate(classes, spec.aims)
        parts.append(Outcomes.decided(y[rows], groups[rows], calibration.apply(raw[rows]), rule))
    outcomes = Outcomes.pooled(parts, [rows for _, rows in folds])
    scores = card_performance(outcomes, classes, spec.aims.detect, validation, spec.seed)
    if alarms := fitted.alarm_scores:
        _check_limit(alarms, spec.aims.max_false_alarms)
        scores["alarms"] = plain(alarms, decimals=4)
    if hasattr(selector := fitted.classifier, "feature_ranking_"):
        chosen = chosen_features(dataset, [selector.support_], [selector.feature_ranking_])
        scores["chosen_features"] = [feature["name"] for feature in chosen]
    return scores


def _check_limit(alarms: dict[str, Any], limit: float | None) -> None:
    if limit is None:
        return
    if not alarms["found"]:
        raise UserError(f"no rule finds any episode with {limit:g} false alarms a day; allow more")
    if miss := limit_missed(alarms, limit):
        tell(miss)
    # Even with no false alarm in these hours, the true count may be three (95% bound).
    if limit < (least := 3 * 24 / alarms["hours"]):
        tell(
            f"{alarms['hours']:,.1f} hours cannot confirm fewer than {least:.2g} false alarms a "
            f"day, so the limit of {limit:g} may not hold for new wearers"
        )
