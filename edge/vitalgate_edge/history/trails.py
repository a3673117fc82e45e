"""A wearer's latest samples as the gateway judged them, in memory: the source of clips."""

import math
from bisect import bisect_left
from collections import deque
from collections.abc import Sequence
from functools import cached_property
from operator import itemgetter

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.history.packing import pack, pack_rows
from vitalgate_edge.model.card import Card

# A clip has this much before the first alarming window, and after the alarm was raised.
MARGIN_S = 10.0
# Memory bounds how far back a clip reaches, however long its alarm took to confirm.
_LONGEST_LEAD_S, _MOST_RECORDS = 900.0, 1000
_LEAST_PIECES = 6

# The time of a window's last sample, and those of its samples that are new: float32
# [channels, samples]. Or the time of a record, and the record.
Piece = tuple[float, bytes]


class Cutter:
    """Undoes the overlap of one model's windows."""

    def __init__(self, card: Card, delay_s: float) -> None:
        """`delay_s` is how long a rule about a measure may take to raise its alarm."""
        self._card, self.window = card, card.window
        self.channels = len(card.inputs)
        self.window_s = self.hop_s = 0.0
        self.most_pieces, self.keeps_s = _MOST_RECORDS, delay_s and delay_s + MARGIN_S
        if window := card.window:
            self._hop, row_bytes = min(window.hop, window.samples), 4 * window.samples
            ends = range(row_bytes, row_bytes * self.channels + 1, row_bytes)
            self._last_hop = itemgetter(
                slice(0), *(slice(end - 4 * self._hop, end) for end in ends)
            )
            self.window_s, self.hop_s = window.length_s, window.hop_s
            hops = _LONGEST_LEAD_S / self.hop_s + window.samples / window.hop
            self.most_pieces = _LEAST_PIECES + math.ceil(hops)
            # Events may come at half of their usual rate.
            self.keeps_s = delay_s + MARGIN_S + (1 + window.events) * (self.window_s + self.hop_s)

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
    """Pieces in the order of their times, for as long as an alarm could begin among them."""

    __slots__ = ("_added", "_cutter", "_pieces", "_stored", "_x", "clip_s", "end_s", "is_holding")

    def __init__(self, cutter: Cutter) -> None:
        self._cutter = cutter
        self.clear()

    def clear(self) -> None:
        self._pieces: deque[Piece] = deque(maxlen=self._cutter.most_pieces)
        self.end_s, self._x = -math.inf, b""
        """The newest window."""
        self._added, self._stored = 0, range(0)
        """How many pieces have come, and the numbers of those that went into the last clip."""
        self.clip_s: tuple[float, float] | None = None
        """The span of the clip that is being made."""
        self.is_holding = False
        """Labels point to an alarm that has not been raised, so no piece is let go."""

    @property
    def window_lasts_s(self) -> float:
        return self._cutter.lasts_s(self._x) if self._x else 0

    def add(self, time_s: float, x: bytes) -> None:
        pieces, cutter = self._pieces, self._cutter
        if cutter.window:
            self._x, x = x, cutter.new_part(x, time_s - self.end_s)
        pieces.append((time_s, x))
        self.end_s = time_s
        self._added += 1
        if not (self.is_holding or self.clip_s):
            old_s = time_s - cutter.keeps_s
            while len(pieces) > _LEAST_PIECES and pieces[0][0] <= old_s:
                pieces.popleft()

    def newest(self, lasting_s: float) -> list[Piece]:
        pieces = list(self._pieces)
        first = bisect_left(pieces, self.end_s - lasting_s, key=itemgetter(0))
        return pieces[min(first, max(0, len(pieces) - _LEAST_PIECES)) :]

    def want_clip(self, from_s: float, to_s: float) -> None:
        """A clip of records has all that are kept, since they may lie hours apart."""
        from_s = from_s if self._cutter.window else -math.inf
        self.clip_s = min(from_s, self.clip_s[0] if self.clip_s else from_s), to_s

    def take_clip(self) -> list[list[Piece]]:
        """The runs of the clip's pieces that are not stored yet."""
        if not self.clip_s:
            return []
        pieces, stored = list(self._pieces), self._stored
        oldest = self._added - len(pieces)
        first = oldest + bisect_left(pieces, self.clip_s[0], key=itemgetter(0))
        self._stored = range(
            min(first, stored.start) if first <= stored.stop else first, self._added
        )
        spans = (first, stored.start), (max(first, stored.stop), self._added)
        return [pieces[start - oldest : stop - oldest] for start, stop in spans if start < stop]
