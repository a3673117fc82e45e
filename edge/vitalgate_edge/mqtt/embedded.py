"""An MQTT broker inside this process, on loopback."""

import asyncio
import logging
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from amqtt.broker import Broker

from vitalgate_edge.config import BrokerConfig


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


@contextmanager
def embedded_broker() -> Iterator[BrokerConfig]:
    for talkative in ("amqtt", "transitions", "asyncio"):
        logging.getLogger(talkative).setLevel(logging.CRITICAL)
    address = f"127.0.0.1:{free_port()}"
    settings = {
        "listeners": {"default": {"type": "tcp", "bind": address}},
        "plugins": {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}},
    }
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()

    async def started() -> Broker:
        await (broker := Broker(settings, loop)).start()
        return broker

    broker = asyncio.run_coroutine_threadsafe(started(), loop).result()
    try:
        yield BrokerConfig(f"mqtt://{address}", protocol="3.1.1")
    finally:
        asyncio.run_coroutine_threadsafe(broker.shutdown(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
