"""The options that say how to read DATA, shared by every command that takes it."""

import argparse
from dataclasses import fields
from typing import Any

from vitalgate_training.readers.options import DATE_ORDERS, SECONDS_IN, DataOptions


def add_data_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "columns", "A COLUMN is a name or a position from 1. Options marked + may repeat."
    )

    def once(flag: str, value: str, text: str, **settings: Any) -> None:
        group.add_argument(flag, metavar=value, help=text, **settings)

    def repeated(flags: str, value: str, text: str) -> None:
        group.add_argument(*flags.split(), metavar=value, help=f"+ {text}", action="append")

    once("--target", "COLUMN", "the labels (default: label)")
    group.add_argument("--label", type=_unclear_label, help=argparse.SUPPRESS)
    once("--subject", "COLUMN", "whose row it is (default: subject, where there is one)")
    once("--subject-pattern", "REGEX", "the part of that column that names the person")
    repeated("--ignore", "COLUMN", "not a feature; takes wildcards")
    repeated("--columns --channels", "COLUMN", "use only these features or channels")
    repeated("--keep", "COLUMN", "a true feature, though it looks like an id or like the label")
    repeated("--categorical", "COLUMN", "categories, though written as numbers")
    repeated("--names", "A,B,...", "a name for every column of the file, in order")
    repeated("--rename", "OLD=NEW", "give a column or channel another name")
    repeated("--where", "COLUMN=VALUE", "use only these rows of a table or an index")
    repeated("--relabel", "OLD=NEW", "rename or merge classes, as in 1,2,3=present or 100..=fast")
    once("--detect", "CLASS", "this class against all others")
    group.add_argument(
        "--regress", action="store_true", help="the target is a number, such as a score or a rate"
    )
    group.add_argument(
        "--normal", action="store_true", help="learn from healthy rows alone, to detect `unusual`"
    )

    group = parser.add_argument_group("recordings")
    once("--files", "PATTERN", "a folder's recordings, as in '{label}/{subject}_*.csv'")
    once("--labels", "FILE", "labels kept apart; or one file for each, as in '*-Hypnogram.edf'")
    once("--window", "SIZE", "a duration (4s), a count of samples or events (64), or row")
    once(
        "--hop",
        "SIZE",
        "the step between windows (default: the window, or what training finds best)",
    )
    once("--rate", "HZ", "the rate to work at (default: the recording's own)", type=float)
    once("--clock", "COLUMN", "the time of each sample (default: time)")
    once("--clock-unit", "UNIT", f"{', '.join(SECONDS_IN)} (default: s)", choices=SECONDS_IN)
    once("--dates", "ORDER", "dmy, mdy or ymd, where 01/02/2026 is ambiguous", choices=DATE_ORDERS)
    once("--zone", "OFFSET", "such as UTC-6, for times in an unclear zone such as CST")
    once("--intervals", "COLUMN", "times since the previous event, in place of a clock")
    repeated("--signal", "KIND", "ecg, ppg, none or CHANNEL=KIND (default: by name and unit)")
    once("--annotations", "EXT", "the same as --labels, for WFDB (default: atr)")
    once("--beats", "EXT", "a WFDB record's beats, for rr_ms (default: qrs, else atr)")

    group = parser.add_argument_group("files")
    once("--sheet", "SHEET", "the sheet of a workbook, or the variable of a MAT file")
    repeated("--missing", "VALUE", "another way to write a missing value, such as -999")
    once("--decimal", "MARK", "the decimal mark, where 1,234 is ambiguous", choices=".,")
    once("--encoding", "NAME", "a text encoding other than UTF-8, UTF-16 or Windows-1252")


def _unclear_label(_: str) -> str:
    raise argparse.ArgumentTypeError("give --target for a column of labels, or --labels for a file")


def data_options(namespace: argparse.Namespace) -> dict[str, Any]:
    """The options that were given, as fields of `DataOptions`."""
    given = ((field.name, getattr(namespace, field.name, None)) for field in fields(DataOptions))
    return {name: value for name, value in given if value is not None}


def reading_options(namespace: argparse.Namespace) -> DataOptions:
    return DataOptions(**data_options(namespace))
