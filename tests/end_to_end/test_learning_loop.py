"""The whole loop of docs/history.md: record, mark, retrain, compare on unseen people, and push."""

import json
import time

import numpy as np
import pandas as pd

from tests.edge.dashboards.support import WEB, board, fetch, review, send
from tests.support.broker import wait_until
from tests.support.core import frames
from tests.support.daemon import GatewayProcess
from vitalgate_edge.cli.main import main

RATE_HZ, SPELL_S = 16, 20
HERTZ = {"still": 0, "tremor": 5, "brushing": 2.5}
WINDOWS = ["--window", "2s", "--hop", "1s", "--detect", "tremor", "--jobs", "1"]
AT_HOME = ["still", "tremor", "still", "brushing"] * 2 + ["still"]


def wrist(spells, seed):
    """A simulated wrist. The clinic's data has no brushing of teeth, which looks like tremor."""
    rng, time_s = np.random.default_rng(seed), np.arange(len(spells) * SPELL_S * RATE_HZ) / RATE_HZ
    hertz = np.repeat([HERTZ[spell] for spell in spells], SPELL_S * RATE_HZ)
    values = np.sin(2 * np.pi * hertz * time_s) * rng.uniform(0.8, 1.2)
    labels = np.where(hertz == HERTZ["tremor"], "tremor", "still")
    a = (values + rng.normal(0, 0.2, len(time_s))).round(3)
    return pd.DataFrame({"time": time_s, "a": a, "label": labels, "subject": f"sim-{seed}"})


def test_reviews_teach_a_better_model(tmp_path, broker, capsys, monkeypatch):
    def vitalgate(*arguments):
        capsys.readouterr()
        assert main([*map(str, arguments)]) == 0, capsys.readouterr().err
        return capsys.readouterr().out

    monkeypatch.chdir(tmp_path)
    in_clinic = [wrist(["still", "tremor"] * 2, seed) for seed in range(3)]
    pd.concat(in_clinic).to_csv("clinic.csv", index=False)
    pd.concat(wrist(AT_HOME, seed) for seed in (20, 21)).to_csv("unseen.csv", index=False)
    vitalgate("train", "clinic.csv", "-o", "old.onnx", *WINDOWS)
    key = next(word for word in vitalgate("keygen", "fleet.key").split() if "ed25519:" in word)
    tables = f'[history]\n{WEB}[updates]\nkeys = ["{key}"]'
    models = {"s": (tmp_path / "old.onnx").read_bytes()}
    gateway = GatewayProcess(tmp_path, broker.url, models, stream="record = true", tables=tables)
    with gateway.start():
        client, start_s = broker.client("vitalgate/g/diagnosis/#"), int(time.time()) - 600
        for seed in (10, 11):
            values = wrist(AT_HOME, seed)[["a"]].to_numpy()
            send(client, f"p{seed}", *frames(values, RATE_HZ, start_s, names="a"))
        client.wait_for("#", 2 * (len(AT_HOME) * SPELL_S - 2))

        for device in ("p10", "p11"):
            stay = json.loads(
                fetch(gateway, f"/stay.json?stream=s&device={device}&catch_up=1").text
            )
            whose = {"wearer": stay["chosen"]["id"]}
            alarms = json.loads(vitalgate("history", gateway.config, "--device", device, "--json"))
            reviews = [
                {"type": "verdict", "id": alarm["id"], "verdict": "true"} | whose
                for alarm in alarms
                if AT_HOME[int(alarm["since"] - start_s) // SPELL_S] == "tremor"
            ]
            reviews += [
                {"type": "mark", "since": at_s, "until": at_s + SPELL_S, "label": "still"} | whose
                for at_s in range(start_s + 3 * SPELL_S, start_s + 8 * SPELL_S, 4 * SPELL_S)
            ]
            assert len(reviews) == 4 and review(gateway, *reviews).status == 200

        assert "no label" in vitalgate("dataset", gateway.config, "-o", "ward")
        assert len(vitalgate("predict", "old.onnx", "ward").splitlines()) > 350
        vitalgate("train", "clinic.csv", "ward", "-o", "new.onnx", *WINDOWS)
        old, new = (
            json.loads(vitalgate("evaluate", "unseen.csv", "--model", model, "--json"))[0]
            for model in ("old.onnx", "new.onnx")
        )
        assert new["balanced_accuracy"] > max(0.9, old["balanced_accuracy"])

        before = board(gateway)["health"]["models"]
        options = "--stream", "s", "--all", "--signing-key", "fleet.key", "--broker", broker.url
        assert "applied" in vitalgate("push", "new.onnx", *options)
        wait_until(lambda: board(gateway)["health"]["models"] != before)
