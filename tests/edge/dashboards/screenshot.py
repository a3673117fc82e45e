"""Photograph a simulated ward's page: `python -m tests.edge.dashboards.screenshot FOLDER`."""

import math
import random
import sys
import tempfile
import time
from pathlib import Path

from tests.edge.dashboards.support import chromium, page_url
from tests.support.broker import Mosquitto
from tests.support.daemon import GatewayProcess
from tests.support.models import toy_model

STEPS, STEP_S = 120, 0.26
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


def main(folder):
    models = {
        "gait": toy_model(["score"], classes=("freeze", "no_freeze")),
        "rhythm": toy_model(["score"], classes=("af", "sinus")),
    }
    options = {"name": "simulated-ward", "stream": "silence_s = 8", "tables": "[web]\nport = 0"}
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


if __name__ == "__main__":
    main(Path(sys.argv[1]))
