"""Photograph a simulated ward's pages: `python -m tests.edge.dashboards.screenshot FOLDER`."""

import math
import random
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from tests.edge.dashboards.support import chromium, page_url
from tests.support.broker import Mosquitto
from tests.support.core import frames
from tests.support.daemon import GatewayProcess
from tests.support.models import toy_model
from vitalgate_edge.cli.main import main as vitalgate

STEPS, STEP_S = 120, 0.26
ECG_HZ = 125
# The delay, width and height of the P, R, S and T waves
WAVES = [(-0.16, 0.025, 0.12), (0, 0.012, 1), (0.03, 0.012, -0.25), (0.26, 0.05, 0.25)]
# The steps at which each wearer is unwell
WARD = {
    "gait/sim-01": range(92, STEPS),
    "gait/sim-02": range(30, 52),
    "gait/sim-03": (),
    "gait/sim-04": (),
    "gait/sim-05": range(64, 78),
    "gait/sim-06": (),
    "rhythm/sim-07": range(58, STEPS),
    "rhythm/sim-08": (),
    "rhythm/sim-09": (),
    "rhythm/sim-10": range(12, 40),
    "rhythm/sim-11": (),
    "rhythm/sim-12": (),
}


def simulate(client):
    rng, scores = random.Random(0), dict.fromkeys(WARD, -2.5)
    for step in range(STEPS):
        for phase, (wearer, unwell) in enumerate(WARD.items()):
            aim = (2.6 if step in unwell else -2.4) + 0.6 * math.sin(step / 7 + phase)
            scores[wearer] += 0.35 * (aim - scores[wearer]) + rng.gauss(0, 0.25)
            loose = wearer == "gait/sim-04" and step > 100
            if wearer != "rhythm/sim-09" or step < 80:
                client.publish(f"in/{wearer}", {"score": None if loose else scores[wearer]})
        if step == 70:
            client.publish("in/gait/sim-13", {"scroe": 1})
        time.sleep(STEP_S)


def simulated_ecg(minutes, seed):
    """Spells of a steady and of a disordered rhythm, in turn."""
    rng, time_s = np.random.default_rng(seed), np.arange(sum(minutes) * 60 * ECG_HZ) / ECG_HZ
    is_irregular = np.repeat(np.arange(len(minutes)) % 2, np.array(minutes) * 60 * ECG_HZ) > 0
    ecg, beat_s = rng.normal(0, 0.015, len(time_s)), 1.0
    while beat_s < time_s[-1] - 1:
        near = slice(int((beat_s - 0.5) * ECG_HZ), int((beat_s + 0.6) * ECG_HZ))
        irregular = is_irregular[near.start]
        for delay_s, width_s, height in WAVES[int(irregular) :]:
            ecg[near] += height * np.exp(-(((time_s[near] - beat_s - delay_s) / width_s) ** 2) / 2)
        steady_s = 0.9 + 0.06 * math.sin(beat_s / 200) + 0.025 * math.sin(beat_s)
        beat_s += rng.uniform(0.42, 0.9) if irregular else steady_s
    labels = np.where(is_irregular, "irregular", "regular")
    return pd.DataFrame({"time": time_s, "ecg": ecg.round(3), "label": labels, "subject": seed})


def photograph_wearer(folder, scratch, broker, browser):
    known, model = scratch / "known.csv", scratch / "trained.onnx"
    pd.concat(simulated_ecg([2, 2], seed) for seed in range(4)).to_csv(known, index=False)
    vitalgate(["train", str(known), "-o", str(model), "--window", "10s", "--detect", "irregular"])
    options = {"name": "simulated-ward", "tables": "[web]\nport = 0\n[history]"}
    with GatewayProcess(
        scratch, broker.url, {"ecg": model.read_bytes()}, **options
    ).start() as gateway:
        ecg, client = simulated_ecg([14, 6, 22, 3, 9], 9)[["ecg"]].to_numpy(), broker.client()
        messages = frames(ecg, ECG_HZ, time.time() + 5 - len(ecg) / ECG_HZ, ECG_HZ, ["ecg"])
        for message in messages[:1500] + messages[1800:]:
            client.publish("in/ecg/sim-07", message)
        for name, width in (("wearer-page", 1280), ("wearer-page-phone", 390)):
            page = browser.new_page(viewport={"width": width, "height": 900})
            page.goto(f"{page_url(gateway)}wearer.html?stream=ecg&device=sim-07")
            page.locator("#episode-list button").nth(1).click()
            page.wait_for_selector("#why")
            page.evaluate("scrollTo(0, 0)")
            page.screenshot(path=folder / f"{name}.png", full_page=True)
        page.pdf(path=folder / "wearer-page.pdf", format="A4")


def main(folder):
    models = {
        "gait": toy_model(["score"], classes=("freeze", "no_freeze")),
        "rhythm": toy_model(["score"], classes=("af", "sinus")),
    }
    options = {
        "name": "simulated-ward",
        "stream": "silence_s = 8",
        "tables": "[web]\nport = 0\n[history]",
    }
    with (
        tempfile.TemporaryDirectory() as scratch,
        Mosquitto() as broker,
        GatewayProcess(scratch, broker.url, models, **options).start() as gateway,
        chromium() as browser,
    ):
        pages = {
            "live-page": browser.new_page(viewport={"width": 1440, "height": 880}),
            "live-page-phone": browser.new_page(
                viewport={"width": 390, "height": 844}, color_scheme="dark"
            ),
        }
        for page in pages.values():
            page.goto(page_url(gateway))
        simulate(broker.client())
        for name, page in pages.items():
            page.screenshot(path=folder / f"{name}.png")
        gateway.stop()
        page.wait_for_selector("#trouble")
        page.screenshot(path=folder / "live-page-lost.png")
        (second := Path(scratch) / "ecg").mkdir()
        photograph_wearer(folder, second, broker, browser)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
