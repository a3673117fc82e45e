"""Messages that have been read, and neither used nor acknowledged."""

import time
from bisect import bisect_left
from collections.abc import Iterator
from itertools import accumulate

from vitalgate_edge.messages import Incoming

# Unacknowledged messages that the broker may send us. More make larger batches, but Mosquitto
# drops packets once `max_queued_messages`, 1000 by default, are waiting for the socket.
RECEIVE_WINDOW = 800
# Mosquitto 2.0.11 does not keep to that window, and QoS 0 has none.
_MAX_MESSAGES, _MAX_BYTES = 2 * RECEIVE_WINDOW, 16 * 2**20
_BATCH_BYTES = 2**19


class Inbox:
    def __init__(self) -> None:
        self._messages: list[Incoming] = []
        self._size_bytes = 0
        self._oldest_s = self._newest_s = 0.0
        self._proven_window = 1
        """The most unacknowledged messages that the broker has sent. Its own limit may be small."""
        self.fullness = 1.0
        """How near the last batch came to the most that it could have been, above 0."""

    def __len__(self) -> int:
        return len(self._messages)

    def __iter__(self) -> Iterator[Incoming]:
        return iter(self._messages)

    @property
    def is_full(self) -> bool:
        return len(self._messages) >= _MAX_MESSAGES or self._size_bytes > _MAX_BYTES

    @property
    def has_whole_batch(self) -> bool:
        return len(self._messages) >= RECEIVE_WINDOW or self._size_bytes >= _BATCH_BYTES

    @property
    def waited_s(self) -> float:
        return time.monotonic() - self._oldest_s

    def add(self, messages: list[Incoming]) -> None:
        if messages:
            self._newest_s = time.monotonic()
            if not self._messages:
                self._oldest_s = self._newest_s
            self._messages += messages
            self._size_bytes += sum([len(message.payload) for message in messages])

    def take(self) -> list[Incoming]:
        """The oldest ones. A batch is bounded, so that timers and output get their turn."""
        sizes = [0, *accumulate([len(m.payload) for m in self._messages[:RECEIVE_WINDOW]])]
        count = min(bisect_left(sizes, _BATCH_BYTES), len(sizes) - 1)
        batch, self._messages = self._messages[:count], self._messages[count:]
        self._size_bytes, self._oldest_s = self._size_bytes - sizes[count], self._newest_s
        to_acknowledge = len([message for message in batch if message.mid])
        self._proven_window = max(self._proven_window, to_acknowledge)
        self.fullness = max(
            count / RECEIVE_WINDOW,
            sizes[count] / _BATCH_BYTES,
            to_acknowledge / self._proven_window,
        )
        return batch

    def take_all(self) -> list[Incoming]:
        messages, self._messages, self._size_bytes = self._messages, [], 0
        return messages
