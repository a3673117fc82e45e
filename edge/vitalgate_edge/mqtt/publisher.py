"""Decides what goes to the broker next, and keeps each message until the broker has taken it."""

import time
from collections.abc import Hashable
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from vitalgate_edge.config import Limits
from vitalgate_edge.messages import Notice
from vitalgate_edge.mqtt.hangups import FatalPublishes
from vitalgate_edge.mqtt.link import Link
from vitalgate_edge.mqtt.pacing import BURST, RETRY_REFUSED_S, Pace, Retries
from vitalgate_edge.problems import Problems
from vitalgate_edge.storage.journal import OutboxChange
from vitalgate_edge.storage.outbox import Outbox, Outgoing
from vitalgate_edge.storage.refused import Refused
from vitalgate_edge.topics import kind_of

_KINDS_SHOWN = 5


class _Retry(NamedTuple):
    result: Outgoing


class Publisher:
    def __init__(self, folder: Path, limits: Limits, problems: Problems) -> None:
        self.delivered = self.refusals = 0
        self._problems = problems
        self.outbox = Outbox(folder / "outbox", 0, problems)
        # Refused results wait apart, so that one forbidden topic does not hold up the rest.
        self._refused = Refused(Outbox(folder / "refused", 0, problems))
        self._boxes = (self.outbox, self._refused.log)
        self._set_aside: dict[int, Outgoing] = {}
        """Results that join the refused ones once all before them are answered, to keep order."""
        self._unjournaled: list[Outgoing] = []
        self._notices: dict[tuple[str, Hashable], Notice] = {}
        self._refused_notices: dict[tuple[str, Hashable], Notice] = {}
        self._refused_kinds: dict[bytes, str] = {}
        self._refused_s = 0.0
        self.fatal = FatalPublishes()
        self._pace, self._retries, self._is_behind = Pace(limits.backlog_per_s), Retries(), False
        self.set_limits(limits)

    def set_limits(self, limits: Limits) -> None:
        self._pace.per_s = limits.backlog_per_s
        for box in self._boxes:
            box.limit_bytes = limits.outbox_mb * 2**20

    @property
    def waiting(self) -> int:
        return len(self.outbox) + len(self._refused)

    @property
    def shed(self) -> int:
        return sum(box.shed for box in self._boxes)

    @property
    def is_pacing(self) -> bool:
        return self._is_behind or self._refused.is_draining

    @property
    def unsent_notices(self) -> int:
        return len(self._notices)

    @property
    def has_unsent(self) -> bool:
        """Live messages are waiting for their turn on the link."""
        is_queued = bool(self._notices or self.fatal.queue)
        return is_queued or (not self._is_behind and self.outbox.unsent > 0)

    def post(self, results: list[tuple[bytes, bytes]]) -> None:
        self._unjournaled += self.outbox.put(results)
        if self._is_behind:
            self._pace.grant(len(results))

    def notify(self, notice: Notice) -> None:
        self._notices[notice.topic, notice.subject] = notice
        self._refused_notices.pop((notice.topic, notice.subject), None)

    def news(self) -> list[OutboxChange]:
        """What the journal has not been told yet."""
        results = self._unjournaled, self._refused.unjournaled
        self._unjournaled, self._refused.unjournaled = [], []
        return [
            OutboxChange(new, box.delivered) for new, box in zip(results, self._boxes, strict=True)
        ]

    def snapshot(self) -> list[OutboxChange]:
        self._unjournaled, self._refused.unjournaled = [], []
        return [OutboxChange(box.unstored, box.delivered) for box in self._boxes]

    def resume(self, history: list[list[OutboxChange]]) -> None:
        for box, changes in zip(self._boxes, zip(*history, strict=True), strict=False):
            delivered = max(part.delivered for part in changes)
            box.resume((result for part in changes for result in part.added), delivered)
        self._refused.read_log()

    def connected(self, steady_s: float) -> None:
        self._is_behind = self.outbox.unsent > BURST
        self._pace.refill(steady_s)
        self._retries.due_s = steady_s

    def disconnected(self, link: Link, may_be_to_blame: bool = False) -> bool:
        """Take back what is unanswered. Says whether one of those is why the broker hung up."""
        self.hear(link)
        tickets = link.unanswered
        is_found = self.fatal.connection_lost(link, map(_topic, tickets if may_be_to_blame else ()))
        # The unanswered ones go last. If a fatal one went first, no other would get its turn.
        queued = [publish.ticket for publish in self.fatal.queue]
        tickets = [*queued, *self._set_aside.values(), *tickets]
        self.fatal.queue.clear()
        self._set_aside.clear()
        for ticket in tickets:
            if isinstance(ticket, Notice):
                self._notices.setdefault((ticket.topic, ticket.subject), ticket)
            elif isinstance(ticket, _Retry):
                self._refused.give_back(ticket.result)
            else:
                self.outbox.give_back(ticket)
        return is_found

    def send(self, link: Link, steady_s: float) -> None:
        if is_active := self.fatal.is_active:
            self.fatal.forward(link)
        room = 0 if self.fatal.queue else link.room
        publish = self.fatal.publish if is_active else link.publish
        while self._notices and room > 0:
            notice, room = self._notices.pop(next(iter(self._notices))), room - 1
            publish(notice.topic.encode(), notice.body, notice.retain, notice, notice.expiry_s)
        results = self.outbox.take(
            min(room, self._pace.allowance(steady_s)) if self._is_behind else room
        )
        if self._is_behind:
            self._pace.spend(len(results))
            self._is_behind = self.outbox.unsent > 0
        if self._refused.topics:
            results = self._without_held(results)
        for result in results:
            publish(result.topic, result.body, False, result)
        for result in self._take_retries(room - len(results), steady_s):
            publish(result.topic, result.body, False, _Retry(result))
        if is_active:
            self.fatal.forward(link)

    def hear(self, link: Link) -> None:
        """Act on the broker's answers."""
        outcomes, link.outcomes, held = link.outcomes, [], self._refused.topics
        for ticket, refusal in outcomes:
            if refusal:
                self._hear_refusal(ticket, refusal)
            elif type(ticket) is Outgoing:
                if held and self._refused.holds_back(ticket):
                    # It overtook one that was refused, so it is sent again after that one.
                    self._set_aside[ticket.serial] = ticket
                else:
                    self.outbox.done(ticket)
                    self.delivered += 1
            elif isinstance(ticket, _Retry):
                self._refused.delivered(ticket.result)
                self.delivered += 1
        self._file_set_aside()

    def tend(self) -> None:
        self._refused.trim()
        for box in self._boxes:
            box.tend()

    def store(self) -> None:
        for box in self._boxes:
            box.store()

    def _without_held(self, results: list[Outgoing]) -> list[Outgoing]:
        held = {result.serial: result for result in results if self._refused.holds_back(result)}
        self.refusals += len(held)
        self._set_aside |= held
        self._file_set_aside()
        return [result for result in results if result.serial not in held]

    def _file_set_aside(self) -> None:
        if self._set_aside:
            for serial in takewhile(self._set_aside.__contains__, self.outbox.in_flight):
                result = self._set_aside.pop(serial)
                self._pace.grant(self._refused.put(result))
                self.outbox.done(result)

    def _take_retries(self, room: int, steady_s: float) -> list[Outgoing]:
        refused, results = self._refused, []
        if room > 0 and self._retries.take_turn(steady_s):
            is_quiet = time.monotonic() > self._refused_s + RETRY_REFUSED_S
            if is_quiet and not (refused.topics or self._refused_notices):
                self._problems.resolve("refused")
                self._refused_kinds = {}
            self._notices, self._refused_notices = self._refused_notices | self._notices, {}
            results = refused.take_oldest(min(room, BURST))
        elif refused.is_draining:
            results = refused.take_open(min(room, self._pace.allowance(steady_s)))
            self._pace.spend(len(results))
            if not results:
                refused.release({result.topic for result in self._set_aside.values()})
                if not refused.is_draining:  # one turn may not have reached every topic
                    self._retries.due_s = steady_s
        return results

    def _hear_refusal(self, ticket: Outgoing | _Retry | Notice, refusal: str) -> None:
        self.refusals, self._refused_s = self.refusals + 1, time.monotonic()
        if isinstance(ticket, Notice):
            if ticket.retain and (ticket.topic, ticket.subject) not in self._notices:
                self._refused_notices[ticket.topic, ticket.subject] = ticket
        elif isinstance(ticket, _Retry):
            self._refused.give_back(ticket.result)
        else:
            self._refused.close(ticket, may_be_too_long=refusal != "Not authorized")
            self._set_aside[ticket.serial] = ticket
        kinds, kind = self._refused_kinds, kind_of(_topic(ticket))
        if kind not in kinds and len(kinds) < _KINDS_SHOWN:
            kinds[kind] = f"{kind.decode()}: {refusal}"
            text = f"the broker refused a publish to {'; and to '.join(kinds.values())}"
            self._problems.report("refused", text)


def _topic(ticket: Outgoing | _Retry | Notice) -> bytes:
    if isinstance(ticket, Notice):
        return ticket.topic.encode()
    return ticket.result.topic if isinstance(ticket, _Retry) else ticket.topic
