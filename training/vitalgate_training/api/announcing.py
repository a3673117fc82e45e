"""What is said of a model file that has just been written."""

import sys
from pathlib import Path

from vitalgate_edge.cli.inspection import describe_alarm, describe_window
from vitalgate_edge.model.card import NO_SKILL, Card, Quantity
from vitalgate_training.evaluation.tables import TITLES, form_for, number

_MOST_NAMED = 20


def announce(card: Card, path: Path) -> None:
    kind = "channel" if card.window else "column"
    answers = f"classes {', '.join(card.classes)}"
    if card.quantity:
        answers = f"estimates {card.quantity.title}"
    print(
        f"Wrote {path} ({path.stat().st_size / 1000:,.0f} kB): {card.method}, "
        f"{len(card.inputs):,} {kind}{'s' * (len(card.inputs) > 1)}, {answers}"
    )
    if card.quantity:
        _announce_number(card, card.quantity)
    elif share := card.settings.get("usual_share"):
        print(
            f"Its limit lets {100 * share:g}% of held-out healthy data pass. To see what it finds, "
            "run `evaluate --model` on labelled data."
        )
    elif scores := card.performance:
        shown = ("auroc", "balanced_accuracy", "log_loss")
        figures = (f"{TITLES[name]} {number(scores[name])}" for name in shown)
        print(f"{scores['validation'].capitalize()}: {', '.join(figures)}")
    if chosen := card.performance.get("chosen_features"):
        ranked = (f"{rank}. {name}" for rank, name in enumerate(chosen[:_MOST_NAMED], 1))
        more = f", and {len(chosen) - _MOST_NAMED:,} more in the card" * (len(chosen) > _MOST_NAMED)
        print(f"Chosen features, by rank: {', '.join(ranked)}{more}")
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


def _announce_number(card: Card, quantity: Quantity) -> None:
    if not (scores := card.performance):
        print("Its answers have no interval: that needs rows which it never saw, and --held-out.")
        return
    form = form_for(scores["mae"])
    print(
        f"{scores['validation'].capitalize()}: mean error {scores['mae']:{form}}, against "
        f"{scores['constant_mae']:{form}} for a constant; {scores['coverage']:.0%} of true values "
        f"lay within the interval, which is {quantity.margin:{form}} to each side"
    )
    if not quantity.has_skill:
        print(f"This model has {NO_SKILL}. Every answer will be `uncertain`.")
