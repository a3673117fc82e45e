"""Photograph a simulated ward's pages: `python -m tests.edge.dashboards.screenshot FOLDER`."""

import json
import sys
import tempfile
import time
from pathlib import Path
from threading import Thread

from tests.edge.dashboards.support import chromium, fetch, page_url
from tests.support.broker import Mosquitto
from tests.support.core import frames
from tests.support.daemon import GatewayProcess
from vitalgate_edge.builtin import FOLDER
from vitalgate_training.demo.ecg import RATE_HZ, Heart

PAST_S, LIVE_S = 1320, 90
TABLES = """
    [web]
    port = 0
    [history]
    [streams.oximeter]
    topic = "in/oximeter/{device}"
    channels = { spo2_percent = "spo2", heart_rate_bpm = "pulse", battery_percent = "battery" }
"""
HEARTS = {
    "bed-1": Heart("simulated 1", 72, ventricular_share=0.04, spell_s=500),
    "bed-2": Heart("simulated 2", 64),
    "bed-3": Heart("simulated 3", 81, ventricular_share=0.02),
}
OXIMETERS = {
    "bed-1": {"spo2": 78, "pulse": 109, "battery": 64},
    "bed-2": {"spo2": 97, "pulse": 64, "battery": 9},
    "bed-4": {"spo2": 96, "pulse": 58, "battery": 80},
    "spare": {"spo2": 98, "pulse": 70, "battery": 100},
}


def admit(gateway):
    for bed in sorted({*HEARTS, *OXIMETERS} - {"spare"}):
        devices = [f"{bed}-ecg"] * (bed in HEARTS) + [f"{bed}-spo2"] * (bed in OXIMETERS)
        asked = {"type": "admit", "id": bed, "name": f"Simulated {bed[-1]}", "devices": devices}
        fetch(gateway, "/people", "POST", json.dumps(asked), **{"Content-Type": "application/json"})


def play(client):
    """The ECGs begin in the past."""
    start_s = int(time.time()) - PAST_S
    ecgs = {bed: heart.simulate(PAST_S + LIVE_S)[1][:, None] for bed, heart in HEARTS.items()}
    messages = {bed: frames(ecg, 130, start_s, RATE_HZ, ["ecg"]) for bed, ecg in ecgs.items()}
    for second in range(PAST_S + LIVE_S):
        time.sleep(max(0, start_s + second + 1 - time.time()))
        for bed, theirs in messages.items():
            client.publish(f"in/ecg/{bed}-ecg", theirs[second])
        if second >= PAST_S:
            for bed, reading in OXIMETERS.items():
                if bed != "bed-4" or second < PAST_S + 10:
                    client.publish(f"in/oximeter/{bed}-spo2", reading)


def photograph(folder, url, browser):
    for suffix, width, scheme in (("", 1366, "light"), ("-phone", 390, "dark")):
        page = browser.new_page(viewport={"width": width, "height": 900}, color_scheme=scheme)
        page.goto(url)
        page.click("h1")  # a browser allows no sound until then
        page.wait_for_selector("#sound[data-state=sounding]")
        page.wait_for_selector(".acknowledge[aria-disabled=false]")
        page.screenshot(path=folder / f"live-page{suffix}.png")
    for suffix, width, scheme in (("", 1366, "light"), ("-phone", 390, "dark")):
        page = browser.new_page(viewport={"width": width, "height": 900}, color_scheme=scheme)
        page.goto(f"{url}wearer.html?stream=ecg&device=bed-1-ecg")
        page.locator("#episode-list button").first.click()
        page.wait_for_selector("#why")
        page.evaluate("scrollTo(0, 0)")
        page.screenshot(path=folder / f"wearer-page{suffix}.png", full_page=True)
    page.pdf(path=folder / "wearer-page.pdf", format="A4")


def main(folder):
    models = {"ecg": (FOLDER / "ecg.onnx").read_bytes()}
    options = {"name": "simulated-ward", "tables": TABLES}
    with (
        tempfile.TemporaryDirectory() as scratch,
        Mosquitto() as broker,
        GatewayProcess(scratch, broker.url, models, **options).start() as gateway,
        chromium() as browser,
    ):
        admit(gateway)
        (player := Thread(target=play, args=[broker.client()])).start()
        time.sleep(LIVE_S / 2)
        photograph(folder, page_url(gateway), browser)
        player.join()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
