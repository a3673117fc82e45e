"""Kill the daemon and restart the broker under load, and compare with an uninterrupted run.

Usage: python -m tests.benchmarks.soak [SIZE]

Size 1 is 200 kills and 50 restarts among two million messages. Then half as many messages again go
to one process that is left alone, whose memory is watched. `[history]` is on.

The data is simulated. Over a radio link with loss and dropouts, 30 wearers send single samples,
and 10 send frames to a model with memory. Another 10 send records.
"""

import heapq
import json
import random
import sys
import tempfile
import time
from collections import Counter
from itertools import count, islice

import pytest

from tests.benchmarks.load import memory_mb, send
from tests.support.broker import Mosquitto, wait_until
from tests.support.core import RECENT, published
from tests.support.daemon import GatewayProcess
from tests.support.models import remembering_model, toy_model
from tests.support.radio import Link
from vitalgate_edge.config import load_config
from vitalgate_edge.core.events import Now
from vitalgate_edge.core.gateway import Gateway
from vitalgate_edge.daemon.model_files import load_models
from vitalgate_edge.history import database, queries
from vitalgate_edge.messages import Incoming
from vitalgate_edge.model.card import Memory, Window

KILLS, RESTARTS, MESSAGES = 200, 50, 2_000_000
RATE_HZ, FRAME = 64, 8
MODELS = {
    "signal": toy_model(window=Window(256, 64, RATE_HZ, max_lost=0.25), gain=20),
    "memory": remembering_model(Memory(8, 1, 60), Window(64, 32, RATE_HZ)),
    "records": toy_model(),
}
RADIO = Link(lost=0.02, dropout=(5, 97))
# onnxruntime's order of adding depends on the size of the batch, which can move a sixth decimal.
ROUNDING = 1.5e-6


def sender(stream, wearer, every_s, samples, link):
    """Each message's time, topic and body."""
    chance = random.Random(f"{stream}{wearer}")

    def body(step):
        values = {name: [round(chance.gauss(0, 1), 3) for _ in range(samples)] for name in "ab"}
        return {"time": RECENT + wearer + step * every_s, **values}

    for message in link.carry(map(body, count()), chance.getrandbits(32)):
        yield message["time"], f"in/{stream}/p{wearer}", json.dumps(message).encode()


def traffic():
    senders = [
        *(sender("signal", n, 1 / RATE_HZ, 1, RADIO) for n in range(30)),
        *(sender("memory", n, FRAME / RATE_HZ, FRAME, RADIO) for n in range(10)),
        *(sender("records", n, 1 / 8, 1, Link()) for n in range(10)),
    ]
    return ((topic, body) for _, topic, body in heapq.merge(*senders))


def main(size=1.0):
    kills, restarts, messages = (max(1, round(size * n)) for n in (KILLS, RESTARTS, MESSAGES))
    chance, began_s = random.Random(0), time.monotonic()
    source, faults = traffic(), ["kill"] * kills + ["restart"] * restarts
    chance.shuffle(faults)
    steps = faults + ["calm"] * (len(faults) // 2)
    expected, sent, resident_mb = set(), 0, []
    with (
        tempfile.TemporaryDirectory() as folder,
        Mosquitto() as broker,
        # The pauses between steps are no silence of a wearer.
        GatewayProcess(
            folder, broker.url, MODELS, stream="silence_s = 600", tables="[history]"
        ).start() as gateway,
    ):
        config = load_config(gateway.config)
        reference = Gateway(config, load_models(config))
        listener = broker.client("vitalgate/g/diagnosis/#", "vitalgate/g/episode/#")
        for fault in steps:
            batch = list(islice(source, -(-messages // len(faults))))
            incoming = [Incoming(topic.encode(), body) for topic, body in batch]
            results = published(reference.receive(incoming, Now(0, RECENT)))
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
                wait_for(listener, [results[-1][1]])
            if fault == "calm":
                resident_mb.append(memory_mb(gateway.process.pid, "VmRSS"))
        # What waits behind a hole is placed once no more comes.
        last = {body for _, body in published(reference.tick(Now(60, RECENT + 60)))}
        wait_for(listener, last)
        expected |= last
        gateway.stop()
        heard = [message.payload for message in listener.messages]
        with database.open_to_read(database.path_of(config)) as db:
            stored = [row["id"] for row in db.execute(queries.EPISODES)]
    results = [json.loads(body) for body in expected]
    starts = {result["id"] for result in results if result.get("event") == "start"}
    statuses = Counter(result["status"] for result in results if "status" in result)
    by_id = {result["id"]: result for result in results}
    inexact = [json.loads(body) for body in set(heard) - expected]
    different = [r for r in inexact if r != pytest.approx(by_id.get(r["id"]), abs=ROUNDING)]
    for result in different[:10]:
        print(f"heard {result}\nexpected {by_id.get(result['id'])}", file=sys.stderr)
    faulty = {
        "Lost": len(results) - len(by_id.keys() & ids_of(heard)),
        "Different": len(different),
        "Episodes missing from the history, or extra": len(starts.symmetric_difference(stored))
        + len(stored)
        - len(set(stored)),
    }
    quarters = [f"{resident_mb[(len(resident_mb) - 1) * n // 4]:.1f}" for n in range(5)]
    rows = {
        "Diagnoses and episode events": f"{len(expected):,}",
        "Diagnoses with no answer": f"{statuses.total() - statuses['ok']:,}",
        "Episodes": f"{len(starts):,}",
        **faulty,
        "The same, but for a probability's sixth decimal": len(inexact) - len(different),
        "Repeats, with the same `id`": f"{len(heard) - len(set(heard)):,}",
        "Resident MB at each quarter of the calm part": ", ".join(quarters),
    }
    run = f"{sent:,} messages, {kills} kills and {restarts} restarts"
    print(f"| {run}, in {time.monotonic() - began_s:.0f} s | |\n|---|---|")
    for title, figure in rows.items():
        print(f"| {title} | {figure} |")
    return sum(faulty.values())


def ids_of(bodies):
    return {json.loads(body)["id"] for body in bodies}


def wait_for(listener, bodies):
    wanted = ids_of(bodies)
    wait_until(lambda: wanted <= ids_of(m.payload for m in listener.messages[-5000:]), 120)


if __name__ == "__main__":
    sys.exit(bool(main(*map(float, sys.argv[1:]))))
