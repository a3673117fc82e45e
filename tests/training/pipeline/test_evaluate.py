import json
import os
import time
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest
from distributed import LocalCluster
from scipy.stats import spearmanr
from sklearn import metrics

from vitalgate_edge.errors import UserError
from vitalgate_edge.model.card import Decision
from vitalgate_training import evaluate, train
from vitalgate_training.evaluation.alarms import score_alarms
from vitalgate_training.evaluation.measures import Measures, bootstrap
from vitalgate_training.evaluation.outcomes import Outcomes, positive_class
from vitalgate_training.evaluation.stability import stability
from vitalgate_training.fitting import parallel

QUICK = {"method": "abcfs-svm", "settings": {"cycles": 5, "runs": 2, "folds": 2}, "folds": 2}


def noisy_outcomes(n_classes, groups, seed=0):
    random = np.random.default_rng(seed)
    truth = random.integers(n_classes, size=len(groups))
    scores = np.exp(
        (np.eye(n_classes)[truth] + random.normal(size=(len(truth), n_classes))).round()
    )
    probabilities = scores / scores.sum(1, keepdims=True)
    return Outcomes.decided(truth, groups, probabilities, Decision((1,) * n_classes))


@pytest.mark.parametrize("n_classes", [2, 3])
def test_measures_equal_scikit_learns_for_any_weighting(n_classes):
    outcomes = noisy_outcomes(n_classes, np.arange(200))
    y, labels, p = outcomes.truth, outcomes.labels, outcomes.probabilities
    weights = np.random.default_rng(1).integers(4, size=200).astype(float)
    found = Measures(outcomes, 1 if n_classes == 2 else None).overall(weights[None])
    on = {"sample_weight": weights}
    averaged = {**on, "average": "binary" if n_classes == 2 else "macro"}
    tables = metrics.multilabel_confusion_matrix(y, labels, **on)[n_classes == 2 :]
    (tn, fp), (fn, tp) = tables.transpose(1, 2, 0)
    expected = {
        "accuracy": metrics.accuracy_score(y, labels, **on),
        "balanced_accuracy": metrics.balanced_accuracy_score(y, labels, **on),
        "sensitivity": metrics.recall_score(y, labels, **averaged),
        "precision": metrics.precision_score(y, labels, **averaged),
        "f1": metrics.f1_score(y, labels, **averaged),
        "mcc": metrics.matthews_corrcoef(y, labels, **on),
        "auroc": metrics.roc_auc_score(
            y, p[:, 1] if n_classes == 2 else p, multi_class="ovr", **on
        ),
        "log_loss": metrics.log_loss(y, p, **on),
        "specificity": np.mean(tn / (tn + fp)),
        "npv": np.mean(tn / (tn + fn)),
        "fpr": np.mean(fp / (tn + fp)),
        "fnr": np.mean(fn / (tp + fn)),
        "fdr": np.mean(fp / (tp + fp)),
    }
    assert {name: found[name][0] for name in expected} == pytest.approx(expected)


def test_repeating_a_subjects_rows_does_not_narrow_the_interval():
    once = noisy_outcomes(2, np.arange(100))
    rows = np.arange(100).repeat(9)
    repeated = Outcomes(*(values[rows] for values in vars(once).values()))
    accuracy, again = (bootstrap(each, 1, seed=0)["accuracy"] for each in (once, repeated))
    binomial = 2 * 1.96 * np.sqrt(accuracy.value * (1 - accuracy.value) / 100)
    assert np.ptp(accuracy.interval) == pytest.approx(binomial, rel=0.15)
    assert np.ptp(again.interval) == pytest.approx(binomial, rel=0.15)


def test_flawless_answers_on_few_subjects_leave_room_for_doubt():
    outcomes = noisy_outcomes(2, np.arange(20))
    flawless = bootstrap(replace(outcomes, labels=outcomes.truth), 1, seed=0)
    assert flawless["accuracy"].interval == pytest.approx((0.8316, 1), abs=1e-4)


@pytest.mark.parametrize(
    ("classes", "detect", "positive"),
    [
        (["freeze", "no_freeze"], None, 0),
        (["absent", "present"], None, 1),
        (["AF", "Normal"], None, 0),
        (["a", "b", "c"], None, None),
        (["benign", "malignant"], "benign", 0),
    ],
)
def test_sensitivity_refers_to_the_disease(classes, detect, positive):
    assert positive_class(classes, detect) == positive


def test_stability_is_the_mean_over_pairs_of_folds():
    supports = np.array([[1, 1, 0, 0], [1, 0, 1, 0], [1, 1, 0, 0]], bool)
    rankings = [np.array([4.0, 3, 1, 1]), np.array([9.0, 1, 5, 2])]
    measured = stability(list(supports), rankings)
    assert measured["jaccard"] == pytest.approx((1 / 3 + 1 + 1 / 3) / 3)
    assert measured["spearman"] == pytest.approx(spearmanr(*rankings).statistic)


def test_alarms_follow_the_gateways_rule(tremors):
    truth = (tremors.labels == "tremor").astype(int)
    labels = truth.copy()
    labels[20:40] = 0  # an episode is missed
    labels[[41, 61, 62]] = 1  # one odd window raises no alarm, and two do
    outcomes = Outcomes.decided(truth, tremors.groups, np.eye(2)[labels], Decision((1, 1)))
    assert score_alarms(tremors, outcomes, 1) == pytest.approx(
        {
            "episodes": 6,
            "found": 5,
            "median_delay_s": 2 + 63 / 32,
            "false_alarms": 1,
            "hours": 240 / 3600,
            "false_alarms_per_hour": 15,
        }
    )


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes |= dict(attributes).keys()

    def handle_data(self, text):
        self.text += text


def test_two_methods_as_json_and_as_a_page_where_text_stays_text(clinic, tmp_path, vitalgate):
    frame = clinic((50, 30, 2), visits=2).rename(columns={"pulse": "<b>pulse"})
    frame["label"], frame["subject"] = "<script>" + frame.label, "<img src=x>" + frame.subject
    frame.to_csv(table := tmp_path / "<u>.csv", index=False)
    methods = ["--method", "auto", "--method", "abcfs-svm", "--set", "cycles=5", "--set", "runs=2"]
    methods += ["--set", "trees=10", "--set", "folds=2"]
    report = tmp_path / "report.html"
    status, out, _ = vitalgate(
        "evaluate", table, *methods, "--folds=2", "--json", "--report", report
    )
    auto, selector = json.loads(out, parse_constant=pytest.fail)
    assert status == 0 and (auto["method"], auto["groups"]) == ("auto", 41)
    assert auto["intervals"]["auroc"][0] < auto["auroc"] < auto["intervals"]["auroc"][1]
    assert auto["baseline"]["accuracy"] == pytest.approx(50 / 82, abs=1e-6)
    assert np.sum(auto["confusion_matrix"], 1).tolist() == [2, 30, 50]
    assert auto["per_class"]["<script>cold"]["sensitivity"] == 0  # one subject's, so never learnt
    assert 0 < selector["jaccard"] <= 1
    difference = selector["auroc"] - auto["auroc"]
    assert selector["difference"]["auroc"] == pytest.approx(difference, abs=1e-5)

    page = Page(report.read_text())
    assert "svg" in page.tags and not {"script", "img", "b", "u", "link"} & page.tags
    assert not {"src", "href"} & page.attributes
    assert page.text.index("<b>pulse") < page.text.index("noise")
    assert "Paired tests" in page.text and "<img src=x>patient-3" in page.text


def test_a_finished_file_is_scored_on_a_stream(tremors, tmp_path):
    train(tremors, model := tmp_path / "m.onnx", detect="TREMOR")
    (scores,) = evaluate(tremors, model=model, report=tmp_path / "r.html")
    assert (scores["alarms"]["found"], scores["positive_class"]) == (6, "tremor")
    assert "false alarms an hour" in (tmp_path / "r.html").read_text()
    with pytest.raises(UserError, match="'other'"):
        evaluate(replace(tremors, labels=np.full(120, "other")), model=model)
    with pytest.raises(UserError, match="as it is"):
        evaluate(tremors, model=model, method="auto")


def test_a_worker_joins_slow_work_and_its_error_comes_back(tmp_path, monkeypatch):
    monkeypatch.setattr(parallel, "_ALONE_S", 0.1)
    marker = tmp_path / "taken"

    def slow():
        while not marker.exists():
            time.sleep(0.01)
        marker.unlink()
        return os.getpid()

    def quick():
        marker.touch()
        return os.getpid()

    def refusing():
        marker.touch()
        raise UserError("too many rows")

    here, there = parallel.run_all([slow, quick], "work", jobs=2)
    assert here == os.getpid() != there
    with pytest.raises(UserError, match="too many rows"):
        parallel.run_all([slow, refusing], "work", jobs=2)


def test_a_dask_cluster_gives_the_scores_of_one_core(clinic):
    frame = clinic()
    expected = evaluate(frame, jobs=1, **QUICK)
    on_loopback = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None}
    any_port = {"dashboard_address": "127.0.0.1:0"}  # it serves its health there, even so
    with LocalCluster(
        n_workers=1, processes=False, scheduler_kwargs=any_port, **on_loopback
    ) as cluster:
        assert evaluate(frame, scheduler=cluster.scheduler_address, **QUICK) == expected
        assert cluster.workers[0].state.executed_count >= 2
