"""Each command, Python function and method, at a usual size and at ten times that.

Usage: python -m tests.benchmarks.commands

The tables are simulated, so that nothing was tuned to them. Each case is a process of its own.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from tests.benchmarks.reading import COMMAND, measure
from vitalgate_training.methods import METHODS

MAKE = """
import sys, pandas, pickle
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
x, y = make_classification(int(sys.argv[1]), 30, n_informative=8, flip_y=0.05, random_state=0)
table = pandas.DataFrame(x.round(3)).add_prefix("f")
pickle.dump(RandomForestClassifier(max_depth=8).fit(table, y), open(sys.argv[2] + ".pkl", "wb"))
table.assign(label=y).to_csv(sys.argv[2], index=False)
"""
PYTHON_START = "import pandas, vitalgate_training as v"
CONFIG = """gateway.name = "g"
broker.url = "mqtt://127.0.0.1"
streams.s = { topic = "in/{device}", model = "auto.onnx" }
"""


def main(folder):
    print("| Case | Wall, s | CPU, s | Peak MB |\n|---|---|---|---|")
    measure("`--help`", [*COMMAND, "--help"])
    model, config = folder / "auto.onnx", folder / "gateway.toml"
    config.write_text(CONFIG)
    for rows in (500, 5000):
        table = folder / f"{rows}.csv"
        subprocess.run([sys.executable, "-c", MAKE, str(rows), table], check=True)
        commands = {
            **{
                f"`train --method {name}`": [
                    "train",
                    table,
                    "--method",
                    name,
                    "-o",
                    folder / f"{name}.onnx",
                ]
                for name in METHODS
            },
            "`predict`": ["predict", model, table],
            "`evaluate --report`": ["evaluate", table, "--report", folder / "report.html"],
            "`evaluate --model`": ["evaluate", table, "--model", model],
            "`export`, a forest": [
                "export",
                f"{table}.pkl",
                table,
                "--allow-pickle",
                "-o",
                folder / "own.onnx",
            ],
        }
        for title, arguments in commands.items():
            measure(f"{title}, {rows:,} rows", [*COMMAND, *arguments])
        for function, call in {
            "train": "v.train(t, p + '.onnx')",
            "evaluate": "v.evaluate(t)",
            "export": "v.export(pandas.read_pickle(p + '.pkl'), t, p + '.onnx')",
        }.items():
            start = f"{PYTHON_START}; p = {str(table)!r}; t = pandas.read_csv(p)"
            measure(f"`{function}()`, {rows:,} rows", [sys.executable, "-c", f"{start}; {call}"])
    measure("`inspect`", [*COMMAND, "inspect", model])
    measure("`check --offline`", [*COMMAND, "check", "--offline", config])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
