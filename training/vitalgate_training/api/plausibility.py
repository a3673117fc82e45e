"""Refuse a user's model whose answers, as we read them, cannot be what it means."""

from collections.abc import Sequence

import numpy as np
from scipy.stats import mannwhitneyu

from vitalgate_edge.arrays import Array
from vitalgate_edge.errors import UserError

# A label may come from a tuned threshold or from votes, so it need not be the likeliest class.
# Even then, the probabilities rank its rows first.
_LEAST_OWN_AUROC = 0.75
_CLEARLY_BELOW_CHANCE = 0.4
_SIGNIFICANCE = 0.001
_FAR_WORSE, _FEWEST_ROWS = 2, 20


def check_own_labels(probabilities: Array, chosen: Array) -> None:
    """`chosen` is the class that the model itself names for each row, as an index."""
    agrees = probabilities.argmax(1) == chosen
    aurocs = [auroc for auroc, _ in _rankings(probabilities, chosen).values()]
    if np.mean(aurocs or agrees) < _LEAST_OWN_AUROC:
        raise UserError(
            f"nothing was written: the model's scores contradict its own labels on "
            f"{np.count_nonzero(~agrees):,} of {len(agrees):,} rows, so they are not probabilities "
            "or logits. An SVC gives margins: wrap it in CalibratedClassifierCV"
        )


def check_not_below_chance(probabilities: Array, labels: Array, classes: Sequence[str]) -> None:
    """A swap of names turns classes upside down; a single class may just be hard."""
    labelled = labels != ""
    truth = np.select([labels[labelled] == name for name in classes], range(len(classes)), -1)
    rankings = _rankings(probabilities[labelled], truth)
    inverted = [
        f"{auroc:.2f} for {classes[label]!r}"
        for label, (auroc, p_value) in rankings.items()
        if auroc < _CLEARLY_BELOW_CHANCE and p_value < _SIGNIFICANCE
    ]
    if inverted and 2 * len(inverted) >= len(rankings):
        raise UserError(
            f"nothing was written: on this data the model is clearly worse than chance (AUROC "
            f"{', '.join(inverted)}); check the order of --classes, and that of the columns"
        )


def check_same_scale(values: Array, truth: Array) -> None:
    """A model that learnt a standardised or logarithmic target gives no value of the target."""
    error, least = (np.abs(guess - truth).mean() for guess in (values, np.median(truth)))
    if len(truth) >= _FEWEST_ROWS and 0 < _FAR_WORSE * least < error:
        raise UserError(
            f"nothing was written: on this data the model is far worse than a constant (a mean "
            f"error of {error:.3g}, against {least:.3g}); check --target and the order of the "
            "columns, and that the model answers in the target's own unit"
        )


def _rankings(probabilities: Array, truth: Array) -> dict[int, tuple[float, float]]:
    """For each class that has rows on both sides: its AUROC, and the chance of one so low."""
    rankings = {}
    for label, scores in enumerate(probabilities.T):
        own, others = scores[truth == label], scores[truth != label]
        if len(own) and len(others):
            test = mannwhitneyu(own, others, alternative="less", method="asymptotic")
            rankings[label] = test.statistic / len(own) / len(others), test.pvalue
    return rankings
