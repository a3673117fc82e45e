"""Decides what goes to the broker next, and keeps each message until the broker has taken it."""

from collections.abc import Hashable
from pathlib import Path
from typing import NamedTuple

from vitalgate_edge.config import Limits
from vitalgate_edge.mqtt.link import Link
from vitalgate_edge.problems import Problems
from vitalgate_edge.storage.journal import Mail
from vitalgate_edge.storage.outbox import Letter, Outbox

RETRY_REFUSED_S = 5.0
# A backlog goes out in bursts no larger than this, well within a broker's queue for a dashboard.
_BURST = 200


class Notice(NamedTuple):
    """A message about the present. It goes ahead of letters, and a newer one replaces it."""

    topic: str
    body: bytes
    retain: bool = False
    subject: Hashable = None
    """Tells apart notices that share a topic."""


class _Retry(NamedTuple):
    letter: Letter


class Courier:
    def __init__(self, folder: Path, limits: Limits, problems: Problems) -> None:
        self.delivered = self.refusals = 0
        self._problems = problems
        self.outbox = Outbox(folder / "outbox", 0, problems)
        # Refused letters wait apart, so that one forbidden topic does not hold up the rest.
        self._refused = Outbox(folder / "refused", 0, problems)
        self._boxes = (self.outbox, self._refused)
        self._unjournaled: tuple[list[Letter], list[Letter]] = ([], [])
        self._notices: dict[tuple[str, Hashable], Notice] = {}
        self._refused_notices: dict[tuple[str, Hashable], Notice] = {}
        self._retry_at_s = 0.0
        self._retries_work = False
        self._is_behind, self._credit, self._credited_s = False, 0.0, 0.0
        self.set_limits(limits)

    def set_limits(self, limits: Limits) -> None:
        self._backlog_per_s = limits.backlog_per_s
        for box in self._boxes:
            box.limit_bytes = limits.outbox_mb * 2**20

    @property
    def waiting(self) -> int:
        return sum(map(len, self._boxes))

    @property
    def shed(self) -> int:
        return sum(box.shed for box in self._boxes)

    @property
    def is_pacing(self) -> bool:
        return self._is_behind or (self._retries_work and self._refused.unsent > 0)

    @property
    def unsent_notices(self) -> int:
        return len(self._notices)

    @property
    def has_unsent(self) -> bool:
        """Live messages are waiting for their turn on the link."""
        return bool(self._notices) or (not self._is_behind and self.outbox.unsent > 0)

    def post(self, letters: list[tuple[bytes, bytes]]) -> None:
        self._unjournaled[0].extend(self.outbox.put(letters))
        if self._is_behind:  # only the backlog is paced, so that we do catch up
            self._credit += len(letters)

    def notify(self, notice: Notice) -> None:
        self._notices[notice.topic, notice.subject] = notice
        self._refused_notices.pop((notice.topic, notice.subject), None)

    def news(self) -> list[Mail]:
        """What the journal has not been told yet."""
        letters, self._unjournaled = self._unjournaled, ([], [])
        return [Mail(new, box.delivered) for new, box in zip(letters, self._boxes, strict=True)]

    def snapshot(self) -> list[Mail]:
        self._unjournaled = ([], [])
        return [Mail(box.unstored, box.delivered) for box in self._boxes]

    def resume(self, history: list[list[Mail]]) -> None:
        for box, mail in zip(self._boxes, zip(*history, strict=True), strict=False):
            delivered = max(part.delivered for part in mail)
            box.resume((letter for part in mail for letter in part.letters), delivered)

    def connected(self, steady_s: float) -> None:
        self._is_behind = self.outbox.unsent > _BURST
        self._credit, self._credited_s, self._retry_at_s = _BURST, steady_s, steady_s

    def disconnected(self, link: Link) -> None:
        self.hear(link)
        for ticket in link.unanswered:
            if isinstance(ticket, Notice):
                self._notices.setdefault((ticket.topic, ticket.subject), ticket)
            elif isinstance(ticket, _Retry):
                self._refused.give_back(ticket.letter)
            else:
                self.outbox.give_back(ticket)

    def send(self, link: Link, steady_s: float) -> None:
        while self._notices and link.room > 0:
            notice = self._notices.pop(next(iter(self._notices)))
            link.publish(notice.topic.encode(), notice.body, notice.retain, notice)
        if self.is_pacing:
            earned = (steady_s - self._credited_s) * self._backlog_per_s
            self._credit, self._credited_s = (
                max(self._credit, min(_BURST, self._credit + earned)),
                steady_s,
            )
        letters = self.outbox.take(
            min(link.room, int(self._credit)) if self._is_behind else link.room
        )
        for letter in letters:
            link.publish(letter.topic, letter.body, False, letter)
        if self._is_behind:
            self._credit -= len(letters)
            self._is_behind = self.outbox.unsent > 0
        if self._retries_work or steady_s >= self._retry_at_s:
            self._retry(link, steady_s)

    def hear(self, link: Link) -> None:
        """Act on the broker's answers."""
        outcomes, link.outcomes = link.outcomes, []
        for ticket, refusal in outcomes:
            if refusal:
                self._hear_refusal(ticket, refusal)
            elif type(ticket) is Letter:
                self.outbox.done(ticket)
                self.delivered += 1
            elif isinstance(ticket, _Retry):
                self._refused.done(ticket.letter)
                self.delivered += 1
                self._retries_work = len(self._refused) > 0

    def tend(self) -> None:
        for box in self._boxes:
            box.tend()

    def store(self) -> None:
        for box in self._boxes:
            box.store()

    def _retry(self, link: Link, steady_s: float) -> None:
        """Try one refused letter now and then, and the rest once that one has gone through."""
        if steady_s >= self._retry_at_s:
            self._retry_at_s = steady_s + RETRY_REFUSED_S
            if not (len(self._refused) or self._refused_notices):
                self._problems.resolve("refused")
            self._notices, self._refused_notices = self._refused_notices | self._notices, {}
        letters = self._refused.take(min(link.room, int(self._credit) if self._retries_work else 1))
        self._credit = max(0, self._credit - len(letters))
        for letter in letters:
            link.publish(letter.topic, letter.body, False, _Retry(letter))

    def _hear_refusal(self, ticket: Letter | _Retry | Notice, refusal: str) -> None:
        self.refusals += 1
        if isinstance(ticket, Notice):
            topic = ticket.topic
            if ticket.retain and (topic, ticket.subject) not in self._notices:
                self._refused_notices[topic, ticket.subject] = ticket
        elif isinstance(ticket, _Retry):
            topic, self._retries_work = ticket.letter.topic.decode(), False
            self._refused.give_back(ticket.letter)
        else:
            topic = ticket.topic.decode()
            self._unjournaled[1].extend(self._refused.put([(ticket.topic, ticket.body)]))
            self.outbox.done(ticket)
        if "refused" not in self._problems:
            kind = "/".join(topic.split("/")[:3])  # the rest would name a patient
            self._problems.report("refused", f"the broker refused a publish to {kind}: {refusal}")
