import csv
import io
import subprocess
import sys

import numpy as np
import pytest
from msgspec.structs import replace

from vitalgate_edge.cli.main import main
from vitalgate_edge.model.card import EpisodeRule, Input, Window


@pytest.fixture
def predict(capsys, model_file):
    def predict(card, path, *options):
        assert main(["predict", str(model_file(card)), str(path), *options]) == 0
        return list(csv.reader(io.StringIO(capsys.readouterr().out)))

    return predict


def test_a_row_for_each_record(predict, write, card_for):
    card = card_for([Input("x"), Input("sex", categories=("f", "m"))])
    unseen = "sex is none of the categories in training (f, m)"
    missing = "too many values are missing; the model needs 1 of its 2 inputs"
    assert predict(card, write("sex,x,label\nM,0,ILL\nodd,0,well\n?,?,\n")) == [
        ["status", "label", "p_ill", "p_well", "truth", "reason", "plausible"],
        ["ok", "ill", "0.7310586", "0.2689414", "ill", "", ""],
        ["unfamiliar", "unknown", "0.5", "0.5", "well", unseen, ""],
        ["poor_signal", "unknown", "0.5", "0.5", "", missing, ""],
    ]


def test_an_uncertain_answer_names_the_classes_that_remain(predict, write, card_for):
    card = card_for([Input("x")])
    card = replace(card, decision=replace(card.decision, plausible_from=(0.3, 0.3)))
    assert [row[-1] for row in predict(card, write("x\n0.5\n3\n"))] == ["plausible", "ill|well", ""]


def test_text_stays_text_in_a_spreadsheet(predict, write, card_for):
    card = card_for([Input("x")], classes=("+1", "-1"))
    rows = predict(card, write("x,label\n1,1\n-1,-1\n1,=A1\n1,-2+3\n1,@x\n1,++\n"))
    assert [row[1] for row in rows[1:3]] == ["+1", "-1"]
    assert [row[4] for row in rows[1:]] == ["+1", "-1", "'=A1", "'-2+3", "'@x", "++"]


def test_a_gap_gives_one_poor_signal(predict, write, card_for, recording_csv, tmp_path):
    times_s = np.append(np.arange(15), 100 + np.arange(10)) / 10
    write(recording_csv(times_s), "folder/one.csv")
    write(recording_csv(times_s[:10], ["well"] * 10), "folder/two.csv")
    rows = predict(card_for([Input("a")], Window(10, 10, 10)), tmp_path / "folder")
    assert rows[0][:7] == ["status", "label", "p_ill", "p_well", "recording", "time", "truth"]
    assert [row[4:7] for row in rows[1:]] == [
        ["one", "0.9", ""],
        ["one", "10.0", ""],
        ["one", "10.9", ""],
        ["two", "0.9", "well"],
    ]
    assert rows[2][:4] == ["poor_signal", "unknown", "", ""]
    assert "gap" in rows[2][7]


def test_the_alarm_is_the_gateways_and_starts_anew_in_each_recording(predict, write, card_for):
    levels = np.repeat([-1, 1, 1, -1, -1, -1, 1, 1], 10) + np.tile([0, 0.1], 40)
    for name, values in (("one", levels), ("two", levels[-10:])):
        lines = (f"{index / 10},{value}" for index, value in enumerate(values))
        path = write("\n".join(["time,a", *lines]), f"folder/{name}.csv")
    card = card_for([Input("a")], Window(10, 10, 10))
    card = replace(card, decision=replace(card.decision, detect="ill"))
    *_, alarm, alarms = zip(*predict(card, path.parent), strict=True)
    assert "".join(alarm) == "alarm" + "00111001" + "0"
    assert alarms == ("alarms", *("ill" * int(on) for on in alarm[1:]))
    card = replace(card, episode=EpisodeRule(1, 1, min_probability=0.8))
    assert "1" not in [row[-1] for row in predict(card, path.parent)]


def test_rows_as_windows_need_no_option(predict, write, card_for):
    card = card_for([Input("signal")], Window(3, 3, 2))
    rows = predict(card, write("t0,t1,t2,label\n1,2,3,ill\n-1,-2,-3,well\n"))
    assert [(row[1], row[4]) for row in rows[1:]] == [("ill", "row-1"), ("well", "row-2")]


def test_predict_imports_no_slow_library(write, card_for, model_file):
    model = model_file(card_for([Input("x"), Input("sex", categories=("f", "m"))]))
    command = [
        "-X",
        "importtime",
        "-m",
        "vitalgate_edge",
        "predict",
        model,
        write("x,sex\n1,f\n?,m\n"),
    ]
    result = subprocess.run([sys.executable, *command], capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "onnxruntime" in imported
    assert not imported & {"pandas", "scipy", "sklearn", "torch", "onnx"}


def test_a_window_or_hop_other_than_the_models_is_refused(
    write, card_for, model_file, recording_csv, capsys
):
    model = model_file(card_for([Input("a")], Window(100, 50, 50.0)))
    command = ["predict", str(model), str(write(recording_csv(np.arange(200) / 50)))]
    assert main([*command, "--window", "2s", "--hop", "50"]) == 0
    assert main([*command, "--hop", "2s"]) == 2
    assert "leave out --hop" in capsys.readouterr().err
