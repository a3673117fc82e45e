"""The options that `train`, `evaluate` and `export` share, and what they say of a new file."""

import argparse
import ast
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vitalgate_training.evaluation.tables import TITLES, number

if TYPE_CHECKING:
    from vitalgate_edge.model.card import Card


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
        help="how often the true class is among those not ruled out (default: 0.9)",
    )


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
    add_rule_options(parser)


def fit_options(options: argparse.Namespace) -> dict[str, Any]:
    """Those that were given, as keyword arguments, so that each default has one home."""
    names = ("min_sensitivity", "coverage", "seed", "jobs", "settings", "method", "folds")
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


def announce(card: "Card", path: Path) -> None:
    kind = "channel" if card.window else "column"
    print(
        f"Wrote {path} ({path.stat().st_size / 1000:,.0f} kB): {card.method}, "
        f"{len(card.inputs):,} {kind}{'s' * (len(card.inputs) > 1)}, "
        f"classes {', '.join(card.classes)}"
    )
    if scores := card.performance:
        shown = ("auroc", "balanced_accuracy", "log_loss")
        figures = (f"{TITLES[name]} {number(scores[name])}" for name in shown)
        print(f"{scores['validation'].capitalize()}: {', '.join(figures)}")
    if card.holds_training_rows:
        print(
            "This file holds training rows, such as support vectors: share it only as you would "
            "share the patients' data.",
            file=sys.stderr,
        )
