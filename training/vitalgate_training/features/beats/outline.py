"""Cut the wave around each beat, and trace a beat's outline."""

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_export.graph import Tensor
from vitalgate_training.features.beats.conditioning import Grid
from vitalgate_training.features.beats.detection import Beats
from vitalgate_training.features.beats.kinds import ECG
from vitalgate_training.features.beats.summaries import soft_log
from vitalgate_training.features.moments import Features, log

_MOST_POINTS = 40


def _lags(grid: Grid) -> Array:
    """The samples from a beat that hold all its parts, and a few more."""
    spans_s = np.array([part.span_s for part in grid.kind.parts])
    return np.arange(
        round(spans_s.min() * grid.rate_hz) - 3, round(spans_s.max() * grid.rate_hz) + 4
    )


def beat_lags_s(grid: Grid) -> Array:
    return _lags(grid) / grid.rate_hz


def cut_beats(beats: Beats) -> Tensor:
    """[windows, slots, lags]: the wave around each beat, read between its samples."""
    grid, lags = beats.grid, _lags(beats.grid)
    shift = (beats.shift * grid.kind.stride).reshape(0, -1, 1)
    whole = shift.op("Floor")
    start = beats.frame.reshape(0, -1, 1) * grid.kind.stride + whole.cast(np.int64)
    # The wave holds its level past both ends, for a beat that lies near one or just outside.
    margin = 2 * len(lags)
    wave = beats.wave.op("Pad", start.graph.ints([0, 0, margin] * 2), mode="edge")
    start = start.op("Clip", -len(lags), grid.samples + len(lags) - 1)
    places = start + (np.append(lags, lags[-1] + 1) + margin)
    cut = wave.op("GatherElements", places.reshape(0, 1, -1), axis=2)
    cut = cut.reshape(0, -1, len(lags) + 1)
    before, after = cut.slice(0, -1), cut.slice(1, len(lags) + 1)
    return before + (after - before) * (shift - whole)


def outline(beat: Tensor, grid: Grid) -> Features:
    """The height and the steepness along [windows, 1, lags], the same for either polarity."""
    lags_s, (start_s, end_s) = beat_lags_s(grid), grid.kind.parts[0].span_s
    # Points lie closest around the core, where the wave is fastest.
    first, last = np.arcsinh(lags_s[[2, -3]] / end_s / 2)
    points_s = np.sinh(np.linspace(first, last, min(_MOST_POINTS, len(lags_s) // 2))) * end_s * 2
    bells = np.exp(-2 * ((lags_s[:, None] - points_s) / np.gradient(points_s)) ** 2)
    bells /= bells.sum(0)
    onset = np.exp(-0.5 * ((lags_s - start_s) * grid.rate_hz) ** 2)
    heights = beat @ (bells - (onset / onset.sum())[:, None])
    slopes = beat @ np.gradient(np.eye(len(lags_s)), axis=1)
    # An R wave is the tallest wave in its beat, and a pulse rises faster than it falls.
    telling = heights if grid.kind is ECG else slopes
    squares = telling * telling
    skew = (squares * telling).reduce("Sum") / (squares.reduce("Sum").op("Pow", 1.5) + 1e-9)
    upright, steepness = heights * (skew * 15).op("Tanh"), slopes.op("Abs") @ bells
    return [
        ([f"height at {at_s * 1000:+.0f} ms" for at_s in points_s], soft_log(upright, 0.03)),
        ([f"log steepness at {at_s * 1000:+.0f} ms" for at_s in points_s], log(steepness, 2e-3)),
        (["lopsidedness of the beat"], skew.op("Abs")),
    ]
