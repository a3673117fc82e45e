"""Fit all that a model file holds: encoding, method, calibration, decision rule and familiarity."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import msgspec
import numpy as np
import onnx
from msgspec import UNSET, UnsetType
from sklearn.base import clone

from vitalgate_edge.arrays import Array
from vitalgate_edge.errors import UserError
from vitalgate_edge.model.card import MAX_LOST, Card, Decision, Quantity
from vitalgate_edge.model.decision import Answers, decide, poor_signals
from vitalgate_edge.model.memory import Recall
from vitalgate_export.converters import convert
from vitalgate_export.graph import Graph, Tensor
from vitalgate_training.datasets.classes import UNUSUAL, USUAL
from vitalgate_training.datasets.dataset import Dataset
from vitalgate_training.datasets.folds import fold_answers, is_number, pooled, split, strata
from vitalgate_training.datasets.subsets import varying_inputs, with_inputs, with_rows
from vitalgate_training.features.beats.vitals import vital_outputs
from vitalgate_training.features.encoding import TableEncoding, signal_features
from vitalgate_training.features.moments import moments
from vitalgate_training.fitting.alarms import learn_alarms
from vitalgate_training.fitting.decision_rule import Aims, max_missing
from vitalgate_training.fitting.ensemble import Ensemble, fit_ensemble
from vitalgate_training.fitting.estimates import described, validated
from vitalgate_training.fitting.familiarity import Familiarity
from vitalgate_training.fitting.held_out import HeldOut
from vitalgate_training.fitting.loss import LossPenalty, LossySample, with_loss_limits
from vitalgate_training.fitting.memory import fit_memory
from vitalgate_training.fitting.memory.model import MemoryModel
from vitalgate_training.fitting.normal import Departures, fit_detector
from vitalgate_training.fitting.orientation import needless_directions
from vitalgate_training.methods import NORMAL, SELF_VALIDATING, settings_of
from vitalgate_training.methods.auto.windows import AutoWindowClassifier
from vitalgate_training.methods.calibration import Calibration
from vitalgate_training.methods.parallel import run_all

INNER_FOLDS = 3


@dataclass(frozen=True)
class FitSpec:
    """A method, and what the user asks of it."""

    method: str
    classifier: Any
    """Unfitted, with its settings."""
    aims: Aims
    seed: int


@dataclass(frozen=True)
class FittedPipeline:
    """Gives a model file's answers in Python. It takes all inputs, and the file only those kept."""

    card: Card
    classifier: Any
    calibration: Calibration | None
    """None for a number."""
    familiarity: Familiarity
    kept_inputs: Array
    hidden: Array
    """A mask of the features for which the method gets zeros."""
    held_out: HeldOut
    ensemble: Ensemble | None = None
    memory_model: MemoryModel | None = None
    loss_penalty: LossPenalty | None = None
    alarm_scores: dict[str, Any] | None = None
    """On the held-out answers, where the data is a stream."""

    def probabilities(
        self, features: Array, x: Array | None = None, recall: Recall | None = None
    ) -> Array:
        """For a number, a column of values.

        Without `x`, only the features count. Without `recall`, nothing is remembered.
        """
        features = np.where(self.hidden, 0, features) if self.hidden.any() else features
        if self.calibration is None:
            return np.asarray(self.classifier.predict(features)[:, None])
        raw = np.asarray(self.classifier.predict_proba(features))
        if self.ensemble and x is not None:
            raw = self.ensemble.apply(raw, features, x)
        if self.memory_model and recall and x is not None:
            is_usable, is_familiar = ~poor_signals(self.card, x), self.familiarity.novelty(x) <= 1
            raw = self.memory_model.apply(raw, features, recall, is_usable, is_familiar)
        elif self.memory_model:
            raw = self.memory_model.of_first_windows(raw)
        calibrated = self.calibration.apply(raw)
        return (
            self.loss_penalty.apply(calibrated, x)
            if self.loss_penalty and x is not None
            else calibrated
        )

    def diagnose(self, x: Array, features: Array, recall: Recall | None = None) -> Answers:
        x = x[:, self.kept_inputs]
        departures = self.familiarity.departures(x)
        novelty = np.abs(departures).max(1)
        return decide(self.card, x, self.probabilities(features, x, recall), novelty, departures)

    def to_onnx(self, dataset: Dataset) -> tuple[onnx.ModelProto, bool | None]:
        """The graph, and whether it holds training rows."""
        graph = Graph(self.card.shape)
        features = self._features(graph.x, dataset)
        raw, outputs = convert(self.classifier, features), self.familiarity.outputs(graph.x)
        if self.ensemble:
            raw = self.ensemble.to_graph(raw, features, graph.x)
        if self.memory_model:
            raw, outputs["summary"] = self.memory_model.to_graph(
                raw, features, len(self.hidden), outputs["novelty"]
            )
        probabilities = (self.calibration.to_graph(raw) if self.calibration else raw).cast(
            np.float32
        )
        if self.loss_penalty:
            probabilities = self.loss_penalty.to_graph(
                probabilities, moments(graph.x, graph.shape[1])
            )
        outputs = {self.card.output: probabilities, **outputs}
        if self.card.window:
            outputs |= vital_outputs(graph.x, self.card.window, self.card.inputs)
        model = graph.to_model(outputs, ranks=[1 if name == "novelty" else 2 for name in outputs])
        return model, graph.holds_training_rows

    def _features(self, x: Tensor, dataset: Dataset) -> Tensor:
        if dataset.window:
            support = getattr(self.classifier, "support_", None)
            features = signal_features(dataset).to_graph(x, support)
            return (features * ~self.hidden if self.hidden.any() else features).cast(np.float64)
        features = TableEncoding(self.card.inputs).to_graph(x).cast(np.float64)
        if len(self.kept_inputs) == len(dataset.inputs):
            return features
        # The method gets zeros in place of the columns that it does not read.
        return features.spread(np.isin(TableEncoding(dataset.inputs).sources, self.kept_inputs))


def fit_pipeline(
    dataset: Dataset, features: Array, spec: FitSpec, jobs: int | None = 1
) -> FittedPipeline:
    """Fit to all of `dataset`, whose encoded rows are `features`."""
    assert dataset.labels is not None
    if spec.method == NORMAL:
        is_usual = dataset.labels == USUAL
        return _fit_normal(with_rows(dataset, is_usual), features[is_usual], spec)
    classes, y = np.unique(dataset.labels, return_inverse=True)
    if dataset.quantity:
        classes, y = classes[:0], dataset.values
    hidden = needless_directions(dataset, features, strata(y))
    either_way = bool(hidden.any())
    lossy = LossySample.draw(dataset, spec.seed) if dataset.window else None
    learnt = np.where(hidden, 0, lossy.among(features)) if lossy else features
    classifier, held_out = _fit_with_held_out(learnt, y, dataset.groups, spec, jobs)
    ensemble = memory_model = None
    if lossy and isinstance(classifier, AutoWindowClassifier):
        rows = held_out.without_fold_shares(classifier)
        ensemble, rows = fit_ensemble(dataset, learnt, lossy, classifier, either_way, rows, jobs)
        if classifier.memory:
            is_ill, preprocessing = classes == spec.aims.detect, classifier.preprocessing_
            memory_model, rows = fit_memory(dataset, learnt, preprocessing, rows, is_ill)
        if ensemble or memory_model:
            held_out = rows
    quantity: Quantity | UnsetType = UNSET
    if dataset.quantity:
        calibration, rule = None, Decision((), coverage=spec.aims.coverage)
        values = held_out.probabilities[:, 0]
        quantity = validated(dataset.quantity, held_out.y, values, held_out.groups, spec.aims)
        quantity = described(quantity, y, spec.aims)
    else:
        calibration, rule = held_out.calibrate(classes.tolist(), spec.aims)
    kept_inputs = _inputs_read(dataset, classifier)
    kept = with_inputs(dataset, kept_inputs)
    familiarity = Familiarity(kept.window, kept.inputs, either_way)
    familiarity.fit(kept.x, strata(y), kept.groups)
    card = Card(
        inputs=kept.inputs,
        classes=tuple(classes.tolist()),
        quantity=quantity,
        window=dataset.window and with_loss_limits(dataset.window, dataset.x),
        memory=memory_model.memory if memory_model else None,
        decision=msgspec.structs.replace(rule, max_missing=max_missing(kept.x)),
        checks=familiarity.checks_,
        method=spec.method,
        settings={**settings_of(spec.classifier), "seed": spec.seed},
    )
    fitted = FittedPipeline(
        card,
        classifier,
        calibration,
        familiarity,
        kept_inputs,
        hidden,
        held_out,
        ensemble,
        memory_model,
    )
    if calibration and held_out.tested(len(classes)).sum() >= 2:
        answers = calibration.apply(held_out.probabilities)
        # Memory counts windows, so it holds for the hop that it was learnt at.
        strides = (1,) if memory_model else dataset.strides
        stream = replace(dataset, window=card.window, strides=strides)
        card, scores = learn_alarms(card, stream, answers, spec.aims, spec.seed)
        fitted = replace(fitted, card=card, alarm_scores=scores)
    return _with_loss_penalty(fitted, dataset.x, features, lossy) if lossy else fitted


def _fit_normal(dataset: Dataset, features: Array, spec: FitSpec) -> FittedPipeline:
    detector = fit_detector(dataset, features, spec.classifier, spec.seed)
    departures = Departures(dataset.window, dataset.inputs).of(dataset, detector.autoencoder_)
    card = Card(
        inputs=dataset.inputs,
        classes=(UNUSUAL, USUAL),
        window=dataset.window and with_loss_limits(dataset.window, dataset.x),
        decision=Decision((1, 1), detect=UNUSUAL, max_missing=max_missing(dataset.x)),
        checks=departures.checks_,
        method=spec.method,
        settings={**settings_of(spec.classifier), "seed": spec.seed},
    )
    kept, hidden = np.arange(len(dataset.inputs)), np.zeros(features.shape[1], bool)
    held_out = HeldOut(detector.held_out_[:, :1], np.ones(len(features), int), dataset.groups, 0)
    as_it_is = Calibration(1, np.zeros(2), floor=0)
    return FittedPipeline(card, detector, as_it_is, departures, kept, hidden, held_out)


def _with_loss_penalty(
    fitted: FittedPipeline, x: Array, features: Array, lossy: LossySample
) -> FittedPipeline:
    card = fitted.card
    assert card.window is not None
    # Where the real windows are short or sparse, what is missing is no sign of a poor link.
    if card.decision.detect is None or card.window.shortest or card.window.max_lost > MAX_LOST:
        return fitted
    whole = fitted.probabilities(features[lossy.rows], x[lossy.rows])
    holed = fitted.probabilities(lossy.features, lossy.x)
    return replace(fitted, loss_penalty=LossPenalty.fit(whole, holed, lossy.lost, card))


def _fit_with_held_out(
    features: Array, y: Array, groups: Array, spec: FitSpec, jobs: int | None
) -> tuple[Any, HeldOut]:
    folds = split(strata(y), groups, INNER_FOLDS, spec.seed)
    fit = partial(_fit, spec)
    final = partial(fit, features, y, groups, jobs)
    inner = [partial(fold_answers, fit, features, y, groups, fold) for fold in folds]
    alongside = [] if spec.method in SELF_VALIDATING else inner
    classifier, *answers = run_all([final, *alongside], "fitting", jobs)
    if is_number(y):
        probabilities = classifier.out_of_fold_[:, None]
    elif (probabilities := getattr(classifier, "out_of_fold_proba_", None)) is None:
        answers = answers or run_all(inner, "calibrating", jobs)
        probabilities = pooled(answers, (test for _, test in folds))
    rows = getattr(classifier, "validated_rows_", slice(None))
    return classifier, HeldOut(probabilities, y[rows], groups[rows], spec.seed, rows)


def _fit(spec: FitSpec, features: Array, y: Array, groups: Array, jobs: int | None = 1) -> Any:
    classifier = clone(spec.classifier)
    if "n_jobs" in classifier.get_params():
        classifier.set_params(n_jobs=jobs)
    try:
        return classifier.fit(features, y, groups=groups)
    except UserError:
        raise
    except ValueError as error:  # how scikit-learn estimators refuse a setting or their data
        raise UserError(f"{spec.method} cannot be fitted: {error}") from error


def _inputs_read(dataset: Dataset, classifier: Any) -> Array:
    """A window's features mix its channels, so only a table loses inputs to a selector."""
    if dataset.window:
        return np.arange(len(dataset.inputs))
    sources = TableEncoding(dataset.inputs).sources
    read = np.unique(sources[getattr(classifier, "support_", slice(None))])
    useful = np.intersect1d(read, varying_inputs(dataset))
    return useful if len(useful) else read
