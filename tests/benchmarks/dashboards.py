"""What the live page and Home Assistant cost the daemon: `python -m tests.benchmarks.dashboards`.

Each wearer sends one record a second, and one viewer polls the page once a second. Linux only.
"""

import argparse
import os
import re
import statistics
import tempfile
import time
from pathlib import Path

from tests.edge.dashboards.support import WEB, WELL, fetch, send
from tests.support.broker import Mosquitto
from tests.support.daemon import GatewayProcess
from tests.support.models import toy_model

SETUPS = {"neither": "", "[web]": WEB, "[home_assistant]": "[home_assistant]"}
WARM_UP_S, MEASURED_S = 4, 20


def cpu_s(pid):
    user, system = Path(f"/proc/{pid}/stat").read_text().split()[13:15]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def measure(tables, wearers):
    with (
        tempfile.TemporaryDirectory() as folder,
        Mosquitto() as broker,
        GatewayProcess(folder, broker.url, {"s": toy_model()}, tables=tables).start() as gateway,
    ):
        pid, client, polls_s = gateway.process.pid, broker.client(), []
        start_s, began_s = cpu_s(pid), time.monotonic()
        for second in range(WARM_UP_S + MEASURED_S):
            if second == WARM_UP_S:
                before_s, warm_s = cpu_s(pid), time.monotonic()
            for number in range(wearers):
                send(client, number, WELL)
            time.sleep(max(0, began_s + second + 1 - time.monotonic()))
            if tables == WEB:
                asked_s = time.monotonic()
                fetch(gateway, "/board.json")
                polls_s.append(time.monotonic() - asked_s)
        share = (cpu_s(pid) - before_s) / (time.monotonic() - warm_s)
        peak_kb = int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1])
    poll = f", a poll {1000 * statistics.median(polls_s):.0f} ms" if polls_s else ""
    return f"start {start_s:.2f} CPU s, {share:.1%} of a core, peak {peak_kb / 1024:.0f} MB{poll}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--wearers", type=int, default=1000)
    wearers = parser.parse_args().wearers
    for name, tables in SETUPS.items():
        print(f"{name:18}{measure(tables, wearers)}", flush=True)
