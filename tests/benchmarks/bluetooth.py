"""What the bridge costs, and whether it leaks, against simulated devices on a private D-Bus."""

import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil

from tests.support.bluez import Radio
from tests.support.broker import Mosquitto, wait_until
from tests.support.daemon import VITALGATE
from tests.support.gadgets import H10
from tests.support.hearts import beat_times, waveform

SECONDS, DROP_OUTS = 60, 1000


@contextmanager
def bridging(count, signals):
    ecg_mv = waveform("ecg", beat_times(60), 60, 130)
    straps = [H10(f"F0:00:00:00:00:{number:02X}", ecg_mv) for number in range(count)]
    with Radio() as radio, Mosquitto() as broker, tempfile.TemporaryDirectory() as folder:
        radio.start().bring(*straps)
        (config := Path(folder, "bridge.toml")).write_text(
            f'gateway.name = "b"\nbroker.url = "{broker.url}"\n'
            f"[bluetooth]\ndevices = {[strap.address for strap in straps]}\nsignals = {signals}"
        )
        client = broker.client("bluetooth/+")
        command = [*VITALGATE, "bluetooth", config]
        with subprocess.Popen(command, env=radio.environment, stderr=subprocess.DEVNULL) as bridge:
            try:
                wait_until(lambda: all(len(strap.streaming) == len(signals) for strap in straps))
                yield psutil.Process(bridge.pid), straps, client
            finally:
                bridge.terminate()


def cost(signals):
    with bridging(5, signals) as (bridge, straps, client):
        for strap in straps:  # real straps are not in step, and each message needs its own waking
            time.sleep(np.random.default_rng(len(client.messages)).uniform(0.1, 0.4))
            strap.drop()
        time.sleep(3)
        before, cpu_s = len(client.messages), sum(bridge.cpu_times()[:2])
        time.sleep(SECONDS)
        share = (sum(bridge.cpu_times()[:2]) - cpu_s) / SECONDS
        per_s, size_mb = (len(client.messages) - before) / SECONDS, bridge.memory_info().rss / 2**20
    names = " and ".join(signals)
    print(f"five H10s, {names}: {per_s:.0f} messages/s, {share:.2%} of a core, {size_mb:.0f} MB")


def leaks():
    with bridging(1, ["ecg"]) as (bridge, (strap,), _):
        for number in range(DROP_OUTS + 1):
            commands = len(strap.commands)
            strap.drop()
            # It lists the settings and finds the stream running, so it stops and starts it.
            wait_until(lambda commands=commands: len(strap.commands) >= commands + 4)
            if number in (0, DROP_OUTS // 10, DROP_OUTS):
                print(
                    f"after {number} drop-outs: {bridge.num_fds()} descriptors, "
                    f"{bridge.num_threads()} threads, {bridge.memory_info().rss / 2**20:.1f} MB"
                )


if __name__ == "__main__":
    cost(["ecg"])
    cost(["ecg", "acc"])
    leaks()
