"""What a model remembers of each wearer: a summary of each of their latest windows.

The graph takes `remembered`, a table of summaries whose first row is NaN, and puts the summaries of
its own rows below it. `earlier` gives each row's earlier windows in that table, newest first. So a
batch may hold many windows of a wearer, and how they are batched changes no answer.
"""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from vitalgate_edge.arrays import Array
from vitalgate_edge.model.card import Memory


@dataclass(slots=True, eq=False)
class Memories:
    """One wearer's."""

    summaries: bytes = b""
    """float32 [windows, size], newest first."""
    last_s: float = -math.inf
    model: str = ""
    """The digest of the model that made them: no other could read them."""
    pieces: dict[int, tuple[bytes, ...]] = field(default_factory=dict)
    """For a `Step`, oldest first. They only save work, so they are never stored."""
    keeps_pieces: bool = True


class Recall(NamedTuple):
    """For each row of a batch, whose window it is and when it ended. They are in time order."""

    wearers: Sequence[Memories]
    times_s: Sequence[float]

    @classmethod
    def of_recordings(
        cls,
        recordings: ArrayLike,
        times_s: ArrayLike,
        known: dict[Hashable, Memories] | None = None,
    ) -> Self:
        """Each recording is a wearer. `known` carries them from one batch to the next."""
        known = {} if known is None else known
        names = np.asarray(recordings).tolist()
        known |= {name: Memories() for name in set(names).difference(known)}
        return cls([known[name] for name in names], np.asarray(times_s).tolist())

    def part(self, rows: slice) -> "Recall":
        return Recall(self.wearers[rows], self.times_s[rows])


class Lookup:
    """The memory inputs for one run of the graph, and the way to take in its summaries."""

    def __init__(self, memory: Memory, digest: str, recall: Recall, is_usable: Array) -> None:
        self._digest, self._row_bytes = digest, 4 * memory.size
        own = {one: one.summaries if one.model == digest else b"" for one in recall.wearers}
        table = b"".join([np.float32(np.nan).tobytes() * memory.size, *own.values()])
        self.remembered = np.frombuffer(table, np.float32).reshape(-1, memory.size)
        # Lists of rows are int64 in bytes, which join many times as fast as short arrays.
        numbers = np.arange(len(self.remembered) + len(is_usable), dtype=np.int64).tobytes()
        # For each wearer, the rows of the table that it would remember next, and the last time.
        self._next: dict[Memories, tuple[bytes, float]] = {}
        at, width, earlier = 8, 8 * memory.windows, []
        for wearer, summaries in own.items():
            end = at + 8 * len(summaries) // self._row_bytes
            self._next[wearer], at = (numbers[at:end], wearer.last_s), end
        for wearer, time_s, is_kept in zip(*recall, is_usable.tolist(), strict=True):
            rows, last_s = self._next[wearer]
            rows = rows if follows(memory, time_s - last_s) else b""
            earlier.append(rows.ljust(width, b"\0"))
            if is_kept:
                self._next[wearer] = (numbers[at : at + 8] + rows)[:width], time_s
            at += 8
        self.earlier = np.frombuffer(b"".join(earlier), np.int64).reshape(-1, memory.windows)

    def remember(self, summaries: Array) -> None:
        wanted = np.frombuffer(b"".join([rows for rows, _ in self._next.values()]), np.int64)
        kept, at = np.concatenate([self.remembered, summaries]).take(wanted, 0).tobytes(), 0
        for wearer, (rows, last_s) in self._next.items():
            end = at + len(rows) // 8 * self._row_bytes
            wearer.summaries, wearer.last_s, wearer.model = kept[at:end], last_s, self._digest
            at = end


def follows(memory: Memory, step_s: Array | float) -> Array | bool:
    """Whether a window is near enough to the one before to use what is remembered."""
    return (step_s >= 0) & (step_s <= memory.within_s)


def earlier_rows(memory: Memory, recordings: Array, times_s: Array) -> Array:
    """[rows, windows]: the earlier rows that each would remember, newest first, and then -1."""
    codes = np.unique(recordings, return_inverse=True)[1]
    order, places = np.lexsort((times_s, codes)), np.arange(len(codes))
    goes_on = (np.diff(codes[order]) == 0) & follows(memory, np.diff(times_s[order]))
    firsts = np.maximum.accumulate(np.where(np.append(False, goes_on), 0, places))
    before = places[:, None] - np.arange(1, memory.windows + 1)
    earlier = np.empty_like(before)
    earlier[order] = np.where(before >= firsts[:, None], order[before.clip(0)], -1)
    return earlier
