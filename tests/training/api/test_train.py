import json
import subprocess
import sys

import numpy as np
import onnx
import pandas as pd
import pytest
from sklearn.neighbors import KNeighborsClassifier

from tests.support.core import Core
from vitalgate_edge.errors import UserError
from vitalgate_edge.model import Model
from vitalgate_edge.model.decision import STATUSES
from vitalgate_training import evaluate, export, train
from vitalgate_training.datasets.given import load
from vitalgate_training.datasets.loading import DataOptions
from vitalgate_training.fitting.preparing import training_data

QUICK_SVM = ["--method", "pca-ga-hksvm", "--set", "population=4", "--set", "generations=1"]


@pytest.fixture
def table(clinic, tmp_path):
    clinic(visits=2).to_csv(tmp_path / "clinic.csv", index=False)
    return tmp_path / "clinic.csv"


def test_the_package_and_its_commands_import_no_heavy_library():
    code = "import sys, vitalgate_training.commands.train, vitalgate_training.commands.export"
    code += "; sys.exit('numpy' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_same_seed_gives_the_same_bytes_and_no_path_or_subject(table, tmp_path, vitalgate):
    contents = []
    for name, seed in [("a", 1), ("b", 1), ("c", 2)]:
        path = tmp_path / f"{name}.onnx"
        status, out, err = vitalgate("train", table, "-o", path, "--seed", seed, *QUICK_SVM)
        assert status == 0 and "Cross-validated by subject" in out and "training rows" in err
        contents.append(path.read_bytes())
    assert contents[0] == contents[1] != contents[2]
    assert b"patient-" not in contents[0] and tmp_path.name.encode() not in contents[0]
    assert Model(contents[0]).card.settings["population"] == 4
    output = onnx.load_from_string(contents[0]).graph.output[0]
    assert (output.name, output.type.tensor_type.shape.dim[1].dim_value) == ("probabilities", 2)


def test_copies_of_a_row_share_a_group_and_chance_agreements_do_not():
    random = np.random.default_rng(0)
    people = pd.DataFrame(random.normal(size=(40, 5))).assign(label=np.arange(40) % 2)
    groups = training_data(pd.concat([people] * 3), DataOptions()).groups
    assert groups.tolist() == list(range(40)) * 3
    coarse = pd.DataFrame(random.integers(2, size=(120, 4))).assign(label=np.arange(120) % 2)
    assert len(set(training_data(coarse, DataOptions()).groups)) == 120


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--set", "popul=3", *QUICK_SVM], "has degree, folds, generations"),
        ([*QUICK_SVM, "--set", "population=many"], "population"),
        (["--set", "trees=0"], "trees"),
        (["--set", "folds=1"], "folds"),
        (["-o", "."], "name a file"),
        (["--min-sensitivity", 0.9], "--detect"),
        (["--detect", "flu", "--min-sensitivity", 95], "between 0 and 1"),
        (["--coverage", 1], "between 0 and 1"),
        (["--seed", -1], "--seed"),
        (["--columns", "site"], "constant"),
        (["-o", "absent/model.onnx"], "cannot write"),
        (["-o", "clinic.csv"], "also read"),
    ],
)
def test_a_mistake_is_named(arguments, message, table, vitalgate, monkeypatch):
    monkeypatch.chdir(table.parent)
    status, _, err = vitalgate("train", table, "-o", "model.onnx", *arguments)
    assert status == 2 and message in err
    assert [path.name for path in table.parent.iterdir()] == ["clinic.csv"]


def test_a_selectors_file_asks_only_for_the_columns_it_kept(clinic, tmp_path):
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 30))).add_prefix("gene_")
    frame = pd.concat([noise, clinic()], axis=1)
    settings = {"cycles": 20, "runs": 4, "max_features": 3}
    card = train(frame, tmp_path / "m.onnx", method="abcfs-svm", settings=settings, jobs=1)
    names = [column.name for column in card.inputs]
    assert "pulse" in names and len(names) <= 3
    assert evaluate(frame[[*names, "label"]], model=tmp_path / "m.onnx")[0]["auroc"] > 0.8


def stored_numbers(path):
    graph = onnx.load(path).graph
    tensors = [*graph.initializer, *(a.t for n in graph.node for a in n.attribute if a.t.dims)]
    arrays = [onnx.numpy_helper.to_array(tensor).ravel() for tensor in tensors]
    arrays += [attribute.floats for node in graph.node for attribute in node.attribute]
    return np.concatenate(
        [*arrays, *(v.x for v in Model.load(path).card.test_vectors)], dtype=float, casting="unsafe"
    )


def test_an_auto_file_holds_no_training_row(tmp_path):
    random = np.random.default_rng(0)
    x = random.normal(100, 20, (80, 12)).astype(np.float32)
    frame = pd.DataFrame(x).add_prefix("test_").assign(label=np.where(x[:, 0] > 100, "a", "b"))
    standard = (x - x.mean(0, dtype=float)) / x.std(0, dtype=float)

    def most_of_a_row(path):
        """The largest share of any one row, raw or standardised, that is found in the file."""
        stored = stored_numbers(path).astype(np.float32)
        return max(np.isin(rows.astype(np.float32), stored).mean(1).max() for rows in (x, standard))

    assert train(frame, tmp_path / "auto.onnx", settings={"folds": 2}).holds_training_rows is False
    assert most_of_a_row(tmp_path / "auto.onnx") < 0.5
    export(KNeighborsClassifier().fit(x, frame.label), x, tmp_path / "neighbours.onnx")
    assert most_of_a_row(tmp_path / "neighbours.onnx") == 1


def test_two_subjects_are_enough_for_a_file_but_not_for_a_claim(clinic, tmp_path, capsys):
    frame = clinic()
    frame["subject"] = frame.label + "-ward"
    assert train(frame, tmp_path / "m.onnx").performance == {}
    assert "untested" in capsys.readouterr().err
    with pytest.raises(UserError, match="more than one subject"):
        train(frame, tmp_path / "m.onnx", detect="flu", min_sensitivity=0.9)
    with pytest.raises(UserError, match="at least two"):
        evaluate(frame.assign(subject=frame.label + "-ward"))


def test_rows_as_sparse_as_the_training_rows_are_answered(clinic, tmp_path):
    frame = clinic()
    frame.loc[:9, ["ward", "sugar", "smoker", "noise"]] = np.nan
    card = train(frame, tmp_path / "m.onnx", settings={"folds": 2, "trees": 10})
    answers = Model.load(tmp_path / "m.onnx").diagnose(load(frame, DataOptions(), card).x)
    assert "poor_signal" not in {STATUSES[index] for index in answers.status_index}
    json.dumps(card.performance, allow_nan=False)


def test_predict_and_the_gateway_match_the_same_categories(clinic, tmp_path, vitalgate):
    frame = clinic()[["pulse", "ward", "label"]]
    frame["ward"] = frame.ward.map({"east": "pos", "north": "1", "west": "caf\u00e9"})
    train(frame, model := tmp_path / "m.onnx", settings={"trees": 5, "folds": 2})
    wards = ["pos.", "1.0", "cafe\u0301", "other"]
    (table := tmp_path / "new.csv").write_text("pulse,ward\n" + "".join(f"60,{w}\n" for w in wards))
    offline = [
        line.split(",")[0] for line in vitalgate("predict", model, table)[1].splitlines()[1:]
    ]
    core = Core(model.read_bytes()).send_all({"pulse": 60, "ward": ward} for ward in wards)
    assert core.statuses == offline
    assert [status == "unfamiliar" for status in offline] == [False, False, False, True]
