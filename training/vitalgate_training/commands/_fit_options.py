"""The options that `train`, `evaluate` and `export` share."""

import argparse
import ast
from typing import Any


def add_rule_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("the decision rule")
    group.add_argument(
        "--min-sensitivity",
        type=float,
        metavar="SHARE",
        help="call this share of the --detect class, such as 0.95 (default: classes weigh equally)",
    )
    group.add_argument(
        "--coverage",
        type=float,
        metavar="SHARE",
        help="how often the true class is among those not ruled out, or the true number "
        "within the interval (default: 0.9)",
    )
    for side in ("above", "below"):
        text = f"with --regress, raise an alarm {side} this value"
        group.add_argument(f"--alarm-{side}", type=float, metavar="VALUE", help=text)


def add_fit_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--set",
        type=_setting,
        action="append",
        dest="settings",
        metavar="NAME=VALUE",
        help="a setting of the method; may repeat",
    )
    parser.add_argument("--seed", type=int, help="the same seed gives the same model (default: 0)")
    parser.add_argument("--jobs", type=int, metavar="N", help="use at most N cores (default: all)")
    parser.add_argument(
        "--max-false-alarms",
        type=float,
        metavar="N",
        help="find the most episodes of the --detect class with at most N false alarms a day",
    )
    add_rule_options(parser)


def fit_options(options: argparse.Namespace) -> dict[str, Any]:
    """Those that were given, as keyword arguments, so that each default has one home."""
    names = (
        "min_sensitivity",
        "coverage",
        "seed",
        "jobs",
        "settings",
        "method",
        "folds",
        "max_false_alarms",
        "alarm_above",
        "alarm_below",
    )
    given = {name: value for name in names if (value := getattr(options, name, None)) is not None}
    return {name: dict(value) if name == "settings" else value for name, value in given.items()}


def _setting(text: str) -> tuple[str, Any]:
    name, equals, value = (part.strip() for part in text.partition("="))
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    literal = value.capitalize() if value.lower() in ("true", "false", "none") else value
    try:
        return name.replace("-", "_"), ast.literal_eval(literal)
    except (ValueError, SyntaxError):
        return name.replace("-", "_"), value
