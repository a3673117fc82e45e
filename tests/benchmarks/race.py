"""Race the daemon against a hand-written script and Node-RED.

Three workloads send native messages to `auto` models. In three more, a Polar strap and Sensor
Logger feed the ready-made models: real signals, in simulated messages.

It installs Node-RED with npm, unless NODE_PATH names a folder that has it and onnxruntime-node.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from itertools import islice
from pathlib import Path

import msgspec
import pandas as pd
import wfdb

from tests.benchmarks.peers.gateway import race
from tests.support import senders
from tests.support.daemon import VITALGATE
from vitalgate_edge.builtin import model_path
from vitalgate_edge.model import Model

PEERS = {"script": "script", "node-red": "Node-RED"}
TRAINING = {
    "wdbc": "tables/wdbc.csv",
    "daphnet": "recordings/daphnet --window 4s --hop 1s --detect freeze",
}
TITLES = {
    "records": "Records of 30 values",
    "samples": "Single samples of 9 channels",
    "frames": "Frames of 32 such samples",
    "ecg": "Polar ECG through `af-ecg`",
    "monitor": "Polar ECG through `ecg`",
    "phone": "Sensor Logger through `activity`",
}
NATIVE = ["records", "samples", "frames"]
ECG_FRAME, PHONE_RATE_HZ, PHONE_FRAME = 73, 100, 20


def trained(name, folder):
    """The model's path. One that `folder` already holds is not trained again."""
    data, *options = TRAINING[name].split()
    if not (path := folder / f"{name}.onnx").exists():
        command = [*VITALGATE, "train", race.DATA / data, *options, "-o", path]
        subprocess.run(command, check=True, stdout=sys.stderr)
    return path


def ecg_workload(count=500, name="ecg", model="af-ecg", age_s=1200, from_s=0):
    """MIT-BIH's record 201, which has atrial fibrillation."""
    record = wfdb.read_record(
        race.DATA / "recordings/mitdb/201", layout="uniform", stop=(from_s + count) * 360
    )
    messages = senders.polar_ecg(
        "{device}", record.signals.values[from_s * 360 :, 0], 360, time.time() - age_s
    )
    return _preset_workload(name, model, "polar-ecg", islice(messages, count), ECG_FRAME)


def phone_workload(count=400):
    """A walk from MotionSense, as an iPhone sends it: gravity apart, and stamps that jitter."""
    walk = pd.read_csv(race.DATA / "recordings/motionsense/S01_wlk_07.csv.gz")
    signal = walk[["acc_x", "acc_y", "acc_z"]].to_numpy()
    messages = senders.sensor_logger("{device}", signal, time.time() - 1200, rate_hz=PHONE_RATE_HZ)
    messages = islice(messages, 1, count + 1)  # the first may hold one sample
    return _preset_workload(
        "phone", "activity", "sensor-logger", messages, PHONE_FRAME, PHONE_RATE_HZ
    )


def _preset_workload(name, model, preset, messages, frame, rate_hz=None):
    path = model_path(f"builtin:{model}")
    window, (topics, bodies) = Model.load(path).card.window, zip(*messages, strict=True)
    step = round((rate_hz or window.rate_hz) / window.rate_hz)
    spans = (samples * step / frame for samples in (window.samples, window.hop))
    encoded = list(map(msgspec.json.encode, bodies))
    return race.Workload(name, path, encoded, *spans, preset, topics[0], step)


def workloads(folder, names=TITLES):
    if set(names) & set(NATIVE):
        native = race.workloads(trained("wdbc", folder), trained("daphnet", folder))
        yield from (work for work in native if work.name in names)
    others = {
        "ecg": ecg_workload,
        "monitor": partial(ecg_workload, 200, "monitor", "ecg"),
        "phone": phone_workload,
    }
    yield from (make() for name, make in others.items() if name in names)


def install_node_red(folder):
    packages = ["node-red@4", "onnxruntime-node"]
    install = ["npm", "install", "--ignore-scripts", "--prefix", folder, *packages]
    subprocess.run(install, check=True, stdout=sys.stderr)
    os.environ["NODE_PATH"] = str(folder / "node_modules")


def medians(work, rounds):
    """Each contestant's figures. They take turns, so that a slow spell costs them all."""
    runs = [{name: race.race(name, work) for name in [*PEERS, "vitalgate"]} for _ in range(rounds)]
    return {
        name: {key: statistics.median(run[name][key] for run in runs) for key in keys}
        for name, keys in runs[0].items()
    }


def main(folder, names, rounds):
    gains, waits = {}, []
    print(
        "| Workload | Gateway | CPU µs a message | Messages a second | Peak MB | Times less CPU |"
    )
    print("|---" * 6 + "|")
    for work in workloads(folder, names):
        found = medians(work, rounds)
        cpu_us = {name: figures["cpu_us_per_message"] for name, figures in found.items()}
        gains[work.name] = min(cpu_us[peer] for peer in PEERS) / cpu_us["vitalgate"]
        for row, (name, figures) in enumerate(found.items()):
            cells = [
                "" if row else TITLES[work.name],
                PEERS.get(name, "**vitalgate**"),
                f"{cpu_us[name]:.{int(cpu_us[name] < 20)}f}",
                f"{round(figures['messages_per_s'], -2):,.0f}",
                f"{figures['peak_mb']:.0f}",
                "" if name in PEERS else f"**{gains[work.name]:.1f}**",
            ]
            print(f"| {' | '.join(cells)} |".replace("|  |", "| |"), flush=True)
            if "latency_p50_ms" in figures:
                waits.append(
                    "{} {latency_p50_ms:.1f} and {latency_p99_ms:.1f}".format(name, **figures)
                )
    print(f"\nGeometric mean: {statistics.geometric_mean(gains.values()):.2f}")
    if waits:
        print(f"Idle ms to a diagnosis, median and 99th percentile: {'; '.join(waits)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=TITLES, help=", ".join(TITLES))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--models", type=Path, help="a folder that keeps the trained models")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if "NODE_PATH" not in os.environ:
            install_node_red(Path(scratch))
        main((options.models or Path(scratch)).resolve(), options.workloads, options.rounds)
