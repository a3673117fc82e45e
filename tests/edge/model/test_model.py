"""A model file is untrusted input."""

import contextlib
import json

import msgspec
import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.models import WINDOW, toy_model, toy_onnx
from vitalgate_edge.cli.main import main
from vitalgate_edge.errors import UserError
from vitalgate_edge.model import Model
from vitalgate_edge.model.card import Card, Decision, Input, TestVector, read_card
from vitalgate_edge.model.decision import STATUSES, decide


def external_data(model):
    tensor = model.graph.initializer[0]
    tensor.data_location = onnx.TensorProto.EXTERNAL
    tensor.external_data.add(key="location", value="weights.bin")


def custom_operator_in_a_branch(model):
    inner = onnx.helper.make_node("Gelu", ["x"], ["y"], domain="com.microsoft")
    branch = onnx.helper.make_graph([inner], "branch", [], [])
    model.graph.node.append(onnx.helper.make_node("If", ["x"], ["z"], then_branch=branch))


def endless_loop(model):
    model.graph.node.append(onnx.helper.make_node("Loop", ["", ""], ["z"]))


def no_card(model):
    del model.metadata_props[:]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (external_data, "external data"),
        (custom_operator_in_a_branch, "custom operators"),
        (endless_loop, "Loop"),
        (no_card, "no vitalgate card"),
    ],
)
def test_an_unsafe_graph_is_refused(spoil, cause):
    model = toy_onnx()
    spoil(model)
    with pytest.raises(UserError, match=cause):
        Model(model.SerializeToString())


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"test_vectors": (TestVector([0, 0], [0.6, 0.4]),)}, "fails its test vectors"),
        ({"test_vectors": (TestVector([0], [0.5, 0.5]),)}, "do not fit"),
        ({"test_vectors": ()}, "no test vectors"),
        ({"format": 4}, "upgrade"),
    ],
)
def test_a_card_that_cannot_be_trusted_is_refused(fields, cause):
    with pytest.raises(UserError, match=cause):
        Model(toy_model(**fields))


def test_a_graph_that_asks_for_all_the_memory_is_refused():
    model = toy_onnx()
    del model.graph.node[:]
    model.graph.node.extend(
        [
            onnx.helper.make_node("Expand", ["x", "wide"], ["huge"]),
            onnx.helper.make_node("ReduceMean", ["huge", "first"], ["probabilities"], keepdims=0),
        ]
    )
    for name, value in {"wide": [2**29, 1, 2], "first": [0]}.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.array(value), name))
    with pytest.raises(UserError, match="memory"):
        Model(model.SerializeToString())


CONTENT = toy_model(window=WINDOW)
CARD = msgspec.json.encode(Model(CONTENT).card)


@settings(max_examples=300)
@given(st.sampled_from([(Model, CONTENT), (read_card, CARD)]), st.data())
def test_a_damaged_file_or_card_loads_or_is_refused(target, data):
    read, content = target
    at = data.draw(st.integers(0, min(len(content), 900)))
    patch = data.draw(st.binary(max_size=3) | st.sampled_from([b"-", b"e99", b"null", b"[" * 9999]))
    with contextlib.suppress(UserError):
        found = read(content[:at] + patch + content[at + data.draw(st.integers(0, 3)) :])
        assert len(getattr(found, "card", found).classes) == 2


def test_the_decision_weighs_classes_and_knows_when_not_to_answer():
    rule = Decision(weights=(9, 1), plausible_from=(0.05, 0.6))
    card = Card(inputs=(Input("a"),), classes=("rare", "common"), decision=rule, method="toy")
    rare = np.array([0.01, 0.07, 0.2, 0.45, 0.45, 0.45, np.nan])
    x = np.array([[0], [0], [0], [0], [0], [np.nan], [0]])
    answers = decide(card, x, np.c_[rare, 1 - rare], np.array([0, 0, 0, 0, 2, 0, 0]))
    assert answers.label_index.tolist() == [1, 1, 0, 0, -1, -1, -1]
    assert [STATUSES[index] for index in answers.status_index] == [
        *("ok", "uncertain", "uncertain", "ok", "unfamiliar", "poor_signal", "unfamiliar")
    ]


def test_inspect_shows_the_card_and_a_message(tmp_path, capsys):
    path = tmp_path / "m.onnx"
    path.write_bytes(toy_model(window=WINDOW, holds_training_rows=True))
    assert main(["inspect", str(path), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["inputs"] == [{"name": "a"}, {"name": "b"}]
    assert main(["inspect", str(path)]) == 0
    text = capsys.readouterr().out
    assert "treat it as patient data" in text
    assert list(json.loads(text.splitlines()[-1])) == ["time", "a", "b"]
    assert main(["inspect", str(tmp_path / "absent.onnx")]) == 2
    assert "absent.onnx: No such file" in capsys.readouterr().err
