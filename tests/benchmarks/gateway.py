"""The daemon at its defaults: its graphs, idling, live wearers, a full ward, and backlogs.

Gait wearers play Daphnet's S05R01 in native frames. ECG wearers and phones are those of the race.
"""

import argparse
import statistics
import sys
import tempfile
import time
import timeit
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd

from tests.benchmarks.load import cpu_s, memory_mb, send, send_live
from tests.benchmarks.peers.gateway.race import DATA, Workload
from tests.benchmarks.race import ECG_FRAME, ecg_workload, phone_workload, trained
from tests.edge.dashboards.support import WEB, fetch
from tests.support.broker import Mosquitto, free_port, wait_until
from tests.support.certificates import make_certificates
from tests.support.core import RECENT
from tests.support.daemon import GatewayProcess
from vitalgate_edge.model import Model

TLS = "cafile {folder}/ca.crt\ncertfile {folder}/server.crt\nkeyfile {folder}/server.key"
OFTEN = "health_every_s = 0.25"
GAIT_RATE_HZ, GAIT_FRAME = 64, 32
BATCH = 200
# By then the history has committed thrice, and no buffer of a wearer's is still growing.
WARD_S = 180


def gait_workload(models, count=500):
    signal = pd.read_csv(DATA / "recordings/daphnet/S05R01.csv.gz").drop(columns=["time", "label"])
    frames = [
        msgspec.json.encode(signal[first : first + GAIT_FRAME].to_dict("list"))[1:]
        for first in range(0, len(signal) - GAIT_FRAME, GAIT_FRAME)[:count]
    ]
    bodies = [
        b'{"time":%.1f,' % (RECENT + number * GAIT_FRAME / GAIT_RATE_HZ) + frame
        for number, frame in enumerate(islice(cycle(frames), count))
    ]
    return Workload("gait", trained("daphnet", models), bodies, 8, 2)


def in_turn(work, wearers, count=None):
    return [work.addressed(f"d{n}", body) for body in work.bodies[:count] for n in range(wearers)]


@contextmanager
def running(work, settings="", tls=False, tables=""):
    port = free_port()
    broker = Mosquitto("allow_anonymous true" + f"\nlistener {port} 127.0.0.1\n{TLS}" * tls)
    make_certificates(broker.folder)
    url, login = broker.url, ""
    if tls:
        url, login = f"mqtts://127.0.0.1:{port}", f'ca_file = "{broker.folder}/ca.crt"'
    stream = f'[streams.s]\ntopic = "{work.topic}"\nmodel = "{work.model}"\n'
    stream += (f'preset = "{work.preset}"\n' if work.preset else "") + tables
    with (
        broker,
        tempfile.TemporaryDirectory(dir="/var/tmp") as folder,
        tempfile.TemporaryDirectory(dir="/dev/shm") as memory,
        GatewayProcess(folder, url, {}, gateway=settings, broker=login, tables=stream) as gateway,
    ):
        gateway.runtime.symlink_to(memory)
        yield broker, gateway


def health_after(health, received):
    """The report that follows this many messages, of which none may have been refused."""

    def last():
        reports = health.heard()[-1:]
        return next((r for r in reports if r["received"] == received and not r["waiting"]), None)

    report = wait_until(last, 900)
    assert not report["rejected"] + report["shed"], report
    return report


def print_heading(*cells):
    print(f"\n| {' | '.join(cells)} |\n{'|---' * len(cells)}|")


def graphs(models):
    print_heading("Graph", "µs for one", "µs each in a batch")
    for title, path in {
        "WDBC record": trained("wdbc", models),
        "Daphnet, 9 channels x 4 s": trained("daphnet", models),
        "`af-ecg`": "builtin:af-ecg",
        "`activity`": "builtin:activity",
    }.items():
        model = Model.load(path)
        x = np.array(model.card.test_vectors[0].x, np.float32).reshape(1, *model.card.shape)
        x = np.nan_to_num(x)
        alone_us, batch_us = (
            1e6
            * min(
                timeit.repeat(
                    partial(model.run, rows), timer=time.process_time, number=1, repeat=20
                )
            )
            for rows in (x, x.repeat(BATCH, 0))
        )
        print(f"| {title} | {alone_us:,.0f} | {batch_us / BATCH:,.1f} |", flush=True)


def idle(models):
    with running(work := gait_workload(models, 10)) as (broker, gateway):
        status, waits_s = broker.client("vitalgate/g/status"), []
        for run in range(1, 6):
            began_s = time.monotonic()
            gateway.start(online=False)
            wait_until(lambda run=run: status.payloads().count(b"online") == run)
            waits_s.append(time.monotonic() - began_s)
            gateway.stop()
        pid = gateway.start().process.pid
        send(broker.port, in_turn(work, 50))
        time.sleep(12)  # until each has had its `no_data`
        before_s = cpu_s(pid)
        time.sleep(10)
        share = (cpu_s(pid) - before_s) / 10
    print(f"\nOnline after {statistics.median(waits_s):.2f} s, and idle at {share:.2%} of a core")


def live_row(title, work, wearers, seconds):
    """In real time, so that batches are only as large as they come. The wearers start one after
    another over a hop, and have filled their windows before the clock is read."""
    every_s = Model.load(work.model).card.window.hop_s / work.per_hop
    starts = np.arange(wearers) / wearers * work.per_hop
    filled = round(2 * work.per_window + 2 * work.per_hop)
    turns = np.arange(filled + round(seconds / every_s))[:, None] + starts
    order = np.column_stack(np.unravel_index(turns.argsort(None), turns.shape))
    turns = np.sort(turns, None)
    first, stop = turns.searchsorted([filled, filled + round(seconds / every_s)])
    messages = (work.addressed(f"d{n}", work.bodies[number]) for number, n in order[:stop])
    with running(work, "health_every_s = 2") as (broker, gateway):
        health, pid = broker.client("vitalgate/g/health"), gateway.start().process.pid
        send(broker.port, islice(messages, first))
        before, before_s = health_after(health, first), cpu_s(pid)
        send_live(broker.port, messages, (turns[first:stop] - filled) * every_s)
        after, used_s = health_after(health, stop), cpu_s(pid) - before_s
        assert after["answered_share"] > 0.9, after
        assert after["diagnoses"] - before["diagnoses"] > 0.8 * (stop - first) / work.per_hop
        journal_mb = next(gateway.runtime.glob("*/journal.log")).stat().st_size / 2**20
        share, peak_mb = used_s / seconds, memory_mb(pid)
    cells = f"{share:.1%} | {share / wearers:.3%} | {peak_mb:.0f} | {journal_mb:.0f}"
    print(f"| {wearers:,} {title} | {cells} |", flush=True)


def live(models):
    print_heading("Live wearers", "Share of a core", "For each", "Peak MB", "Journal MB")
    for title, work, counts in [
        ("through `ecg`", ecg_workload(model="ecg"), (10, 100)),
        ("through `af-ecg`", ecg_workload(), (10, 100)),
        ("gait", gait_workload(models), (10, 1000)),
        ("phones", phone_workload(), (100,)),
    ]:
        for wearers in counts:
            live_row(title, work, wearers, 20 if "ecg" in title else 10)


def ward_row(model, wearers=1000):
    """They start at ten places in the ECG, so that a tenth of them alarm at once."""
    count = round(WARD_S * 130 / ECG_FRAME)
    works = [ecg_workload(count, model=model, age_s=-5, from_s=s) for s in range(0, 1500, 150)]
    work = works[0]
    every_s = Model.load(work.model).card.window.hop_s / work.per_hop
    turns = np.arange(count)[:, None] + np.arange(wearers) / wearers * work.per_hop
    order = zip(*np.unravel_index(turns.argsort(None), turns.shape), strict=True)
    messages = (work.addressed(f"d{n}", works[n % 10].bodies[number]) for number, n in order)
    with (
        running(work, "health_every_s = 2", tables=f"[history]\n{WEB}") as (broker, gateway),
        ThreadPoolExecutor() as pool,
    ):
        health, pid = broker.client("vitalgate/g/health"), gateway.start().process.pid
        began_s = time.monotonic()
        sending = pool.submit(send_live, broker.port, messages, np.sort(turns, None) * every_s)
        viewing, journal_mb = pool.submit(view_until, gateway, sending.done), 0
        while not sending.done():
            with suppress(FileNotFoundError):  # a new checkpoint has just replaced the old
                sizes = [file.stat().st_size for file in gateway.runtime.glob("*/journal.*")]
                journal_mb = max(journal_mb, sum(sizes) / 2**20)
            time.sleep(0.02)
        sending.result(), viewing.result()
        assert health_after(health, turns.size)["answered_share"] > 0.9
        share, peak_mb = cpu_s(pid) / WARD_S, memory_mb(pid)
        if (late_s := time.monotonic() - began_s - WARD_S) > 30:
            print(f"The machine was too busy: this run ended {late_s:.0f} s late.", file=sys.stderr)
    cells = f"{share:.0%} | {peak_mb:.0f} | {journal_mb:.0f} | {peak_mb + journal_mb:.0f}"
    print(f"| {wearers:,} through `{model}` | {cells} |", flush=True)


def view_until(gateway, is_over):
    while not is_over():
        assert fetch(gateway, "/board.json").status == 200
        time.sleep(1)


def ward(_models):
    print_heading("With history and a viewer", "Share of a core", "Peak MB", "Journal", "In all")
    for model in ("ecg", "af-ecg"):
        ward_row(model)


def backlog_row(title, work, wearers, count=None, tls=False):
    """The messages wait at the broker, as after an outage."""
    messages = in_turn(work, wearers, count)
    with running(work, OFTEN, tls) as (broker, gateway):
        gateway.start().stop()
        send(broker.port, messages)
        health, began_s = broker.client("vitalgate/g/health"), time.monotonic()
        pid = gateway.start().process.pid
        before_s = cpu_s(pid)
        health_after(health, len(messages))
        each_us = (cpu_s(pid) - before_s) / len(messages) * 1e6
        cells = f"{len(messages):,} | {time.monotonic() - began_s:.1f} | {each_us:.0f}"
        print(f"| {title} | {cells} | {memory_mb(pid):.0f} |", flush=True)


def backlog(models):
    print_heading("Backlog", "Messages", "Seconds", "CPU µs a message", "Peak MB")
    gait, ecg = gait_workload(models, 172_800), ecg_workload()
    backlog_row("Gait, 100 wearers", gait, 100, 480)
    backlog_row("Gait, 100 wearers, TLS", gait, 100, 480, tls=True)
    backlog_row("Gait, 1,000 wearers", gait, 1000, 48)
    backlog_row("Gait, one wearer, a day", gait, 1)
    backlog_row("ECG, 100 wearers", ecg, 100)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (graphs, idle, live, ward, backlog)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=parts, help=", ".join(parts))
    parser.add_argument("--models", type=Path, help="a folder that keeps the trained models")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.parts:
            parts[name]((options.models or Path(scratch)).resolve())
