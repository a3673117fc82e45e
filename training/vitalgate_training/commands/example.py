"""`vitalgate example`."""

import argparse
from pathlib import Path

from vitalgate_edge.cli.commands import Subparsers, add_command

_EXAMPLES = {
    "wdbc": "a table of breast biopsies",
    "diabetes": "a table whose target, progression, is a number",
    "ecg": "a folder of three simulated ECGs",
    "ecg-study": "three such folders: clinic, ward and unseen",
}


def add_parser(subparsers: Subparsers) -> None:
    summary = "write labelled data to try the other commands on"
    parser = add_command(subparsers, "example", summary, run)
    names = "; ".join(f"{name}: {text}" for name, text in _EXAMPLES.items())
    parser.add_argument("name", choices=_EXAMPLES, metavar="NAME", help=names)
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="PATH", help="a new CSV file or folder"
    )


def run(options: argparse.Namespace) -> None:
    from vitalgate_training.demo.examples import CREDITS, write_example

    write_example(options.name, options.output)
    print(f"Wrote {options.output}, with {CREDITS[options.name]}.")
