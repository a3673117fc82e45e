"""`vitalgate predict`."""

import argparse
from pathlib import Path

from vitalgate_edge.cli.commands import Subparsers, add_command
from vitalgate_edge.spreadsheets import csv_output
from vitalgate_training.commands._data_options import add_data_options, reading_options


def add_parser(subparsers: Subparsers) -> None:
    summary = "print a model's answer to each record or window, as CSV"
    parser = add_command(subparsers, "predict", summary, run)
    parser.add_argument("model", type=Path, metavar="MODEL.onnx")
    parser.add_argument("data", type=Path, metavar="DATA", help="a table, recording or folder")
    add_data_options(parser)


def run(options: argparse.Namespace) -> None:
    from vitalgate_edge.model import Model
    from vitalgate_training.api.predicting import write_predictions

    model = Model.load(options.model)
    write_predictions(model, options.data, reading_options(options), csv_output())
