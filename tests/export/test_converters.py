import numpy as np
import onnx
import pytest
import torch
from sklearn import ensemble, linear_model, preprocessing
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline, make_union
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier
from torch import nn

from vitalgate_edge.model.runtime import open_session
from vitalgate_export.converters import convert
from vitalgate_export.graph import Graph
from vitalgate_export.networks import convert_module

pytestmark = pytest.mark.filterwarnings("ignore")


def clinical_table(n_classes, missing):
    """Rounded to 0.1, so that new rows fall exactly on trees' thresholds."""
    random = np.random.default_rng(0)
    y = np.arange(500) % n_classes
    x = (random.normal(size=(500, 6)) + 0.5 * y[:, None] + [0, 5, 0, 100, 0, 0]).round(1)
    if missing:
        x[:, :3][random.random((500, 3)) < 0.15] = np.nan
    return x.astype(np.float32).astype(float), y


def run(graph, result, x):
    model = graph.to_model({"y": result})
    onnx.checker.check_model(model, full_check=True)
    return open_session(model.SerializeToString()).run(None, {"x": x.astype(np.float32)})[0]


def scaled(*steps):
    return make_pipeline(preprocessing.StandardScaler(), *steps)


def calibrated(classifier, method="sigmoid"):
    return scaled(CalibratedClassifierCV(classifier, method=method, cv=2))


forest = ensemble.RandomForestClassifier(10, random_state=0)
logistic = linear_model.LogisticRegression()
WITH_MISSING_VALUES = {
    "tree": DecisionTreeClassifier(random_state=0),
    "no-split": DecisionTreeClassifier(min_samples_split=1000),
    "forest": forest,
    "scaled-forest": scaled(forest),
    "extra-trees": ensemble.ExtraTreesClassifier(10, min_samples_leaf=4, random_state=0),
    "stumps": ensemble.ExtraTreesClassifier(30, max_depth=1, random_state=0),
    "histogram": scaled(ensemble.HistGradientBoostingClassifier(max_iter=10)),
    "indicator": make_pipeline(SimpleImputer(add_indicator=True), scaled(logistic)),
    "bagging": ensemble.BaggingClassifier(n_estimators=3, max_features=0.5, random_state=0),
}
WITHOUT = {
    "boosting": ensemble.GradientBoostingClassifier(n_estimators=10),
    "ada-boost": ensemble.AdaBoostClassifier(n_estimators=10),
    "pca": scaled(PCA(4, whiten=True), preprocessing.MinMaxScaler(), logistic),
    "selector": make_pipeline(SelectKBest(k=3), preprocessing.RobustScaler(), logistic),
    "union": scaled(make_union(PCA(2), preprocessing.MaxAbsScaler()), logistic),
    "columns": make_pipeline(
        make_column_transformer(
            (
                preprocessing.OneHotEncoder(handle_unknown="infrequent_if_exist", min_frequency=4),
                [0],
            ),
            (preprocessing.TargetEncoder(), [2, 4]),
            (preprocessing.FunctionTransformer(np.log1p), [3]),
            remainder="passthrough",
        ),
        logistic,
    ),
    "discriminant": LinearDiscriminantAnalysis(),
    "perceptron": scaled(MLPClassifier((5, 4), max_iter=20, random_state=0)),
    **{f"svc-{k}": calibrated(SVC(kernel=k)) for k in ("rbf", "linear", "poly", "sigmoid")},
    "libsvm": scaled(SVC(probability=True, random_state=0)),
    "isotonic": calibrated(SVC(), "isotonic"),
    "temperature": calibrated(LinearSVC(), "temperature"),
    "calibrated-forest": calibrated(forest),
    "search": GridSearchCV(scaled(logistic), {"logisticregression__C": [0.1, 1]}, cv=2),
    "voting": ensemble.VotingClassifier(
        [("a", forest), ("b", scaled(logistic)), ("c", DecisionTreeClassifier(max_depth=2))],
        voting="soft",
        weights=[1, 2, 3],
    ),
    "stacking": ensemble.StackingClassifier([("a", forest), ("b", scaled(SVC()))], cv=2),
    "neighbours": scaled(KNeighborsClassifier(weights="distance")),
    "skl2onnx": scaled(GaussianNB()),
}


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("name", [*WITH_MISSING_VALUES, *WITHOUT])
def test_the_graph_answers_as_scikit_learn_does_on_new_rows(name, n_classes):
    x, y = clinical_table(n_classes, missing=name in WITH_MISSING_VALUES)
    model = clone((WITH_MISSING_VALUES | WITHOUT)[name]).fit(x[:200], y[:200])
    graph = Graph([6])
    found = run(graph, convert(model, graph.x), x)
    np.testing.assert_allclose(found, model.predict_proba(x), atol=3e-6)
    keeps_support_vectors = "SVC" in repr(model) and "inear" not in repr(model)
    holds_rows = None if name == "skl2onnx" else keeps_support_vectors or name == "neighbours"
    assert graph.holds_training_rows == holds_rows


def test_a_threshold_between_neighbouring_floats_still_parts_them():
    low = np.nextafter(np.float32(1000), np.float32(2000))  # odd, so that the midpoint rounds up
    x = np.array([[low], [np.nextafter(low, np.float32(2000))]])
    graph = Graph([1])
    found = run(graph, convert(DecisionTreeClassifier().fit(x, [0, 1]), graph.x), x)
    assert found.tolist() == [[1, 0], [0, 1]]


def test_consecutive_linear_steps_become_one_node():
    model = scaled(PCA(4), preprocessing.StandardScaler(), logistic).fit(*clinical_table(2, False))
    graph = Graph([6])
    nodes = graph.to_model({"y": convert(model, graph.x)}).graph.node
    assert [node.op_type for node in nodes] == ["Cast", "Gemm", "Softmax", "Identity"]


def test_a_dense_network_is_exact():
    torch.manual_seed(0)
    layers = nn.Linear(6, 5), nn.LeakyReLU(), nn.Dropout(), nn.Linear(5, 3), nn.Softmax(1)
    network, (x, _), graph = nn.Sequential(*layers).double(), clinical_table(2, False), Graph([6])
    found = run(graph, convert_module(network, graph.x, (6,)), x)
    np.testing.assert_allclose(found, network.eval()(torch.tensor(x)).detach(), atol=1e-12)
