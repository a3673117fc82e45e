"""The whole job in one go: train, run the real daemon, play data to it, and show what it says."""

import json
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from vitalgate_edge.config import BrokerConfig
from vitalgate_edge.errors import UserError
from vitalgate_edge.messages import Incoming
from vitalgate_edge.mqtt.client import Client
from vitalgate_edge.topics import output_topic
from vitalgate_training.demo.broker import embedded_broker
from vitalgate_training.replay import replay

if TYPE_CHECKING:
    from vitalgate_training.demo.acts import Act

GATEWAY = "demo"
_START_TIMEOUT_S = 60
_LAST_WORDS_S = 1
# So that the page's address is always on the screen
_LINES_PER_REMINDER = 20


def run_demo(
    make_acts: Callable[[Path], list["Act"]],
    broker: BrokerConfig | None,
    page_port: int,
    duration_s: float,
) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="vitalgate-demo-")))
        broker = broker or stack.enter_context(embedded_broker())
        Client(broker).close()  # so that a wrong address shows before the training
        acts = make_acts(folder)
        page_port = page_port or _free_port()
        screen = stack.enter_context(closing(_Screen(broker, f"http://127.0.0.1:{page_port}/")))
        (config := folder / "gateway.toml").write_text(_config(acts, broker, page_port))
        stack.enter_context(_daemon(config, screen))
        print(f"Playing. Diagnoses are on {broker.url}, under {output_topic(GATEWAY)}/", flush=True)
        _play(acts, broker, screen, duration_s)
    print(f"{screen.diagnoses} diagnoses arrived.")


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def _input_topic(act: "Act") -> str:
    return f"vitalgate-demo/{act.stream}/{{device}}"


def _config(acts: list["Act"], broker: BrokerConfig, page_port: int) -> str:
    tables: dict[str, dict[str, Any]] = {
        "gateway": {"name": GATEWAY, "runtime_dir": "runtime"},
        "broker": msgspec.structs.asdict(broker),
        "history": {},
        "web": {"port": page_port},
        **{
            f"streams.{a.stream}": {"topic": _input_topic(a), "model": a.model, "alarm": a.alarm}
            for a in acts
        },
    }
    lines = []
    for name, table in tables.items():
        lines.append(f"[{name}]")
        for key, value in table.items():
            if value is not None:
                plain = str(value.absolute()) if isinstance(value, Path) else value
                lines.append(f"{key} = {json.dumps(plain, ensure_ascii=False)}")
    return "\n".join(lines)


class _Screen:
    """Prints what the gateway publishes."""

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
                    print(f"-- The ward's page: {self._page_url} --")
                self._lines += 1
                print(_line(json.loads(message.payload)), flush=True)


def _line(body: dict[str, Any]) -> str:
    who = f"{body['stream']:<15}{body['device']:<24}"
    if "event" in body:
        return f"{who}** episode {body['event']} **"
    probability = "" if body["probability"] is None else f"{body['probability']:.2f}"
    alarm = "alarm" * body["alarm"]
    rate = "" if body["heart_rate_bpm"] is None else f"{body['heart_rate_bpm']:3.0f} bpm"
    return f"{who}{body['status']:<12}{body['label']:<23} {probability:<6}{rate:<9}{alarm}".rstrip()


@contextmanager
def _daemon(config: Path, screen: _Screen) -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-m", "vitalgate_edge", "run", config]) as daemon:
        try:
            deadline_s = time.monotonic() + _START_TIMEOUT_S
            while not screen.is_online:
                screen.watch(0.1)
                if daemon.poll() is not None or time.monotonic() > deadline_s:
                    raise UserError("the gateway did not come online; its log above says why")
            yield
        finally:
            daemon.terminate()


def _play(acts: list["Act"], broker: BrokerConfig, screen: _Screen, duration_s: float) -> None:
    stop, ends_s = threading.Event(), time.monotonic() + duration_s
    with ThreadPoolExecutor() as pool:
        players = [
            pool.submit(
                replay,
                a.data,
                broker,
                _input_topic(a),
                speed=a.speed,
                options=a.options,
                stop=stop,
                head_start_s=a.head_start_s,
            )
            for a in acts
        ]
        try:
            with suppress(KeyboardInterrupt):
                while time.monotonic() < ends_s and not all(player.done() for player in players):
                    screen.watch(0.1)
        finally:
            stop.set()
        for player in players:
            player.result()
    screen.watch(_LAST_WORDS_S)
