"""Records to send, a real browser, and plain requests to a gateway's live page."""

import http.client
import json
import re
import shutil
import subprocess
from contextlib import closing, contextmanager
from urllib.parse import urlsplit

from playwright.sync_api import sync_playwright

WEB = "[web]\nport = 0\n"
ILL, WELL, UNREADABLE = {"a": 3, "b": 3}, {"a": -3, "b": -3}, {"a": None, "b": None}


def send(client, device, *records):
    for record in records:
        client.publish(f"in/s/{device}", record)


def edit_config(gateway, old, new):
    gateway.config.write_text(gateway.config.read_text().replace(old, new))
    gateway.reload()


@contextmanager
def running(command, log):
    with log.open("w") as file, subprocess.Popen(command, stdout=file, stderr=file) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def chromium():
    program = shutil.which("chromium")
    assert program, "install Chromium: `apt-get install chromium`"
    with sync_playwright() as playwright:
        quiet = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
        with closing(playwright.chromium.launch(executable_path=program, args=quiet)) as browser:
            yield browser


@contextmanager
def watched_page(browser, **options):
    """It must log no error, and load nothing from another host."""
    with browser.new_page(**options) as page:
        complaints, hosts = [], set()
        page.on("pageerror", lambda error: complaints.append(str(error)))
        page.on(
            "console",
            lambda line: line.text.startswith("Failed to load") or complaints.append(line.text),
        )
        page.on("request", lambda request: hosts.add(urlsplit(request.url).netloc))
        yield page
        assert complaints == [] and len(hosts) == 1


def page_url(gateway):
    return re.findall(r"live page at (\S+)", gateway.log)[-1]


def fetch(gateway, path, method="GET", body=None, **headers):
    """The response, with its body as `text`."""
    with closing(
        http.client.HTTPConnection(urlsplit(page_url(gateway)).netloc, timeout=30)
    ) as link:
        link.request(method, path, body, headers=headers)
        response = link.getresponse()
        response.text = response.read().decode()
        return response


def board(gateway, query=""):
    return json.loads(fetch(gateway, f"/board.json?{query}").text)


def review(gateway, *asked, **headers):
    headers = {"Content-Type": "application/json"} | headers
    return fetch(gateway, "/reviews", "POST", json.dumps(asked), **headers)
