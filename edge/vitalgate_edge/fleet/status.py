"""`vitalgate status`: what each gateway last told a broker of itself."""

import time
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from typing import Literal

import msgspec
from msgspec import Struct

from vitalgate_edge.config import BrokerConfig
from vitalgate_edge.errors import UserError
from vitalgate_edge.messages import LAST_HEALTH, Incoming
from vitalgate_edge.mqtt.client import Client
from vitalgate_edge.topics import check_level, output_topic

# The retained messages are all in once none has come for this long.
_QUIET_S = 0.5
_LONGEST_WAIT_S = 15.0
_MISSED_REPORTS = 3


class Report(Struct):
    """As much of `Health` as is shown. An earlier release sends less of it."""

    time: float | None = None
    every_s: float = 10
    version: str | None = None
    models: dict[str, str] = {}
    people: int | None = None
    alarms: int | None = None
    unacknowledged: int | None = None
    drift: dict[str, list[str]] = {}
    problems: list[str] = []


class GatewayStatus(Report, kw_only=True):
    gateway: str
    status: Literal["online", "offline", "silent", "unknown"]

    @property
    def is_well(self) -> bool:
        return self.status == "online" and not self.problems


class _Roll:
    def __init__(self, named: Sequence[str]) -> None:
        self._named = named
        self._statuses: dict[str, bytes] = {}
        self._reports: dict[str, Report] = {}
        self._heard_live: set[str] = set()
        self.retained_s = time.monotonic()

    def hear(self, message: Incoming) -> None:
        _, gateway, kind, *_ = message.topic.decode(errors="replace").split("/")
        if message.retain:
            self.retained_s = time.monotonic()
        if kind == "status":
            self._statuses[gateway] = message.payload
            return
        with suppress(ValueError, RecursionError):
            self._reports[gateway] = msgspec.json.decode(message.payload, type=Report)
            if not message.retain:
                self._heard_live.add(gateway)

    def statuses(self) -> list[GatewayStatus]:
        listed = self._named or [name for name, status in self._statuses.items() if status]
        return [self._status_of(gateway) for gateway in sorted(set(listed))]

    def _status_of(self, gateway: str) -> GatewayStatus:
        report, said = self._reports.get(gateway, Report()), self._statuses.get(gateway)
        found = GatewayStatus(gateway=gateway, status="online", **msgspec.structs.asdict(report))
        is_recent = abs(time.time() - (report.time or 0)) < _MISSED_REPORTS * report.every_s
        if said != b"online":
            found.status = "offline" if said else "unknown"
        elif not (is_recent or gateway in self._heard_live):
            # No will says so when a bridge is cut, or the broker itself had stopped.
            found.status = "silent"
        return found


def read_statuses(broker: BrokerConfig, named: Sequence[str]) -> list[GatewayStatus]:
    """Of the named gateways, or else of all that the broker lists."""
    for name in named:
        check_level(name, "a gateway's name")
    roll, kinds = _Roll(named), ("status", "health", LAST_HEALTH)
    with closing(Client(broker, roll.hear)) as client:
        client.subscribe(
            f"{output_topic(name)}/{kind}" for name in named or ["+"] for kind in kinds
        )
        started_s = time.monotonic()
        while (waited_s := time.monotonic() - started_s) < _LONGEST_WAIT_S:
            client.listen()
            if client.link.subscribing:
                roll.retained_s = time.monotonic()
            # One that seems silent may only have a wrong clock, so its next report is awaited.
            due_s = [one.every_s + 1 for one in roll.statuses() if one.status == "silent"]
            if time.monotonic() - roll.retained_s > _QUIET_S and waited_s > max(due_s, default=0):
                break
        if refused := [topic for topic, why in client.link.subscribed.items() if why]:
            raise UserError(f"{broker.url} refused our subscription to {refused[0]}")
    return roll.statuses()


def as_table(statuses: Sequence[GatewayStatus]) -> str:
    if not statuses:
        return "the broker lists no gateway, or this login may not read vitalgate/+/status"
    rows = [_cells(one) for one in statuses]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return printable("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def printable(lines: Iterable[str]) -> str:
    """These words come from the network, and must not steer a terminal."""
    return "\n".join("".join(c if c.isprintable() else "?" for c in line) for line in lines)


def _cells(one: GatewayStatus) -> list[str]:
    status: str = one.status
    if one.status != "online" and one.time:
        with suppress(OverflowError, OSError, ValueError):
            status += time.strftime(" since %Y-%m-%d %H:%M %Z", time.localtime(one.time))
    counts = {"people": one.people, "alarms": one.alarms, "unacknowledged": one.unacknowledged}
    return [
        one.gateway,
        status,
        one.version or "-",
        ",".join(f"{stream}:{model}" for stream, model in one.models.items() if model) or "-",
        *(f"{name} {'-' if count is None else count}" for name, count in counts.items()),
        "; ".join(one.problems),
    ]
