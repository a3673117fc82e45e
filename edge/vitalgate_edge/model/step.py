"""Spare a graph the pieces of a window that it has read in the wearer's earlier windows.

What the graph makes of a piece depends on that piece's samples alone, and is found again by their
hash. So nothing that befalls a stream can change an answer: what is not found is read anew.
"""

import itertools
from collections.abc import Sequence

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.errors import UserError
from vitalgate_edge.model.card import MAX_MEMORY_VALUES, Window
from vitalgate_edge.model.memory import Memories

KNOWN, NEWEST = "known_", "newest_"
"""These begin the names of a table's input, and of the output that gives its rows."""
# A run's scratch memory grows with the samples that it reads.
_SAMPLES_PER_RUN = 16_000


class Step:
    """The inputs for one run of the graph, and the way to keep what it gives.

    The run takes the first `count` windows. Each table holds a row for each of their newest pieces,
    then for the `lacking` pieces, and then the known rows. `pieces` gives each window's earlier
    pieces as rows of those tables.
    """

    def __init__(self, window: Window, digest: str, x: Array, wearers: Sequence[Memories]) -> None:
        *starts, last = window.pieces
        length, self._most = window.piece_samples, window.pieces_kept
        self._newest: dict[tuple[Memories, int], int] = {}
        """By whose piece it is and its key, the row of the window that it ends."""
        self._known: list[tuple[bytes, ...]] = []
        rows, lacking, self.count = list[int | None](), list[Array](), 0
        for samples, wearer in zip(x, wearers, strict=True):
            for start in starts:
                piece = samples[:, start : start + length]
                if kept := wearer.pieces.get(key := hash((digest, piece.tobytes()))):
                    self._known.append(kept)
                    rows.append(-len(self._known))
                else:
                    rows.append(self._newest.get((wearer, key)))
                    lacking += [piece] * (rows[-1] is None)
            key = hash((digest, samples[:, last : last + length].tobytes()))
            self._newest[wearer, key] = self.count
            self.count += 1
            if (self.count + len(lacking)) * length * len(samples) >= _SAMPLES_PER_RUN:
                break
        of_lacking = itertools.count(self.count)
        pieces = np.array([next(of_lacking) if row is None else row for row in rows], np.int64)
        self._feed = {"x": x[: self.count], "pieces": pieces.reshape(self.count, -1)}
        if lacking:
            self._feed["lacking"] = np.array(lacking)

    def feed(self, tables: Sequence[str]) -> dict[str, Array]:
        count, columns = len(self._known), zip(*reversed(self._known), strict=True)
        return self._feed | {
            KNOWN + name: np.frombuffer(b"".join(rows), np.float32).reshape(count, -1)
            for name, rows in zip(tables, columns, strict=False)
        }

    def keep(self, newest: Sequence[Array]) -> None:
        if sum([table[0].size for table in newest]) * self._most > MAX_MEMORY_VALUES:
            raise UserError(f"its step keeps over {MAX_MEMORY_VALUES:,} values for a wearer")
        for (wearer, key), row in self._newest.items():
            wearer.pieces.pop(key, None)
            wearer.pieces[key] = tuple([table[row].tobytes() for table in newest])
            if len(wearer.pieces) > self._most * wearer.keeps_pieces:
                del wearer.pieces[next(iter(wearer.pieces))]
