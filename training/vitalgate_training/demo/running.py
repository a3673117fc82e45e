"""The whole job in one go: train, run the real daemon, play data to it, and show what it says."""

import json
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec

from vitalgate_edge.cli.asking import admit
from vitalgate_edge.config import BrokerConfig
from vitalgate_edge.errors import UserError
from vitalgate_edge.mqtt.client import Client
from vitalgate_edge.mqtt.embedded import embedded_broker, free_port
from vitalgate_edge.topics import output_topic
from vitalgate_training.demo.screen import GATEWAY, Screen
from vitalgate_training.demo.streams import Stream
from vitalgate_training.replay import replay

_START_TIMEOUT_S = 60
_LAST_WORDS_S = 1


def run_demo(
    make_streams: Callable[[Path], list[Stream]],
    broker: BrokerConfig | None,
    page_port: int,
    duration_s: float,
) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="vitalgate-demo-")))
        broker = broker or stack.enter_context(embedded_broker())
        Client(broker).close()  # so that a wrong address shows before the training
        streams = make_streams(folder)
        page_port = page_port or free_port()
        screen = stack.enter_context(closing(Screen(broker, f"http://127.0.0.1:{page_port}/")))
        (config := folder / "gateway.toml").write_text(_config(streams, broker, page_port))
        stack.enter_context(_daemon(config, screen))
        for person in (person for stream in streams for person in stream.people):
            admit(config, person.id, person.devices, None, [])
        print(f"Playing. Diagnoses are on {broker.url}, under {output_topic(GATEWAY)}/", flush=True)
        _play(streams, broker, screen, duration_s)
    print(f"{screen.diagnoses} diagnoses arrived.")


def _input_topic(stream: Stream) -> str:
    return f"vitalgate-demo/{stream.name}/{{device}}"


def _config(streams: list[Stream], broker: BrokerConfig, page_port: int) -> str:
    tables: dict[str, dict[str, Any]] = {
        "gateway": {"name": GATEWAY, "runtime_dir": "runtime"},
        "broker": msgspec.structs.asdict(broker),
        "history": {},
        "web": {"port": page_port},
        **{
            f"streams.{s.name}": {"topic": _input_topic(s), "model": s.model, "alarm": s.alarm}
            for s in streams
        },
        **{f"streams.{s.name}.channels": s.channels for s in streams if s.channels},
    }
    lines = []
    for name, table in tables.items():
        lines.append(f"[{name}]")
        for key, value in table.items():
            if value is not None:
                plain = str(value.absolute()) if isinstance(value, Path) else value
                lines.append(f"{key} = {json.dumps(plain, ensure_ascii=False)}")
    return "\n".join(lines)


@contextmanager
def _daemon(config: Path, screen: Screen) -> Iterator[None]:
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


def _play(streams: list[Stream], broker: BrokerConfig, screen: Screen, duration_s: float) -> None:
    stop, ends_s = threading.Event(), time.monotonic() + duration_s
    with ThreadPoolExecutor() as pool:
        players = [
            pool.submit(
                replay,
                s.data,
                broker,
                _input_topic(s),
                speed=s.speed,
                options=s.options,
                stop=stop,
                head_start_s=s.head_start_s,
            )
            for s in streams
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
