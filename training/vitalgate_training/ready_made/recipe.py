"""From a model's examples, through `train`, to a measured file."""

import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
from msgspec.structs import replace
from numpy.random import Generator

from vitalgate_edge.arrays import Array
from vitalgate_edge.model import Model
from vitalgate_edge.model.card import About, Card, EpisodeRule, Input, Window
from vitalgate_export.graph import Graph, Tensor
from vitalgate_export.writing import write_model
from vitalgate_training.api.training import train
from vitalgate_training.datasets.folds import split
from vitalgate_training.features.running import run_graph
from vitalgate_training.ready_made.scores import Test
from vitalgate_training.ready_made.sources import Examples

# Altered windows form no stream to remember, and a richer model would learn the altering.
SETTINGS: dict[str, Any] = {"folds": 3, "boosting": False, "network": False, "memory": False}
_ROWS_PROVEN = 300


class Front(NamedTuple):
    """A first step in the file, which turns the sensor's channels into those that are learnt."""

    channels: tuple[Input, ...]
    build: Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Recipe:
    about: About
    inputs: tuple[Input, ...]
    window: Window
    examples: Callable[[Path, Generator], Examples]
    tests: tuple[Test, ...]
    detect: str | None = None
    episode: EpisodeRule = field(default_factory=EpisodeRule)
    settings: Mapping[str, Any] = field(default_factory=dict)
    min_sensitivity: float | None = None
    front: Front | None = None

    def build(self, recordings: Path, path: Path) -> Card:
        examples = self.examples(recordings, np.random.default_rng(0))
        with tempfile.TemporaryDirectory() as folder:
            whole, part = Path(folder, "whole.onnx"), Path(folder, "part.onnx")
            model, scores = self._fit(examples, whole), {}
            for test in self.tests:
                dataset = test.load(recordings, model.card)
                models = [(model, np.arange(len(dataset.x)))]
                if test.folds:
                    people = np.asarray(dataset.subjects)
                    models = [
                        (self._fit(examples.without(people[rows]), part), rows)
                        for _, rows in split(np.asarray(dataset.labels), people, test.folds, 0)
                    ]
                scores[test.title] = test.score(dataset, models)
            card = replace(model.card, about=replace(self.about, tests=scores))
            x = self._some(examples)
            return write_model(path, onnx.load(whole), card, x, *_answers(model, x))

    def _fit(self, examples: Examples, path: Path) -> Model:
        x, inputs = self._some(examples), self.inputs
        if self.front:
            inputs = self.front.channels
            examples = examples._replace(x=run_graph(self._flat_front, examples.x))
        dataset = examples.as_dataset(inputs, self.window)
        card = train(
            dataset,
            path,
            settings={**SETTINGS, **self.settings},
            detect=self.detect,
            min_sensitivity=self.min_sensitivity,
        )
        graph = onnx.load(path)
        expected = _answers(Model.load(path), dataset.x[:: _step(examples)])
        if self.front:
            graph = _behind(self.front, graph, (len(self.inputs), self.window.samples))
        validation = f"{card.performance['validation']} on its examples, altered ones included"
        card = replace(
            card,
            inputs=self.inputs,
            episode=self.episode,
            profile=None,  # its examples are altered, and so are no measure of drift
            performance=card.performance | {"validation": validation},
        )
        write_model(path, graph, card, x, *expected)
        return Model.load(path)

    def _flat_front(self, x: Tensor) -> Tensor:
        assert self.front
        return self.front.build(x).reshape(0, -1)

    def _some(self, examples: Examples) -> Array:
        return examples.as_dataset(self.inputs, self.window).x[:: _step(examples)]


def _step(examples: Examples) -> int:
    return 1 + len(examples.x) // _ROWS_PROVEN


def _answers(model: Model, x: Array) -> tuple[Array, Array]:
    probabilities, novelty = model.run(x)
    assert novelty is not None
    return probabilities, novelty


def _behind(front: Front, trained: onnx.ModelProto, shape: tuple[int, int]) -> onnx.ModelProto:
    graph = Graph(shape)
    first = graph.to_model({"channels": front.build(graph.x)}, ranks=[3])
    second = onnx.compose.add_prefix(trained, "learnt_", rename_outputs=False)
    return onnx.compose.merge_models(
        first, second, [("channels", "learnt_x")], name="vitalgate", producer_name="vitalgate"
    )
