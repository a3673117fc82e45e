"""`vitalgate report ECG`, which extends the gateway's `report CONFIG`."""

import argparse
from functools import partial
from pathlib import Path
from typing import Any

from vitalgate_edge.cli.commands import Subparsers
from vitalgate_training.commands._data_options import add_data_options, reading_options


def add_parser(subparsers: Subparsers) -> None:
    parser = subparsers.choices["report"]
    parser.add_argument(
        "--model", type=Path, default="builtin:ecg", help="for a file (default: builtin:ecg)"
    )
    add_data_options(parser)
    parser.set_defaults(run=partial(run, parser.get_default("run")))


def run(report_history: Any, options: argparse.Namespace) -> None:
    if options.source.suffix.lower() == ".toml":
        report_history(options)
        return
    from vitalgate_training.replay.reporting import report_recording

    report_recording(options, reading_options(options))
