"""Charts as SVG. Each carries its own title, key and colours, so it can leave the page."""

import math
import textwrap
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from vitalgate_edge.arrays import Array

# Okabe and Ito's colours, which colour-blind readers can tell apart, and dashes for grey print.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
_DASHES = ("none", "7 3", "2 2", "9 3 2 3", "4 4", "12 2")
_INK, _FAINT, _GRID = "#1c2530", "#5d6b7a", "#dde3ea"
_SIDE, _LINE = 240, 15
# Wide enough for a letter of the broadest usual font, at size 11.
_LETTER = 7
_LONGEST_NAME, _LONGEST_TICK = 36, 5
# With more dots than this, they are drawn as a cloud, so that none hides another.
_CROWD = 30

Point = tuple[float, float]


@dataclass(frozen=True)
class Curve:
    x: Array
    y: Array
    dots: Sequence[Point] = ()


class Axis(NamedTuple):
    title: str
    low: float = 0.0
    high: float = 1.0

    def ticks(self) -> Array:
        """Round numbers, from `low` or just below to `high` or just above."""
        rough = (self.high - self.low or abs(self.high) or 1) / 5
        power = 10.0 ** math.floor(math.log10(rough))
        step = next(n * power for n in (1, 2, 5, 10) if n * power >= 0.99 * rough)
        first = math.floor(self.low / step + 1e-9)
        last = max(math.ceil(self.high / step - 1e-9), first + 1)
        return np.asarray(np.arange(first, last + 1) * step)

    def labelled(self) -> tuple[str, list[str]]:
        """The title and the ticks' labels. What makes those too long moves into the title."""
        ticks, title = self.ticks(), self.title
        step = ticks[1] - ticks[0]
        if np.abs(ticks).max() > 1000 * step:
            title, ticks = f"{title} less {ticks[0]:,.12g}", ticks - ticks[0]
        if max(len(f"{tick:,.4g}".lstrip("-")) for tick in ticks) > _LONGEST_TICK:
            power = math.floor(math.log10(1.01 * step))
            title, ticks = f"{title}, in units of 1e{power}", ticks / 10.0**power
        return title, [f"{tick:,.4g}" for tick in ticks]


def colour(index: int) -> str:
    return _COLOURS[index % len(_COLOURS)]


def chart(
    title: str,
    x: Axis,
    y: Axis,
    curves: Mapping[str, Curve],
    guides: Sequence[Sequence[Point]] = (),
    notes: Mapping[str, Point] | None = None,
) -> str:
    """Named curves, with a dashed line through each of `guides`, and `notes` at their points."""
    x_ticks, y_ticks = x.ticks(), y.ticks()
    (x_title, x_labels), (y_title, y_labels) = x.labelled(), y.labelled()

    def pixels(points: Array | Sequence[Point]) -> Array:
        across, up = np.reshape(points, (-1, 2)).T
        across = np.interp(across, x_ticks[[0, -1]], [0, _SIDE])
        return np.column_stack([across, np.interp(up, y_ticks[[0, -1]], [_SIDE, 0])])

    parts = []
    for label, along in zip(x_labels, np.linspace(0, _SIDE, len(x_ticks)), strict=True):
        parts += [f'<path stroke="{_GRID}" d="M{along:g} 0V{_SIDE}"/>']
        parts += [_text(along, _SIDE + 16, label)]
    for label, down in zip(y_labels, np.linspace(_SIDE, 0, len(y_ticks)), strict=True):
        parts += [f'<path stroke="{_GRID}" d="M0 {down:g}H{_SIDE}"/>']
        parts += [_text(-6, down + 4, label, "end")]
    parts += [
        _text(_SIDE / 2, _SIDE + 34, x_title),
        f'<g transform="rotate(-90)">{_text(-_SIDE / 2, -44, y_title)}</g>',
        *(_line(pixels(guide), _FAINT, "4 4", 1) for guide in guides),
    ]
    for index, (name, curve) in reversed(list(enumerate(curves.items()))):
        style, row = (colour(index), _DASHES[index % len(_DASHES)]), _SIDE + 50 + _LINE * index
        parts += [_line(pixels(np.c_[curve.x, curve.y]), *style)]
        look = 'r="2" fill-opacity="0.4"' if len(curve.dots) > _CROWD else 'r="4" stroke="#fff"'
        parts += [
            f'<circle cx="{across:.1f}" cy="{down:.1f}" fill="{style[0]}" {look}/>'
            for across, down in pixels(curve.dots)
        ]
        if len(curve.x):
            parts += [_line(np.array([[0, row], [28, row]]), *style)]
            parts += [_text(34, row + 4, name, "start")]
    parts += _notes({text: pixels([point])[0] for text, point in (notes or {}).items()})
    return _svg(title, parts, 58, _SIDE + 20, _SIDE + 48 + _LINE * len(curves))


def _notes(places: Mapping[str, Array]) -> list[str]:
    """Each is written under its mark, toward the middle, unless it would cover an earlier one."""
    parts, taken = [], list[tuple[float, float, float]]()
    for text, (across, down) in places.items():
        width, is_left = _LETTER * len(text), across < _SIDE / 2
        start = across + 5 if is_left else across - 5 - width
        if all(abs(down - y) > 11 or start > end or start + width < x for x, end, y in taken):
            taken.append((start, start + width, down))
            label = _text(
                across + (5 if is_left else -5), down + 12, text, "start" if is_left else "end"
            )
            parts += [
                f'<circle cx="{across:.1f}" cy="{down:.1f}" r="2"/>',
                f'<g stroke="#fff" stroke-width="3" paint-order="stroke">{label}</g>',
            ]
    return parts


def bars(title: str, values: Mapping[str, float], index: int, slight: float) -> str:
    """The longest bar stands for the largest value, or for `slight` if that is more."""
    names, most = shortened(list(values)), max(*values.values(), slight) or 1
    parts = []
    for row, (name, value) in enumerate(zip(names, values.values(), strict=True)):
        top, length = row * (_LINE + 3), 140 * max(value, 0) / most
        parts += [
            _text(-6, top + 10, name, "end"),
            f'<rect y="{top}" width="{length:.1f}" height="12" fill="{colour(index)}"/>',
            _text(length + 5, top + 10, f"{value:.3g}", "start"),
        ]
    left = max(120, 12 + _LETTER * max(map(len, names)))
    return _svg(title, parts, left, 200, len(names) * (_LINE + 3) + 6)


def matrix(title: str, classes: Sequence[str], counts: Array, index: int) -> str:
    """Rows are true classes, and each is shaded by its own shares."""
    names, width = shortened(classes), max(40, 8 + _LETTER * len(f"{counts.max():,}"))
    margin, height = 30 + _LETTER * max(map(len, names)), 26
    right, bottom = width * len(names), height * len(names)
    parts = [
        _text(right / 2, bottom + margin - 8, "answered"),
        f'<g transform="rotate(-90)">{_text(-bottom / 2, 16 - margin, "truly")}</g>',
    ]
    for row, name in enumerate(names):
        below = _text(-bottom - 6, (row + 0.5) * width + 4, name, "end")
        parts += [_text(-6, row * height + 17, name, "end")]
        parts += [f'<g transform="rotate(-90)">{below}</g>']
        for column, (count, shade) in enumerate(zip(counts[row], shades(counts[row]), strict=True)):
            parts += [
                f'<rect x="{column * width}" y="{row * height}" width="{width}" height="{height}" '
                f'fill="{colour(index)}" fill-opacity="{shade:.2f}" stroke="{_GRID}"/>',
                _text((column + 0.5) * width, row * height + 17, f"{count:,}"),
            ]
    return _svg(title, parts, margin, max(right + 10, 200 - margin), bottom + margin)


def shades(counts: Array) -> Array:
    """Opacities, light enough to read through."""
    return np.asarray(0.6 * counts / max(counts.sum(), 1))


def _svg(title: str, parts: Sequence[str], left: int, right: int, bottom: int) -> str:
    width = left + right
    lines = textwrap.wrap(title, width // (_LETTER + 1))
    top = 18 + _LINE * len(lines)
    heading = (_text(width / 2 - left, 18 - top + _LINE * i, line) for i, line in enumerate(lines))
    size = f'width="{width}" height="{top + bottom}"'
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} viewBox="0 0 {width} {top + bottom}" '
        f'role="img" aria-label="{_escaped(title)}" font-family="Helvetica, Arial, sans-serif" '
        f'font-size="11" fill="{_INK}"><rect {size} fill="#fff"/>'
        f'<g transform="translate({left} {top})">'
        f'<g font-size="12" font-weight="bold">{"".join(heading)}</g>{"".join(parts)}</g></svg>'
    )


def _text(x: float, y: float, text: str, anchor: str = "middle") -> str:
    return f'<text x="{x:g}" y="{y:g}" text-anchor="{anchor}">{_escaped(text)}</text>'


def _escaped(text: str) -> str:
    """XML has no way to write most control characters."""
    return escape("".join(letter if letter.isprintable() else " " for letter in text))


def shortened(names: Sequence[str]) -> list[str]:
    """Each keeps both its ends. Where that makes names equal, they keep the part that differs."""
    half, short = _LONGEST_NAME // 2, []
    cut = [n if len(n) <= _LONGEST_NAME else f"{n[:half]}…{n[1 - half :]}" for n in names]
    for name, own in zip(names, cut, strict=True):
        alike = [other for other, its in zip(names, cut, strict=True) if its == own]
        same = takewhile(lambda letters: len(set(letters)) == 1, zip(*alike, strict=False))
        start = len(list(same)) - half // 2
        short.append(own if len(alike) == 1 else f"{name[: half // 2]}…{name[start:][: half + 4]}…")
    counts = Counter(short)
    return [n if counts[n] == 1 else f"{n} {place}" for place, n in enumerate(short, 1)]


def _line(pixels: Array, stroke: str, dashes: str, width: float = 1.8) -> str:
    """On a half-pixel grid without repeats, so that the page stays small for any number of rows."""
    pixels = np.round(pixels * 2) / 2
    moved = np.diff(pixels, axis=0, prepend=np.nan).any(1)
    points = " ".join(f"{across:g},{down:g}" for across, down in pixels[moved])
    return (
        f'<polyline points="{points}" fill="none" stroke="{stroke}" stroke-width="{width}" '
        f'stroke-dasharray="{dashes}" stroke-linejoin="round"/>'
    )
