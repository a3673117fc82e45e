"""Real data in, one model file, and live diagnoses that equal `predict`'s."""

import csv
import io
import subprocess
from itertools import groupby
from operator import itemgetter

import pytest

from tests.support.broker import wait_until
from tests.support.daemon import VITALGATE, GatewayProcess
from vitalgate_edge.cli.main import main

JOBS = {
    "heart": ("tables/cleveland-heart.csv", "--method pca-ga-hksvm"),
    "kidney": ("tables/chronic-kidney-disease.csv", "--method pca-ga-hksvm"),
    "vehicle": ("tables/vehicle.csv", "--method pca-ga-hksvm"),
    "gait": ("recordings/daphnet", "--window 4s --hop 1s --detect freeze"),
    "rhythm": ("recordings/afdb", "--window 64 --hop 64 --detect atrial_fibrillation"),
}
# Using a part keeps this quick. Some who are played are new to the model.
SUBJECTS = {"gait": ["S01", "S07", "S08"], "rhythm": ["04043", "04936", "05121"]}
NEW_SUBJECTS = {"gait": ["S05", "S06"], "rhythm": ["00735", "06453", "07910"]}


def index_of_some(source, subjects, folder):
    with (source / "index.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["subject"] in subjects]
    folder.mkdir()
    for row in rows:
        (folder / row["file"]).parent.mkdir(exist_ok=True)
        (folder / row["file"]).symlink_to(source / row["file"])
    lines = ["file,subject", *(f"{row['file']},{row['subject']}" for row in rows)]
    (folder / "index.csv").write_text("\n".join(lines))
    return folder


@pytest.mark.parametrize(
    "streams", [("heart", "kidney", "vehicle"), ("gait", "rhythm")], ids="+".join
)
def test_live_diagnoses_equal_predicts(data, tmp_path, broker, capsys, streams):
    models, played, expected = {}, {}, {}
    for name in streams:
        source, options = data / JOBS[name][0], JOBS[name][1].split()
        known = played[name] = source
        if name in SUBJECTS:
            known = index_of_some(source, SUBJECTS[name], tmp_path / name)
            everyone = SUBJECTS[name] + NEW_SUBJECTS[name]
            played[name] = index_of_some(source, everyone, tmp_path / f"all {name}")
        model = tmp_path / f"{name}.onnx"
        assert main(["train", str(known), "-o", str(model), "--jobs", "1", *options]) == 0
        capsys.readouterr()
        assert main(["predict", str(model), str(played[name])]) == 0
        expected[name] = list(csv.DictReader(io.StringIO(capsys.readouterr().out)))
        models[name] = model.read_bytes()

    client = broker.client("vitalgate/g/diagnosis/#", "vitalgate/g/rejected")
    with GatewayProcess(tmp_path, broker.url, models, stream="silence_s = 600").start():
        replay = [*VITALGATE, "replay", "--broker", broker.url, "--speed", "max", "--topic"]
        players = [
            subprocess.Popen([*replay, f"in/{name}/{{device}}", played[name]]) for name in streams
        ]
        assert [player.wait() for player in players] == [0] * len(streams)
        wait_until(lambda: len(client.messages) >= sum(map(len, expected.values())), 120)

    assert client.heard("vitalgate/g/rejected") == []
    for name, rows in expected.items():
        live = sorted(client.heard(f"vitalgate/g/diagnosis/{name}/+"), key=itemgetter("device"))
        rows = sorted(rows, key=lambda row: row.get("recording", ""))
        assert [(d["status"], d["label"]) for d in live] == [
            (r["status"], r["label"]) for r in rows
        ]
        answered = [(d, r) for d, r in zip(live, rows, strict=True) if d["label"] != "unknown"]
        assert len(answered) > 0.85 * len(rows)
        keys = [key for key in rows[0] if key.startswith("p_")]
        assert max(abs(d[key] - float(r[key])) for d, r in answered for key in keys) < 1e-5
        if name in SUBJECTS:
            for _, pairs in groupby(answered, lambda pair: pair[0]["device"]):
                shifts_s = [d["time"] - float(r["time"]) for d, r in pairs]
                assert max(shifts_s) - min(shifts_s) < 0.002
