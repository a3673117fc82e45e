import json
import re
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from distributed import LocalCluster

from vitalgate_edge.errors import UserError
from vitalgate_edge.model.card import Input, Window
from vitalgate_training import evaluate, train
from vitalgate_training.evaluation.terminal import as_text

QUICK = {"method": "abcfs-svm", "settings": {"cycles": 5, "runs": 2, "folds": 2}, "folds": 2}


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
    assert "src" not in page.attributes and not re.search(
        'href="(?!data:image/svg)', report.read_text()
    )
    assert page.text.index("<b>pulse") < page.text.index("noise")
    assert "Paired tests" in page.text and "<img src=x>patient-3" in page.text


def test_a_finished_file_is_scored_on_a_stream(tremors, tmp_path):
    train(tremors, model := tmp_path / "m.onnx", detect="TREMOR")
    (scores,) = evaluate(tremors, model=model, report=tmp_path / "r.html")
    assert (scores["alarms"]["found"], scores["positive_class"]) == (6, "tremor")
    page = Page((tmp_path / "r.html").read_text()).text
    assert "false alarms a day" in page and re.search(
        r"patient-30.011 of 14\.00\.0\d\.0%100%13 normal", page
    )
    assert "its own training data" in page and "its own training data" in as_text([scores])
    (scores,) = evaluate(replace(tremors, x=tremors.x * 1.01), model=model)
    assert scores["on_training_data"] is False
    with pytest.raises(UserError, match="'other'"):
        evaluate(replace(tremors, labels=np.full(120, "other")), model=model)
    with pytest.raises(UserError, match="as it is"):
        evaluate(tremors, model=model, method="auto")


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


def test_where_the_names_do_not_tell_the_disease_each_class_is_reported(clinic, tmp_path):
    frame = clinic().replace({"label": {"flu": "AD", "healthy": "HC"}})
    (scores,) = evaluate(frame, report=tmp_path / "r.html", **QUICK)
    assert scores["positive_class"] is None
    found = scores["confusion_matrix"][0][0] / 40
    assert re.search(rf"\nAD +{found:.3f} ", as_text([scores]))
    assert f"AD{found:.3f}" in Page((tmp_path / "r.html").read_text()).text


def test_a_stream_without_episodes_still_shows_its_false_alarms(tremors, tmp_path):
    train(tremors, model := tmp_path / "m.onnx", detect="tremor")
    calm = replace(tremors, labels=np.full(120, "normal"))
    (scores,) = evaluate(calm, model=model, report=tmp_path / "r.html")
    assert (scores["alarms"]["episodes"], scores["alarms"]["false_alarms"]) == (0, 6)


def test_a_finished_file_takes_no_option_of_fitting():
    with pytest.raises(UserError, match=r"leave out --set, --alarm-below$"):
        evaluate("rows.csv", model="model.onnx", settings={"trees": 5}, alarm_below=0)


def test_by_scores_each_value_and_changes_no_other_score(clinic, tmp_path):
    frame = clinic()
    (whole,) = evaluate(frame, **QUICK)
    (scores,) = evaluate(frame, by=["smoker", "pulse"], report=tmp_path / "r.html", **QUICK)
    assert scores | {"by": {}} == whole
    smokers, pulses = scores["by"].values()
    counts = frame.smoker.fillna("(missing)").value_counts().to_dict()
    assert {value: own["rows"] for value, own in smokers.items()} == counts
    ill = frame[frame.label == "flu"].smoker.fillna("(missing)").value_counts()
    found = sum(smokers[value]["sensitivity"] * n for value, n in ill.items())
    assert found == pytest.approx(40 * whole["sensitivity"], abs=1e-3)
    assert len(pulses) == 4 and next(iter(pulses)).startswith(f"{frame.pulse.min():g} to ")
    for text in (as_text([scores]), Page((tmp_path / "r.html").read_text()).text):
        assert "by smoker" in text and "chosen features" in text and "90% of rows" in text
    assert scores["chosen_features"][0] == {"name": "pulse", "rank": 1, "chosen_in": 2}
    with pytest.raises(UserError, match=r"no column 'sex'.*--by"):
        evaluate(frame, by="sex", **QUICK)


def test_by_cuts_a_number_at_given_edges(card_for, model_file):
    frame = pd.DataFrame({"age": [39, 40, 59, 60, 80, None], "label": ["ill", "well"] * 3, "a": 1})
    model = model_file(card_for([Input("a")]))
    (scores,) = evaluate(frame, model=model, by="age=60,40")
    sizes = {band: own["rows"] for band, own in scores["by"]["age"].items()}
    assert sizes == {"39 to 39": 1, "40 to 59": 2, "60 to 80": 2, "(missing)": 1}
    with pytest.raises(UserError, match="holds text"):
        evaluate(frame, model=model, by="label=1")


def test_by_takes_a_column_of_a_folders_index(write, recording_csv, card_for, model_file):
    for name in "pqr":
        write(recording_csv(np.arange(40) / 10, ["ill"] * 20 + ["well"] * 20), f"d/{name}.csv")
    folder = write("file,site\np.csv,north\nq.csv,south\nr.csv,north\n", "d/index.csv").parent
    model = model_file(card_for([Input("a")], Window(10, 10, 10.0), detect="ill"))
    (scores,) = evaluate(folder, model=model, by="site")
    sites = scores["by"]["site"]
    assert {site: (own["rows"], own["alarms"]["episodes"]) for site, own in sites.items()} == {
        "north": (8, 2),
        "south": (4, 1),
    }
    with pytest.raises(UserError, match=r"index.csv gives any 'sex'"):
        evaluate(folder, model=model, by="sex")


def test_a_ready_made_model_names_what_it_learnt_from(write):
    beats = "".join(f"{800 + n % 7 * 9},not_atrial_fibrillation\n" for n in range(300))
    (scores,) = evaluate(write(f"rr_ms,label\n{beats}"), model="builtin:af-rr")
    assert scores["on_training_data"] is None
    assert re.search(r"flatter it.*Atrial Fibrillation Database", as_text([scores]))
