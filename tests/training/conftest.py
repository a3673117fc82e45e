import msgspec
import numpy as np
import onnx
import pandas as pd
import pytest

from vitalgate_edge.cli.main import main
from vitalgate_edge.model.card import METADATA_KEY, Card, Decision, Input, TestVector, Window
from vitalgate_training.datasets.dataset import Dataset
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


@pytest.fixture(scope="session")
def clinic():
    """Makes a simulated table with text categories, gaps and a constant column."""

    def make(sizes=(60, 40), seed=0, visits=1):
        random = np.random.default_rng(seed)
        y = np.repeat(np.arange(len(sizes)), sizes)
        frame = pd.DataFrame(
            {
                "pulse": (70 + 14 * y + random.normal(0, 8, len(y))).round(1),
                "ward": np.array(["east", "north", "west"])[random.integers(3, size=len(y))],
                "sugar": (5 + y % 2 + random.normal(0, 1, len(y))).round(1),
                "site": 1,
                "smoker": np.where(random.random(len(y)) < 0.3 + 0.3 * (y > 0), "yes", "no"),
                "noise": random.normal(size=len(y)).round(1),
                "label": np.array(["healthy", "flu", "cold", "allergy"])[y],
            }
        )
        for column in ("sugar", "smoker"):
            frame.loc[random.random(len(y)) < 0.1, column] = np.nan
        if visits > 1:
            frame["subject"] = [f"patient-{row // visits}" for row in range(len(y))]
        return frame.sample(frac=1, random_state=seed).reset_index(drop=True)

    return make


@pytest.fixture(scope="session")
def tremors():
    """Simulated windows of six subjects, who each shake at 6 Hz for a while."""
    random, n = np.random.default_rng(0), 120
    subjects, start_s = np.arange(n) // 20, 2.0 * (np.arange(n) % 20)
    shaking = (start_s >= 16) & (start_s < 30)
    phase = 2 * np.pi * (6 * np.arange(64) / 32 + random.random((n, 2, 1)))
    x = random.normal(size=(n, 2, 64)) + 3 * shaking[:, None, None] * np.sin(phase)
    names = np.array([f"patient-{subject}" for subject in subjects])
    return Dataset(
        x.astype(np.float32),
        (Input("wrist"), Input("ankle")),
        Window(64, 64, 32.0),
        np.where(shaking, "tremor", "normal"),
        subjects,
        "subject",
        names,
        names,
        start_s,
        start_s + 63 / 32,
    )


@pytest.fixture
def vitalgate(capsys):
    """Runs the command, and gives its exit status, stdout and stderr."""

    def run(*arguments):
        return main([str(argument) for argument in arguments]), *capsys.readouterr()

    return run
