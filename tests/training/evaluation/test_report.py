"""The report of simulated answers, in Chromium and as a PDF."""

import re
import shlex
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pypdfium2
import pytest
from scipy.special import softmax

from tests.edge.dashboards.support import chromium
from vitalgate_edge.model.card import Card, Decision, Input, Window
from vitalgate_training.datasets.dataset import Dataset
from vitalgate_training.evaluation.charts import Axis, shortened
from vitalgate_training.evaluation.class_report import render_class_report
from vitalgate_training.evaluation.provenance import command_for
from vitalgate_training.evaluation.scoring import ClassEvaluation
from vitalgate_training.evaluation.trials import Fit, MethodTrial
from vitalgate_training.evaluation.verdicts import cautions, verdict
from vitalgate_training.methods import METHODS

CLASSES = [f"<{letter}>_&_a_rhythm_of_its_own" for letter in "abcdefgh"]


def simulated(classes=CLASSES, methods=METHODS):
    """Each recording has four windows of one class, and each method is better than the last."""
    random, rows = np.random.default_rng(0), np.arange(8 * len(classes))
    groups, y, trials = rows // 4, rows // 4 % len(classes), []
    x, names = np.zeros((len(y), 1, 8)), np.char.add("walk-", groups.astype(str))
    labels, window, inputs = np.array(classes)[y], Window(8, 4, 2.0), (Input("a"),)
    dataset = Dataset(x, inputs, window, labels, groups, "recording", recordings=names)
    rule, importance = Decision((1,) * len(classes)), {"pulse\x07": 0.2, "noise": -0.01}
    for skill, method in enumerate(methods):
        scores = np.eye(len(classes))[y] * skill / 2 + random.normal(size=(len(y), len(classes)))
        card = Card(inputs=inputs, classes=tuple(classes), decision=rule, method=method)
        fit = Fit(rows, card, softmax(scores, 1), np.zeros_like(y), importance)
        trials.append(MethodTrial(dataset, [fit]))
    return ClassEvaluation(trials, "cross-validation", seed=7, positive=None)


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    report = tmp_path_factory.mktemp("report") / "report.html"
    report.write_text(render_class_report(simulated(), "walks", "vitalgate evaluate walks"))
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 600, "height": 800})
        page.goto(report.as_uri())
        yield page


def test_every_cell_is_printed_within_the_margins_of_a4(page):
    cells = page.locator(".table th, .table td").evaluate_all("all => all.map(e => e.textContent)")
    printed = ""
    for sheet in pypdfium2.PdfDocument(page.pdf(prefer_css_page_size=True)):
        assert sheet.get_size() == pytest.approx((595, 842), abs=1.5)
        printed += sheet.get_textpage().get_text_bounded(right=595 - 30)
    printed = re.sub(r"[\s\x02-]", "", printed)
    assert [cell for cell in cells if re.sub(r"[\s-]", "", cell) not in printed] == []
    assert printed.count("Calibration:") == len(CLASSES)
    assert "4s(8samplesat2Hz),every2s" in printed and "Seed7" in printed


def test_a_saved_chart_stands_alone(page):
    with page.expect_download() as saving:
        page.locator("figure a").first.click()
    chart = ElementTree.parse(saving.value.path()).getroot()
    assert saving.value.suggested_filename.endswith(".svg")
    texts = {re.sub(r"0\.\d{3}$", "#", text) for text in chart.itertext()}
    assert {f"ROC: {CLASSES[0]}", *(f"{method}, AUROC #" for method in METHODS)} <= texts
    lines = chart.findall(".//{http://www.w3.org/2000/svg}polyline")
    assert {line.get("fill") for line in lines} == {"none"}
    assert len({line.get("stroke") for line in lines}) > len(METHODS)
    for svg in page.locator("svg").evaluate_all("all => all.map(e => e.outerHTML)"):
        assert "class" not in {key for part in ElementTree.XML(svg).iter() for key in part.attrib}


def test_row_names_stay_in_view_and_the_best_and_significant_are_bold(page):
    scores = page.locator(".table").first
    before = scores.locator("tbody th").first.bounding_box()["x"]
    assert scores.evaluate("e => { e.scrollLeft = 300; return e.scrollLeft }") == 300
    assert scores.locator("tbody th").first.bounding_box()["x"] == pytest.approx(before, abs=1)
    for name in ("AUROC", "log loss"):
        cells = scores.locator("tr", has_text=name).locator("td")
        bold = cells.evaluate_all("all => all.map(e => !!e.querySelector('strong'))")
        assert np.flatnonzero(bold).tolist() == [len(METHODS) - 1]
    tests = page.locator(".table").nth(1).locator("td").all_text_contents()
    assert {(float(c.split("p ")[1][:5]) < 0.05, c.endswith("*")) for c in tests} == {
        (True, True),
        (False, False),
    }


def test_a_recording_with_one_label_gets_one_answer():
    evaluation = simulated(["ill", "well", "worse"], ["a"])
    (trial,) = evaluation.trials
    labels = trial.outcomes.truth.copy()
    labels[[0, 4, 5, 6]] = 2  # one window of the first recording, and most of the second
    trial = replace(trial, fits=[replace(trial.fits[0], values=np.eye(3)[labels])])
    wholes = replace(evaluation, trials=[trial]).scores[0]["by_recording"]
    assert (wholes["count"], wholes["confusion_matrix"]) == (6, [[2, 0, 0], [0, 1, 1], [0, 0, 2]])
    mixed = replace(evaluation.dataset, recordings=(np.arange(24) // 6).astype(str))
    assert (
        replace(evaluation, trials=[replace(trial, dataset=mixed)]).scores[0]["by_recording"]
        is None
    )


def test_the_command_can_be_pasted():
    options = {"ignore": ["a b"], "missing": "-9", "settings": {"runs": 2}, "hop": None}
    words = ["my data", "--ignore", "a b", "--missing=-9", "--set", "runs=2"]
    assert shlex.split(command_for(["my data"], options)) == ["vitalgate", "evaluate", *words]


def test_the_first_sentences_tell_skill_the_winner_and_missed_aims():
    chance, *others = simulated(methods="abcdef").scores
    assert "no skill" in verdict([chance])
    assert re.search(r"highest AUROC, f, has skill\..* It beats a ", verdict([chance, *others]))
    few = simulated(["ill", "well"], "abcd").scores
    assert "could be chance" in verdict(few) and "only 4 groups" in cautions(few)[0]
    alarms = {"false_alarms_per_day": 3.0, "max_false_alarms": 2}
    assert "--max-false-alarms 2 was missed" in cautions([chance | {"alarms": alarms}])[0]
    assert not cautions([chance | {"alarms": alarms | {"max_false_alarms": 3}}])


def test_each_chart_saves_to_a_file_of_its_own():
    html = render_class_report(simulated(["HER2+", "HER2-", "a/b", "A B"], "a"), "", "")
    names = re.findall(r'download="(.*?)"', html)
    assert len(set(names)) == len(names) and "roc-her2+.svg" in names


@pytest.mark.parametrize("seed", range(3))
def test_ticks_are_short_and_differ_at_any_scale(seed):
    random = np.random.default_rng(seed)
    for span in 10 ** random.uniform(-15, 15, 300):
        low = span * random.choice([-1, 1]) * 10 ** random.uniform(-3, 7)
        _, labels = Axis("truth", low, low + span).labelled()
        assert len(set(labels)) == len(labels) and max(map(len, labels)) <= 6
    assert Axis("x", 0, 2e-9).labelled() == ("x, in units of 1e-10", ["0", "5", "10", "15", "20"])


def test_cut_names_stay_apart():
    names = [
        f"mean power of the wrist, {side}, in the band of tremor" for side in ("left", "right")
    ]
    names += [f"{'x' * 30}{a}{'y' * 40}{b}{'z' * 30}" for a in "ab" for b in "ab"]
    short = shortened(names)
    assert "left" in short[0] and "right" in short[1] and len(set(short)) == len(names)
