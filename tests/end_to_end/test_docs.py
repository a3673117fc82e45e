"""The manual's examples run, its guides end as they promise, and its links lead somewhere."""

import getpass
import hashlib
import json
import os
import re
import shlex
import signal
import subprocess
import sys
import time
import tomllib
from contextlib import suppress
from pathlib import Path

import msgspec
import pandas as pd
import pytest
from playwright.sync_api import expect

from tests.edge.dashboards.support import chromium, running
from tests.support.broker import free_port, wait_until
from tests.support.senders import polar_ecg
from vitalgate_edge.cli.main import main
from vitalgate_edge.config import Config

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(DOCS.glob("*.md"))]
# They use the files of guide-own-data.md.
SEQUELS = [DOCS / "training.md", DOCS / "model-file.md"]
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
# In a process of its own, each of these would spend seconds on imports.
HEAVY = re.compile(r"^vitalgate ((?:example|train|evaluate|export) [^$|&<>;\n]*)$", re.MULTILINE)


def each(pages):
    return pytest.mark.parametrize("page", list(pages), ids=lambda page: page.name)


def blocks(text, *languages):
    return [(language, code) for language, code in BLOCK.findall(text) if language in languages]


class Reader:
    """Runs `sh` and `python` blocks in the current folder, with ports of its own."""

    def __init__(self, broker, capfd):
        self._broker, self._capfd, self._shells = broker, capfd, []
        self._page_port = free_port()
        self.page_url = f"http://127.0.0.1:{self._page_port}/"

    def follow(self, text):
        """Returns what the blocks printed."""
        self._capfd.readouterr()
        for language, code in blocks(text, "sh", "python"):
            if language == "python":
                exec(code, {"__name__": "example"})
                continue
            for number, part in enumerate(HEAVY.split(code.replace("\\\n", ""))):
                if number % 2:
                    assert main(shlex.split(part, comments=True)) == 0, part
                elif part.strip():
                    self._shell(part)
        return self._capfd.readouterr().out

    def _shell(self, script):
        port = self._broker.port
        script = script.replace("127.0.0.1:1883", f"127.0.0.1:{port}")
        script = re.sub(r"mosquitto_(pub|sub) ", rf"\g<0>-h 127.0.0.1 -p {port} ", script)
        script = script.replace("[web]\n", f"[web]\nport = {self._page_port}\n")
        self._shells.append(subprocess.Popen(["bash", "-euc", script], start_new_session=True))
        assert self._shells[-1].wait(200) == 0, script

    def close(self):
        for shell in self._shells:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)  # and so its background jobs


@pytest.fixture
def reader(broker, capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}:/usr/sbin")
    monkeypatch.setenv("RUNTIME_DIRECTORY", str(tmp_path))
    reader = Reader(broker, capfd)
    yield reader
    reader.close()


def test_a_strap_or_a_simulated_heart_gives_a_live_rhythm(reader, broker):
    def newest():
        return {answer["device"]: answer for answer in client.heard()}

    client, began_s = broker.client("vitalgate/home/diagnosis/#"), time.time()
    reader.follow((DOCS / "guide-strap.md").read_text())
    ecg_mv = pd.read_csv("ecg/simulated-steady.csv", skiprows=[1], nrows=130 * 37)["ecg"]
    for topic, body in polar_ecg("strap", ecg_mv, 130, time.time() - 37):
        client.publish(topic, body)

    wait_until(lambda: sum(d["time"] > began_s - 10 for d in newest().values()) == 4, 60)
    assert {device: (d["label"], d["alarm"]) for device, d in newest().items()} == {
        "strap": ("not_atrial_fibrillation", 0),
        "simulated-steady": ("not_atrial_fibrillation", 0),
        "simulated-early-beats": ("not_atrial_fibrillation", 0),
        "simulated-fibrillation": ("atrial_fibrillation", 1),
    }
    assert newest()["strap"]["heart_rate_bpm"] == pytest.approx(62, abs=4)


@pytest.mark.usefixtures("reader")
def test_the_phones_port_needs_its_password_and_the_gateways_none(tmp_path):
    ((_, settings),) = blocks((DOCS / "guide-strap.md").read_text(), "conf")
    local, phone = free_port(), free_port()
    settings = settings.replace("/etc/mosquitto", str(tmp_path))
    settings = settings.replace("listener 1883", f"listener {local}")
    settings = settings.replace("listener 1884", f"listener {phone} 127.0.0.1")
    Path("phone.conf").write_text(f"user {getpass.getuser()}\n{settings}")
    subprocess.run(["mosquitto_passwd", "-c", "-b", "phone.passwords", "phone", "word"], check=True)

    def may_send(port, *login):
        command = ["mosquitto_pub", "-h", "127.0.0.1", "-p", str(port), "-t", "t", "-n", *login]
        return subprocess.run(command).returncode == 0

    with running(["mosquitto", "-c", "phone.conf"], tmp_path / "log"):
        wait_until(lambda: may_send(phone, "-u", "phone", "-P", "word"))
        assert may_send(local) and not may_send(phone)


def test_own_data_reaches_a_gateway(reader):
    shown = reader.follow((DOCS / "guide-own-data.md").read_text())
    answer = json.loads(shown.splitlines()[-1])
    assert (answer["device"], answer["label"]) == ("p17", "malignant")
    assert float(re.search(r"^AUROC +(\S+)", shown, re.MULTILINE)[1]) > 0.98
    assert "<svg" in Path("report.html").read_text()
    for page in SEQUELS:
        reader.follow(page.read_text())


def test_reviewed_false_alarms_teach_a_better_model(reader, broker):
    client = broker.client("vitalgate/ward/diagnosis/#", "vitalgate/ward/episode/#")
    before, after = (DOCS / "guide-false-alarm.md").read_text().split("## 3. Review the alarms")
    reader.follow(before)
    client.wait_for("+/+/diagnosis/#", 3 * 47, timeout_s=60)

    verdicts = {"simulated-5": "False", "simulated-6": "False", "simulated-7": "True"}
    with chromium() as browser:
        page = browser.new_page()
        for device, verdict in verdicts.items():
            page.goto(reader.page_url)
            page.locator(".person", has_text=device).click()
            events = [event["event"] for event in client.heard(f"+/+/episode/+/{device}")]
            assert "start" in events
            alarms = page.locator("#episode-list button")
            expect(alarms).to_have_count(events.count("start"), timeout=30_000)
            for alarm in alarms.all():
                for button in (alarm, page.get_by_role("button", name="Whole episode")):
                    button.click()
                    page.wait_for_selector("#verdict .buttons:not([inert])")
                page.get_by_role("button", name=f"{verdict} alarm").click()
                page.get_by_text("Saved.", exact=True).wait_for()

        shown = reader.follow(after)
        assert re.findall(r"^episodes found +(.*)", shown, re.MULTILINE) == ["2 of 2"] * 2
        old, new = map(int, re.findall(r"^false alarms +(\d+)$", shown, re.MULTILINE))
        assert old > new == 0
        page.goto(f"{reader.page_url}gateway.html")
        digest = hashlib.sha256(Path("new.onnx").read_bytes()).hexdigest()[:8]
        expect(page.locator("#health")).to_contain_text(digest, timeout=30_000)


@each(
    page
    for page in PAGES
    if blocks(page.read_text(), "sh", "python")
    and not (page in SEQUELS or page.name.startswith("guide-"))
)
def test_examples_run(page, reader, request, monkeypatch):
    if "DATA" in str(blocks(text := page.read_text(), "sh", "python")):
        monkeypatch.setenv("DATA", str(request.getfixturevalue("data")))
    reader.follow(text)


@each(page for page in PAGES if blocks(page.read_text(), "toml"))
def test_config_examples_have_only_keys_that_exist(page):
    for _, text in blocks(page.read_text(), "toml"):
        example = tomllib.loads(text)
        streams = example.get("streams", {"s": {}})
        whole = example | {
            "gateway": {"name": "g"} | example.get("gateway", {}),
            "broker": {"url": "mqtt://127.0.0.1"} | example.get("broker", {}),
            "streams": {name: {"model": "m.onnx"} | stream for name, stream in streams.items()},
        }
        assert msgspec.convert(whole, Config, dec_hook=lambda _, path: Path(path)).streams


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each(PAGES)
def test_links_lead_to_files_and_headings(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", BLOCK.sub("", page.read_text())):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


def test_the_readme_lists_every_page():
    listed = re.findall(r"^\| \[.*?\]\(docs/(.*?)\)", PAGES[0].read_text(), re.MULTILINE)
    assert {page.name for page in DOCS.glob("*.md")} <= set(listed)
