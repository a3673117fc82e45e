"""Moves messages for the life of one connection: input to the engine, and results back out."""

import time
from contextlib import suppress

from vitalgate_edge.clock import read_clocks
from vitalgate_edge.daemon.addons import Addons
from vitalgate_edge.daemon.engine import Engine
from vitalgate_edge.daemon.reporter import Reporter
from vitalgate_edge.daemon.subscriptions import Subscriptions
from vitalgate_edge.messages import Incoming
from vitalgate_edge.mqtt.hangups import FatalFilters
from vitalgate_edge.mqtt.link import PING_AFTER_S, Identity, Link
from vitalgate_edge.mqtt.pacing import Gathering
from vitalgate_edge.mqtt.session import Endpoint
from vitalgate_edge.topics import ROOT, output_topic

# After connecting, the broker's backlog gets this long to arrive before anyone counts as silent.
_GRACE_S = 3.0
_FAREWELL_S = 2.0
_POLL_S = 0.01
# Input waits for output that is stuck behind it for no longer than this.
_YIELD_TO_OUTPUT_S = 0.05
# A broker sends each receipt on its own, no faster than this. A wait lets one read take many.
_RECEIPT_S, _FEW_RECEIPTS = 8e-6, 16
_OURS = f"{ROOT}/".encode()


class MessageLoop:
    """Making one connects. Its methods raise `OSError` when the connection is lost."""

    def __init__(
        self,
        endpoint: Endpoint,
        fatal_filters: FatalFilters,
        engine: Engine,
        reporter: Reporter,
        addons: Addons,
    ) -> None:
        self._engine, self._reporter, self._addons = engine, reporter, addons
        self._publisher, config = engine.publisher, engine.gateway.config
        self._online_since_s: float | None = None
        self._publisher.store()  # connecting may block for seconds
        identity = identity_of(config.gateway.name)
        self._name_clash = reporter.name_clash
        self._name_clash.stand_by(config.broker)
        self.link = Link.open(endpoint, identity, config.limits.payload_bytes)
        self._name_clash.take_over()
        self._gathering = Gathering()
        reporter.note_session(self.link)
        self._fatal_filters = fatal_filters
        self.subscriptions = Subscriptions(self.link, fatal_filters, engine, reporter, addons)

    @property
    def online_for_s(self) -> float:
        return time.monotonic() - self._online_since_s if self._online_since_s else 0

    @property
    def had_input_lately(self) -> bool:
        return time.monotonic() - self._gathering.last_s < _GRACE_S

    @property
    def hears_devices(self) -> bool:
        holding_back = self.link.inbox and self._publisher.outbox.is_full
        is_alive = self.link.quiet_s < PING_AFTER_S + 1
        return self.online_for_s > _GRACE_S and is_alive and not holding_back

    def turn(self, timeout_s: float, also_wake_on: int) -> None:
        """Wait for the broker, take a batch if there is one, and send what is ready."""
        link, publisher = self.link, self._publisher
        self._leave_if_name_is_held()
        wait_s = self._gathering.next_s - time.monotonic()
        if wait_s > 0 and not (link.inbox or publisher.has_unsent):
            time.sleep(wait_s)
        elif link.in_flight > _FEW_RECEIPTS and not (link.inbox and self._may_take_input()):
            time.sleep(link.in_flight * _RECEIPT_S)
        if link.outcomes or (link.inbox and self._may_take_input()):
            timeout_s = 0
        elif link.inbox or publisher.is_pacing or self._reporter.states.unsent:
            timeout_s = _POLL_S
        # Reading further ahead than a batch would only take memory.
        has_work = self._online_since_s and link.inbox.has_whole_batch and self._may_take_input()
        if not (has_work or link.inbox.is_full):
            link.exchange(timeout_s, [also_wake_on])
        publisher.hear(link)
        now_s = time.monotonic()
        if self._online_since_s is None:
            if link.subscribing and not link.inbox.is_full:
                return
            self._name_clash.find_holder(link.inbox)
            self._leave_if_name_is_held()
            self._online_since_s = now_s
            publisher.connected(now_s)
            self._reporter.go_online()
        publisher.send(link, now_s)
        if link.inbox and self._may_take_input():
            link.acknowledge(self._take_input())
        self._reporter.states.send_due(now_s)
        publisher.send(link, now_s)
        link.flush()

    def tend(self) -> None:
        self.link.tend()
        if self._online_since_s:
            self.subscriptions.tend()
            self._publisher.send(self.link, time.monotonic())

    def abandon(self, was_hung_up_on: bool) -> bool:
        """The connection is lost. Says whether we have found the cause."""
        if self._online_since_s is None:
            self._name_clash.find_holder(self.link.inbox)
        if self._name_clash.holder:  # the input is the holder's, and the broker sends it there
            self._close(politely=True)
            return True
        was_hung_up_on &= not self.link.was_taken_over
        suspect = self.subscriptions.connection_lost() if was_hung_up_on else None
        is_found = self._close(was_hung_up_on and not suspect)
        while self.link.inbox:  # the broker would not send again those that came at QoS 0
            self._take_input()
        return is_found or suspect in self._fatal_filters.blocked

    def say_farewell(self) -> None:
        """Send what we can in the time there is. What arrives meanwhile stays with the broker."""
        link, publisher = self.link, self._publisher
        while link.inbox:
            link.acknowledge(self._take_input())
        self._reporter.go_offline()
        deadline_s = time.monotonic() + _FAREWELL_S
        with suppress(OSError):
            while (unfinished := publisher.has_unsent or link.unanswered) and (
                time.monotonic() < deadline_s
            ):
                publisher.send(link, time.monotonic())
                link.exchange(_POLL_S)
                publisher.hear(link)
            link.close(politely=not unfinished)  # else our will says `offline` for us
        self._close()

    def _leave_if_name_is_held(self) -> None:
        if self._name_clash.holder:
            raise ConnectionError("another gateway has claimed our name")

    def _close(self, blame_publishes: bool = False, politely: bool = False) -> bool:
        self.link.close(politely)
        self._reporter.connected = False
        return self._publisher.disconnected(self.link, blame_publishes)

    def _may_take_input(self) -> bool:
        """Back-pressure: the broker keeps what we have not acknowledged."""
        inbox = self.link.inbox
        if inbox.is_full:
            return True
        if self._publisher.outbox.is_full:
            return False
        return not self._publisher.has_unsent or inbox.waited_s > _YIELD_TO_OUTPUT_S

    def _take_input(self) -> list[Incoming]:
        waited_s, batch, now = self.link.inbox.waited_s, self.link.inbox.take(), read_clocks()
        messages = self._without_ours(batch)
        self._reporter.report(self._engine.receive(self._addons.take_theirs(messages), now), now)
        fullness, hop_s = self.link.inbox.fullness, self._engine.gateway.hop_s
        self._gathering.note_batch(len(batch), fullness, hop_s, now.steady_s)
        self._reporter.note_batch(len(messages), waited_s + time.monotonic() - now.steady_s)
        return batch

    def _without_ours(self, batch: list[Incoming]) -> list[Incoming]:
        """What gateways publish is no input."""
        if _OURS not in b"".join([message.topic for message in batch]):  # the fast way to tell
            return batch
        for message in batch:
            if message.topic.startswith(_OURS):
                self._reporter.hear(message)
        return [message for message in batch if not message.topic.startswith(_OURS)]


def identity_of(gateway: str) -> Identity:
    status = output_topic(gateway, "status")
    own = [f"{output_topic(gateway, kind)}/#" for kind in ("diagnosis", "episode")]
    return Identity(f"vitalgate-{gateway}", (status, b"offline"), (*own, status))
