"""Spare a graph the pieces of a window that it has read in the wearer's earlier windows.

What the graph makes of a piece depends on that piece's samples alone, and is found again by their
hash. So nothing that befalls a stream can change an answer: what is not found is read anew.
"""

from collections.abc import Sequence

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.errors import UserError
from vitalgate_edge.model.card import MAX_MEMORY_VALUES, Window
from vitalgate_edge.model.memory import Memories

KNOWN, NEWEST = "known_", "newest_"
"""These begin the names of a table's input, and of the output that gives its rows."""


class Step:
    """The inputs for one run of the graph, and the way to keep what it gives.

    Each table holds a row for each window's newest piece, then for the `lacking` pieces, and then
    the known rows. `pieces` gives each window's earlier pieces as rows of those tables.
    """

    def __init__(self, window: Window, digest: str, x: Array, wearers: Sequence[Memories]) -> None:
        assert window.pieces
        *starts, last = window.pieces
        length, self._most = window.samples - last, window.pieces_kept
        self._wearers, self._keys = wearers, list[int]()
        in_batch: dict[tuple[Memories, int], int] = {}
        self._known: list[tuple[bytes, ...]] = []
        rows, lacking = [], list[Array]()
        for row, (samples, wearer) in enumerate(zip(x, wearers, strict=True)):
            for start in starts:
                piece = samples[:, start : start + length]
                key = hash((digest, piece.tobytes()))
                if kept := wearer.pieces.get(key):
                    self._known.append(kept)
                    rows.append(-len(self._known))
                elif (wearer, key) in in_batch:
                    rows.append(in_batch[wearer, key])
                else:
                    rows.append(len(x) + len(lacking))
                    lacking.append(piece)
            self._keys.append(hash((digest, samples[:, last:].tobytes())))
            in_batch[wearer, self._keys[-1]] = row
        self._feed = {"pieces": np.array(rows, np.int64).reshape(len(x), -1)}
        if lacking:
            self._feed["lacking"] = np.array(lacking, np.float32)

    def feed(self, tables: Sequence[str]) -> dict[str, Array]:
        count, columns = len(self._known), zip(*reversed(self._known), strict=True)
        return self._feed | {
            KNOWN + name: np.frombuffer(b"".join(rows), np.float32).reshape(count, -1)
            for name, rows in zip(tables, columns, strict=False)
        }

    def keep(self, newest: Sequence[Array]) -> None:
        if sum([table[0].size for table in newest]) * self._most > MAX_MEMORY_VALUES:
            raise UserError(f"its step keeps over {MAX_MEMORY_VALUES:,} values for a wearer")
        for wearer, key, *rows in zip(self._wearers, self._keys, *newest, strict=True):
            wearer.pieces.pop(key, None)
            wearer.pieces[key] = tuple([row.tobytes() for row in rows])
            if len(wearer.pieces) > self._most:
                del wearer.pieces[next(iter(wearer.pieces))]
