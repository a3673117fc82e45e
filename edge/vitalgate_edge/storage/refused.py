"""Results that the broker refused. Each topic keeps its order, and none waits for another.

They share one log, which is never rewritten. A topic is closed until its oldest result goes
through; then a scan of the log sends the rest, and an empty record marks them as delivered.
"""

from collections import deque
from dataclasses import dataclass
from itertools import islice

from vitalgate_edge.storage.outbox import Outbox, Outgoing


@dataclass(slots=True)
class _Topic:
    done: int
    """Its results up to this serial are delivered."""
    sent: int
    """And up to this one, they have been handed to the link."""
    count: int = 0
    in_flight: int = 0
    is_open: bool = False
    oldest: Outgoing | None = None
    """The result to retry, while the topic is closed."""
    least_bytes: int = 0
    """The refusal may have been for size, so a diagnosis shorter than this need not wait."""


class Refused:
    def __init__(self, log: Outbox) -> None:
        self.log = log
        self.topics: dict[bytes, _Topic] = {}
        self.unjournaled: list[Outgoing] = []
        self._open: set[bytes] = set()
        self._count = self._scanned = 0
        self._ahead: deque[Outgoing] = deque()

    def __len__(self) -> int:
        return min(max(self._count, 0), len(self.log))  # the log may have shed some

    @property
    def is_draining(self) -> bool:
        return bool(self._open)

    def read_log(self) -> None:
        serial = 0
        while results := self.log.after(serial):
            for result in results:
                if result.body:
                    self._note(result)
                else:
                    self._forget(result.topic)
            serial = results[-1].serial

    def close(self, result: Outgoing, may_be_too_long: bool) -> None:
        """A result has been refused. It is `put` here once the earlier ones are settled."""
        least_bytes = len(result.body) if may_be_too_long and not _is_episode(result) else 0
        newest = self.log.newest
        topic = self.topics.setdefault(
            result.topic, _Topic(newest, newest, least_bytes=least_bytes)
        )
        topic.least_bytes = min(topic.least_bytes, least_bytes)

    def holds_back(self, result: Outgoing) -> bool:
        """Whether the result must wait, because it would overtake a refused one."""
        topic = self.topics.get(result.topic)
        return topic is not None and (topic.is_open or len(result.body) >= topic.least_bytes)

    def put(self, result: Outgoing) -> bool:
        """Store a result, and say whether its topic is open."""
        (logged,) = self.log.put([(result.topic, result.body)])
        self.unjournaled.append(logged)
        return self._note(logged).is_open

    def take_oldest(self, count: int) -> list[Outgoing]:
        """The oldest result of each closed topic, beginning with the topic longest untried."""
        due = (t.oldest for t in self.topics.values() if t.oldest and not t.in_flight)
        results = list(islice(due, count))
        for result in results:
            self.topics[result.topic].in_flight += 1
        return results

    def take_open(self, count: int) -> list[Outgoing]:
        """The next results of the open topics, in the log's order."""
        results: list[Outgoing] = []
        if not self._ahead:
            self._ahead += self.log.after(self._scanned)
        while self._ahead and len(results) < count:
            self._scanned = (result := self._ahead.popleft()).serial
            if result.topic in self._open and result.serial > (t := self.topics[result.topic]).sent:
                t.sent, t.in_flight = result.serial, t.in_flight + 1
                results.append(result)
        return results

    def release(self, still_coming: set[bytes]) -> None:
        """Forget the open topics whose results are all delivered."""
        if self._ahead or self.log.after(self._scanned):
            return
        for name in self._open - still_coming:
            if not self.topics[name].in_flight:
                self._open.remove(name)
                self._forget(name)
                self.unjournaled += self.log.put([(name, b"")])

    def delivered(self, result: Outgoing) -> None:
        topic = self.topics[result.topic]
        topic.in_flight -= 1
        if topic.oldest and topic.oldest.serial == result.serial:
            topic.oldest, topic.is_open, topic.sent = None, True, result.serial
            self._open.add(result.topic)
            self._scanned = min(self._scanned, result.serial)
            self._ahead.clear()
        if topic.is_open:
            topic.count, self._count = topic.count - 1, self._count - 1
            if not topic.in_flight:
                topic.done = topic.sent

    def give_back(self, result: Outgoing) -> None:
        """A retry was refused, or never answered. Close its topic, and try the others first."""
        topic = self.topics[result.topic] = self.topics.pop(result.topic)
        topic.in_flight, topic.is_open = topic.in_flight - 1, False
        topic.oldest = min(result, topic.oldest or result)
        self._open.discard(result.topic)

    def trim(self) -> None:
        self.log.drop_through(min((t.done for t in self.topics.values()), default=self.log.newest))

    def _note(self, result: Outgoing) -> _Topic:
        if not (topic := self.topics.get(result.topic)):
            before, least_bytes = result.serial - 1, 0 if _is_episode(result) else len(result.body)
            topic = self.topics[result.topic] = _Topic(before, before, least_bytes=least_bytes)
        if not (topic.is_open or topic.oldest):
            topic.oldest = result
        topic.count, self._count = topic.count + 1, self._count + 1
        return topic

    def _forget(self, name: bytes) -> None:
        if topic := self.topics.pop(name, None):
            self._count -= topic.count


def _is_episode(result: Outgoing) -> bool:
    return result.topic.split(b"/")[2] == b"episode"
