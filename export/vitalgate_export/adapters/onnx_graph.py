"""An ONNX model with one input, or with an input for each column as skl2onnx makes from a frame."""

import copy
import re
from collections.abc import Sequence
from functools import partial

import numpy as np
import onnx
from onnx import helper, version_converter

from vitalgate_edge.arrays import Array
from vitalgate_edge.errors import UserError
from vitalgate_edge.model.audit import audit
from vitalgate_edge.model.card import METADATA_KEY, Input
from vitalgate_edge.model.runtime import open_session, run_in_batches
from vitalgate_export.graph import OPSET, Tensor, dtype_of, entries

_NAMES_A_LABEL = re.compile("label|class|pred", re.IGNORECASE)


class OnnxAdapter:
    name = "ONNX model"
    transparent = False

    def __init__(self, model: onnx.ModelProto) -> None:
        audit(model.SerializeToString())
        if any(entry.key == METADATA_KEY for entry in model.metadata_props):
            raise UserError("this is already a vitalgate model file")
        self._model = copy.deepcopy(model)
        # CatBoost uses no standard operator, and so imports none of those that are added here.
        if not any(each.domain in ("", "ai.onnx") for each in self._model.opset_import):
            self._model.opset_import.append(helper.make_opsetid("", OPSET))
        graph = self._model.graph
        self._entries = entries(graph)
        self.columns = [entry.name for entry in self._entries] if len(self._entries) > 1 else None
        texts = (entry.name for entry in self._entries if dtype_of(entry).kind == "O")
        self.text_columns: Sequence[str] = list(texts) if self.columns else ()
        self.classes = _stated_classes(graph)
        _unzip(graph)
        _allow_unknown_categories(graph)
        numeric = [value.name for value in graph.output if _is_float(value)]
        if not numeric:
            raise UserError("the ONNX model has no output of probabilities or logits")
        self._output = next((name for name in numeric if "prob" in name.lower()), numeric[0])

    def answer(self, x: Array, inputs: Sequence[Input]) -> Array:
        answers = self._run(self._output, x, inputs)
        if self.classes and answers[0].size not in (1, len(self.classes)):
            raise UserError(f"it has {len(self.classes)} classes, and {answers[0].size} scores")
        return answers

    def own_choices(self, x: Array, inputs: Sequence[Input], n_classes: int) -> Array | None:
        """Each row's class by the file's label output, as an index; None where that is unknown."""
        outputs = [value.name for value in self._model.graph.output if not _is_float(value)]
        if not (name := next(filter(_NAMES_A_LABEL.search, outputs), None)):
            return None
        labels, rows = np.unique(self._run(name, x, inputs), return_inverse=True)
        texts = [str(label) for label in labels]
        if rows.size != len(x):
            return None
        if self.classes and set(texts) <= set(self.classes):
            return np.array([self.classes.index(text) for text in texts])[rows.ravel()]
        return rows.ravel() if len(labels) == n_classes else None  # exporters sort their classes

    def _run(self, output: str, x: Array, inputs: Sequence[Input]) -> Array:
        session = open_session(self._model.SerializeToString())
        # An exporter may have fixed the batch at the one row of its example.
        parts = np.split(x, len(x) if session.get_inputs()[0].shape[:1] == [1] else 1)
        feed = partial(self._feed, inputs)
        return np.concatenate([run_in_batches(session, [output], p, feed)[0] for p in parts])

    def _feed(self, inputs: Sequence[Input], x: Array) -> dict[str, Array]:
        feeds = [x]
        if self.columns:
            feeds = [
                _texts(column)[np.nan_to_num(x[:, [i]], nan=-1).astype(int)]
                if dtype_of(entry).kind == "O"
                else x[:, [i]]
                for i, (column, entry) in enumerate(zip(inputs, self._entries, strict=True))
            ]
        return {e.name: v.astype(dtype_of(e)) for e, v in zip(self._entries, feeds, strict=True)}

    def to_graph(self, x: Tensor, inputs: Sequence[Input]) -> Tensor:
        feeds = [x]
        if self.columns:
            feeds = [
                x.graph.constant(_texts(column), object).op(
                    "Gather", x.take([i]).fill_nan(-1).cast(np.int64), axis=0
                )
                if dtype_of(entry).kind == "O"
                else x.take([i])
                for i, (column, entry) in enumerate(zip(inputs, self._entries, strict=True))
            ]
        try:
            model = version_converter.convert_version(self._model, OPSET)
        except (RuntimeError, version_converter.ConvertError) as error:
            raise UserError(f"save the ONNX model at opset {OPSET}: {error}") from error
        return x.graph.inline(model, feeds, self._output)


def _texts(column: Input) -> Array:
    """The categories, and last, where the index -1 finds it, the text for none."""
    return np.array([*(column.categories or ()), ""], object)


def _is_float(value: onnx.ValueInfoProto) -> bool:
    return value.type.HasField("tensor_type") and dtype_of(value).kind == "f"


def _stated_classes(graph: onnx.GraphProto) -> list[str] | None:
    for node in reversed(graph.node):
        for attribute in node.attribute:
            if attribute.name.startswith("classlabels_"):
                return [label.decode() for label in attribute.strings] or [
                    *map(str, attribute.ints)
                ]
    return None


def _allow_unknown_categories(graph: onnx.GraphProto) -> None:
    """One such row would fail its whole batch; it gets the status `unfamiliar` instead."""
    for node in graph.node:
        for attribute in node.attribute:
            if (node.op_type, attribute.name) == ("OneHotEncoder", "zeros"):
                attribute.i = 1


def _unzip(graph: onnx.GraphProto) -> None:
    """skl2onnx ends in a list of dicts by default: give the matrix that it is made from."""
    for node in graph.node:
        for output in graph.output:
            if node.op_type == "ZipMap" and output.name == node.output[0]:
                node.CopyFrom(
                    helper.make_node("Cast", node.input, node.output, to=onnx.TensorProto.FLOAT)
                )
                output.CopyFrom(
                    helper.make_tensor_value_info(output.name, onnx.TensorProto.FLOAT, [None, None])
                )
