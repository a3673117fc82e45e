"""The beats of a whole recording, found a piece at a time by the graph that a model file holds."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.model.runtime import open_session
from vitalgate_export.graph import Graph, concat
from vitalgate_training.features.beats.conditioning import Grid
from vitalgate_training.features.beats.detection import Beats
from vitalgate_training.features.beats.kinds import Kind
from vitalgate_training.features.moments import moments
from vitalgate_training.readers.lazy import LazyRows

_PIECE_S = 120
# Each read of a file has its cost, so this many pieces are read at once.
_PIECES_READ = 32
# The network and the gain look about this far each way.
OVERLAP_S = 5
# Two pieces may time one beat a little differently.
_SAME_BEAT_S = 0.1


class Found(NamedTuple):
    places: Array
    """Of each beat among the samples, as a fractional index."""
    confidences: Array
    unbroken: Array
    """Whether all of the signal since the beat before was seen."""
    kinds: Array
    """Into `BEAT_KINDS`."""


def find_beats(samples: Array | LazyRows, rate_hz: float, kind: Kind) -> Found:
    """`samples` are evenly spaced, with NaN for a lost one."""
    places, confidences, unbroken, kinds = np.hstack(list(_pieces(samples, rate_hz, kind)))
    distinct = np.diff(places, prepend=-np.inf) > _SAME_BEAT_S * rate_hz
    return Found(
        places[distinct], confidences[distinct], unbroken[distinct] > 0, kinds[distinct].astype(int)
    )


def _pieces(samples: Array | LazyRows, rate_hz: float, kind: Kind) -> Iterator[Array]:
    overlap, slack = round(OVERLAP_S * rate_hz), _SAME_BEAT_S * rate_hz / 2
    # A short recording is spared most of a piece's work, and few sizes of graph are needed.
    size = round(rate_hz * (_PIECE_S if len(samples) > _PIECE_S * rate_hz / 2 else _PIECE_S / 4))
    grid = Grid(kind, size, rate_hz)
    step = size - 2 * overlap
    for number, start in enumerate(range(0, max(1, len(samples) - 2 * overlap), step)):
        if not number % _PIECES_READ:
            unsearched = samples[start : start + _PIECES_READ * step + 2 * overlap]
        piece = np.full(size, np.nan, np.float32)
        piece[: len(unsearched)], unsearched = unsearched[:size], unsearched[step:]
        piece[np.isinf(piece)] = np.nan
        beats = _session(grid).run(None, {"x": piece[None, None]})[0][0]
        times_s, confidences = beats[:2]
        places = times_s.astype(float) * rate_hz
        first = overlap - slack if start else 0
        last = size - overlap + slack if start + size < len(samples) else len(samples) - start - 1
        own = (confidences > 0) & (places >= first) & (places <= last)
        yield np.vstack([start + places[own], beats[1:, own]])


@lru_cache(maxsize=8)
def _session(grid: Grid) -> Any:
    graph = Graph((1, grid.input_samples))
    beats = Beats(grid, moments(graph.x, grid.input_samples), grid.kind.least_confidence)
    found = concat([beats.time_s, beats.confidence, beats.unbroken, beats.kind])
    return open_session(graph.to_model({"beats": found}, [3]).SerializeToString())
