"""Kill the daemon and restart the broker under load, and compare with an uninterrupted run.

Usage: python -m tests.benchmarks.soak [KILLS RESTARTS MESSAGES]

The data is simulated: 40 wearers send single samples, and 10 send records. Then half as many
messages again go to one process that is left alone, whose memory is watched.
"""

import json
import random
import sys
import tempfile
import time
from itertools import count, islice

from tests.benchmarks.load import memory_mb, send
from tests.support.broker import Mosquitto, wait_until
from tests.support.core import T0, published
from tests.support.daemon import GatewayProcess
from tests.support.models import toy_model
from vitalgate_edge.config import load_config
from vitalgate_edge.core.events import Now
from vitalgate_edge.core.gateway import Gateway
from vitalgate_edge.daemon.model_files import load_models
from vitalgate_edge.messages import Incoming
from vitalgate_edge.model.card import Window

MODELS = {"signal": toy_model(window=Window(256, 64, 64), gain=20), "records": toy_model()}


def traffic(chance):
    def body(time_s):
        values = {name: round(chance.gauss(0, 1), 3) for name in "ab"}
        return json.dumps({"time": time_s, **values}).encode()

    for step in count():
        yield from ((f"in/signal/p{n}", body(T0 + step / 64)) for n in range(40))
        yield f"in/records/p{step % 10}", body(T0 + step)


def main(kills=200, restarts=50, messages=2_000_000):
    chance, began_s = random.Random(0), time.monotonic()
    source, faults = traffic(chance), ["kill"] * kills + ["restart"] * restarts
    chance.shuffle(faults)
    steps = faults + ["calm"] * (len(faults) // 2)
    expected, sent, resident_mb = set(), 0, []
    with (
        tempfile.TemporaryDirectory() as folder,
        Mosquitto() as broker,
        # The pauses between steps are no silence of a wearer.
        GatewayProcess(folder, broker.url, MODELS, stream="silence_s = 600").start() as gateway,
    ):
        config = load_config(gateway.config)
        reference = Gateway(config, load_models(config))
        listener = broker.client("vitalgate/g/diagnosis/#", "vitalgate/g/episode/#")
        for fault in steps:
            batch = list(islice(source, -(-messages // len(faults))))
            incoming = [Incoming(topic.encode(), body) for topic, body in batch]
            results = published(reference.receive(incoming, Now(0, T0)))
            # The fault comes while the gateway is in the midst of this batch.
            send(broker.port, batch[: (split := chance.randrange(1, len(batch)))])
            if fault == "kill":
                gateway.kill()
                gateway.start(online=chance.random() < 0.9)
            elif fault == "restart":
                broker.stop()
                broker.start()
            send(broker.port, batch[split:])
            sent += len(batch)
            expected.update(body for _, body in results)
            if fault == "calm" or chance.random() < 0.7:
                wait_until(lambda last=results[-1][1]: last in heard_lately(listener), 120)
            if fault == "calm":
                resident_mb.append(memory_mb(gateway.process.pid, "VmRSS"))
        heard = [message.payload for message in listener.messages]
    lost, invented = len(expected - set(heard)), len(set(heard) - expected)
    quarters = [f"{resident_mb[(len(resident_mb) - 1) * n // 4]:.1f}" for n in range(5)]
    print(f"{sent:,} messages, {kills} kills, {restarts} broker restarts")
    print(f"{len(expected):,} diagnoses and episodes: {lost} lost, {invented} that differ")
    print(f"{len(heard) - len(set(heard)):,} repeats; {time.monotonic() - began_s:.0f} s in all")
    print(f"resident MB through the calm part: {', '.join(quarters)}")
    return lost + invented


def heard_lately(listener):
    return {message.payload for message in listener.messages[-5000:]}


if __name__ == "__main__":
    sys.exit(bool(main(*map(int, sys.argv[1:]))))
