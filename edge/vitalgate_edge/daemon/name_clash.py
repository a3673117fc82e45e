"""Keep a name to one gateway. Two would share a session at the broker, and so split the input.

The gateway that holds the name keeps a retained claim on its `instance` topic. A gateway that
finds another's claim there stands by: it leaves the session, and asks under another client id
whether the holder is alive. It takes the name once it gets no answer.
"""

import math
import os
import socket
import time
from collections.abc import Iterable
from contextlib import closing, suppress

import msgspec

from vitalgate_edge.config import BrokerConfig, GatewayConfig
from vitalgate_edge.errors import UserError
from vitalgate_edge.files import write_atomically
from vitalgate_edge.messages import Incoming, Instance, Notice
from vitalgate_edge.mqtt.client import Client
from vitalgate_edge.mqtt.publisher import Publisher
from vitalgate_edge.problems import Problems
from vitalgate_edge.topics import output_topic

# A clash counts as over this long after its last sign.
CLASH_LASTS_S = 60.0
# A claim may be that of a gateway which we replace, so the first wait for an answer is short.
# A holder that has answered before gets time to reconnect.
FIRST_WAIT_S, LATER_WAIT_S = 3.0, 10.0
_CUT_OFF_TOO_OFTEN = 4
# A broker that has crashed may bring back a claim from several restarts ago.
_PROCESSES_KEPT = 16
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
    return f"another gateway{where} has the name {name}: give one of them another `name`"


class NameClash:
    def __init__(self, config: GatewayConfig, publisher: Publisher, problems: Problems) -> None:
        self._publisher, self._problems = publisher, problems
        self._ours, self.topic = our_instance(config), output_topic(config.name, "instance")
        self.holder: Instance | None = None
        """The claim of another gateway, for which we must stand by."""
        self._has_answered = False
        self._silent_process: str | None = None
        self._clashed_s = -math.inf
        self._cut_off_s: list[float] = []
        # A cloned SD card has the same host name and inode, so we keep the ids of our processes.
        path = config.state_dir / "processes"
        self._earlier_processes: list[str] = []
        with suppress(OSError):
            self._earlier_processes = path.read_text(errors="replace").split()[-_PROCESSES_KEPT:]
        with suppress(OSError):
            write_atomically(
                path, " ".join([*self._earlier_processes, self._ours.process]).encode()
            )

    @property
    def is_on(self) -> bool:
        return time.monotonic() < self._clashed_s + CLASH_LASTS_S

    def claim(self) -> None:
        self._publisher.notify(Notice(self.topic, self._encode(standby=False), retain=True))

    def find_holder(self, messages: Iterable[Incoming]) -> None:
        """Look at what a new connection has brought, before any of it is used."""
        topic = self.topic.encode()
        for message in messages:
            theirs = self._of_another(message.payload) if message.topic == topic else None
            if theirs and not theirs.standby and theirs.process != self._silent_process:
                self.holder = theirs

    def hear(self, message: Incoming) -> None:
        """A message on our topic while we hold the name. A retained one is older than our claim."""
        if message.retain or not (theirs := self._of_another(message.payload)):
            return
        if theirs.standby:
            self._report(f"{self._describe(theirs)}; that one stands by, and diagnoses nothing")
            self.claim()
        else:
            self.holder = theirs

    def stand_by(self, broker: BrokerConfig) -> None:
        """Raises `ConnectionError` if another gateway holds the name and answers."""
        if self.holder and (answer := self._ask(broker)):
            self.holder, self._has_answered = answer, True
            self._report(f"{self._describe(answer)}; this one stands by, and diagnoses nothing")
            raise ConnectionError("another gateway holds our name")

    def take_over(self) -> None:
        """We have connected, so the holder's silence was not that of the broker."""
        if self.holder:
            self._silent_process, self.holder = self.holder.process, None
            self._has_answered, self._clashed_s, self._ours.clash_at = False, -math.inf, None
            self._problems.resolve(_SUBJECT)

    def note_loss(self, cause: str | None) -> None:
        """For where we may not read the claims. `None` is a loss that has another explanation."""
        now_s = time.monotonic()
        recent = [at_s for at_s in self._cut_off_s if at_s > now_s - CLASH_LASTS_S]
        self._cut_off_s = [*recent, now_s] if cause else []
        if len(self._cut_off_s) >= _CUT_OFF_TOO_OFTEN:
            clash = describe_clash(self._ours.gateway)
            self._report(f"our connection keeps being closed; perhaps {clash}")

    def _ask(self, broker: BrokerConfig) -> Instance | None:
        """The holder's answer, which is a fresh claim."""
        heard: list[Incoming] = []
        with suppress(UserError), closing(Client(broker, heard.append)) as client:
            client.subscribe([self.topic])
            client.publish(self.topic, self._encode(standby=True))
            end_s = time.monotonic() + (LATER_WAIT_S if self._has_answered else FIRST_WAIT_S)
            while time.monotonic() < end_s:
                client.listen()
                for theirs in [self._of_another(m.payload) for m in heard if not m.retain]:
                    if theirs and not theirs.standby:
                        return theirs
                heard.clear()
        return None

    def _of_another(self, payload: bytes) -> Instance | None:
        """The message, unless it is from this process or an earlier one on our state folder."""
        theirs, earlier = read_instance(payload), self._earlier_processes
        if not theirs or theirs.process in (self._ours.process, *earlier):
            return None
        if not earlier and in_same_place(theirs, self._ours) and theirs.time < self._ours.time:
            return None  # the folder is read-only, or holds no ids yet
        return theirs

    def _encode(self, standby: bool) -> bytes:
        now_s = round(time.time(), 3)
        return msgspec.json.encode(msgspec.structs.replace(self._ours, time=now_s, standby=standby))

    def _describe(self, theirs: Instance) -> str:
        return describe_clash(self._ours.gateway, theirs.host)

    def _report(self, text: str) -> None:
        self._clashed_s, self._ours.clash_at = time.monotonic(), round(time.time(), 3)
        self._problems.report(_SUBJECT, text, CLASH_LASTS_S)
