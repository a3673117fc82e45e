"""A wearer's last half minute as the model saw it, in memory: the source of clips."""

import math
from collections import deque
from collections.abc import Sequence
from functools import cached_property
from itertools import islice
from operator import itemgetter

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.history.packing import pack, pack_rows
from vitalgate_edge.model.card import Card

# A clip has this much before the first alarming window, and after the alarm was raised.
MARGIN_S = 10.0
# Before the window that raises an alarm, however long the rule took to confirm it
_LONGEST_LEAD_S = 30.0
_LEAST_HOPS = 3
_RECORDS = 6

# The time of a window's last sample, and those of its samples that are new: float32
# [channels, samples]. Or the time of a record, and the record.
Piece = tuple[float, bytes]


class Cutter:
    """Undoes the overlap of one model's windows."""

    def __init__(self, card: Card) -> None:
        self._card, self.window = card, card.window
        self.channels = len(card.inputs)
        self.window_s = self.hop_s = 0.0
        self.pieces_kept = _RECORDS
        if window := card.window:
            self._hop, row_bytes = min(window.hop, window.samples), 4 * window.samples
            ends = range(row_bytes, row_bytes * self.channels + 1, row_bytes)
            self._last_hop = itemgetter(
                slice(0), *(slice(end - 4 * self._hop, end) for end in ends)
            )
            self.window_s, self.hop_s = window.length_s, window.hop_s
            hops = max(_LEAST_HOPS, _LONGEST_LEAD_S / self.hop_s)
            self.pieces_kept = math.ceil(hops + window.samples / window.hop)

    def new_part(self, x: bytes, passed_s: float) -> bytes:
        """Of a window that ends `passed_s` after the one before."""
        expected_s = self.hop_s
        if self._interval is not None:
            expected_s = self.steps_s(self._rows(x)[-self._hop :]).sum()
        if abs(passed_s - expected_s) < expected_s / 2:
            return b"".join(self._last_hop(x))
        ages_s = self.steps_s(rows := self._rows(x))[::-1].cumsum()
        return rows[-max(1, int(ages_s.searchsorted(passed_s, "right"))) :].T.tobytes()

    def lasts_s(self, x: bytes) -> float:
        """From a window's first sample to its last."""
        return float(self.steps_s(self._rows(x))[1:].sum())

    def steps_s(self, rows: Array) -> Array:
        """The time from each sample's predecessor."""
        assert self.window
        usual_s = 1 / self.window.rate_hz
        if self._interval is None:
            return np.full(len(rows), usual_s)
        steps_s = rows[:, self._interval[0]].astype(float) * self._interval[1]
        return np.where((steps_s > 0) & (steps_s < math.inf), steps_s, usual_s)

    def join(self, pieces: Sequence[Piece]) -> tuple[Array, Array]:
        """Times [samples] and values [samples, channels]."""
        ends_s, parts = zip(*pieces, strict=True)
        values = np.concatenate([self._rows(part) for part in parts])
        if not self.window:
            return np.array(ends_s), values
        counts = np.array([len(part) for part in parts]) // (4 * self.channels)
        clock_s, last = self.steps_s(values).cumsum(), counts.cumsum() - 1
        # Each window's own time sets the clock. Windows that follow each other share out their
        # small disagreement, so that no sample runs into the one before.
        offsets_s = np.array(ends_s) - clock_s[last]
        jumps_s = np.diff(offsets_s, prepend=offsets_s[0])
        spans_s = np.diff(clock_s[last], prepend=0)
        shared = np.where(jumps_s < spans_s / 2, jumps_s / spans_s, 0)
        ages_s = clock_s[last].repeat(counts) - clock_s
        return np.repeat(ends_s, counts) - ages_s * (1 + shared.repeat(counts)), values

    def packed(self, pieces: Sequence[Piece]) -> tuple[float, float, int, bytes]:
        """The start, end, size and content of a chunk."""
        if self.window:
            times_s, values = self.join(pieces)
            return float(times_s[0]), pieces[-1][0], values.size, pack(times_s, values)
        ends_s, rows = zip(*pieces, strict=True)
        content = pack_rows(ends_s, b"".join(rows))
        return ends_s[0], ends_s[-1], len(rows) * self.channels, content

    def _rows(self, x: bytes) -> Array:
        """[samples, channels]."""
        samples = len(x) // (4 * self.channels)
        return np.ndarray((samples, self.channels), np.float32, x, strides=(4, 4 * samples))

    @cached_property
    def _interval(self) -> tuple[int, float] | None:
        inputs = enumerate(self._card.inputs)
        return next(((at, column.interval_s) for at, column in inputs if column.interval_s), None)


class Trail:
    """Pieces in the order of their times, and what is known of the episode among them."""

    __slots__ = ("alarming_s", "clip_until_s", "end_s", "episode_id", "pieces", "unstored", "x")

    def __init__(self, cutter: Cutter) -> None:
        self.pieces: deque[Piece] = deque(maxlen=cutter.pieces_kept)
        self.end_s, self.x = -math.inf, b""
        """The newest window."""
        self.unstored = 0
        """How many pieces have come since the last that went into a clip."""
        self.clip_until_s = -math.inf
        self.episode_id: str | None = None
        self.alarming_s: float | None = None

    def take(self, after_s: float = -math.inf) -> list[Piece]:
        """The pieces that are in no clip yet, from the one that holds `after_s`."""
        newest = islice(self.pieces, max(0, len(self.pieces) - self.unstored), None)
        self.unstored = 0
        return [piece for piece in newest if piece[0] >= after_s]
