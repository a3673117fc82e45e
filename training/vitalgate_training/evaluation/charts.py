"""Charts as SVG. Each carries its own title, key and colours, so it can leave the page."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape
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
_LONGEST_NAME = 36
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
        rough = (self.high - self.low or 1) / 5
        power = 10.0 ** math.floor(math.log10(rough))
        step = next(n * power for n in (1, 2, 5, 10) if n * power >= 0.99 * rough)
        first = math.floor(self.low / step + 1e-9)
        last = max(math.ceil(self.high / step - 1e-9), first + 1)
        return np.asarray(np.arange(first, last + 1) * step)


def colour(index: int) -> str:
    return _COLOURS[index % len(_COLOURS)]


def chart(
    title: str, x: Axis, y: Axis, curves: Mapping[str, Curve], guide: Sequence[Point] = ()
) -> str:
    """Named curves, over a dashed line through the points `guide`."""
    x_ticks, y_ticks = x.ticks(), y.ticks()

    def pixels(points: Array | Sequence[Point]) -> Array:
        across, up = np.reshape(points, (-1, 2)).T
        across = np.interp(across, x_ticks[[0, -1]], [0, _SIDE])
        return np.column_stack([across, np.interp(up, y_ticks[[0, -1]], [_SIDE, 0])])

    parts = []
    for tick, along in zip(x_ticks, np.linspace(0, _SIDE, len(x_ticks)), strict=True):
        parts += [f'<path stroke="{_GRID}" d="M{along:g} 0V{_SIDE}"/>']
        parts += [_text(along, _SIDE + 16, f"{tick:,.6g}")]
    for tick, down in zip(y_ticks, np.linspace(_SIDE, 0, len(y_ticks)), strict=True):
        parts += [f'<path stroke="{_GRID}" d="M0 {down:g}H{_SIDE}"/>']
        parts += [_text(-6, down + 4, f"{tick:,.6g}", "end")]
    parts += [
        _text(_SIDE / 2, _SIDE + 34, x.title),
        f'<g transform="rotate(-90)">{_text(-_SIDE / 2, -42, y.title)}</g>',
        _line(pixels(guide), _FAINT, "4 4", 1),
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
    return _svg(title, parts, 58, _SIDE + 20, _SIDE + 48 + _LINE * len(curves))


def bars(title: str, values: Mapping[str, float], index: int) -> str:
    names, most = list(map(_short, values)), max(*values.values(), 1e-3)
    parts = []
    for row, (name, value) in enumerate(zip(names, values.values(), strict=True)):
        top, length = row * (_LINE + 3), 140 * max(value, 0) / most
        parts += [
            _text(-6, top + 10, name, "end"),
            f'<rect y="{top}" width="{length:.1f}" height="12" fill="{colour(index)}"/>',
            _text(length + 5, top + 10, f"{value:.4f}", "start"),
        ]
    left = max(120, 12 + _LETTER * max(map(len, names)))
    return _svg(title, parts, left, 200, len(names) * (_LINE + 3) + 6)


def matrix(title: str, classes: Sequence[str], counts: Array, index: int) -> str:
    """Rows are true classes, and each is shaded by its own shares."""
    names, width = list(map(_short, classes)), max(40, 8 + _LETTER * len(f"{counts.max():,}"))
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


def _short(name: str) -> str:
    """Both ends, since either may be what tells two names apart."""
    half = _LONGEST_NAME // 2
    return name if len(name) <= _LONGEST_NAME else f"{name[:half]}…{name[1 - half :]}"


def _line(pixels: Array, stroke: str, dashes: str, width: float = 1.8) -> str:
    """On a half-pixel grid without repeats, so that the page stays small for any number of rows."""
    pixels = np.round(pixels * 2) / 2
    moved = np.diff(pixels, axis=0, prepend=np.nan).any(1)
    points = " ".join(f"{across:g},{down:g}" for across, down in pixels[moved])
    return (
        f'<polyline points="{points}" fill="none" stroke="{stroke}" stroke-width="{width}" '
        f'stroke-dasharray="{dashes}" stroke-linejoin="round"/>'
    )
