"""What is said of a model file that has just been written."""

import sys
from pathlib import Path

from vitalgate_edge.cli.inspection import describe_alarm, describe_window
from vitalgate_edge.model.card import Card
from vitalgate_training.evaluation.tables import TITLES, number


def announce(card: Card, path: Path) -> None:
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
    if alarms := card.performance.get("alarms"):
        print(
            f"Alarms: {alarms['found']:,} of {alarms['episodes']:,} episodes found, with "
            f"{alarms['false_alarms']:,} false alarms in {alarms['hours']:,.1f} hours "
            f"({alarms['false_alarms_per_day']:,.1f} a day)"
        )
        print(f"It takes {describe_window(card)}, and detects {describe_alarm(card)}")
    if card.holds_training_rows is not False:
        holds = "holds" if card.holds_training_rows else "has parts made elsewhere, and may hold"
        print(
            f"This file {holds} training rows, such as support vectors: share it only as you "
            "would share the patients' data.",
            file=sys.stderr,
        )
