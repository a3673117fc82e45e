"""The daemon at its defaults: starting, idling, many devices, ECG, TLS and a day's backlog.

Usage: python -m tests.benchmarks.gateway

The wearers play Daphnet's S05R01 and MIT-BIH's record 203, over and over.
"""

import statistics
import sys
import tempfile
import time
import timeit
from contextlib import contextmanager
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd

from tests.benchmarks.load import cpu_s, memory_mb, send
from tests.benchmarks.peers.gateway.race import DATA
from tests.benchmarks.race import TRAINING, trained
from tests.support.broker import Mosquitto, free_port, wait_until
from tests.support.certificates import make_certificates
from tests.support.core import T0
from tests.support.daemon import GatewayProcess
from vitalgate_edge.model import Model
from vitalgate_training.readers.options import DataOptions
from vitalgate_training.readers.recording import Request
from vitalgate_training.readers.recordings import read_recordings

TLS = "cafile {folder}/ca.crt\ncertfile {folder}/server.crt\nkeyfile {folder}/server.key"


def frames(signal, rate_hz, size, seconds, devices):
    """Each device starts at another place in the signal."""
    bodies = [
        msgspec.json.encode(signal[first : first + size].to_dict("list"))[1:]
        for first in range(0, len(signal) - size, size)
    ]
    return [
        (
            f"in/s/d{n}",
            b'{"time":%.6f,' % (T0 + k * size / rate_hz) + bodies[(k + 97 * n) % len(bodies)],
        )
        for k in range(round(seconds * rate_hz / size))
        for n in range(devices)
    ]


@contextmanager
def running(model, tls=False):
    port = free_port()
    broker = Mosquitto("allow_anonymous true" + f"\nlistener {port} 127.0.0.1\n{TLS}" * tls)
    make_certificates(broker.folder)
    url, login = broker.url, ""
    if tls:
        url, login = f"mqtts://127.0.0.1:{port}", f'ca_file = "{broker.folder}/ca.crt"'
    with (
        broker,
        tempfile.TemporaryDirectory(dir="/var/tmp") as folder,
        tempfile.TemporaryDirectory(dir="/dev/shm") as memory,
        GatewayProcess(
            folder, url, {"s": model.read_bytes()}, gateway="health_every_s = 0.25", broker=login
        ) as gateway,
    ):
        gateway.runtime.symlink_to(memory)
        yield broker, gateway


def throughput(title, model, messages, per_wearer_s, tls=False):
    """The messages wait at the broker, as after an outage."""
    with running(model, tls) as (broker, gateway):
        gateway.start().stop()
        send(broker.port, messages)
        health, began_s = broker.client("vitalgate/g/health"), time.monotonic()
        gateway.start()
        pid, before_s = gateway.process.pid, cpu_s(gateway.process.pid)
        wait_until(
            lambda: any(
                h["received"] == len(messages) and not h["waiting"] for h in health.heard()[-1:]
            ),
            900,
        )
        used_s, last = cpu_s(pid) - before_s, health.heard()[-1]
        assert not last["rejected"] + last["shed"], last
        wearers = len(messages) / used_s / per_wearer_s
        each_us = used_s / len(messages) * 1e6
        cells = f"{len(messages):,} | {time.monotonic() - began_s:.1f} | {each_us:.0f}"
        print(f"| {title} | {cells} | {memory_mb(pid):.0f} | {wearers:,.0f} |", flush=True)


def start_and_idle(model, messages):
    with running(model) as (broker, gateway):
        gateway.config.write_text(gateway.config.read_text().replace("health_every_s = 0.25", ""))
        status, waits_s = broker.client("vitalgate/g/status"), []
        for run in range(1, 6):
            began_s = time.monotonic()
            gateway.start(online=False)
            wait_until(lambda run=run: status.payloads().count(b"online") == run)
            waits_s.append(time.monotonic() - began_s)
            gateway.stop()
        print(f"Start to online: {statistics.median(waits_s):.2f} s")
        pid = gateway.start().process.pid
        send(broker.port, messages)
        time.sleep(15)
        before_s = cpu_s(pid)
        time.sleep(20)
        print(f"Idle CPU, knowing 50 devices: {(cpu_s(pid) - before_s) / 20:.3%}", flush=True)


def live(model, messages, per_s, title):
    """In real time, so that batches are only as large as they come."""
    with running(model) as (broker, gateway):
        pid = gateway.start().process.pid

        def written_kb():
            return (
                int(Path(f"/proc/{pid}/io").read_text().split("write_bytes:")[1].split()[0]) / 1e3
            )

        sender, began_s, before_s = broker.client(), time.monotonic(), cpu_s(pid)
        for index, (topic, body) in enumerate(messages):
            time.sleep(max(0, began_s + index / per_s - time.monotonic()))
            sender.publish(topic, body)
        seconds = time.monotonic() - began_s
        share = (cpu_s(pid) - before_s) / seconds
        print(
            f"{title}, live for {seconds:.0f} s: {share:.1%} CPU, {written_kb():.0f} kB to disk",
            flush=True,
        )


def graph_speed(name, path):
    model = Model.load(path)
    x = np.nan_to_num(np.array(model.card.test_vectors[0].x, np.float32)).reshape(
        1, *model.card.shape
    )
    alone_us, batched_us = (
        min(timeit.repeat(lambda batch=batch: model.run(batch), number=20, repeat=50))
        / 20
        / len(batch)
        * 1e6
        for batch in (x, x.repeat(256, 0))
    )
    print(f"The {name} graph: {alone_us:.0f} µs for one, {batched_us:.1f} µs each in a batch")


def main(folder):
    """`folder` may already hold the models."""
    models = {
        name: folder / f"{name}.onnx"
        if (folder / f"{name}.onnx").exists()
        else trained(name, folder)
        for name in TRAINING
    }
    for name, path in models.items():
        graph_speed(name, path)
    gait = pd.read_csv(DATA / "recordings/daphnet/S05R01.csv.gz").drop(columns=["time", "label"])
    (holter,) = read_recordings(DATA / "recordings/mitdb/203", Request(DataOptions(), ["MLII"]))
    lead = holter.groups[0].values[:, 0].astype(float)
    ecg = pd.DataFrame(
        {"MLII": np.interp(np.arange(0, 200_000, 360 / 250), np.arange(len(lead)), lead).round(3)}
    )
    start_and_idle(models["daphnet"], frames(gait, 64, 32, 5, 50))
    live(models["daphnet"], frames(gait, 64, 32, 60, 10), 20, "10 gait wearers")
    live(models["daphnet"], frames(gait, 64, 32, 20, 1000), 2000, "1,000 gait wearers")
    print(
        "\n| Backlog | Messages | Seconds | CPU µs each | Peak MB | Wearers a core |\n" + "|---" * 6
    )
    for title, seconds, devices, tls in [
        ("Gait, 100 devices", 240, 100, False),
        ("Gait, 100 devices, TLS", 240, 100, True),
        ("Gait, 1,000 devices", 24, 1000, False),
        ("Gait, one device, a tenth of a day", 8640, 1, False),
        ("Gait, one device, a day", 86_400, 1, False),
    ]:
        throughput(title, models["daphnet"], frames(gait, 64, 32, seconds, devices), 2, tls)
    for seconds, devices in [(200, 100), (20, 1000)]:
        title = f"ECG at 250 Hz, {devices:,} devices"
        throughput(title, models["ecg"], frames(ecg, 250, 50, seconds, devices), 5)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if sys.argv[1:] else scratch))
