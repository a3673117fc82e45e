"""Collects one update's chunks, a few at a time, so that patients' messages never wait long."""

from vitalgate_edge.fleet.protocol import Install, Update

# One subscription to this many topics also fits any broker's packet limit.
_CHUNKS_AT_ONCE = 4
# Patience only grows: on a slow link, asking again too soon would fill it with repeats.
_PATIENCE_S = (1.0, 300.0)


class Transfer:
    def __init__(self, update: Update) -> None:
        self.update = update
        action = update.manifest.action
        self.total = len(action.offsets) if isinstance(action, Install) else 0
        self.wanted: dict[str, int] = {}
        """The chunks that we have asked for and lack, by topic."""
        self._chunks: dict[int, bytes] = {}
        self._patience_s, self.due_s = _PATIENCE_S[0], 0.0

    @property
    def received(self) -> int:
        return len(self._chunks)

    @property
    def content(self) -> bytes | None:
        if self.received < self.total:
            return None
        return b"".join(self._chunks[index] for index in range(self.total))

    def ask_for_more(self) -> None:
        indices = range(self.received, min(self.received + _CHUNKS_AT_ONCE, self.total))
        self.wanted = {self.update.manifest.chunk_topic(index): index for index in indices}

    def take(self, topic: str, payload: bytes, steady_s: float) -> bool:
        """Keep a chunk if it is genuine. Anything else leaves its place open."""
        data = self.update.read_chunk(self.wanted[topic], payload)
        if data is not None:
            self._chunks[self.wanted.pop(topic)] = data
            self.due_s = steady_s + self._patience_s if self.received < self.total else 0.0
        return data is not None

    def postpone(self, steady_s: float) -> None:
        """Set the time of the next try."""
        self.due_s = steady_s + self._patience_s
        self._patience_s = min(2 * self._patience_s, _PATIENCE_S[1])
