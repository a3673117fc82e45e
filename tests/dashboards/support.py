"""A real browser, and plain requests to a gateway's live page."""

import http.client
import re
import shutil
from contextlib import closing, contextmanager
from urllib.parse import urlsplit

from playwright.sync_api import sync_playwright


@contextmanager
def chromium():
    program = shutil.which("chromium")
    assert program, "install Chromium: `apt-get install chromium`"
    with sync_playwright() as playwright:
        quiet = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
        with closing(playwright.chromium.launch(executable_path=program, args=quiet)) as browser:
            yield browser


def page_url(gateway):
    return re.findall(r"live page at (\S+)", gateway.log)[-1]


def fetch(gateway, path, method="GET", **headers):
    """The response, with its body as `text`."""
    with closing(
        http.client.HTTPConnection(urlsplit(page_url(gateway)).netloc, timeout=30)
    ) as link:
        link.request(method, path, headers=headers)
        response = link.getresponse()
        response.text = response.read().decode()
        return response
