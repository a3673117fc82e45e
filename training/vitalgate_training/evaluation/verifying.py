"""Check the scores in a card against the answers of the file that carries it."""

import msgspec
import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.model.card import Card
from vitalgate_edge.model.decision import estimates
from vitalgate_training.console import tell
from vitalgate_training.datasets.classes import positive_class
from vitalgate_training.datasets.dataset import Dataset
from vitalgate_training.evaluation.measures import Metrics
from vitalgate_training.evaluation.numbers import NumberOutcomes
from vitalgate_training.evaluation.outcomes import Outcomes, label_indices
from vitalgate_training.evaluation.summary import plain
from vitalgate_training.fitting.estimates import margin_for

_LOWER_IS_BETTER = ("mae", "rmse", "log_loss")
# More or fewer of these answers is neither better nor worse.
_UNRANKED = ("uncertain",)


def verified(dataset: Dataset, card: Card, answers: Array) -> Card:
    """The card, with no score that the file's `answers` to the rows of `dataset` refute.

    Held-out scores come from other fits than the one in the file. The file has seen these rows,
    so it should do at least as well on them. A score that is worse than the card's whole 95%
    interval replaces the card's, and a number's interval is widened until it covers them.
    """
    if not card.performance:
        return card
    worse = _worse_scores(dataset, card, answers)
    if card.quantity and "coverage" in worse:
        assert card.decision.coverage is not None
        margin = margin_for(answers[:, 0] - dataset.values, dataset.groups, card.decision.coverage)
        margin = max(margin, card.quantity.margin or 0)
        quantity = msgspec.structs.replace(card.quantity, margin=margin)
        card = msgspec.structs.replace(card, quantity=quantity)
        worse = _worse_scores(dataset, card, answers)
    if not worse:
        return card
    changes = (f"{name} {own:g}, not {card.performance[name]:g}" for name, own in worse.items())
    tell(f"the card has the file's own scores on DATA where they are worse: {'; '.join(changes)}")
    intervals = card.performance["intervals"] | {name: [None, None] for name in worse}
    performance = card.performance | worse | {"intervals": intervals, "from_file": list(worse)}
    return msgspec.structs.replace(card, performance=performance)


def _worse_scores(dataset: Dataset, card: Card, answers: Array) -> dict[str, float]:
    decimals = 4
    if card.quantity:
        found = estimates(card.quantity, answers)
        scores = NumberOutcomes(dataset, card.quantity, found).values()
        decimals = max(6, card.quantity.decimals + 4)
    else:
        y = label_indices(dataset, card.classes)
        positive = positive_class(card.classes, card.decision.detect)
        outcomes = Outcomes.decided(y, dataset.groups, answers.astype(float), card.decision)
        measured = Metrics(outcomes, positive).overall(np.ones((1, len(answers))))
        scores = {name: value[0] for name, value in measured.items()}
    worse = {}
    for name, (low, high) in card.performance["intervals"].items():
        own = plain(scores[name], decimals)
        if name in _UNRANKED or None in (own, low):
            continue
        if own > high if name in _LOWER_IS_BETTER else own < low:
            worse[name] = own
    return worse
