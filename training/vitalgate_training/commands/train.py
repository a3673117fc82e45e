"""`vitalgate train`."""

import argparse
from pathlib import Path

from vitalgate_edge.cli.commands import Subparsers, add_command
from vitalgate_training.commands._data_options import add_data_options, data_options
from vitalgate_training.commands._fit_options import add_fit_options, fit_options
from vitalgate_training.methods import DEFAULT_METHOD, METHODS


def add_parser(subparsers: Subparsers) -> None:
    summary = "fit a model and write it as one verified ONNX file"
    parser = add_command(subparsers, "train", summary, run)
    parser.add_argument(
        "data", type=Path, nargs="+", metavar="DATA", help="tables, recordings or folders"
    )
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="MODEL.onnx")
    parser.add_argument("--method", choices=METHODS, help=f"default: {DEFAULT_METHOD}")
    add_fit_options(parser)
    add_data_options(parser)


def run(options: argparse.Namespace) -> None:
    from vitalgate_training.api.announcing import announce
    from vitalgate_training.api.training import train

    card = train(options.data, options.output, **fit_options(options), **data_options(options))
    announce(card, options.output)
