"""Read a window in overlapping pieces, so that a later window need not read them again.

`vitalgate_edge.model.step` feeds the optional inputs. Without them, every piece is read.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from vitalgate_edge.model.step import KNOWN, NEWEST
from vitalgate_export.graph import Tensor, concat
from vitalgate_training.features.beats.conditioning import held
from vitalgate_training.features.beats.detection import Beats
from vitalgate_training.features.beats.network import output_count, state_names
from vitalgate_training.features.moments import moments

# From this output on they are rhythms, which change slowly. They are kept for few of the frames.
_FIRST_RHYTHM, _RHYTHM_FRAMES = 5, 4


@dataclass(frozen=True)
class PiecedBeats(Beats):
    """Of an ECG. Each frame is read in the piece where it lies furthest from an end."""

    starts: tuple[int, ...] = ()
    """Of the pieces, in samples. They are evenly spaced, by whole frames."""

    @cached_property
    def outputs(self) -> Tensor:
        own = self._pieces.outputs
        apart = int((self.starts[1] - self.starts[0]) / self.grid.ratio / self.grid.kind.stride)
        kept = (self._pieces.grid.frames + apart) // 2 // _RHYTHM_FRAMES * _RHYTHM_FRAMES
        first, *others = self._earlier_outputs(own.slice(0, kept), kept)
        newest = self._of_newest(own).slice(0, self.grid.frames - apart * (len(others) + 1))
        return concat([first, *(part.slice(kept - apart, None) for part in (*others, newest))], 2)

    def _earlier_outputs(self, own: Tensor, frames: int) -> list[Tensor]:
        sharp = own.slice(0, _FIRST_RHYTHM, axis=1).reshape(0, -1)
        slow = own.slice(_FIRST_RHYTHM, None, axis=1).reshape(0, -1, _RHYTHM_FRAMES)
        means = (slow @ np.full((_RHYTHM_FRAMES, 1), 1 / _RHYTHM_FRAMES)).reshape(0, -1)
        edge = _FIRST_RHYTHM * frames
        size = edge + (output_count(self.grid.kind) - _FIRST_RHYTHM) * frames // _RHYTHM_FRAMES
        outputs = []
        for row in self._of_earlier("frames", concat([sharp, means]), size):
            wide = row.slice(edge, None).reshape(0, -1, 1) @ np.ones((1, _RHYTHM_FRAMES))
            outputs.append(concat([row.slice(0, edge), wide.reshape(0, -1)]).reshape(0, -1, frames))
        return outputs

    @cached_property
    def states(self) -> Tensor:
        """The mean of the pieces', by how much was seen of each."""
        own = concat([self._pieces.seen.reduce("Sum"), self._pieces.states], 2).reshape(0, -1)
        size = 1 + len(state_names(self.grid.kind))
        rows = [*self._of_earlier("states", own, size), self._of_newest(own)]
        each = concat(rows).reshape(0, -1, size)
        seen = each.slice(0, 1)
        return (each.slice(1, None) * seen).reduce("Sum", 1) / seen.reduce("Sum", 1).op("Max", 1)

    @cached_property
    def _pieces(self) -> Beats:
        """Each window's newest, and then the earlier ones that are not known."""
        x, (*starts, last), margin = self.signal.x, self.starts, self.starts[0]
        length = self.signal.samples - margin - last
        lacking = x.graph.optional_input("lacking", np.zeros((0, 1, length), np.float32))
        earlier = concat([self._unaided.slice(at, at + length) for at in starts])
        pieces = concat([x.slice(last, last + length), lacking, earlier.reshape(-1, 1, length)], 0)
        # With the margins put back, a piece's frames fall on the window's.
        grid = replace(self.grid, input_samples=length + 2 * margin)
        return Beats(grid, moments(held(pieces, margin, margin), grid.input_samples))

    @property
    def _given_rows(self) -> Tensor:
        default = np.zeros((0, len(self.starts) - 1), np.int64)
        return self.signal.x.graph.optional_input("pieces", default)

    @property
    def _unaided(self) -> Tensor:
        """The windows whose rows are not given: all or none."""
        x = self.signal.x
        return x.op("Slice", _count(self._given_rows), _count(x))

    def _of_newest(self, values: Tensor) -> Tensor:
        return values.op("Slice", values.graph.ints([0]), _count(self.signal.x))

    def _of_earlier(self, name: str, values: Tensor, size: int) -> list[Tensor]:
        """For each earlier piece, [windows, size]. `values` has a row for each of `_pieces`."""
        per_window, newest = len(self.starts) - 1, {NEWEST + name: self._of_newest(values)}
        known = values.graph.optional_input(KNOWN + name, np.zeros((0, size), np.float32), newest)
        first, count = _count(self.signal.x), _count(self._unaided) * per_window
        in_turn = first.reshape().op("Range", (first + count).reshape(), 1)
        rows = concat([self._given_rows, in_turn.reshape(-1, per_window)], 0)
        table = concat([values, known], 0)
        return [table.op("Gather", rows.take(piece)) for piece in range(per_window)]


def _count(rows: Tensor) -> Tensor:
    return rows.op("Shape", end=1, dtype=np.int64)
