"""What `[history]` costs: `python -m tests.benchmarks.history [PART...]`. Linux only.

The parts are `cpu`, `writes`, `sizes`, `month` and `damage`. Models that are in the folder named by
--models are used, and the others trained into it.
"""

import argparse
import os
import shutil
import statistics
import tempfile
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np

from tests.benchmarks.peers.gateway import race
from tests.benchmarks.race import TITLES, trained, workloads
from tests.edge.dashboards.support import WEB, WELL, chromium, edit_config, fetch, page_url, send
from tests.edge.history import test_salvage
from tests.edge.history.support import HISTORY, Ward, run
from tests.support.broker import Mosquitto, wait_until
from tests.support.core import T0, frames
from tests.support.daemon import GatewayProcess
from tests.support.models import toy_model
from vitalgate_edge.core.events import Recorded
from vitalgate_edge.history import minutes, storing
from vitalgate_edge.history.changes import Holder, Origin, Points, pack_points
from vitalgate_edge.history.database import (
    PAGE_BYTES,
    catch_up_path,
    open_to_read,
    open_to_write,
    transaction,
)
from vitalgate_edge.history.recorder import COMMIT_EVERY_S
from vitalgate_training.readers.options import DataOptions
from vitalgate_training.readers.recording import ReadRequest
from vitalgate_training.readers.recordings import read_recordings

DAY_S = 86_400
ROOTS = ("wearers", "episodes")
RECORDINGS = {
    "gait, 9 x 64 Hz": "daphnet/S05R02.csv.gz",
    "ECG, 2 x 360 Hz": "mitdb/100.hea",
    "PPG, 125 Hz": "bidmc/bidmc_01.csv.gz",
    "wrist PPG, 64 Hz": "e4-wrist-ppg/S01.csv.gz",
    "phone, 6 decimals": "motionsense/S01_dws_01.csv.gz",
    "RR intervals": "afdb/rr/00735.csv.gz",
}


def signal_in(file):
    return next(
        read_recordings(race.DATA / "recordings" / file, ReadRequest(DataOptions()))
    ).groups[0]


def cpu(options):
    """The race's workloads. The history must have stored everything before the clock is read."""
    usage = race.usage

    def usage_once_stored(pid):
        request = catch_up_path(Path(f"/proc/{pid}/cwd/state/history/history.db"))
        if request.parent.exists():
            request.touch()
            wait_until(lambda: not request.exists())
        return usage(pid)

    def cpu_us(work, tables):
        with patch.object(race, "usage", usage_once_stored):
            return race.race("vitalgate", replace(work, tables=tables))["cpu_us_per_message"]

    print("| Workload | CPU µs a message | With `[history]` | More |\n" + "|---" * 4 + "|")
    for work in workloads(options.models, options.workloads):
        pairs = [(cpu_us(work, ""), cpu_us(work, HISTORY)) for _ in range(options.rounds)]
        without, with_history = map(statistics.median, zip(*pairs, strict=True))
        cells = f"{without:.3g} | {with_history:.3g} | {with_history / without - 1:+.0%}"
        print(f"| {TITLES[work.name]} | {cells} |", flush=True)


def writes(options):
    """An hour of ten gait wearers under a fake clock, with its commits and its hourly filing."""
    gait = signal_in(RECORDINGS["gait, 9 x 64 Hz"])
    hour = frames(np.resize(gait.values, (3600 * 64, 9)), 64, T0, 64, gait.names)

    def written_bytes():
        return int(Path("/proc/self/io").read_text().split("write_bytes: ")[1].split()[0])

    def measure(stream):
        with tempfile.TemporaryDirectory(dir=options.models) as folder:
            ward = Ward(folder, trained("daphnet", options.models).read_bytes(), stream).saved()
            writer, before = ward.history._writer, written_bytes()
            for second, frame in enumerate(hour, 1):
                told = len(ward.wait(1).events)
                for wearer in range(10):
                    # Each is at its own place in the recording, so that alarms share no commit.
                    ward.send(
                        hour[(second + 97 * wearer) % 3600] | {"time": frame["time"]},
                        f"in/{wearer}",
                    )
                if second % 600 == 0:  # a checkpoint
                    ward.history.unsaved()
                if second % COMMIT_EVERY_S == 0:
                    ward.history._seal()
                if second % COMMIT_EVERY_S == 0 or any(
                    hasattr(e, "since") for e in ward.events[told:]
                ):
                    writer.do(lambda _: None).result()
            writer.do(lambda db: storing.file_minutes(db, 0)).result()
            ward.history.close()
            return written_bytes() - before, sum(
                e["event"] == "start" for e in ward.said("episode")
            )

    with patch("vitalgate_edge.history.writer._PAUSE_S", 0):
        (quiet, _), (alarming, alarms) = measure("alarm = []"), measure("")
    each = (alarming - quiet) / alarms
    print(f"{24 * quiet / 1e6:.1f} MB a day, and {each / 1e3:.0f} kB for each of {alarms} alarms")


def sizes(options):
    """The growth of the file, with the times, indexes and minutes, over the values recorded."""
    for name, file in RECORDINGS.items():
        signal, samples = signal_in(file), 0
        channels = ", ".join(f'{name} = "{name}"' for name in signal.names)
        with tempfile.TemporaryDirectory() as folder:
            ward = Ward(folder, None, f"record = true\nchannels = {{ {channels} }}").saved()
            before = ward.saved().path.stat().st_size
            starts = np.flatnonzero(np.diff(signal.times_s // COMMIT_EVERY_S, prepend=-1))
            while samples < 30_000:
                start_s = T0 + samples
                for rows in np.split(np.arange(len(signal.times_s)), starts[1:]):
                    run = start_s + signal.times_s[rows], signal.values[rows]
                    ward.history.on_events([Recorded("s", "p1", signal.names, *run)])
                    ward.history._seal()
                samples += signal.values.size
            size = ward.saved().saved().path.stat().st_size - before
            ward.history.close()
        print(f"{name}: {size / samples:.2f} bytes a sample")


def fill_a_month(path, now_s, wearers=100):
    """Simulated wearers, each with ten alarms a day, and a clip of 20 kB for ten days."""
    rng, first_s = np.random.default_rng(0), (now_s // 3600 - 719) * 3600
    times_s = first_s + 20.0 * np.arange(1, 719 * 180)
    measures = rng.uniform([0, 60, 20], [0.4, 90, 60], (len(times_s), 3))
    points = pack_points(np.column_stack([times_s, times_s > 0, measures]), 3)
    series = minutes.ANSWER, "heart_rate_bpm", "rmssd_ms"
    summary = minutes.summarise(
        [(0, Points(Origin("s", "", Holder(""), 0), 0, 20, 60, series, points))]
    )
    hours = minutes.by_hour(summary).values()
    with closing(open_to_write(path)) as db, transaction(db):
        db.execute("INSERT INTO layouts VALUES (1, '{}')")
        for wearer in range(1, wearers + 1):
            add = "INSERT INTO wearers (id, device, stream, stay, stored) VALUES (?, ?, 's', 1, 0)"
            db.execute(add, [wearer, f"p{wearer}"])
        for hour, rows in enumerate(hours):
            at_s = first_s + 3600 * hour
            for wearer in range(1, wearers + 1):
                for part in rows.values():
                    part["wearer"] = wearer
                row = wearer, at_s // 3600, at_s + 1800, minutes.pack_minutes(rows)
                db.execute("INSERT INTO hours VALUES (?, ?, ?, ?)", row)
                if rng.random() < 10 / 24:
                    db.execute(
                        "INSERT INTO episodes (wearer, since, raised, from_s, time, stored, id,"
                        " event, duration_s, label, late)"
                        " VALUES (?1, ?2, ?2, ?2, ?2, ?2, ?2, 'end', 90, 'ill', 0)",
                        [wearer, at_s + 1800],
                    )
                    if at_s > now_s - 10 * DAY_S:
                        row = wearer, at_s + 1790, at_s + 1815, at_s, os.urandom(20_000)
                        db.execute("INSERT INTO chunks VALUES (NULL, ?, 1, 1, ?, ?, 1, ?, ?)", row)


def month(_options):
    def median_ms(action, count=7):
        waits_s = []
        for _ in range(count):
            began_s = time.perf_counter()
            action()
            waits_s.append(time.perf_counter() - began_s)
        return f"{1000 * statistics.median(waits_s):.0f} ms"

    def longest_wait_ms(is_over):
        waits_s = [0]
        while len(waits_s) < 100 or not is_over():
            heard, began_s = len(client.messages), time.perf_counter()
            send(client, "probe", WELL)
            while len(client.messages) == heard:
                time.sleep(0.0005)
            waits_s.append(time.perf_counter() - began_s)
            time.sleep(0.01)
        return f"{1000 * max(waits_s):.0f} ms"

    with tempfile.TemporaryDirectory() as folder, Mosquitto() as broker, chromium() as browser:
        gateway = GatewayProcess(folder, broker.url, {"s": toy_model()}, tables=HISTORY + WEB)
        path, now_s = gateway.state / "history" / "history.db", int(time.time())
        fill_a_month(path, now_s)
        print(f"30 days of 100 wearers: {path.stat().st_size / 1e6:.0f} MB")
        with gateway.start():
            for days in (1, 30):
                edges = ",".join(str(now_s - DAY_S * day) for day in range(days + 1))
                query = f"wearer=50&from_s={now_s - days * DAY_S}&to_s={now_s}&midnights_s={edges}"
                print(
                    f"report of {days} d:",
                    median_ms(lambda q=query: fetch(gateway, f"/report.json?{q}")),
                )
            print("the ward's poll:", median_ms(lambda: fetch(gateway, "/board.json")))
            page, drawn_ms = browser.new_page(), []
            page.add_init_script(
                "new MutationObserver(() => document.querySelector('#days tr') && "
                "(window.drawn ??= performance.now()))"
                ".observe(document, {childList: true, subtree: true})"
            )
            tools, cpu_ms = page.context.new_cdp_session(page), []
            tools.send("Performance.enable", {"timeDomain": "threadTicks"})
            for wearer in range(1, 10):
                before_s = race.usage(gateway.process.pid)[0]
                page.goto(f"{page_url(gateway)}wearer.html?stream=s&device=p{wearer}")
                drawn_ms.append(wait_until(lambda: page.evaluate("window.drawn")))
                metrics = {
                    m["name"]: m["value"] for m in tools.send("Performance.getMetrics")["metrics"]
                }
                served_s = race.usage(gateway.process.pid)[0] - before_s
                cpu_ms.append((1000 * served_s, 1000 * metrics["TaskDuration"]))
            served_ms, page_ms = map(statistics.median, zip(*cpu_ms, strict=True))
            print("a day's view is drawn in", np.sort(drawn_ms).round(), "ms")
            print(f"  with {served_ms:.0f} CPU ms in the gateway and {page_ms:.0f} in the page")
            page.close()
            print("`vitalgate history`:", median_ms(lambda: run("history", gateway.config), 1))
            client = broker.client("vitalgate/g/diagnosis/#")
            print("longest wait for a diagnosis, at rest:", longest_wait_ms(lambda: True))
            edit_config(gateway, HISTORY, f"{HISTORY}max_mb = 20\n")
            purging = longest_wait_ms(lambda: path.stat().st_size < 20e6)
            print("and while all but 20 MB is purged:", purging)


def damage(_options):
    """6,000 simulated episodes with 600 clips, and pages overwritten at random."""
    named = "SELECT count(*) FROM episodes JOIN wearers ON wearers.id = wearer WHERE stream = 's'"
    with tempfile.TemporaryDirectory() as folder:
        test_salvage.fill(whole := Path(folder) / "whole.db", 6000, 600)
        rng, count = np.random.default_rng(0), whole.stat().st_size // PAGE_BYTES
        cases = {
            f"{n} random pages": [rng.choice(count, n, replace=False) + 1 for _ in range(20)]
            for n in (2, 20)
        }
        cases |= {f"the root of `{t}`": [[test_salvage.root_of(whole, t)]] for t in ROOTS}
        cases["the first 4 kB"] = [[1, 2, 3, 4]]
        for name, tries in cases.items():
            lost = []
            for pages in tries:
                with tempfile.TemporaryDirectory() as scratch:
                    test_salvage.damage(path := shutil.copy(whole, Path(scratch) / "h.db"), *pages)
                    test_salvage.salvaged(path)
                    with open_to_read(path) as db:
                        lost.append(6000 - db.execute(named).fetchone()[0])
            print(f"{name} of {count:,}: {np.mean(lost):.1f} episodes lost")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (cpu, writes, sizes, month, damage)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=parts)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--workloads", nargs="+", default=TITLES, help="some of the race's")
    parser.add_argument("--models", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        options.models = (options.models or Path(scratch)).resolve()
        for name in options.parts:
            parts[name](options)
