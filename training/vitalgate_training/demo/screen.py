"""Print what the demo's gateway publishes."""

import json
import time
from contextlib import closing, suppress
from typing import Any

from vitalgate_edge.config import BrokerConfig
from vitalgate_edge.messages import Incoming
from vitalgate_edge.model.measures import USUAL
from vitalgate_edge.mqtt.client import Client
from vitalgate_edge.topics import output_topic

GATEWAY = "demo"
# So that the page's address is always on the screen
_LINES_PER_REMINDER = 20


class Screen:
    def __init__(self, broker: BrokerConfig, page_url: str) -> None:
        self.is_online, self.diagnoses = False, 0
        self._page_url, self._lines = page_url, 0
        self._retained_topics: set[str] = set()
        self._client = Client(broker, self._show, reconnects=True)
        self._client.subscribe([f"{output_topic(GATEWAY)}/#"])

    def watch(self, duration_s: float) -> None:
        ends_s = time.monotonic() + duration_s
        while time.monotonic() < ends_s:
            self._client.listen()

    def close(self) -> None:
        """The broker may be the user's own, so nothing is left on it."""
        with closing(self._client) as client:
            for topic in list(self._retained_topics):
                client.publish(topic, b"", retain=True)
            client.finish()

    def _show(self, message: Incoming) -> None:
        kind = (topic := message.topic.decode()).split("/")[2]
        if kind in ("state", "status"):
            self._retained_topics.add(topic)
            self.is_online |= message.payload == b"online" and not message.retain
        elif kind in ("diagnosis", "episode"):
            self.diagnoses += kind == "diagnosis"
            with suppress(BrokenPipeError):
                if self._lines % _LINES_PER_REMINDER == 0:
                    print(f"-- The live page: {self._page_url} --")
                self._lines += 1
                print(_line(json.loads(message.payload)), flush=True)


def _line(body: dict[str, Any]) -> str:
    who = f"{body['stream']:<15}{body['person']:<24}"
    if "event" in body:
        return f"{who}** {body['name']}: {body['event']} **"
    if "label" not in body:
        answer = "" if body["value"] is None else f"{body['value']:.4g}"
    else:
        answer = "" if body["probability"] is None else f"{body['label']} {body['probability']:.2f}"
    known = [usual.measure for name, usual in USUAL.items() if body.get(name) is not None]
    first = "".join(f"{body[m.name]:.{m.decimals}f} {m.unit}" for m in known[:1])
    alarms = f"alarm: {body['alarms']}" if body["alarms"] else ""
    return f"{who}{body['status']:<12}{answer:<30}{first:<9}{alarms}".rstrip()
