"""Build an ONNX graph by writing arithmetic: `(x - mean) @ weights` adds the nodes."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike
from onnx import helper, numpy_helper

from vitalgate_edge.arrays import Array

# onnx's own defaults are newer than onnxruntime loads.
OPSET = 21
IR_VERSION = 10
ML_DOMAIN = "ai.onnx.ml"
ML_OPSET = 5
# The last with the older tree operators, which skl2onnx writes.
OLD_ML_OPSET = 3
# About what running one more node costs, in multiplications.
_PRODUCTS_PER_NODE = 256


def _element_type(dtype: DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def dtype_of(value: onnx.ValueInfoProto) -> np.dtype[Any]:
    return helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)


def entries(graph: onnx.GraphProto) -> list[onnx.ValueInfoProto]:
    """The inputs that must be fed; old exporters list their weights as inputs too."""
    weights = {tensor.name for tensor in graph.initializer}
    return [value for value in graph.input if value.name not in weights]


class Graph:
    """A graph under construction, with one float32 input `x` of shape [batch, *shape].

    A node or a constant that is asked for twice is added once. So the parts of a model share
    their common work, such as finding beats, without knowing of each other.
    """

    def __init__(self, shape: Sequence[int]) -> None:
        self.shape = tuple(shape)
        self.x = Tensor(self, "x", np.dtype(np.float32))
        self.holds_training_rows: bool | None = False
        """A converter sets this when it stores patients' rows, such as support vectors.
        None where a part was converted by others, and may hold anything."""
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._added: dict[Hashable, list[Tensor]] = {}
        self._optional_inputs: dict[str, tuple[onnx.ValueInfoProto, Mapping[str, Tensor]]] = {}
        self._names = (f"t{number}" for number in itertools.count())

    def constant(self, value: ArrayLike, dtype: DTypeLike) -> Tensor:
        array = np.asarray(value, dtype)
        proto = numpy_helper.from_array(array)
        if (key := proto.SerializeToString()) not in self._added:
            proto.name = next(self._names)
            self._constants.append(proto)
            self._added[key] = [Tensor(self, proto.name, array.dtype)]
        return self._added[key][0]

    def optional_input(
        self, name: str, default: Array, sources: Mapping[str, Tensor] = {}
    ) -> Tensor:
        """An input with any number of rows, which is `default` unless it is fed.

        `sources` are outputs that a caller feeds it from. A model has them if it has the input.
        """
        if name not in self._optional_inputs:
            shape = [f"{name}_rows", *default.shape[1:]]
            described = helper.make_tensor_value_info(name, _element_type(default.dtype), shape)
            self._optional_inputs[name] = described, sources
            self._constants.append(numpy_helper.from_array(default, name))
        return Tensor(self, name, default.dtype)

    def ints(self, value: ArrayLike) -> Tensor:
        """A constant of indices, axes or sizes."""
        return self.constant(value, np.int64)

    def node(
        self,
        op_type: str,
        inputs: Sequence[Tensor],
        dtypes: Sequence[DTypeLike],
        **attributes: Any,
    ) -> list[Tensor]:
        """Add a node with an output for each of `dtypes`."""
        node = helper.make_node(op_type, [tensor.name for tensor in inputs], [], **attributes)
        if (key := (node.SerializeToString(), len(dtypes))) not in self._added:
            self._added[key] = [Tensor(self, next(self._names), np.dtype(each)) for each in dtypes]
            node.output.extend(tensor.name for tensor in self._added[key])
            self._nodes.append(node)
        return self._added[key]

    def inline(self, model: onnx.ModelProto, x: Tensor | Sequence[Tensor], output: str) -> Tensor:
        """Feed the inputs of a graph that another exporter made, and return its `output`."""
        self.holds_training_rows = self.holds_training_rows or None
        graph = onnx.compose.add_prefix_graph(model.graph, prefix := f"{next(self._names)}_")
        (end,) = (value for value in graph.output if value.name == prefix + output)
        for entry, fed in zip(entries(graph), [x] if isinstance(x, Tensor) else x, strict=True):
            self._nodes.append(
                helper.make_node("Identity", [fed.cast(dtype_of(entry)).name], [entry.name])
            )
        for node in graph.node:
            # torch records stack traces here, with local paths.
            node.ClearField("metadata_props")
            node.ClearField("doc_string")
            self._nodes.append(node)
        self._constants.extend(graph.initializer)
        return Tensor(self, end.name, dtype_of(end))

    def to_model(self, outputs: Mapping[str, Tensor], ranks: Sequence[int] = ()) -> onnx.ModelProto:
        """The nodes that `outputs` need. An output is a matrix unless `ranks` says otherwise."""
        needed = self._needed_for(outputs)[1]
        optional = [each for name, each in self._optional_inputs.items() if name in needed]
        for _, sources in optional:
            outputs = {**outputs, **sources}
        nodes, needed = self._needed_for(outputs)
        all_ranks = itertools.chain(ranks, itertools.repeat(2))
        describe = helper.make_tensor_value_info
        graph = helper.make_graph(
            nodes,
            "vitalgate",
            [
                describe("x", _element_type(np.float32), ["batch", *self.shape]),
                *(described for described, _ in optional),
            ],
            [
                describe(name, _element_type(tensor.dtype), ["batch", *[None] * (rank - 1)])
                for (name, tensor), rank in zip(outputs.items(), all_ranks, strict=False)
            ],
            [constant for constant in self._constants if constant.name in needed],
        )
        ml_opset = ML_OPSET if any(n.op_type == "TreeEnsemble" for n in nodes) else OLD_ML_OPSET
        opsets = [helper.make_opsetid("", OPSET), helper.make_opsetid(ML_DOMAIN, ml_opset)]
        return helper.make_model(
            graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name="vitalgate"
        )

    def _needed_for(self, outputs: Mapping[str, Tensor]) -> tuple[list[onnx.NodeProto], set[str]]:
        """The nodes, in order, and the names of all that they read."""
        ends = [helper.make_node("Identity", [t.name], [name]) for name, t in outputs.items()]
        needed, nodes = set(outputs), []
        for node in reversed([*self._nodes, *ends]):
            if needed.intersection(node.output):
                needed.update(node.input)
                nodes.append(node)
        return nodes[::-1], needed


@dataclass(frozen=True, eq=False)
class _Linear:
    """How a tensor came from `source`: times `weights` (a matrix, or a diagonal), plus `bias`."""

    source: Tensor
    weights: Array
    bias: Array


@dataclass(frozen=True, eq=False)
class Tensor:
    """A value in a graph. Plain numbers and arrays beside it become constants of its dtype."""

    graph: Graph
    name: str
    dtype: np.dtype[Any]
    origin: _Linear | None = None
    """Set on the result of a linear step, so that the next one can fold it in."""
    picked_from: tuple[Tensor, Array] | None = None
    """Likewise on the result of `take`: the source, and the columns."""

    __array_ufunc__ = None  # so that `array * tensor` comes to us

    def op(
        self, op_type: str, *others: Operand, dtype: DTypeLike | None = None, **attributes: Any
    ) -> Tensor:
        """Apply any ONNX operator with one output, this tensor being its first input."""
        inputs = [self, *map(self.like, others)]
        result_dtype = self.dtype if dtype is None else dtype
        return self.graph.node(op_type, inputs, [result_dtype], **attributes)[0]

    def like(self, value: Operand) -> Tensor:
        return value if isinstance(value, Tensor) else self.graph.constant(value, self.dtype)

    def cast(self, dtype: DTypeLike) -> Tensor:
        if self.dtype == np.dtype(dtype):
            return self
        return self.op("Cast", dtype=dtype, to=_element_type(dtype))

    def take(self, indices: ArrayLike, axis: int = 1) -> Tensor:
        source, picks = self, np.asarray(indices, int)
        if axis == -1:  # Gather would copy one value at a time, and take ten times as long
            return self.op("ArrayFeatureExtractor", self.graph.ints(picks), domain=ML_DOMAIN)
        if axis != 1 or picks.ndim != 1:
            return self.op("Gather", self.graph.ints(picks), axis=axis)
        if self.picked_from:
            source, picks = self.picked_from[0], self.picked_from[1][picks]
        taken = source.op("Gather", self.graph.ints(picks), axis=1)
        return replace(taken, picked_from=(source, picks))

    def spread(self, present: Array) -> Tensor:
        """A wider matrix, with these columns where the mask is true and zeros between them."""
        padded = self.op("Pad", self.graph.ints([0, 1, 0, 0]))
        return padded.take(np.cumsum(present) * present, axis=-1)

    def slice(self, start: int, stop: int | None, axis: int = -1) -> Tensor:
        end = np.iinfo(np.int32).max if stop is None else stop
        return self.op("Slice", *(self.graph.ints([value]) for value in (start, end, axis)))

    def reshape(self, *shape: int) -> Tensor:
        """As in ONNX, 0 keeps an axis's size and -1 takes what is left."""
        return self.op("Reshape", self.graph.ints(shape))

    def reduce(self, how: str, axis: int = -1, keepdims: bool = True) -> Tensor:
        """`how` is Sum, Mean, Max, Min, SumSquare, L1, L2 or another of ONNX's reductions."""
        return self.op(f"Reduce{how}", self.graph.ints([axis]), keepdims=int(keepdims))

    def where(self, condition: Tensor, otherwise: Operand) -> Tensor:
        """This tensor where `condition` holds, else `otherwise`."""
        return condition.op("Where", self, self.like(otherwise), dtype=self.dtype)

    def fill_nan(self, value: Operand) -> Tensor:
        return self.like(value).where(self.op("IsNaN", dtype=bool), self)

    def standardize(self, center: Array, scale: Array) -> Tensor:
        """`(self - center) / scale` in float64, with an entry of each for every column."""
        x = self.cast(np.float64)
        if x.origin and x.origin.weights.ndim == 2:
            return x.origin.source.linear(
                x.origin.weights / scale, (x.origin.bias - center) / scale
            )
        return replace((x - center) / scale, origin=_Linear(x, 1 / scale, -center / scale))

    def linear(self, weights: ArrayLike, bias: ArrayLike = 0.0) -> Tensor:
        """`self @ weights + bias` in float64, as one node with any linear steps just before it."""
        x, matrix = self.cast(np.float64), np.asarray(weights, float)
        offset = np.full(matrix.shape[1], bias, float)
        if before := x.origin:
            if before.weights.ndim == 1:
                joined = before.weights[:, None] * matrix
                return before.source.linear(joined, before.bias @ matrix + offset)
            # Two steps through a narrow middle are cheaper apart.
            apart = before.weights.size + matrix.size + _PRODUCTS_PER_NODE
            if len(before.weights) * matrix.shape[1] <= apart:
                return before.source.linear(before.weights @ matrix, before.bias @ matrix + offset)
        return replace(x.op("Gemm", matrix, offset), origin=_Linear(x, matrix, offset))

    def __add__(self, other: Operand) -> Tensor:
        return self.op("Add", other)

    def __sub__(self, other: Operand) -> Tensor:
        return self.op("Sub", other)

    def __rsub__(self, other: ArrayLike) -> Tensor:
        return self.like(other) - self

    def __mul__(self, other: Operand) -> Tensor:
        return self.op("Mul", other)

    def __truediv__(self, other: Operand) -> Tensor:
        return self.op("Div", other)

    def __rtruediv__(self, other: ArrayLike) -> Tensor:
        return self.like(other) / self

    def __matmul__(self, other: Operand) -> Tensor:
        return self.op("MatMul", other)

    def __neg__(self) -> Tensor:
        return self.op("Neg")

    def __lt__(self, other: Operand) -> Tensor:
        return self.op("Less", other, dtype=bool)

    def __gt__(self, other: Operand) -> Tensor:
        return self.op("Greater", other, dtype=bool)

    __radd__ = __add__
    __rmul__ = __mul__


Operand = Tensor | ArrayLike


def concat(tensors: Sequence[Tensor], axis: int = 1) -> Tensor:
    return tensors[0].op("Concat", *tensors[1:], axis=axis) if len(tensors) > 1 else tensors[0]
