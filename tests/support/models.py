"""Small model files whose answers can be worked out by hand."""

import msgspec
import numpy as np
import onnx.parser

from vitalgate_edge.model.card import (
    METADATA_KEY,
    Card,
    Decision,
    Input,
    Quantity,
    TestVector,
    Window,
)
from vitalgate_edge.model.runtime import open_session
from vitalgate_export.graph import Graph, concat

RATE_HZ = 16
WINDOW = Window(samples=32, hop=8, rate_hz=RATE_HZ)


def toy_onnx(inputs=("a", "b"), window=None, classes=("ill", "well"), gain=1.0, **card_fields):
    """The first class is as likely as the sigmoid of the inputs' mean; it raises alarms."""
    inputs = tuple(Input(column) if isinstance(column, str) else column for column in inputs)
    decision = Decision((1.0, 1.0), detect=classes[0], max_missing=0.2 if window else 0.5)
    card = Card(inputs=inputs, classes=classes, window=window, decision=decision, method="toy")
    graph = Graph(card.shape)
    score = graph.x.fill_nan(0).reshape(0, -1).reduce("Mean") * gain
    model = graph.to_model({"probabilities": concat([score.op("Sigmoid"), (-score).op("Sigmoid")])})
    x = np.linspace(0, 1, np.prod(card.shape), dtype=np.float32).reshape(1, *card.shape)
    (answer,) = open_session(model.SerializeToString()).run(None, {"x": x})[0]
    vectors = (TestVector(x.ravel().tolist(), answer.tolist()),)
    fields = {"test_vectors": vectors, "holds_training_rows": False, **card_fields}
    text = msgspec.json.encode(msgspec.structs.replace(card, **fields))
    model.metadata_props.add(key=METADATA_KEY, value=text.decode())
    return model


def toy_model(*arguments, **options):
    """The bytes of a model file."""
    return toy_onnx(*arguments, **options).SerializeToString()


def number_model(window=None, name="pulse", gain=1.0, **quantity_fields):
    """Its value is the mean of `a`, give or take 5."""
    card = Card(
        inputs=(Input("a"),),
        classes=(),
        quantity=Quantity(name, **{"unit": "bpm", "spread": 20, "margin": 5} | quantity_fields),
        window=window,
        decision=Decision((), coverage=0.9),
        method="toy",
        test_vectors=(TestVector([3.0] * (window.samples if window else 1), value=3),),
    )
    graph = Graph(card.shape)
    model = graph.to_model({"value": graph.x.reshape(0, -1).reduce("Mean") * gain})
    model.metadata_props.add(key=METADATA_KEY, value=msgspec.json.encode(card).decode())
    return model.SerializeToString()


def remembering_model(memory, window=WINDOW):
    """The first class is as likely as the sigmoid of the sum of this and earlier windows' means."""
    card = Card(
        inputs=(Input("a"),),
        classes=("ill", "well"),
        window=window,
        memory=memory,
        decision=Decision((1.0, 1.0), detect="ill"),
        method="toy",
        test_vectors=(TestVector([0.0] * window.samples, [0.5, 0.5]),),
    )
    zeros = ", ".join("0" * memory.windows)
    model = onnx.parser.parse_model(f"""
        <ir_version: 9, opset_import: ["" : 18]>
        toy (float[n, 1, s] x, float[m, 1] remembered, int64[r, h] earlier)
            => (float[n, 2] probabilities, float[n, 1] summary)
            <float[1, 1] remembered = {{nan}}, int64[1, {memory.windows}] earlier = {{{zeros}}},
             int64[1] one = {{1}}, int64[1] two = {{2}}, float zero = {{0}}> {{
            summary = ReduceMean <keepdims = 0> (x, two)
            table = Concat <axis = 0> (remembered, summary)
            past = Gather (table, earlier)
            absent = IsNaN (past)
            known = Where (absent, zero, past)
            before = ReduceSum <keepdims = 0> (known, one)
            score = Add (summary, before)
            against = Neg (score)
            scores = Concat <axis = 1> (score, against)
            probabilities = Sigmoid (scores)
        }}""")
    model.metadata_props.add(key=METADATA_KEY, value=msgspec.json.encode(card).decode())
    return model.SerializeToString()
