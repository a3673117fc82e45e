"""Race the daemon against a hand-written script and Node-RED, on `auto` models.

Usage: python -m tests.benchmarks.race [ROUNDS]

It installs Node-RED with npm, unless NODE_PATH names a folder that has it and onnxruntime-node.
"""

import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.benchmarks.peers.gateway import race
from tests.support.daemon import VITALGATE

PEERS = ["script", "node-red"]
TRAINING = {
    "wdbc": "tables/wdbc.csv",
    "daphnet": "recordings/daphnet --window 4s --hop 1s --detect freeze",
    "ecg": "recordings/mitdb --window 10s --hop 5s --rate 250 --detect AFIB --channels MLII",
}


def trained(name, folder):
    data, *options = TRAINING[name].split()
    command = [*VITALGATE, "train", race.DATA / data, *options, "-o", folder / f"{name}.onnx"]
    subprocess.run(command, check=True, stdout=sys.stderr)
    return command[-1]


def main(folder, rounds=3):
    if "NODE_PATH" not in os.environ:
        packages = ["node-red@4", "onnxruntime-node"]
        install = ["npm", "install", "--ignore-scripts", "--prefix", folder, *packages]
        subprocess.run(install, check=True, stdout=sys.stderr)
        os.environ["NODE_PATH"] = str(folder / "node_modules")
    gains = []
    print("| Workload | Gateway | Figures, the median of the rounds |\n|---|---|---|")
    for work in race.workloads(trained("wdbc", folder), trained("daphnet", folder)):
        runs = [
            {name: race.race(name, work) for name in [*PEERS, "vitalgate"]} for _ in range(rounds)
        ]
        cpu_us = {}
        for name, keys in runs[0].items():
            figures = {key: statistics.median(run[name][key] for run in runs) for key in keys}
            cpu_us[name] = figures["cpu_us_per_message"]
            print(f"| {work.name} | {name} | {figures} |", flush=True)
        gains.append(min(cpu_us[peer] for peer in PEERS) / cpu_us["vitalgate"])
    each = ", ".join(f"{gain:.2f}" for gain in gains)
    mean = statistics.geometric_mean(gains)
    print(f"\nTimes less CPU than the better peer: {each}; geometric mean {mean:.2f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), *map(int, sys.argv[1:]))
