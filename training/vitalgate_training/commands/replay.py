"""`vitalgate replay`."""

import argparse
import math
from pathlib import Path

from vitalgate_edge.cli.broker_options import add_broker_options, broker_config
from vitalgate_edge.cli.commands import Subparsers, add_command
from vitalgate_training.commands._data_options import add_data_options, reading_options


def add_parser(subparsers: Subparsers) -> None:
    summary = "play a table or recordings to a broker, as devices would"
    parser = add_command(subparsers, "replay", summary, run)
    parser.add_argument("data", type=Path, metavar="DATA", help="a table, recording or folder")
    parser.add_argument("--topic", required=True, help="such as 'wearables/{device}/imu'")
    parser.add_argument(
        "--speed",
        type=speed,
        default=1.0,
        metavar="X",
        help="1 is real time, or 200 rows of a table a second; max or 0 is as fast as possible",
    )
    parser.add_argument(
        "--head-start",
        type=seconds,
        default=0.0,
        metavar="SECONDS",
        help="recordings begin this long ago, and that much is sent at once",
    )
    parser.add_argument("--device", help="one id for all (default: each recording or subject)")
    parser.add_argument(
        "--time-key", metavar="KEY", help="the messages' key for the time (default: time)"
    )
    parser.add_argument(
        "--as",
        dest="kind",
        choices=("table", "recording"),
        help="how to take a file of rows (default: as a recording if it has a running clock)",
    )
    add_broker_options(parser)
    add_data_options(parser)


def speed(text: str) -> float:
    factor = math.inf if text == "max" else float(text)
    if not factor >= 0:
        raise ValueError(text)
    return factor or math.inf


def seconds(text: str) -> float:
    if not 0 <= (amount := float(text)) < math.inf:
        raise ValueError(text)
    return amount


def run(options: argparse.Namespace) -> None:
    from vitalgate_training.replay import replay

    sent = replay(
        options.data,
        broker_config(options),
        options.topic,
        speed=options.speed,
        device=options.device,
        time_key=options.time_key,
        kind=options.kind,
        head_start_s=options.head_start,
        options=reading_options(options),
    )
    print(f"the broker acknowledged {sent:,} messages")
