#!/usr/bin/env python3
"""Race gateways on the same model files, messages and Mosquitto, at QoS 1 on loopback.

Usage: race.py WDBC_MODEL DAPHNET_MODEL [CONTESTANT...]     (script, node-red, vitalgate)

The Daphnet model takes 4 s windows with a hop of 1 s. Prints a JSON line for each run.
Needs `mosquitto` and `vitalgate` on PATH. For node-red, in a scratch folder DIR, run
`npm install --ignore-scripts node-red@4 onnxruntime-node` and set NODE_PATH=DIR/node_modules.
The load speaks MQTT on a bare socket so that it costs far less than any contestant.
"""

import contextlib
import csv
import gzip
import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

HERE = Path(__file__).resolve().parent
DATA = Path(os.environ.get("VITALGATE_DATA", HERE.parents[4] / "shared" / "data"))
RATE_HZ, WINDOW, HOP = 64, 256, 64
DEVICES = 50
MARK = b"/diagnosis/s/d"
NO_ANSWER = b'"unknown"'
BROKER = """listener {port} 127.0.0.1
allow_anonymous true
max_queued_messages 1000000
max_inflight_messages 1000
set_tcp_nodelay true
log_dest none
"""
GATEWAY = """[gateway]
name = "race"
state_dir = "state"
[broker]
url = "mqtt://127.0.0.1:{port}"
[streams.s]
topic = "{topic}"
model = "{model}"
"""


@dataclass
class Workload:
    name: str
    model: Path
    bodies: list[bytes]  # what each device sends, in order; `{device}` stands for its id
    per_window: float  # messages before a device's first diagnosis
    per_hop: float  # messages for each later one
    preset: str | None = None
    topic: str = "in/{device}"
    step: int = 1  # the device's samples for each one that the model takes
    tables: str = ""  # more of vitalgate's config

    def addressed(self, device: str, body: bytes) -> tuple[str, bytes]:
        return self.topic.format(device=device), body.replace(b"{device}", device.encode())


def workloads(wdbc: Path, daphnet: Path) -> Iterator[Workload]:
    def encode(time_s: float, values: dict) -> bytes:
        return json.dumps({"time": round(time_s, 4), **values}).encode()

    start = int(time.time()) - 1200
    with (DATA / "tables/wdbc.csv").open() as file:
        rows = [{k: float(v) for k, v in r.items() if k != "label"} for r in csv.DictReader(file)]
    yield Workload("records", wdbc, [encode(start + i, r) for i, r in enumerate(rows)], 1, 1)

    with gzip.open(DATA / "recordings/daphnet/S01R02.csv.gz", "rt") as file:
        skipped = ("time", "label")
        rows = [{k: int(v) for k, v in r.items() if k not in skipped} for r in csv.DictReader(file)]
    samples = [encode(start + i / RATE_HZ, row) for i, row in enumerate(rows[:2560])]
    yield Workload("samples", daphnet, samples, WINDOW, HOP)
    frames = [
        encode(start + i / RATE_HZ, {k: [row[k] for row in rows[i : i + 32]] for k in rows[0]})
        for i in range(0, 16000, 32)
    ]
    yield Workload("frames", daphnet, frames, WINDOW // 32, HOP // 32)


def packet(kind: int, body: bytes) -> bytes:
    length, left = bytearray(), len(body)
    while left > 127:
        length.append(left & 127 | 128)
        left >>= 7
    return bytes([kind, *length, left]) + body


def text(value: str) -> bytes:
    return len(value).to_bytes(2) + value.encode()


def publish(topic: str, body: bytes, serial: int) -> bytes:
    return packet(0x32, text(topic) + (serial % 65535 + 1).to_bytes(2) + body)


def connect(port: int, name: str) -> socket.socket:
    link = socket.create_connection(("127.0.0.1", port))
    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    link.sendall(packet(0x10, text("MQTT") + b"\x04\x02\0\0" + text(name)))
    link.recv(4)
    return link


def discard(link: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while link.recv(1 << 16):
            pass


def usage(pid: int) -> tuple[float, float]:
    """CPU seconds and peak megabytes of a process and its descendants."""
    proc = Path(f"/proc/{pid}")
    fields = (proc / "stat").read_text().rpartition(")")[2].split()
    cpu = (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
    peak = int((proc / "status").read_text().split("VmHWM:")[1].split()[0]) / 1024
    children = [usage(int(c)) for f in proc.glob("task/*/children") for c in f.read_text().split()]
    return cpu + sum(c for c, _ in children), peak + sum(p for _, p in children)


def command(contestant: str, work: Workload, port: int, folder: Path) -> list[str]:
    if contestant == "vitalgate":
        config = GATEWAY.format(port=port, topic=work.topic, model=work.model)
        preset = f'preset = "{work.preset}"\n' if work.preset else ""
        (folder / "gateway.toml").write_text(config + preset + work.tables)
        return ["vitalgate", "run", "gateway.toml"]
    import onnxruntime

    session = onnxruntime.InferenceSession(work.model, providers=["CPUExecutionProvider"])
    card = json.loads(session.get_modelmeta().custom_metadata_map["vitalgate"])
    window = card["window"] or {"samples": 0, "hop": 0}
    job = {
        "port": port,
        "model": str(work.model),
        "inputs": [column["name"] for column in card["inputs"]],
        "classes": card["classes"],
        "window": window["samples"] * work.step,
        "hop": window["hop"] * work.step,
        "step": work.step,
        "topic": work.topic.format(device="+"),
        "shape": work.preset or "native",
    }
    program = {
        "script": [sys.executable, str(HERE / "script.py")],
        "node-red": ["node", str(HERE / "node-red.js")],
    }
    return [*program[contestant], json.dumps(job)]


@contextlib.contextmanager
def running(argv: list[str], folder: Path) -> Iterator[subprocess.Popen]:
    process = subprocess.Popen(argv, cwd=folder, stdout=subprocess.DEVNULL)
    try:
        yield process
    finally:
        process.terminate()
        try:
            process.wait(10)
        except subprocess.TimeoutExpired:
            process.kill()


def await_ready(work: Workload, source: socket.socket, sink: socket.socket) -> None:
    sink.settimeout(0.5)
    for attempt in range(60):
        bodies = enumerate(work.bodies[: round(work.per_window + 2 * work.per_hop)])
        source.sendall(
            b"".join(publish(*work.addressed(f"warm{attempt}", body), i) for i, body in bodies)
        )
        with contextlib.suppress(TimeoutError):
            sink.recv(1 << 16)
            time.sleep(0.5)
            return
    raise TimeoutError("no diagnosis within 30 s of starting")


def flood(work: Workload, source: socket.socket, sink: socket.socket, pid: int) -> dict:
    """Keep the gateway saturated until all but each device's last diagnosis have arrived."""
    order = [(f"d{d}", body) for body in work.bodies for d in range(DEVICES)]
    packets = [publish(*work.addressed(device, body), i) for i, (device, body) in enumerate(order)]
    wanted = DEVICES * ((len(work.bodies) - work.per_window) // work.per_hop)
    lead = 2000 + DEVICES * (work.per_window + 2 * work.per_hop)
    sink.settimeout(20)
    sent, received, unanswered, tail = 0, 0, 0, b""
    cpu, start = usage(pid)[0], time.perf_counter()
    while received < wanted:
        if sent < len(packets) and sent - received * work.per_hop < lead:
            source.sendall(b"".join(packets[sent : sent + 500]))
            sent += 500
        else:
            chunk = tail + sink.recv(1 << 20)
            received += chunk.count(MARK)
            unanswered += chunk.count(NO_ANSWER) - tail.count(NO_ANSWER)
            tail = chunk[1 - len(MARK) :]
    seconds, (cpu_after, peak) = time.perf_counter() - start, usage(pid)
    if unanswered > 0.05 * received:
        raise RuntimeError(f"{unanswered} of {received} diagnoses gave no answer")
    return {
        "messages_per_s": round(len(packets) / seconds),
        "cpu_us_per_message": round((cpu_after - cpu) / len(packets) * 1e6, 1),
        "peak_mb": round(peak),
    }


def latency(work: Workload, source: socket.socket, sink: socket.socket) -> dict:
    """Time from a record to its diagnosis, on an otherwise idle gateway."""
    waits = []
    for serial, body in enumerate(work.bodies[:200]):
        time.sleep(0.005)
        start = time.perf_counter()
        source.sendall(publish(*work.addressed("probe", body), serial))
        while b"/diagnosis/s/probe" not in sink.recv(1 << 20):
            pass
        waits.append((time.perf_counter() - start) * 1000)
    cuts = statistics.quantiles(waits, n=100)
    return {"latency_p50_ms": round(cuts[49], 2), "latency_p99_ms": round(cuts[98], 2)}


def race(contestant: str, work: Workload) -> dict:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (folder / "broker.conf").write_text(BROKER.format(port=port))
        stack.enter_context(running(["mosquitto", "-c", "broker.conf"], folder))
        time.sleep(0.3)
        gateway = stack.enter_context(running(command(contestant, work, port, folder), folder))
        source, sink = (stack.enter_context(connect(port, name)) for name in ("source", "sink"))
        sink.sendall(packet(0x82, b"\0\1" + text("vitalgate/race/diagnosis/#") + b"\0"))
        sink.recv(5)
        threading.Thread(target=discard, args=[source], daemon=True).start()
        await_ready(work, source, sink)
        figures = flood(work, source, sink, gateway.pid)
        return figures | latency(work, source, sink) if work.name == "records" else figures


def main() -> None:
    wdbc, daphnet = (Path(model).resolve() for model in sys.argv[1:3])
    for work in workloads(wdbc, daphnet):
        for contestant in sys.argv[3:] or ["script", "node-red", "vitalgate"]:
            row = {"workload": work.name, "contestant": contestant, **race(contestant, work)}
            print(json.dumps(row), flush=True)


if __name__ == "__main__":
    main()
