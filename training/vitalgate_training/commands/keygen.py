"""`vitalgate keygen`."""

import argparse
import sys
from pathlib import Path

from vitalgate_edge.cli.commands import Subparsers, add_command


def add_parser(subparsers: Subparsers) -> None:
    summary = "make a key for signing updates, and print its public half"
    parser = add_command(subparsers, "keygen", summary, run)
    parser.add_argument("key", type=Path, metavar="FILE", help="where the private key goes")
    parser.add_argument("--show", action="store_true", help="print that of an existing key")


def run(options: argparse.Namespace) -> None:
    from vitalgate_edge.fleet.protocol import public_text
    from vitalgate_training.fleet.keys import make_key, read_key

    print(public_text(read_key(options.key) if options.show else make_key(options.key)))
    if not options.show:
        advice = f"keep {options.key} secret; add the line above to each gateway's [updates] keys"
        print(f"vitalgate: {advice}", file=sys.stderr)
