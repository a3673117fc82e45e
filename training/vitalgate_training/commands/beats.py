"""`vitalgate beats`."""

import argparse
from pathlib import Path

from vitalgate_edge.cli.commands import Subparsers, add_command
from vitalgate_edge.spreadsheets import csv_output
from vitalgate_training.commands._data_options import add_data_options, reading_options


def add_parser(subparsers: Subparsers) -> None:
    summary = "print the heartbeats in an ECG or a PPG, as CSV"
    parser = add_command(subparsers, "beats", summary, run)
    parser.add_argument("data", type=Path, metavar="DATA", help="a recording or folder")
    add_data_options(parser)


def run(options: argparse.Namespace) -> None:
    from vitalgate_training.api.beats import write_beats

    write_beats(options.data, reading_options(options), csv_output())
