"""`vitalgate demo`."""

import argparse
import math
from pathlib import Path

from vitalgate_edge.cli.broker_options import add_broker_options, broker_config
from vitalgate_edge.cli.commands import Subparsers, add_command
from vitalgate_training.commands._data_options import add_data_options, data_options
from vitalgate_training.commands.replay import speed


def add_parser(subparsers: Subparsers) -> None:
    summary = "train, start a broker and the gateway, and watch diagnoses arrive"
    parser = add_command(subparsers, "demo", summary, run)
    parser.add_argument(
        "--duration",
        type=float,
        default=math.inf,
        metavar="SECONDS",
        help="end after playing this long (default: at the end of the data, or on Ctrl-C)",
    )
    parser.add_argument("--data", type=Path, help="train on this table or folder, and play it")
    parser.add_argument("--speed", type=speed, metavar="X", help="for --data (default: 1)")
    parser.add_argument("--port", type=int, default=0, help="of the live page (default: any)")
    add_broker_options(parser, required=False)
    add_data_options(parser)


def run(options: argparse.Namespace) -> None:
    from vitalgate_training.demo.running import run_demo
    from vitalgate_training.demo.streams import built_in_streams, own_stream

    run_demo(
        lambda folder: (
            [own_stream(folder, options.data, data_options(options), options.speed or 1)]
            if options.data
            else built_in_streams(folder)
        ),
        broker_config(options) if options.broker else None,
        options.port,
        options.duration,
    )
