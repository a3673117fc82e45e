"""Who is out there, and what each gateway has said about a stream's updates."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

import msgspec
from msgspec import Struct

from vitalgate_edge.fleet.status import printable
from vitalgate_edge.messages import UpdateOutcome
from vitalgate_edge.topics import output_topic

_TOOK_IT = {"applied", "rolled_back", "unchanged"}
# A gateway that takes updates says so as it connects, so one that has not gets only this long.
_GRACE_S = 3.0


class PushOutcome(Struct):
    gateway: str
    result: str
    model: str | None
    """What it ran when it last spoke."""
    detail: str


class RollCall:
    def __init__(self, stream: str, named: Sequence[str]) -> None:
        self._stream, self._named = stream, named
        self.filters = [
            topic
            for gateway in named or ["+"]
            for topic in (output_topic(gateway, "status"), output_topic(gateway, "update") + "/+")
        ]
        # Some brokers give retained messages only to a subscription without a wildcard.
        self.filters += [output_topic(gateway, "update", stream) for gateway in named]
        self.has_list = bool(named)
        """Whether we know whom to expect. If not, only those that speak up are counted."""
        self._online: dict[str, bool] = {}
        self._listening: set[str] = set()
        self.latest: dict[str, UpdateOutcome] = {}
        self._updates: Mapping[str | None, str] = {}
        self._answers: dict[str, UpdateOutcome] = {}
        self._asked_s = self._progress_s = 0.0

    @property
    def gateways(self) -> list[str]:
        return sorted(self._named or {*self._online, *self._answers})

    def hear(self, topic: str, payload: bytes, is_retained: bool) -> None:
        _, gateway, kind, *stream = topic.split("/")
        if kind == "status":
            if payload:
                self._online[gateway] = payload == b"online"
                self.has_list |= is_retained
            return
        with suppress(ValueError, RecursionError):
            outcome = msgspec.json.decode(payload, type=UpdateOutcome)
            self._listening.add(gateway)
            if stream == [self._stream]:
                self._note(gateway, outcome)

    def expect(self, updates: Mapping[str | None, str]) -> None:
        """The id of the update for each gateway, or under `None` for all."""
        self._updates = updates
        self._asked_s = self._progress_s = time.monotonic()

    def is_over(self, patience_s: float) -> bool:
        now_s = time.monotonic()
        if not self.has_list and now_s - self._asked_s < min(_GRACE_S, patience_s):
            return False
        awaited = (self._is_awaited(gateway, now_s) for gateway in self.gateways)
        return not (now_s - self._progress_s < patience_s and any(awaited))

    def verdicts(self) -> list[PushOutcome]:
        return [self._verdict(gateway) for gateway in self.gateways]

    def _note(self, gateway: str, outcome: UpdateOutcome) -> None:
        self.latest[gateway] = outcome
        if outcome.update and outcome.update == self._updates.get(gateway, self._updates.get(None)):
            before = self._answers.get(gateway)
            if before is None or before.detail != outcome.detail:
                self._progress_s = time.monotonic()
            self._answers[gateway] = outcome

    def _is_awaited(self, gateway: str, now_s: float) -> bool:
        if self._online.get(gateway) is False:
            return False
        if answer := self._answers.get(gateway):
            return answer.result == "receiving"
        return gateway in self._listening or now_s - self._asked_s < _GRACE_S

    def _verdict(self, gateway: str) -> PushOutcome:
        answer, online = self._answers.get(gateway), self._online.get(gateway)
        if answer and (answer.result != "receiving" or online is not False):
            return PushOutcome(gateway, answer.result, answer.model, answer.detail)
        if online is False:
            result, detail = "offline", "the update waits at the broker"
        elif online is None:
            result, detail = "unknown", "the broker has no status for it; the update waits there"
        elif gateway in self._listening:
            result, detail = "silent", "does it have this stream, and may it read the update?"
        else:
            result, detail = "silent", "does its config have [updates]?"
        latest = self.latest.get(gateway)
        return PushOutcome(gateway, result, latest.model if latest else None, detail)


def all_took_it(verdicts: Sequence[PushOutcome]) -> bool:
    results = {verdict.result for verdict in verdicts} - {"skipped"}
    return bool(results) and results <= _TOOK_IT


def as_table(verdicts: Sequence[PushOutcome]) -> str:
    if not verdicts:
        return "no gateway has answered, and the broker names none; the update waits there"
    width = max(len(verdict.gateway) for verdict in verdicts)
    lines = (
        f"{v.gateway:{width}}  {v.result:11}  {v.model or '-':8}  {v.detail}" for v in verdicts
    )
    return printable(lines)
