"""What a simulated radio link costs: real recordings of unseen people, through the gateway's core.

Usage: python -m tests.benchmarks.radio [SET...]

Half of the subjects train a model for the other half. Each figure compares with a perfect link.
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from tests.support.core import T0, Core
from tests.support.data import DATA
from tests.support.radio import Link
from vitalgate_edge.core.events import Now
from vitalgate_edge.messages import Diagnosis, Incoming
from vitalgate_training import train

# The options of `train`, the sizes of frame, and how many rows of each recording are sent.
SETS = {
    "daphnet": ({"window": "4s", "hop": "1s", "detect": "freeze"}, [4, 16], None),
    "afdb": ({"window": 64, "detect": "atrial_fibrillation"}, [1], 12_000),
    "weda-fall": ({"window": "3s", "detect": "fall"}, [4], None),
}
LINKS = {
    "1% lost": Link(lost=0.01),
    "5% lost": Link(lost=0.05),
    "stamps 100 ms late": Link(late_s=0.1),
    "5% lost and 100 ms late": Link(0.05, 0.1),
    "0.25 s dropout every 4 s": Link(dropout=(0.25, 4)),
    "2 s stall every 20 s": Link(stall=(2, 20)),
}
BATCH = 64


def unseen(name, options):
    """Each recording, with a model that never saw its subject."""
    folder = DATA / "recordings" / name
    index = pd.read_csv(folder / "index.csv", dtype=str)
    half = pd.factorize(index["subject"])[0] % 2
    for side in (0, 1):
        with tempfile.TemporaryDirectory() as scratch:
            others = index[half != side][["file", "subject"]]
            others.assign(file=[folder / file for file in others["file"]]).to_csv(
                Path(scratch, "index.csv"), index=False
            )
            card = train(scratch, path := Path(scratch, "model.onnx"), jobs=1, **options)
            model = path.read_bytes()
        for file in index[half == side]["file"]:
            yield model, card, pd.read_csv(folder / file)


def frames_of(rows, names, size):
    times_s, values = rows["time"].to_numpy(), rows[names].to_numpy()
    gaps = np.flatnonzero(np.diff(times_s) > 1) + 1 if size > 1 else []
    for stretch in np.split(np.arange(len(rows)), gaps):
        for part in np.split(stretch, range(size, len(stretch), size)):
            columns = values[part].T.tolist()
            yield {"time": T0 + times_s[part[0]], **dict(zip(names, columns, strict=True))}


def answers(model, messages):
    """The time, label and alarm of each diagnosis that has a label."""
    gateway, events, now = Core(model).gateway, [], Now(0, T0)
    for first in range(0, len(messages), BATCH):
        batch = messages[first : first + BATCH]
        now = Now(batch[-1]["time"] - T0, batch[-1]["time"])
        events += gateway.receive([Incoming(b"in/p1", json.dumps(m).encode()) for m in batch], now)
    events += gateway.tick(Now(now.steady_s + 5, now.wall_s + 5))
    found = [e for e in events if type(e) is Diagnosis and e.label_index >= 0]
    return np.array([(e.time - T0, e.label_index, e.alarm) for e in found]).reshape(-1, 3).T


def runs(flags):
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)


def counts(rows, card, clean, heard):
    """True episodes are the labels' own. One is found by an alarm within a window of it."""
    times_s, labels, alarms = heard
    window_s = card.window.samples / card.window.rate_hz
    edges = runs((rows["label"] == card.decision.detect).to_numpy()) - [0, 1]
    true_s = rows["time"].to_numpy()[edges] + [0, window_s]
    alarm_s = times_s[runs(alarms > 0) - [0, 1]]
    meet = (alarm_s[:, :1] <= true_s[:, 1]) & (alarm_s[:, 1:] >= true_s[:, 0])
    middles_s = (clean[0][1:] + clean[0][:-1]) / 2
    return pd.Series(
        {
            "answers": len(times_s),
            "unchanged": (labels == clean[1][middles_s.searchsorted(times_s)]).sum(),
            "found": meet.any(0).sum(),
            "false": (~meet.any(1)).sum(),
        }
    )


def measure(name):
    options, sizes, most_rows = SETS[name]
    totals = {}
    for seed, (model, card, rows) in enumerate(unseen(name, options)):
        rows, names = rows[:most_rows], [column.name for column in card.inputs]
        clean = answers(model, list(frames_of(rows, names, sizes[-1])))
        totals["perfect", ""] = totals.get(("perfect", ""), 0) + counts(rows, card, clean, clean)
        for size in sizes:
            sent = list(frames_of(rows, names, size))
            for title, link in LINKS.items():
                heard = answers(model, list(link.carry(sent, seed)))
                totals[title, size] = totals.get((title, size), 0) + counts(
                    rows, card, clean, heard
                )
    table = pd.DataFrame(totals).T
    table["unchanged"] /= table["answers"]
    table["answers"] /= table["answers"].iloc[0]
    return table.rename_axis([name, "frame"])


if __name__ == "__main__":
    for name in sys.argv[1:] or SETS:
        print(measure(name).round(3).to_string(), flush=True)
