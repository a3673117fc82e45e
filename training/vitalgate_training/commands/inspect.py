"""`vitalgate inspect DATA`, which extends the gateway's `inspect MODEL`."""

import argparse
import json
from functools import partial
from pathlib import Path
from typing import Any

from vitalgate_edge.builtin import PREFIX
from vitalgate_edge.cli.commands import Subparsers
from vitalgate_training.commands._data_options import add_data_options, reading_options

# An ONNX file starts with the tag of its version.
_ONNX_START = b"\x08"


def add_parser(subparsers: Subparsers) -> None:
    parser = subparsers.choices["inspect"]
    add_data_options(parser)
    parser.set_defaults(run=partial(run, parser.get_default("run")))


def run(inspect_model: Any, options: argparse.Namespace) -> None:
    if _is_model(options.model):
        inspect_model(options)
        return
    from vitalgate_training.datasets.inspection import inspect_data
    from vitalgate_training.datasets.inspection_text import as_text

    found = inspect_data(options.model, reading_options(options))
    print(json.dumps(found, indent=2) if options.json else as_text(found))


def _is_model(path: Path) -> bool:
    if path.suffix.lower() == ".onnx" or str(path).startswith(PREFIX):
        return True
    if not path.is_file() or path.with_suffix(".hea").exists():
        return False
    with path.open("rb") as file:
        return file.read(1) == _ONNX_START
