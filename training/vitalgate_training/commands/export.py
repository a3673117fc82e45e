"""`vitalgate export`."""

import argparse
from pathlib import Path

from vitalgate_edge.cli.commands import Subparsers, add_command
from vitalgate_training.commands._data_options import add_data_options, data_options
from vitalgate_training.commands._fit_options import add_rule_options, fit_options


def add_parser(subparsers: Subparsers) -> None:
    summary = "verify and wrap your own scikit-learn, XGBoost, LightGBM, torch or ONNX model"
    parser = add_command(subparsers, "export", summary, run)
    parser.add_argument(
        "model",
        type=Path,
        metavar="MODEL",
        help=".onnx, .skops, or from XGBoost's or LightGBM's save_model; with --allow-pickle also "
        ".pkl, .joblib, .pt or .pt2",
    )
    parser.add_argument(
        "data", type=Path, metavar="DATA", help="real rows, to check the file against your model"
    )
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="MODEL.onnx")
    parser.add_argument(
        "--allow-pickle", action="store_true", help="trust MODEL, though reading it can run code"
    )
    parser.add_argument(
        "--classes",
        type=lambda text: [name.strip() for name in text.split(",")],
        metavar="A,B,...",
        help="a name for each class, in the order of your model's outputs",
    )
    parser.add_argument(
        "--outputs",
        choices=("probabilities", "logits"),
        help="what a torch or ONNX model gives (default: judged from its answers)",
    )
    parser.add_argument(
        "--held-out",
        action="store_true",
        help="the model never saw DATA: set the decision rule and the card's scores from it",
    )
    add_rule_options(parser)
    add_data_options(parser)


def run(options: argparse.Namespace) -> None:
    from vitalgate_training.api.announcing import announce
    from vitalgate_training.api.exporting import export

    card = export(
        options.model,
        options.data,
        options.output,
        classes=options.classes,
        outputs=options.outputs,
        held_out=options.held_out,
        allow_pickle=options.allow_pickle,
        **fit_options(options),
        **data_options(options),
    )
    announce(card, options.output)
