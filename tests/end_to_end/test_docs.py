"""The docs' examples run, and their links lead somewhere."""

import os
import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import msgspec
import pytest

from vitalgate_edge.config import Config

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
pages = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, *languages):
    found = re.findall(r"^```(\w+)\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL)
    return [(language, text) for language, text in found if language in languages]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "sh", "python")], ids=lambda page: page.name
)
def test_examples_run(page, data, broker, tmp_path):
    """A page's `sh` and `python` blocks run in order in one folder, with a broker of their own."""
    script = "\n".join(
        text if language == "sh" else f"python -c {shlex.quote(text)}"
        for language, text in blocks(page, "sh", "python")
    )
    # The examples name the usual port; Mosquitto's own clients assume it.
    script = script.replace("127.0.0.1:1883", f"127.0.0.1:{broker.port}")
    script = re.sub(r"mosquitto_(pub|sub) ", rf"\g<0>-h 127.0.0.1 -p {broker.port} ", script)
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    environment = os.environ | {"DATA": str(data), "PATH": path, "RUNTIME_DIRECTORY": str(tmp_path)}
    with (tmp_path / "output.txt").open("w+") as output:
        done = subprocess.run(
            ["bash", "-euxc", f"trap 'kill $(jobs -p) 2>/dev/null || true' EXIT\n{script}"],
            cwd=tmp_path,
            env=environment,
            stdout=output,
            stderr=output,
            timeout=400,
        )
    assert done.returncode == 0, (tmp_path / "output.txt").read_text()[-3000:]


@pages
def test_config_examples_have_only_keys_that_exist(page):
    for _, text in blocks(page, "toml"):
        example = tomllib.loads(text)
        streams = example.get("streams", {"s": {}})
        whole = example | {
            "gateway": {"name": "g"} | example.get("gateway", {}),
            "broker": {"url": "mqtt://127.0.0.1"} | example.get("broker", {}),
            "streams": {name: {"model": "m.onnx"} | stream for name, stream in streams.items()},
        }
        assert msgspec.convert(whole, Config, dec_hook=lambda _, path: Path(path)).streams


@pages
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
