"""The ready-made models, on real signals in the shapes that devices send."""

import csv
import json
import subprocess
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import wfdb
from scipy.signal import resample_poly

from tests.support import senders
from tests.support.broker import wait_until
from tests.support.daemon import VITALGATE, GatewayProcess
from vitalgate_edge.builtin import builtin_names, model_path
from vitalgate_edge.cli.main import main
from vitalgate_edge.config import load_config
from vitalgate_edge.errors import UserError
from vitalgate_edge.model import Model
from vitalgate_training.fleet.pushing import read_model

AF = "atrial_fibrillation"
STREAMS = """
[streams.ecg]
model = "builtin:af-ecg"
preset = "polar-ecg"

[streams.rr]
model = "builtin:af-rr"
preset = "polar-hr"

[streams.phone]
model = "builtin:activity"
preset = "sensor-logger"
"""
MOVES = {"wlk_07": "walking", "jog_09": "jogging", "sit_05": "sitting", "std_06": "standing"}


def holter(data, record, seconds):
    """Lead MLII at 360 Hz, and the cardiologists' intervals in ms."""
    path = str(data / "recordings/mitdb" / record)
    marks = wfdb.read_annotations(path, annotator="atr", stop=seconds * 360)
    beats = marks.sample[np.isin(marks.symbol, list("NLRAaJSVFe"))]
    leads = wfdb.read_record(path, layout="uniform", stop=seconds * 360).signals.values
    return leads[:, 0], np.diff(beats) / 0.36


def pocket(data, trial, seconds=30):
    table = pd.read_csv(data / f"recordings/motionsense/S01_{trial}.csv.gz")
    return table[["acc_x", "acc_y", "acc_z"]].to_numpy()[50 : 50 + seconds * 25]


def predicted(capsys, name, path, *options):
    assert main(["predict", name, str(path), *options]) == 0
    return list(csv.DictReader(capsys.readouterr().out.splitlines()))


def test_straps_and_phones_need_only_a_model_and_a_preset(data, broker, tmp_path):
    start_s, messages, rates_bpm = time.time() - 400, [], {}
    # 201 fibrillates for its first six minutes. A quarter of 119's beats are premature.
    for record in ("201", "119"):
        ecg_mv, intervals_ms = holter(data, record, 330)
        rates_bpm[record] = 60_000 / intervals_ms.mean()
        messages += senders.polar_ecg(record, ecg_mv[: 180 * 360], 360, start_s)
        messages += senders.polar_hr(record, intervals_ms, start_s)
    phones = {f"{phone}-{trial}": (phone, trial) for phone in ("ios", "android") for trial in MOVES}
    for device, (phone, trial) in phones.items():
        messages += senders.sensor_logger(device, pocket(data, trial), start_s, phone, rate_hz=50)
    client = broker.client("vitalgate/g/diagnosis/#")

    def answers(stream, device):
        return [d for d in client.heard() if (d["stream"], d["device"]) == (stream, device)]

    with GatewayProcess(tmp_path, broker.url, {}, tables=STREAMS) as gateway:
        gateway.start()
        for topic, body in senders.lossy(messages, 0.05):
            client.publish(topic, body)
        wait_until(lambda: sum(m.topic.endswith(device) for m in client.messages[:]) >= 12, 120)
        gateway.stop()

    for stream in ("ecg", "rr"):
        assert answers(stream, "201")[-1]["alarm"] == 1
        assert {d["alarm"] for d in answers(stream, "119")} == {0}
        for record, rate_bpm in rates_bpm.items():
            rates = [d["heart_rate_bpm"] for d in answers(stream, record)]
            given = [rate for rate in rates if rate]
            assert len(given) > 0.8 * len(rates) > 10
            assert np.mean(given) == pytest.approx(rate_bpm, abs=5)
    for device, (_, trial) in phones.items():
        labels = Counter(d["label"] for d in answers("phone", device))
        assert labels[MOVES[trial]] >= 10, (device, labels)


@pytest.mark.parametrize(("rate_hz", "gain", "offset"), [(100, -1000, 2048), (1000, 1e-3, 0)])
def test_an_ecg_may_have_any_name_rate_gain_and_polarity(
    data, tmp_path, capsys, rate_hz, gain, offset
):
    for record, label in {"221": AF, "100": f"not_{AF}"}.items():
        lead = resample_poly(holter(data, record, 51)[0], rate_hz, 360) * gain + offset
        table = pd.DataFrame({"time": np.arange(len(lead)) / rate_hz, "adc": lead})
        table.to_csv(tmp_path / "lead.csv", index=False)
        rows = predicted(capsys, "builtin:af-ecg", tmp_path / "lead.csv")
        assert [row["label"] for row in rows] == [label] * 3


def test_ten_seconds_of_pulse_get_an_answer(data, tmp_path, capsys):
    excerpts = pd.read_csv(data / "recordings/ppg-rhythms/P28.csv.gz")
    for rhythm, label in {AF: AF, "sinus": f"not_{AF}"}.items():
        excerpt = excerpts[excerpts["label"] == rhythm][:1000]
        excerpt[["time", "ppg"]].to_csv(tmp_path / "pulse.csv", index=False)
        (row,) = predicted(capsys, "builtin:af-ppg", tmp_path / "pulse.csv")
        assert row["label"] == label


def test_activity_ignores_the_unit_and_the_way_that_the_phone_faces(data):
    model = Model.load("builtin:activity")
    x = np.stack([pocket(data, trial, 5).T for trial in MOVES])
    answers = model.diagnose(x)
    assert [model.card.classes[at] for at in answers.label_index] == list(MOVES.values())
    for factors in ([-1, -1, -1], [-9.81, 9.81, -9.81], [1000, -1000, -1000]):
        other = model.diagnose(x * np.array(factors)[:, None])
        assert other.probabilities == pytest.approx(answers.probabilities, abs=1e-3)


def test_the_six_are_small_and_each_card_says_what_a_user_must_know():
    names = ["activity", "af-ecg", "af-ppg", "af-rr", "apnea-rr", "ecg"]
    assert builtin_names() == [f"builtin:{name}" for name in names]
    assert sum(model_path(name).stat().st_size for name in builtin_names()) <= 5_000_000
    listed = subprocess.run([*VITALGATE, "models"], capture_output=True, text=True, check=True)
    for name in builtin_names():
        card = Model.load(name).card
        assert name in listed.stdout
        assert card.holds_training_rows is False
        assert card.about.limits and card.about.data and card.about.tests


def test_inspect_evaluate_and_push_take_a_ready_made_model(data, capsys):
    assert main(["inspect", "builtin:apnea-rr"]) == 0
    assert "Penzel" in capsys.readouterr().out
    record = str(data / "recordings/afdb/rr/08434.csv.gz")
    assert main(["evaluate", record, "--model", "builtin:af-rr", "--json"]) == 0
    (scores,) = json.loads(capsys.readouterr().out)
    assert scores["alarms"]["rules"][0]["start_after"] == 12
    assert read_model(Path("builtin:af-rr"), False) == model_path("builtin:af-rr").read_bytes()


def test_an_unknown_name_lists_the_known_ones(tmp_path):
    config = tmp_path / "gateway.toml"
    config.write_text(STREAMS.replace("af-rr", "../af-rr"))
    for load, source in ((Model.load, "builtin:af"), (load_config, config)):
        with pytest.raises(UserError, match=r"no ready-made model .* there are builtin:activity"):
            load(source)
