"""Notice another gateway with our name. The two would share a session, and so split the input."""

import math
import os
import socket
import time
from contextlib import suppress

import msgspec

from vitalgate_edge.config import GatewayConfig
from vitalgate_edge.messages import Instance, Notice
from vitalgate_edge.mqtt.publisher import Publisher
from vitalgate_edge.problems import Problems
from vitalgate_edge.topics import output_topic

# A clash counts as over this long after its last sign.
CLASH_LASTS_S = 60.0
_CUT_OFF_TOO_OFTEN = 4
_SUBJECT = "name"


def our_instance(config: GatewayConfig) -> Instance:
    inode = 0
    with suppress(OSError):
        inode = config.state_dir.stat().st_ino
    return Instance(
        config.name, time.time(), os.urandom(8).hex(), socket.gethostname(), inode, None
    )


def read_instance(payload: bytes) -> Instance | None:
    with suppress(ValueError, RecursionError):
        return msgspec.json.decode(payload, type=Instance)
    return None


def in_same_place(one: Instance, other: Instance) -> bool:
    return (one.host, one.state) == (other.host, other.state)


def describe_clash(name: str, host: str | None = None) -> str:
    where = f" (on {host[:64]!r})" if host else ""
    return (
        f"another gateway{where} has the name {name}, so each loses a part of its input: "
        "give one of them another `name`"
    )


class NameClash:
    """We claim our name at each connection. A claim that follows ours is another gateway's."""

    def __init__(self, config: GatewayConfig, publisher: Publisher, problems: Problems) -> None:
        self._publisher, self._problems = publisher, problems
        self._ours, self.topic = our_instance(config), output_topic(config.name, "instance")
        self._has_claimed = False
        self._host: str | None = None
        self._claimed_s, self._clashed_s = 0.0, -math.inf
        self._cut_off_s: list[float] = []

    @property
    def is_on(self) -> bool:
        return time.monotonic() < self._clashed_s + CLASH_LASTS_S

    def claim(self) -> None:
        self._claimed_s = time.monotonic()
        claim = msgspec.structs.replace(self._ours, time=round(time.time(), 3))
        self._publisher.notify(Notice(self.topic, msgspec.json.encode(claim), retain=True))

    def hear(self, payload: bytes) -> None:
        if not (theirs := read_instance(payload)):
            return
        # A broker that has crashed may bring back our own claim from before a restart.
        is_our_past = in_same_place(theirs, self._ours) and theirs.time < self._ours.time
        if theirs.process == self._ours.process:
            self._has_claimed = True
        elif self._has_claimed and not is_our_past:
            self._host = theirs.host
            self._clash()

    def note_loss(self, cause: str | None) -> None:
        """For where we may not read the claims. `None` is a loss that has another explanation."""
        now_s = time.monotonic()
        recent = [at_s for at_s in self._cut_off_s if at_s > now_s - CLASH_LASTS_S]
        self._cut_off_s = [*recent, now_s] if cause else []
        if cause == "Session taken over":
            self._clash()
        elif len(self._cut_off_s) >= _CUT_OFF_TOO_OFTEN and not self._host:
            self._clash("the broker keeps closing our connection; perhaps ")

    def tick(self) -> None:
        """A broker that gives each login its own session cuts neither off, so we say it again."""
        if self.is_on and time.monotonic() > self._claimed_s + CLASH_LASTS_S / 3:
            self.claim()

    def _clash(self, preamble: str = "") -> None:
        is_new, self._clashed_s = not self.is_on, time.monotonic()
        self._ours.clash_at = round(time.time(), 3)
        text = preamble + describe_clash(self._ours.gateway, self._host)
        self._problems.report(_SUBJECT, text, CLASH_LASTS_S)
        if is_new:
            self.claim()
