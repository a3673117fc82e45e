"""Try one thing at a time on a broker, so that each answer, or hang-up, has one cause."""

import time
from collections.abc import Callable, Sequence

from vitalgate_edge.messages import Notice
from vitalgate_edge.mqtt.hangups import HANGS_UP
from vitalgate_edge.mqtt.link import NO_ECHO, Identity, Link
from vitalgate_edge.mqtt.session import CONNECT_TIMEOUT_S, Endpoint

_NO_ANSWER = "no answer"
_MOMENT_S = 0.2


class BrokerProbe:
    """Each try gives why it was refused, if it was. `OSError` means that we cannot connect."""

    def __init__(self, endpoint: Endpoint, client_id: str, max_payload_bytes: int) -> None:
        self._endpoint, self._max_bytes = endpoint, max_payload_bytes
        self._identity = Identity(client_id, None, ())
        self.retained: dict[str, bytes] = {}
        self.link = self._connect(self._identity)

    def subscribe(self, topic: str, keep: bool = False) -> str | None:
        self.link.subscribe([topic], qos=0)
        is_alive = self._wait(lambda: not self.link.subscribing)
        why = self.link.subscribed.get(topic, _NO_ANSWER if is_alive else HANGS_UP)
        if why:
            self._reconnect()  # the broker may be about to hang up
        elif not keep:
            self.link.unsubscribe([topic])
        return why

    def read_retained(self, topic: str) -> bytes | None:
        if not self.subscribe(topic, keep=True):
            self._wait(lambda: topic in self.retained, _MOMENT_S)
        return self.retained.get(topic)

    def publish(self, notices: Sequence[Notice]) -> list[str | None]:
        answers: dict[int, str | None] = {}
        for number, notice in enumerate(notices):
            # Under MQTT 3.1.1, only hearing it back is proof.
            listens = not self.link.is_mqtt_5 and not self.subscribe(notice.topic, keep=True)
            link = self.link
            link.echo_filters += (notice.topic,) * listens
            link.publish(notice.topic.encode(), notice.body, notice.retain, number)
            if not self._wait(lambda: self.link.is_idle):
                answers[number] = HANGS_UP
                self._reconnect()
            elif listens or link.is_mqtt_5:
                self._wait(lambda: bool(self.link.outcomes), _MOMENT_S)
                answers |= link.outcomes
            link.outcomes = []
        self._wait(lambda: not self.link.unanswered)
        answers |= self.link.outcomes
        self.link.outcomes, unproven = [], _NO_ANSWER if self.link.is_mqtt_5 else NO_ECHO
        return [answers.get(number, unproven) for number in range(len(notices))]

    def keep_session(self, will: tuple[str, bytes], filters: Sequence[str]) -> Link:
        """Connect twice as a daemon does, with a retained will. Gives the second, closed, link."""
        for _ in range(2):
            self.close()
            link = self.link = self._connect(self._identity._replace(will=will))
            link.subscribe(filters)  # to RabbitMQ, a session is a queue
            self._wait(lambda: not self.link.subscribing)
        self._reconnect()  # which discards that session
        return link

    def close(self) -> None:
        self.link.close(politely=True)

    def _connect(self, identity: Identity) -> Link:
        return Link.open(self._endpoint, identity, self._max_bytes)

    def _reconnect(self) -> None:
        self.close()
        self.link = self._connect(self._identity)

    def _wait(self, is_done: Callable[[], bool], patience_s: float = CONNECT_TIMEOUT_S) -> bool:
        """Whether the connection is still alive."""
        deadline_s = time.monotonic() + patience_s
        try:
            while not is_done() and time.monotonic() < deadline_s:
                self.link.exchange(0.05)
                self.link.tend()
                messages = self.link.inbox.take_all()
                self.retained |= {
                    m.topic.decode(errors="replace"): m.payload for m in messages if m.retain
                }
        except OSError:
            return False
        return True
