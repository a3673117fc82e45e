import msgspec
import numpy as np
import onnx
import pytest

from vitalgate_edge.model.card import METADATA_KEY, Card, Decision, TestVector
from vitalgate_training.datasets.loading import DataOptions, load_for_training


@pytest.fixture
def write(tmp_path):
    def write(content, name="table.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def load():
    return lambda path, **options: load_for_training(path, DataOptions(**options))


@pytest.fixture
def recording_csv():
    """A simulated recording with the channels `a` and `b`, as text."""

    def text(times_s, labels=None, seed=0):
        values = np.random.default_rng(seed).integers(-900, 900, (len(times_s), 2)).tolist()
        ends = [""] * len(values) if labels is None else [f",{label}" for label in labels]
        rows = zip(np.round(times_s, 3).tolist(), values, ends, strict=True)
        lines = [f"{time},{a},{b}{end}\n" for time, (a, b), end in rows]
        return "".join(["time,a,b\n" if labels is None else "time,a,b,label\n", *lines])

    return text


@pytest.fixture
def card_for():
    def card(inputs, window=None, classes=("ill", "well"), detect=None):
        rule = Decision((1.0,) * len(classes), detect=detect)
        return Card(inputs=tuple(inputs), classes=classes, window=window, decision=rule, method="")

    return card


@pytest.fixture
def model_file(tmp_path):
    """Write a model whose first class has the probability sigmoid(the largest value)."""

    def write(card):
        model = onnx.parser.parse_model(f"""
            <ir_version: 10, opset_import: ["" : 17]>
            largest (float[N,{",".join(map(str, card.shape))}] x) => (float[N,2] probabilities) {{
                flat = Flatten(x)
                zero = Constant<value = float {{0}}>()
                absent = IsNaN(flat)
                filled = Where(absent, zero, flat)
                top = ReduceMax<axes = [1]>(filled)
                first = Sigmoid(top)
                minus = Neg(top)
                second = Sigmoid(minus)
                probabilities = Concat<axis = 1>(first, second)
            }}""")
        vector = TestVector([0.0] * int(np.prod(card.shape)), [0.5, 0.5])
        card = msgspec.structs.replace(card, test_vectors=(vector,))
        onnx.helper.set_model_props(model, {METADATA_KEY: msgspec.json.encode(card).decode()})
        onnx.save(model, path := tmp_path / "model.onnx")
        return path

    return write
