"""Say why there is no answer. A reason is logged and shown, so it holds no measured value."""

import math

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.model.card import Card, Check, Input

NO_PROBABILITIES = "the model cannot compute an answer from these values"
_MOST_CATEGORIES_LISTED, _MOST_NAMED = 6, 3
# Past this, a value is a fault and no other unit.
_MOST_DECADES = 9


def missing(card: Card, channel: Input) -> str:
    if card.window:
        needed = f"at least {1 - card.max_missing:.0%}" if card.max_missing < 1 else "some"
        return f"{channel.name} is missing too many samples; the model needs {needed} of them"
    total = len(card.inputs)
    if total == 1:
        return f"{channel.name} is missing, and the model needs it"
    least = max(1, total - math.floor(card.max_missing * total + 1e-9))
    return f"too many values are missing; the model needs {least} of its {total} inputs"


def flat(channel: Input) -> str:
    return f"{channel.name} is a flat line, and should vary; check the sensor's contact"


def unseen_category(column: Input) -> str:
    known = column.categories or ()
    listed = f" ({', '.join(known)})" if len(known) <= _MOST_CATEGORIES_LISTED else ""
    return f"{column.name} is none of the categories in training{listed}"


def unfamiliar(card: Card) -> str:
    """For a file that does not tell which of its checks failed."""
    name = card.inputs[0].name if len(card.inputs) == 1 else "an input"
    return f"{name} is unlike the training data; check its unit and its source"


def failed_check(card: Card, departures: Array) -> tuple[Check, str] | None:
    """The first check that one row fails, and its sentence.

    The first, and not the worst, so that a lasting fault keeps one reason.
    """
    if not (beyond := np.abs(departures) > 1).any():
        return None
    column = int(beyond.argmax())
    departure = float(departures[column])
    for check in card.checks:
        if column < len(check.names):
            sentence = check.below if departure < 0 and check.below else check.above
            times = _times(abs(departure * check.decades[column])) if check.decades else "far"
            return check, sentence.replace("{times}", times).replace("{name}", check.names[column])
        column -= len(check.names)
    return None


def explanation(check: Check, departures: Array) -> str:
    """Names the inputs with the largest shares, the largest first."""
    shares = departures[-len(check.names) :]
    largest = np.argsort(-shares, kind="stable")[:_MOST_NAMED]
    names = (check.names[at] for at in largest.tolist() if shares[at] >= shares.max() / 2)
    return check.above.replace("{name}", ", ".join(names))


def _times(decades: float) -> str:
    """To the nearest power of ten, which points to the unit and does not give the value away."""
    return f"about {10 ** round(decades):,} times" if 0.75 < decades < _MOST_DECADES else "far"
