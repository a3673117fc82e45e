"""Decides what goes to the broker next, and keeps each message until the broker has taken it."""

from collections.abc import Hashable
from pathlib import Path
from typing import NamedTuple

from vitalgate_edge.config import Limits
from vitalgate_edge.messages import Notice
from vitalgate_edge.mqtt.link import Link
from vitalgate_edge.mqtt.pacing import BURST, Pace, Retries
from vitalgate_edge.problems import Problems
from vitalgate_edge.storage.journal import OutboxChange
from vitalgate_edge.storage.outbox import Outbox, Outgoing


class _Retry(NamedTuple):
    result: Outgoing


class Publisher:
    def __init__(self, folder: Path, limits: Limits, problems: Problems) -> None:
        self.delivered = self.refusals = 0
        self._problems = problems
        self.outbox = Outbox(folder / "outbox", 0, problems)
        # Refused results wait apart, so that one forbidden topic does not hold up the rest.
        self._refused = Outbox(folder / "refused", 0, problems)
        self._boxes = (self.outbox, self._refused)
        self._unjournaled: tuple[list[Outgoing], list[Outgoing]] = ([], [])
        self._notices: dict[tuple[str, Hashable], Notice] = {}
        self._refused_notices: dict[tuple[str, Hashable], Notice] = {}
        self._pace, self._retries, self._is_behind = Pace(limits.backlog_per_s), Retries(), False
        self.set_limits(limits)

    def set_limits(self, limits: Limits) -> None:
        self._pace.per_s = limits.backlog_per_s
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
        return self._is_behind or (self._retries.go_through and self._refused.unsent > 0)

    @property
    def unsent_notices(self) -> int:
        return len(self._notices)

    @property
    def has_unsent(self) -> bool:
        """Live messages are waiting for their turn on the link."""
        return bool(self._notices) or (not self._is_behind and self.outbox.unsent > 0)

    def post(self, results: list[tuple[bytes, bytes]]) -> None:
        self._unjournaled[0].extend(self.outbox.put(results))
        if self._is_behind:
            self._pace.grant(len(results))

    def notify(self, notice: Notice) -> None:
        self._notices[notice.topic, notice.subject] = notice
        self._refused_notices.pop((notice.topic, notice.subject), None)

    def news(self) -> list[OutboxChange]:
        """What the journal has not been told yet."""
        results, self._unjournaled = self._unjournaled, ([], [])
        return [
            OutboxChange(new, box.delivered) for new, box in zip(results, self._boxes, strict=True)
        ]

    def snapshot(self) -> list[OutboxChange]:
        self._unjournaled = ([], [])
        return [OutboxChange(box.unstored, box.delivered) for box in self._boxes]

    def resume(self, history: list[list[OutboxChange]]) -> None:
        for box, changes in zip(self._boxes, zip(*history, strict=True), strict=False):
            delivered = max(part.delivered for part in changes)
            box.resume((result for part in changes for result in part.added), delivered)

    def connected(self, steady_s: float) -> None:
        self._is_behind = self.outbox.unsent > BURST
        self._pace.refill(steady_s)
        self._retries.due_s = steady_s

    def disconnected(self, link: Link) -> None:
        self.hear(link)
        for ticket in link.unanswered:
            if isinstance(ticket, Notice):
                self._notices.setdefault((ticket.topic, ticket.subject), ticket)
            elif isinstance(ticket, _Retry):
                self._refused.give_back(ticket.result)
            else:
                self.outbox.give_back(ticket)

    def send(self, link: Link, steady_s: float) -> None:
        while self._notices and link.room > 0:
            notice = self._notices.pop(next(iter(self._notices)))
            link.publish(notice.topic.encode(), notice.body, notice.retain, notice)
        count = min(link.room, self._pace.allowance(steady_s)) if self._is_behind else link.room
        for result in (results := self.outbox.take(count)):
            link.publish(result.topic, result.body, False, result)
        if self._is_behind:
            self._pace.spend(len(results))
            self._is_behind = self.outbox.unsent > 0
        self._retry(link, steady_s)

    def hear(self, link: Link) -> None:
        """Act on the broker's answers."""
        outcomes, link.outcomes = link.outcomes, []
        for ticket, refusal in outcomes:
            if refusal:
                self._hear_refusal(ticket, refusal)
            elif type(ticket) is Outgoing:
                self.outbox.done(ticket)
                self.delivered += 1
            elif isinstance(ticket, _Retry):
                self._refused.done(ticket.result)
                self.delivered += 1
                self._retries.go_through = len(self._refused) > 0

    def tend(self) -> None:
        for box in self._boxes:
            box.tend()

    def store(self) -> None:
        for box in self._boxes:
            box.store()

    def _retry(self, link: Link, steady_s: float) -> None:
        if is_turn := self._retries.take_turn(steady_s):
            if not (len(self._refused) or self._refused_notices):
                self._problems.resolve("refused")
            self._notices, self._refused_notices = self._refused_notices | self._notices, {}
        count = self._pace.allowance(steady_s) if self._retries.go_through else int(is_turn)
        for result in self._refused.take(min(link.room, count)):
            self._pace.spend(1)
            link.publish(result.topic, result.body, False, _Retry(result))

    def _hear_refusal(self, ticket: Outgoing | _Retry | Notice, refusal: str) -> None:
        self.refusals += 1
        if isinstance(ticket, Notice):
            topic = ticket.topic
            if ticket.retain and (topic, ticket.subject) not in self._notices:
                self._refused_notices[topic, ticket.subject] = ticket
        elif isinstance(ticket, _Retry):
            topic, self._retries.go_through = ticket.result.topic.decode(), False
            self._refused.give_back(ticket.result)
        else:
            topic = ticket.topic.decode()
            self._unjournaled[1].extend(self._refused.put([(ticket.topic, ticket.body)]))
            self.outbox.done(ticket)
        if "refused" not in self._problems:
            kind = "/".join(topic.split("/")[:3])  # the rest would name a patient
            self._problems.report("refused", f"the broker refused a publish to {kind}: {refusal}")
