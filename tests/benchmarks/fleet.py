"""How long `push` takes, and how long diagnoses wait meanwhile."""

import socket
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from onnx.numpy_helper import from_array

from tests.support.broker import Mosquitto
from tests.support.daemon import VITALGATE, GatewayProcess
from tests.support.models import toy_model, toy_onnx
from vitalgate_edge.fleet.protocol import public_text
from vitalgate_training.fleet.keys import make_key

SIZES_MB = (0.1, 10, 100)
RECORD_EVERY_S = 0.02


def model_of(size_mb):
    """A toy model with weights that it never uses, so this times the transfer and not a graph."""
    model = toy_onnx()
    ballast = np.random.default_rng(0).random(int(size_mb * 1e6 / 8))
    model.graph.initializer.append(from_array(ballast, "ballast"))
    return model.SerializeToString()


def measure(folder, broker, size_mb):
    (path := folder / "new.onnx").write_bytes(model_of(size_mb))
    client, sent_s = broker.client("vitalgate/g/diagnosis/#"), []
    client.paho.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    options = ["--all", "--stream", "s", "--broker", broker.url, "--signing-key", folder / "key"]
    started_s = time.monotonic()
    push = subprocess.Popen([*VITALGATE, "push", path, *options], stdout=subprocess.DEVNULL)
    while push.poll() is None:
        sent_s.append(time.monotonic())
        client.publish("in/s/p", {"a": 1, "b": 2})
        time.sleep(RECORD_EVERY_S)
    took_s = time.monotonic() - started_s
    assert push.returncode == 0
    client.wait_for("#", len(sent_s))
    waits_s = [heard.timestamp - at for heard, at in zip(client.messages, sent_s, strict=True)]
    return took_s, np.median(waits_s), max(waits_s)


def main():
    with tempfile.TemporaryDirectory() as scratch, Mosquitto() as broker:
        folder = Path(scratch)
        tables = f'[updates]\nkeys = ["{public_text(make_key(folder / "key"))}"]'
        with GatewayProcess(folder / "g", broker.url, {"s": toy_model()}, tables=tables) as gateway:
            gateway.start()
            for size_mb in SIZES_MB:
                took_s, median_s, longest_s = measure(folder, broker, size_mb)
                print(
                    f"{size_mb:5g} MB: push {took_s:.1f} s; a diagnosis waited "
                    f"{median_s * 1000:.1f} ms (median), {longest_s * 1000:.0f} ms at most"
                )


if __name__ == "__main__":
    main()
