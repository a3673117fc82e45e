"""Each command and its Python function, at a usual size and at ten times that.

Usage: python -m tests.benchmarks.commands [WORD...]      (only the rows with one of these words)

Each case is a process of its own, so its time includes the imports. The inputs are simulated:

    table      500 rows of 30 columns
    movement   24 minutes of three axes at 25 Hz from 6 wearers, which is 714 windows
    ECG        30 minutes at 130 Hz from 6 wearers, which is 168 windows
    large      1,000,000 rows of 13 columns, three of them categories

`evaluate` takes its default 5 folds for a table, and 3 for the wearers.
"""

import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from tests.benchmarks.processes import cost_of
from vitalgate_training.methods import DEFAULT_METHOD, METHODS

SCALES = (1, 10)
IMPORT = "import vitalgate_training as v"
CONFIG = """gateway.name = "g"
broker.url = "mqtt://127.0.0.1"
streams.s = { topic = "in/{device}", model = "builtin:af-ecg" }
"""
WINDOWS = {
    "movement": {"window": "4s", "hop": "2s", "detect": "tremor"},
    "ecg": {"window": "30s", "hop": "10s", "detect": "irregular"},
}


class Case(NamedTuple):
    title: str
    arguments: list[str]
    python: str | None = None
    reads: str | None = None
    """The model file that an earlier case must have written."""
    scales: tuple[int, ...] = SCALES


def flags(options):
    pairs = ((f"--{name.replace('_', '-')}", value) for name, value in options.items())
    return [flag if value is True else f"{flag}={value}" for flag, value in pairs]


def fitting(title, command, data, **options):
    """`train` or `evaluate`, which take the same options in both interfaces."""
    python = f"{IMPORT}; v.{command}({data!r}, **{options!r})"
    return Case(title, [command, data, *flags(options)], python, options.get("model"))


def predicting(title, model, data):
    python, is_built_in = f"{IMPORT}; v.predict({model!r}, {data!r})", model.startswith("builtin:")
    return Case(title, ["predict", model, data], python, None if is_built_in else model)


def main_job(kind, data, **options):
    model, scoring = f"{data}.onnx", {"report": "report.html", **options}
    if "window" in options:  # two wearers in each fold, which also keeps the benchmark short
        scoring["folds"] = 3
    return [
        fitting(f"`train`, {kind}", "train", data, output=model, **options),
        fitting(f"`evaluate --report`, {kind}", "evaluate", data, **scoring),
        predicting(f"`predict`, {kind}", model, data),
    ]


def published(method):
    """They share `train`'s Python interface with `auto`, and `papers` times small tables."""
    title = f"`train --method {method}`"
    case = fitting(title, "train", "classes.csv", output="other.onnx", method=method)
    return case._replace(python=None, scales=(10,))


LARGE = [
    fitting("`train`, large", "train", "large.csv", output="large.onnx"),
    fitting(
        "`train --regress`, large", "train", "large_numbers.csv", output="other.onnx", regress=True
    ),
    fitting("`train --normal`, large", "train", "large.csv", output="other.onnx", normal=True),
    predicting("`predict`, large", "large.onnx", "large.csv"),
    fitting("`evaluate --model`, large", "evaluate", "large.csv", model="large.onnx"),
]
CASES = [
    *main_job("table", "classes.csv"),
    fitting("`evaluate --model`, table", "evaluate", "classes.csv", model="classes.csv.onnx"),
    Case(
        "`export` of a forest",
        ["export", "forest.pkl", "classes.csv", "--allow-pickle", "-o", "other.onnx"],
        f"{IMPORT}; v.export('forest.pkl', 'classes.csv', 'other.onnx', allow_pickle=True)",
    ),
    *(published(method) for method in METHODS if method != DEFAULT_METHOD),
    *main_job("table with `--regress`", "numbers.csv", regress=True),
    *main_job("movement with memory", "movement", **WINDOWS["movement"]),
    *main_job("ECG", "ecg", **WINDOWS["ecg"]),
    predicting("`predict builtin:activity`", "builtin:activity", "unlabelled"),
    predicting("`predict builtin:af-ecg`", "builtin:af-ecg", "ecg"),
    fitting(
        "`evaluate --model --labels`, movement",
        "evaluate",
        "unlabelled",
        model="movement.onnx",
        labels="spells.csv",
    ),
    fitting("`train --normal`, table", "train", "classes.csv", output="other.onnx", normal=True),
    fitting(
        "`train --normal`, movement",
        "train",
        "unlabelled",
        output="other.onnx",
        normal=True,
        window="4s",
    ),
    fitting(
        "`evaluate --model --by`, table",
        "evaluate",
        "classes.csv",
        model="classes.csv.onnx",
        by="f0",
    ),
    predicting("`predict builtin:ecg`", "builtin:ecg", "ecg"),
    Case("`beats`", ["beats", "ecg"]),
    Case("`report` of a file", ["report", "ecg/wearer1.csv", "-o", "holter.html"]),
    *(case._replace(scales=(1,)) for case in LARGE),
    Case("`inspect DATA`, table", ["inspect", "classes.csv"]),
    Case("`inspect DATA`, ECG", ["inspect", "ecg"]),
    Case("`inspect DATA --labels`, movement", ["inspect", "unlabelled", "--labels", "spells.csv"]),
    Case("`inspect` of a model", ["inspect", "builtin:af-ecg"], scales=(1,)),
    Case("`check --offline`", ["check", "--offline", "gateway.toml"], scales=(1,)),
    Case("`--help`", ["--help"], scales=(1,)),
]


def by_command(case, folder):
    if case.reads and not (folder / case.reads).exists():
        by_command(next(c for c in CASES if f"--output={case.reads}" in c.arguments), folder)
    return cost_of(["-m", "vitalgate_edge", *case.arguments], folder)


def row(case, folders):
    sized = [folders[scale] if scale in case.scales else None for scale in SCALES]
    runs = [folder and by_command(case, folder) for folder in sized]
    runs += [folder and case.python and cost_of(["-c", case.python], folder) for folder in sized]
    cells = [f"{run[0]:.1f} ({run[1]:.1f})" if run else "" for run in runs]
    return [case.title, *cells, f"{max(run[2] for run in runs if run):.0f}"]


def main(scratch, words):
    cases = [case for case in CASES if not words or any(word in case.title for word in words)]
    folders = {scale: scratch / f"x{scale}" for scale in SCALES}
    for scale, folder in folders.items():
        write = [sys.executable, "-m", "tests.benchmarks.simulated", folder, str(scale)]
        subprocess.run(write, check=True)
        (folder / "gateway.toml").write_text(CONFIG)
    if any(case.title.endswith("large") for case in cases):
        cost_of(["-m", "tests.benchmarks.simulated", folders[1], "large"])
    print("Seconds of wall time, and in brackets of CPU time.\n")
    print("| Case | Command | Ten times the data | Python | Ten times the data | Peak MB |")
    print("|---|---|---|---|---|---|")
    for case in cases:
        print(f"| {' | '.join(row(case, folders))} |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), sys.argv[1:])
