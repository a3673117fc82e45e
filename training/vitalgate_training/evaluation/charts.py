"""The report's curves, as points and as inline SVG."""

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

import numpy as np
from sklearn.metrics import precision_recall_curve, roc_curve

from vitalgate_edge.arrays import Array

# Okabe and Ito's colours, which colour-blind readers can tell apart.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
_SIDE = 240
_CALIBRATION_BINS = 10
_LEAST_ROWS_IN_BIN = 15

Point = tuple[float, float]


@dataclass(frozen=True)
class Curve:
    x: Array
    y: Array
    dots: Sequence[Point] = ()


def colour(index: int) -> str:
    return _COLOURS[index % len(_COLOURS)]


def roc(truth: Array, probability: Array, called: Array) -> Curve:
    """The dot is where the decision rule operates."""
    false_rate, true_rate, _ = roc_curve(truth, probability)
    return Curve(false_rate, true_rate, [(called[~truth].mean(), called[truth].mean())])


def precision_recall(truth: Array, probability: Array, called: Array) -> Curve:
    precision, recall, _ = precision_recall_curve(truth, probability)
    dots = [(called[truth].mean(), truth[called].mean())] if called.any() else []
    # Steps, since a straight line between two points claims precision that no threshold has.
    return Curve(recall.repeat(2)[1:-1], precision.repeat(2)[:-2], dots)


def calibration(truth: Array, probability: Array, called: Array) -> Curve:
    """Tenths of the probability scale, a thin one joining the next."""
    order = np.argsort(probability, kind="stable")
    cuts = [0]
    for cut in np.searchsorted(
        probability[order], np.arange(1, _CALIBRATION_BINS) / _CALIBRATION_BINS
    ):
        if min(cut - cuts[-1], len(order) - cut) >= _LEAST_ROWS_IN_BIN:
            cuts.append(cut)
    dots = [(probability[rows].mean(), truth[rows].mean()) for rows in np.split(order, cuts[1:])]
    x, y = np.array(dots).T
    return Curve(x, y, dots)


def chart(x_title: str, y_title: str, curves: Sequence[Curve], chance: tuple[float, float]) -> str:
    """Curves in the unit square, over a dashed line between the heights `chance`."""
    parts = []
    for tick in np.linspace(0, 1, 6):
        along, up = tick * _SIDE, (1 - tick) * _SIDE
        parts += [
            f'<path class="grid" d="M{along:g} 0V{_SIDE}M0 {up:g}H{_SIDE}"/>',
            f'<text x="{along:g}" y="{_SIDE + 16}">{tick:.1f}</text>',
            f'<text x="-16" y="{up + 4:g}">{tick:.1f}</text>',
        ]
    parts += [
        f'<text x="{_SIDE / 2:g}" y="{_SIDE + 36}">{escape(x_title)}</text>',
        f'<text transform="rotate(-90)" x="{-_SIDE / 2:g}" y="-38">{escape(y_title)}</text>',
        f'<polyline class="chance" points="{_points(np.array([0, 1]), np.array(chance))}"/>',
    ]
    for index, curve in reversed(list(enumerate(curves))):
        parts.append(f'<polyline stroke="{colour(index)}" points="{_points(curve.x, curve.y)}"/>')
        parts += [
            f'<circle fill="{colour(index)}" r="4" '
            f'cx="{x * _SIDE:.1f}" cy="{(1 - y) * _SIDE:.1f}"/>'
            for x, y in curve.dots
        ]
    return (
        f'<svg viewBox="-52 -10 {_SIDE + 66} {_SIDE + 54}" role="img" '
        f'aria-label="{escape(y_title)} against {escape(x_title)}">{"".join(parts)}</svg>'
    )


def _points(x: Array, y: Array) -> str:
    """On a half-pixel grid without repeats, so that the page stays small for any number of rows."""
    pixels = np.round(np.column_stack([x, 1 - y]) * _SIDE * 2) / 2
    moved = np.diff(pixels, axis=0, prepend=np.nan).any(1)
    return " ".join(f"{across:g},{down:g}" for across, down in pixels[moved])
