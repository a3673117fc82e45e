"""Rebuild the ready-made models, and measure them for their cards."""

import argparse
from pathlib import Path

from vitalgate_edge.builtin import FOLDER
from vitalgate_edge.cli.inspection import describe_file
from vitalgate_training.ready_made import BUILDERS

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("recordings", type=Path, help="holds the data sets that docs/scores.md names")
parser.add_argument("--only", choices=BUILDERS, action="append", help="rebuild only this model")
parser.add_argument("-o", "--output", type=Path, default=FOLDER, help="default: in the package")
options = parser.parse_args()
options.output.mkdir(parents=True, exist_ok=True)
for name in options.only or BUILDERS:
    BUILDERS[name](options.recordings, path := options.output / f"{name}.onnx")
    print(f"{path}\n{describe_file(path, as_json=False)}\n", flush=True)
