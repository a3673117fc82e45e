import pickle

import msgspec
import numpy as np
import onnx
import pandas as pd
import pytest
import skl2onnx
import skops.io
import torch
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler
from sklearn.svm import SVC
from torch import nn

from vitalgate_edge.errors import UserError
from vitalgate_edge.model import Model
from vitalgate_edge.model.card import Input, read_card
from vitalgate_edge.model.decision import STATUSES
from vitalgate_export.graph import Graph
from vitalgate_training import export
from vitalgate_training.datasets.loading import load_for_model
from vitalgate_training.fleet.pushing import read_model

NUMBERS = ["pulse", "noise"]


def usual_pipeline(classifier, encoder=None):
    numbers = make_pipeline(SimpleImputer(strategy="median", add_indicator=True), StandardScaler())
    texts = make_pipeline(
        SimpleImputer(strategy="constant", fill_value="absent"),
        encoder or OneHotEncoder(handle_unknown="ignore", drop="if_binary"),
    )
    columns = [("n", numbers, ["sugar", *NUMBERS]), ("t", texts, ["smoker", "ward"])]
    return make_pipeline(ColumnTransformer(columns), classifier)


def answers(path, frame):
    """From the file, by way of a CSV, as `predict` gets them."""
    frame.to_csv(table := path.with_suffix(".csv"), index=False)
    model = Model.load(path)
    return model.diagnose(load_for_model(table, model.card).x)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "model.onnx"


@pytest.mark.parametrize(
    "pipeline",
    [
        usual_pipeline(LogisticRegression()),
        # New rows fall exactly on thresholds, where float32 alone would take the wrong branch.
        usual_pipeline(RandomForestClassifier(20, random_state=0), OrdinalEncoder()),
    ],
)
def test_a_pipeline_with_text_columns_answers_new_rows_as_it_does_itself(pipeline, clinic, out):
    frame, new = clinic((60, 40, 30)), clinic((200, 200, 200), seed=1)
    card = export(pipeline.fit(frame.drop(columns="label"), frame.label), frame, out)
    assert [column.name for column in card.inputs] == ["pulse", "ward", "sugar", "smoker", "noise"]
    assert card.holds_training_rows is False
    assert not card.performance and card.decision.coverage is None
    np.testing.assert_allclose(
        answers(out, new).probabilities, pipeline.predict_proba(new), atol=1e-6
    )


def test_categories_follow_the_models_own_spelling(clinic, out):
    frame = clinic()
    padded = frame.assign(ward=" " + frame.ward, smoker=frame.smoker == "yes")
    encode = ColumnTransformer([("t", OneHotEncoder(handle_unknown="ignore"), ["ward", "smoker"])])
    pipeline = make_pipeline(encode, LogisticRegression()).fit(padded, frame.label)
    export(pipeline, padded, out)
    found = answers(out, padded).probabilities
    np.testing.assert_allclose(found, pipeline.predict_proba(padded), atol=1e-6)


@pytest.mark.parametrize("wards", [["1", "2", "3"], ["AA", "aa", "Aa"], ["east", "west", "East"]])
def test_a_csv_keeps_the_categories_that_the_model_tells_apart(wards, clinic, out, tmp_path):
    frame = clinic().assign(ward=np.repeat(wards, [50, 49, 1]))
    frame.to_csv(table := tmp_path / "clinic.csv", index=False)
    export(pipeline := usual_pipeline(LogisticRegression()).fit(frame, frame.label), table, out)
    found = answers(out, frame).probabilities
    np.testing.assert_allclose(found, pipeline.predict_proba(frame), atol=1e-6)


def test_categories_that_the_model_knows_as_numbers_stay_numbers(clinic, out):
    frame = clinic().assign(ward=pd.Categorical(np.repeat([5, 10, 20], [50, 30, 20])))
    encode = ColumnTransformer([("t", OneHotEncoder(handle_unknown="ignore"), ["ward"])])
    export(
        pipeline := make_pipeline(encode, LogisticRegression()).fit(frame, frame.label), frame, out
    )
    found = answers(out, frame).probabilities
    np.testing.assert_allclose(found, pipeline.predict_proba(frame), atol=1e-6)


def test_a_pickle_is_read_only_when_asked(clinic, out, tmp_path, vitalgate):
    frame, marker = clinic(), tmp_path / "unpickled"
    frame.to_csv(table := tmp_path / "clinic.csv", index=False)

    class Telltale:
        def __reduce__(self):
            return marker.mkdir, ()

    for name in ("model.pkl", "model.pt2", "pickle.onnx", "pickle.skops"):
        (tmp_path / name).write_bytes(pickle.dumps(Telltale()))
        assert vitalgate("export", tmp_path / name, table, "-o", out)[0] == 2
    assert not marker.exists()

    pipeline = usual_pipeline(LogisticRegression()).fit(frame, frame.label)
    (tmp_path / "model.pkl").write_bytes(pickle.dumps(pipeline))
    assert "--allow-pickle" in vitalgate("export", tmp_path / "model.pkl", table, "-o", out)[2]
    assert vitalgate("export", tmp_path / "model.pkl", table, "-o", out, "--allow-pickle")[0] == 0
    skops.io.dump(pipeline, tmp_path / "model.skops")
    assert vitalgate("export", tmp_path / "model.skops", table, "-o", tmp_path / "b.onnx")[0] == 0
    assert (tmp_path / "b.onnx").read_bytes() == out.read_bytes()


def test_numbered_classes_are_named_only_where_the_data_agrees(clinic, out):
    frame = clinic()[[*NUMBERS, "label"]]
    in_order = LogisticRegression().fit(frame[NUMBERS], (frame.label == "healthy") * 1)
    assert export(in_order, frame, out).classes == ("flu", "healthy")
    reverse = LogisticRegression().fit(frame[NUMBERS], (frame.label == "flu") * 1)
    with pytest.raises(UserError, match="--classes"):
        export(reverse, frame, out)
    assert export(reverse, frame, out, classes=["healthy", "flu"]).classes == ("flu", "healthy")
    expected = reverse.predict_proba(frame[NUMBERS])[:, ::-1]
    np.testing.assert_allclose(answers(out, frame).probabilities, expected, atol=1e-6)


def test_held_out_rows_set_the_rule_and_the_scores(clinic, out):
    frame, new = clinic(), clinic((200, 200), seed=1)
    model = LogisticRegression().fit(frame[NUMBERS], frame.label)
    with pytest.raises(UserError, match="--held-out"):
        export(model, frame, out, detect="flu", min_sensitivity=0.95)
    card = export(model, new, out, held_out=True, detect="flu", min_sensitivity=0.95)
    assert 0.95 <= card.performance["sensitivity"] < 0.98


def test_a_model_that_cannot_take_a_gap_gives_no_label_for_one(clinic, out):
    frame = clinic()
    model = KNeighborsClassifier(weights="distance").fit(frame[NUMBERS], frame.label)
    assert export(model, clinic(seed=1)[NUMBERS] + 0.0123, out).holds_training_rows
    gapped = answers(out, pd.DataFrame({"pulse": [70.0], "noise": [np.nan]}))
    assert STATUSES[gapped.status_index[0]] == "poor_signal"


def test_what_cannot_be_exported_is_named_and_nothing_is_written(clinic, out):
    frame = clinic()
    model = make_pipeline(KNNImputer(), LogisticRegression()).fit(frame[NUMBERS], frame.label)
    with pytest.raises(UserError, match="KNNImputer"):
        export(model, frame, out)
    with pytest.raises(UserError, match="noise"):
        export(model, frame.drop(columns="noise"), out)
    assert not out.exists()


def test_a_file_that_differs_from_its_model_is_not_written(clinic, out):
    class Nudged(LogisticRegression):
        def predict_proba(self, x):
            return super().predict_proba(x) + np.array([2e-4, -2e-4])

    frame = clinic()
    out.write_bytes(b"the previous model")
    with pytest.raises(UserError, match="100 of 100 rows"):
        export(Nudged().fit(frame[NUMBERS], frame.label), frame, out)
    assert out.read_bytes() == b"the previous model"


def test_values_that_float32_cannot_hold_fail_the_check(clinic, out):
    frame = clinic()[[*NUMBERS, "label"]].assign(pulse=lambda frame: frame.pulse + 1e8)
    model = make_pipeline(StandardScaler(), LogisticRegression()).fit(frame[NUMBERS], frame.label)
    with pytest.raises(UserError, match="differs"):
        export(model, frame, out)


def test_a_convolutional_network_takes_windows(tremors, out):
    torch.manual_seed(0)
    layers = nn.Conv1d(2, 3, 5), nn.BatchNorm1d(3), nn.GELU(), nn.Flatten(), nn.Linear(180, 1)
    network = nn.Sequential(*layers)
    card = export(network, tremors.x, out, classes=["no", "yes"], rate=32, names=["wrist", "ankle"])
    assert network.training and card.shape == (2, 64) and card.holds_training_rows is None
    expected = network.eval()(torch.tensor(tremors.x)).sigmoid().detach()
    np.testing.assert_allclose(Model.load(out).run(tremors.x)[0][:, 1:], expected, atol=1e-5)
    assert b".py" not in out.read_bytes()


def test_outputs_that_might_be_either_must_be_stated(out):
    network, x = nn.Sequential(nn.Linear(3, 3), nn.Sigmoid()), np.eye(3).repeat(5, axis=0)
    with pytest.raises(UserError, match="--outputs logits"):
        export(network, x, out)
    assert export(network, x, out, outputs="logits").classes == ("0", "1", "2")


@pytest.mark.parametrize("from_frame", [False, True])
def test_an_onnx_file_from_skl2onnx_is_wrapped(from_frame, clinic, out, tmp_path):
    frame = clinic((60, 40, 30))
    x, model = frame[NUMBERS].to_numpy(np.float32), RandomForestClassifier(5, random_state=0)
    if from_frame:
        x = frame[["pulse", "ward"]].astype({"pulse": np.float32, "ward": object})
        encode = ColumnTransformer([("t", OneHotEncoder(), ["ward"])], remainder="passthrough")
        model = make_pipeline(encode, LogisticRegression(max_iter=1000))
    model.fit(x, frame.label)
    onnx.save(skl2onnx.to_onnx(model, x[:1], target_opset=15), tmp_path / "theirs.onnx")
    card = export(tmp_path / "theirs.onnx", frame, out, columns=NUMBERS)
    assert card.classes == ("cold", "flu", "healthy")
    np.testing.assert_allclose(answers(out, frame).probabilities, model.predict_proba(x), atol=1e-5)


def test_onnx_weights_are_read_from_their_own_side_file_only(clinic, out, tmp_path):
    graph = Graph([2])
    for location in ("theirs.onnx.data", "patients.csv"):
        model = graph.to_model({"logits": graph.x.linear([[0.01, 0], [1, 2]])})
        external = {"save_as_external_data": True, "location": location, "size_threshold": 0}
        onnx.save(model, theirs := tmp_path / "theirs.onnx", **external)
        if location == "patients.csv":
            with pytest.raises(UserError, match="external data"):
                export(theirs, clinic()[NUMBERS], out)
        else:
            assert export(theirs, clinic()[NUMBERS], out).classes == ("0", "1")


@pytest.mark.parametrize("zipmap", [True, False])
def test_margins_that_contradict_the_files_own_labels_are_refused(zipmap, clinic, out):
    frame = clinic()
    x, options = frame[NUMBERS].to_numpy(np.float32), {"zipmap": zipmap}
    with pytest.warns(FutureWarning):
        theirs = skl2onnx.to_onnx(SVC().fit(x, frame.label), x[:1], options=options)
    for unlabelled in (x, x[x[:, 0] < 70]):  # the second has one label throughout
        with pytest.raises(UserError, match="contradict its own labels"):
            export(theirs, unlabelled, out)
    assert not out.exists()


def test_a_label_that_is_not_always_the_likeliest_class_is_no_contradiction(clinic, out):
    frame = clinic((180, 20))
    x = frame[NUMBERS].to_numpy(np.float32)
    with pytest.warns(FutureWarning):
        model = SVC(probability=True, class_weight="balanced", random_state=0).fit(x, frame.label)
        theirs = skl2onnx.to_onnx(model, x[:1])
    assert np.mean(model.classes_[model.predict_proba(x).argmax(1)] != model.predict(x)) > 0.1
    assert export(theirs, x, out).classes == ("flu", "healthy")


@pytest.mark.parametrize("sizes", [(60, 40), (60, 40, 30)])
def test_a_model_that_is_clearly_worse_than_chance_is_not_written(sizes, clinic, out):
    frame = clinic(sizes)
    grades = frame.label.map({"healthy": 0, "flu": 1, "cold": 2})
    model = LogisticRegression(max_iter=1000).fit(frame[NUMBERS], grades)
    names = ["healthy", "flu", "cold"][: len(sizes)]
    with pytest.raises(UserError, match="worse than chance"):
        export(model, frame, out, classes=names[::-1])
    assert not out.exists()
    unrelated = frame.assign(label=np.random.default_rng(0).permutation(frame.label))
    assert export(model, unrelated, out, classes=names)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_push_does_not_trust_what_others_converted(clinic, out):
    frame = clinic()
    model = OneVsRestClassifier(SVC(probability=True)).fit(frame[NUMBERS], frame.label)
    assert export(model, frame, out).holds_training_rows is None
    with pytest.raises(UserError, match="--allow-training-rows"):
        read_model(out, may_hold_rows=False)
    assert export(nn.Sequential(nn.Linear(2, 2)), frame[NUMBERS], out).holds_training_rows is None


def test_a_first_format_export_may_have_wrongly_denied_holding_rows(card_for):
    def read(method, version):
        stated = {"method": method, "format": version, "holds_training_rows": False}
        card = msgspec.structs.replace(card_for([Input("x")]), **stated)
        return read_card(msgspec.json.encode(card)).holds_training_rows

    assert read("scikit-learn OneVsRestClassifier", 1) is None
    assert read("scikit-learn LogisticRegression", 2) is read("auto", 1) is False


def test_an_unfamiliar_input_is_named(clinic, out):
    frame = clinic()[[*NUMBERS, "label"]]
    export(LogisticRegression().fit(frame[NUMBERS], frame["label"]), frame, out)
    (reason,) = answers(out, frame[:1].assign(pulse=70_000)).reasons
    assert reason == "pulse is about 1,000 times larger than in training; check its unit"
