"""`vitalgate evaluate`."""

import argparse
import json
from pathlib import Path

from vitalgate_edge.cli.commands import Subparsers, add_command
from vitalgate_training.commands._data_options import add_data_options, data_options
from vitalgate_training.commands._fit_options import add_fit_options, fit_options
from vitalgate_training.methods import DEFAULT_METHOD, METHODS


def add_parser(subparsers: Subparsers) -> None:
    summary = "cross-validate methods by subject, or score a model file on new data"
    parser = add_command(subparsers, "evaluate", summary, run)
    parser.add_argument(
        "data", type=Path, nargs="+", metavar="DATA", help="tables, recordings or folders"
    )
    parser.add_argument(
        "--method",
        choices=[*METHODS, "all"],
        action="append",
        help=f"may repeat; later ones are compared with the first (default: {DEFAULT_METHOD})",
    )
    parser.add_argument("--model", type=Path, metavar="MODEL.onnx", help="score this file instead")
    parser.add_argument("--folds", type=int, metavar="N", help="default: 5")
    parser.add_argument(
        "--by",
        action="append",
        metavar="COLUMN",
        help="also score each sex, age or site; age=40,60 cuts a number there; may repeat",
    )
    parser.add_argument("--json", action="store_true", help="print an object for each method")
    parser.add_argument("--report", type=Path, metavar="R.html", help="also write a page of charts")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run the folds on this Dask cluster")
    add_fit_options(parser)
    add_data_options(parser)


def run(options: argparse.Namespace) -> None:
    from vitalgate_training.api.evaluating import evaluate
    from vitalgate_training.evaluation.terminal import as_text

    scores = evaluate(
        options.data,
        model=options.model,
        report=options.report,
        scheduler=options.scheduler,
        **fit_options(options),
        **data_options(options),
    )
    if options.json:
        print(json.dumps(scores, indent=2, allow_nan=False))
    else:
        print(as_text(scores))
