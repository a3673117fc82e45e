"""Moves messages for the life of one connection: input to the ledger, and results back out."""

import time
from bisect import bisect_left
from collections.abc import Iterable
from contextlib import suppress
from itertools import accumulate
from operator import attrgetter

from vitalgate_edge.addons import Addons
from vitalgate_edge.incoming import Incoming
from vitalgate_edge.ledger import Ledger, read_clocks
from vitalgate_edge.mqtt.link import PING_AFTER_S, RECEIVE_WINDOW, Identity, Link
from vitalgate_edge.mqtt.session import Endpoint
from vitalgate_edge.reporter import Reporter
from vitalgate_edge.topics import output_topic

# After connecting, the broker's backlog gets this long to arrive before anyone counts as silent.
_GRACE_S = 3.0
_FAREWELL_S = 2.0
_POLL_S = 0.01
# Under load, a pause lets a batch gather. It is never taken when messages come one by one.
_LINGER_S = 0.002
_BUSY_PER_S = 1000
# Input waits for output that is stuck behind it for no longer than this.
_YIELD_TO_OUTPUT_S = 0.05
# Mosquitto 2.0.11 does not keep to our window, and QoS 0 has none.
_MAX_INBOX = 2 * RECEIVE_WINDOW
_MAX_INBOX_BYTES = 16 * 2**20
_BATCH_MESSAGES, _BATCH_BYTES = RECEIVE_WINDOW, 2**19
_payload = attrgetter("payload")


class Pump:
    """Making one connects. Its methods raise `OSError` when the connection is lost."""

    def __init__(self, endpoint: Endpoint, ledger: Ledger, reporter: Reporter, addons: Addons):
        self._ledger, self._reporter, self._addons = ledger, reporter, addons
        self._courier, config = ledger.courier, ledger.gateway.config
        self._online_since_s: float | None = None
        self._inbox_since_s = self._read_at_s = self._batch_at_s = self._load_per_s = 0.0
        self._courier.store()  # connecting may block for seconds
        self.link = Link.open(endpoint, _identity(config.gateway.name), config.limits.payload_bytes)
        self.link.subscribe(self.link.echo_filters, qos=0)
        self.subscribe()

    @property
    def online_for_s(self) -> float:
        return time.monotonic() - self._online_since_s if self._online_since_s else 0

    @property
    def hears_devices(self) -> bool:
        holding_back = self.link.inbox and self._courier.outbox.is_full
        is_alive = self.link.quiet_s < PING_AFTER_S + 1
        return self.online_for_s > _GRACE_S and is_alive and not holding_back

    def subscribe(self, only: Iterable[str] | None = None) -> None:
        """Our session keeps the subscriptions of earlier configs, unless we end them."""
        gateway, roster = self._ledger.gateway, self._ledger.roster
        filters = {*gateway.subscriptions, *self._addons.subscriptions}
        self.link.subscribe(sorted(filters if only is None else only))
        filters.update(self.link.echo_filters)
        if filters != roster.subscriptions:
            self.link.unsubscribe(roster.subscriptions - filters)
            roster.subscriptions, gateway.output.roster_changed = filters, True

    def turn(self, timeout_s: float, also_wake_on: int) -> None:
        """Wait for the broker, take a batch if there is one, and send what is ready."""
        link, courier = self.link, self._courier
        busy = self._load_per_s > _BUSY_PER_S and time.monotonic() - self._batch_at_s < _LINGER_S
        # Under MQTT 3.1.1 the broker picks the window, and a small one would make this a brake.
        if busy and link.is_mqtt_5 and not (link.inbox or courier.has_unsent):
            time.sleep(_LINGER_S)
        had_input = len(link.inbox)
        soon = had_input or courier.is_pacing or self._reporter.has_unsent_states
        if not self._is_inbox_full():
            at_once = had_input and self._may_take_input(time.monotonic())
            link.exchange(0 if at_once else _POLL_S if soon else timeout_s, [also_wake_on])
        courier.hear(link)
        now_s = time.monotonic()
        if len(link.inbox) > had_input:
            self._read_at_s = now_s
        if not had_input:
            self._inbox_since_s = now_s
        if self._online_since_s is None:
            if link.is_subscribing and not self._is_inbox_full():
                return
            self._online_since_s = now_s
            courier.connected(now_s)
            self._reporter.go_online()
        courier.send(link, now_s)
        if link.inbox and self._may_take_input(now_s):
            link.acknowledge(self._take_input())
            self._reporter.send_states(now_s)
            courier.send(link, now_s)
        else:
            self._reporter.send_states(now_s)
        link.flush()

    def tend(self) -> None:
        self.link.tend()
        if self._online_since_s:
            self._courier.send(self.link, time.monotonic())

    def abandon(self) -> None:
        """The connection is lost."""
        self._close()
        while self.link.inbox:  # the broker would not send again those that came at QoS 0
            self._take_input()

    def say_farewell(self) -> None:
        """Send what we can in the time there is. What arrives meanwhile stays with the broker."""
        link, courier = self.link, self._courier
        while link.inbox:
            link.acknowledge(self._take_input())
        self._reporter.go_offline()
        deadline_s = time.monotonic() + _FAREWELL_S
        with suppress(OSError):
            while (unfinished := courier.has_unsent or link.unanswered) and (
                time.monotonic() < deadline_s
            ):
                courier.send(link, time.monotonic())
                link.exchange(_POLL_S)
                courier.hear(link)
            link.close(politely=not unfinished)  # else our will says `offline` for us
        self._close()

    def _close(self) -> None:
        self.link.close()
        self._courier.disconnected(self.link)
        self._reporter.connected = False

    def _is_inbox_full(self) -> bool:
        inbox = self.link.inbox
        return len(inbox) >= _MAX_INBOX or sum(map(len, map(_payload, inbox))) > _MAX_INBOX_BYTES

    def _may_take_input(self, now_s: float) -> bool:
        """Back-pressure: the broker keeps what we have not acknowledged."""
        if self._is_inbox_full():
            return True
        if self._courier.outbox.is_full:
            return False
        return not self._courier.has_unsent or now_s - self._inbox_since_s > _YIELD_TO_OUTPUT_S

    def _take_input(self) -> list[Incoming]:
        """A batch is bounded, so that timers and other devices' answers get their turn."""
        inbox, now = self.link.inbox, read_clocks()
        sizes = list(accumulate(map(len, map(_payload, inbox[:_BATCH_MESSAGES]))))
        count = min(len(sizes), bisect_left(sizes, _BATCH_BYTES) + 1)
        batch, self.link.inbox = inbox[:count], inbox[count:]
        self._reporter.report(self._ledger.receive(self._addons.take_theirs(batch), now), now)
        rate_per_s = len(batch) / max(now.steady_s - self._batch_at_s, _LINGER_S)
        self._load_per_s, self._batch_at_s = (self._load_per_s + rate_per_s) / 2, time.monotonic()
        self._reporter.note_batch(len(batch), self._batch_at_s - self._inbox_since_s)
        self._inbox_since_s = self._read_at_s
        return batch


def _identity(gateway: str) -> Identity:
    status = output_topic(gateway, "status")
    own = [f"{output_topic(gateway, kind)}/#" for kind in ("diagnosis", "episode")]
    return Identity(f"vitalgate-{gateway}", (status, b"offline"), (*own, status))
