"""A wearer's latest samples as the gateway judged them, in memory: the source of clips."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from functools import cached_property
from operator import itemgetter

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.history.packing import pack, pack_rows
from vitalgate_edge.model.card import Card
from vitalgate_edge.signal.squeezing import squeeze_values, unsqueeze

# A clip has this much before the first alarming window, and after the alarm was raised.
MARGIN_S = 10.0
# Memory bounds how far back a clip reaches, however long its alarm took to confirm.
_LONGEST_LEAD_S, _MOST_RECORDS = 900.0, 1000
_LEAST_RECORDS = 6
# Smaller pieces are not worth the time that it takes.
_LEAST_SQUEEZED_BYTES = 1024

# The time of a window's last sample, and those of its samples that are new: float32
# [channels, samples], perhaps squeezed. Or the time of a record, and the record.
Piece = tuple[float, bytes]


class Cutter:
    """Undoes the overlap of one model's windows."""

    def __init__(self, card: Card) -> None:
        self._card, self.window = card, card.window
        self.channels = len(card.inputs)
        self.window_s = self.hop_s = 0.0
        self.least_pieces, self.most_pieces = _LEAST_RECORDS, _MOST_RECORDS
        # A model's records were each judged alone, so those before an alarm say little.
        self.keeps_s, self.squeezes = 0 if card.labels else MARGIN_S, False
        if window := card.window:
            self._hop, row_bytes = min(window.hop, window.samples), 4 * window.samples
            ends = range(row_bytes, row_bytes * self.channels + 1, row_bytes)
            self._last_hop = itemgetter(
                slice(0), *(slice(end - 4 * self._hop, end) for end in ends)
            )
            self.window_s, self.hop_s = window.length_s, window.hop_s
            self.least_pieces = 1 + math.ceil(window.samples / window.hop)
            self.most_pieces = self.least_pieces + math.ceil(_LONGEST_LEAD_S / self.hop_s)
            # Events may come at half of their usual rate.
            self.keeps_s = MARGIN_S + (1 + window.events) * self.window_s
            self.squeezes = 4 * self._hop >= _LEAST_SQUEEZED_BYTES

    def new_part(self, x: bytes, passed_s: float) -> bytes:
        """Of a window that ends `passed_s` after the one before."""
        expected_s = self.hop_s
        if self.interval is not None:
            expected_s = self.steps_s(self._rows(x)[-self._hop :]).sum()
        if abs(passed_s - expected_s) < expected_s / 2:
            return b"".join(self._last_hop(x))
        ages_s = self.steps_s(rows := self._rows(x))[::-1].cumsum()
        return rows[-max(1, int(ages_s.searchsorted(passed_s, "right"))) :].T.tobytes()

    def lasts_s(self, x: bytes) -> float:
        """From a window's first sample to its last."""
        assert self.window
        if self.interval is None:
            return (self.window.samples - 1) / self.window.rate_hz
        return float(self.steps_s(self._rows(x))[1:].sum())

    def steps_s(self, rows: Array) -> Array:
        """The time from each sample's predecessor."""
        assert self.window
        usual_s = 1 / self.window.rate_hz
        if self.interval is None:
            return np.full(len(rows), usual_s)
        steps_s = rows[:, self.interval[0]].astype(float) * self.interval[1]
        return np.where((steps_s > 0) & (steps_s < math.inf), steps_s, usual_s)

    def join(self, pieces: Sequence[Piece]) -> tuple[Array, Array]:
        """Times [samples] and values [samples, channels]."""
        ends_s = [end_s for end_s, _ in pieces]
        parts = [unsqueeze(part) if self.squeezes else part for _, part in pieces]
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
    def interval(self) -> tuple[int, float] | None:
        inputs = enumerate(self._card.inputs)
        return next(((at, column.interval_s) for at, column in inputs if column.interval_s), None)


class Trail:
    """Pieces in the order of their times, for as long as an alarm could begin among them."""

    __slots__ = ("_added", "_cutter", "_pieces", "_stored", "clip_s", "end_s", "window_lasts_s")

    def __init__(self, cutter: Cutter) -> None:
        self._cutter = cutter
        self.clear()

    def clear(self) -> None:
        self._pieces: list[Piece] = []
        self.end_s, self.window_lasts_s = -math.inf, 0.0
        """Of the newest window."""
        self._added, self._stored = 0, range(0)
        """How many pieces have come, and the numbers of those that went into the last clip."""
        self.clip_s: tuple[float, float] | None = None
        """The span of the clip that is being made."""

    def add(self, time_s: float, x: bytes, may_lead_to_alarm: bool) -> None:
        pieces, cutter = self._pieces, self._cutter
        if cutter.window:
            self.window_lasts_s, x = cutter.lasts_s(x), cutter.new_part(x, time_s - self.end_s)
        pieces.append((time_s, squeeze_values(x) if cutter.squeezes else x))
        self.end_s = time_s
        self._added += 1
        old_s = -math.inf if may_lead_to_alarm or self.clip_s else time_s - cutter.keeps_s
        while len(pieces) > (cutter.least_pieces if pieces[0][0] <= old_s else cutter.most_pieces):
            del pieces[0]

    def newest(self, lasting_s: float) -> list[Piece]:
        pieces = list(self._pieces)
        first = bisect_left(pieces, self.end_s - lasting_s, key=itemgetter(0))
        return pieces[min(first, max(0, len(pieces) - _LEAST_RECORDS)) :]

    def want_clip(self, from_s: float, to_s: float) -> None:
        """A clip of records has all that are kept, since they may lie hours apart."""
        from_s = from_s if self._cutter.window else -math.inf
        self.clip_s = min(from_s, self.clip_s[0] if self.clip_s else from_s), to_s

    def take_clip(self) -> list[list[Piece]]:
        """The runs of the clip's pieces that are not stored yet."""
        if not self.clip_s:
            return []
        pieces, stored = self._pieces, self._stored
        oldest = self._added - len(pieces)
        first = oldest + bisect_left(pieces, self.clip_s[0], key=itemgetter(0))
        self._stored = range(
            min(first, stored.start) if first <= stored.stop else first, self._added
        )
        spans = (first, stored.start), (max(first, stored.stop), self._added)
        return [pieces[start - oldest : stop - oldest] for start, stop in spans if start < stop]
