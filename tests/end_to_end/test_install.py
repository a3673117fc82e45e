"""The base install, outside the checkout, as a gateway gets it."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.broker import wait_until
from tests.support.daemon import GatewayProcess
from tests.support.models import toy_model

ROOT = Path(__file__).parents[2]
TRAINING_LIBRARIES = {"torch", "sklearn", "scipy", "pandas", "onnx"}


def pip(*arguments):
    subprocess.run([sys.executable, "-m", "pip", "--quiet", *arguments], check=True)


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """pip builds a wheel from the last commit, through a git URL, and installs that."""
    folder = tmp_path_factory.mktemp("installed")
    pip("wheel", "--no-deps", "--wheel-dir", folder, f"git+file://{ROOT}")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder / "venv"], check=True)
    constraints = ["--constraint", ROOT / "constraints.txt"]
    pip(
        "--python",
        folder / "venv/bin/python",
        "install",
        "--no-compile",
        *constraints,
        *folder.glob("*.whl"),
    )
    return folder / "venv"


def test_a_gateway_has_no_training_library_and_connects_only_to_its_broker(
    installed, tmp_path, broker
):
    program = installed / "bin/vitalgate"
    packages = {path.name for path in installed.glob("lib/*/site-packages/*")}
    assert "onnxruntime" in packages
    assert not packages & TRAINING_LIBRARIES

    for command in ("train t.csv -o m.onnx", "predict m.onnx t.csv", "evaluate t.csv", "demo"):
        done = subprocess.run(
            [program, *command.split()], capture_output=True, text=True, cwd=tmp_path
        )
        assert (done.returncode, "[train]" in done.stderr) == (2, True), done.stderr

    client = broker.client("vitalgate/g/status", "vitalgate/g/diagnosis/#")
    gateway = GatewayProcess(tmp_path, broker.url, {"s": toy_model()}, tables="[web]\nport = 0")
    (home := tmp_path / "home").mkdir()
    traced = ["strace", "-f", "-e", "trace=connect,sendto,sendmsg", "-o", tmp_path / "calls"]
    environment = {"HOME": str(home), "PATH": os.environ["PATH"]}
    with subprocess.Popen(
        [*traced, program, "run", gateway.config], cwd=home, env=environment, start_new_session=True
    ) as process:
        try:
            wait_until(lambda: client.messages)
            client.publish("in/s/p1", {"a": 1, "b": 2})
            assert client.wait_for("vitalgate/g/diagnosis/#")[0]["label"] == "ill"
        finally:
            os.killpg(process.pid, 15)
    addresses = re.findall(
        r"sin6?_port=htons\((\d+)\).*?\"(.*?)\"", (tmp_path / "calls").read_text()
    )
    assert set(addresses) == {(str(broker.port), "127.0.0.1")}
    assert list(home.iterdir()) == []
