"""Kill the daemon and restart the broker under load, and compare with an uninterrupted run.

Usage: python -m tests.benchmarks.soak [SIZE]

Size 1 is 200 kills and 50 restarts among two million messages. Then half as many messages again go
to one process that is left alone, whose memory is watched. `[history]`, `[web]` and `[[notify]]`
are on, and nobody acknowledges.

The data is simulated. Over a radio link with loss and dropouts, 30 wearers send single samples,
and 10 send frames to a model with memory. Another 10 send records, and 10 send vital signs that
cross the default limits. Half are admitted, with limits of their own. With each fault, a guest is
admitted or discharged.
"""

import heapq
import json
import math
import random
import re
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from itertools import count, islice

import pytest

from tests.benchmarks.load import memory_mb, send
from tests.support.broker import Mosquitto, wait_until
from tests.support.core import RECENT, published
from tests.support.daemon import GatewayProcess
from tests.support.models import remembering_model, toy_model
from tests.support.radio import Link
from tests.support.webhook import serving_webhook
from vitalgate_edge.alarm_list import stored_alarms
from vitalgate_edge.config import load_config
from vitalgate_edge.core.events import Now
from vitalgate_edge.core.gateway import Gateway
from vitalgate_edge.core.people import Person
from vitalgate_edge.daemon.model_files import load_models
from vitalgate_edge.history import database, queries
from vitalgate_edge.messages import Incoming
from vitalgate_edge.model.card import Memory, Window
from vitalgate_edge.problems import Problems
from vitalgate_edge.storage import requests
from vitalgate_edge.storage.roster import Roster

KILLS, RESTARTS, MESSAGES = 200, 50, 2_000_000
RATE_HZ, FRAME = 64, 8
MODELS = {
    "signal": toy_model(window=Window(256, 64, RATE_HZ, max_lost=0.25), gain=20),
    "memory": remembering_model(Memory(8, 1, 60), Window(64, 32, RATE_HZ)),
    "records": toy_model(),
}
TABLES = """
[streams.vitals]
topic = "in/vitals/{device}"
channels = { heart_rate_bpm = "pulse", spo2_percent = "spo2", battery_percent = "battery" }
silence_s = 600
[history]
[web]
port = 0
"""
PEOPLE = [
    Person(f"bed-{n}", 0, f"Simulated {n}", [f"p{n}"], {"low_oxygen": {"below": 84 + n / 5}})
    for n in range(0, 30, 2)
]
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


def oximeter(wearer):
    """It starts well, and then swings past each limit and back."""
    for second in count():
        swing = math.sin(second / (10 + wearer))
        values = {"pulse": 90 + 70 * swing, "spo2": 98 - 25 * swing**2, "battery": 50 + 49 * swing}
        body = {"time": RECENT + second} | {name: round(v) for name, v in values.items()}
        yield body["time"], f"in/vitals/p{wearer}", json.dumps(body).encode()


def traffic():
    senders = [
        *(sender("signal", n, 1 / RATE_HZ, 1, RADIO) for n in range(30)),
        *(sender("memory", n, FRAME / RATE_HZ, FRAME, RADIO) for n in range(10)),
        *(sender("records", n, 1 / 8, 1, Link()) for n in range(10)),
        *map(oximeter, range(10)),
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
        serving_webhook() as webhook,
        # The pauses between steps are no silence of a wearer.
        GatewayProcess(
            folder,
            broker.url,
            MODELS,
            stream="silence_s = 600",
            tables=TABLES + webhook.table("nurse", 'priority = "low"'),
        ).start() as gateway,
    ):
        config = load_config(gateway.config)
        reference = Gateway(config, load_models(config))
        for person in PEOPLE:
            reference.admit(person, Now(0, RECENT))
            assert requests.ask(
                gateway.state, requests.Request("admit", person.id, person=person)
            ).known
        guests = set()
        listener = broker.client("vitalgate/g/diagnosis/#", "vitalgate/g/episode/#")
        for step, fault in enumerate(steps):
            batch = list(islice(source, -(-messages // len(faults))))
            incoming = [Incoming(topic.encode(), body) for topic, body in batch]
            results = published(reference.receive(incoming, Now(0, RECENT)))
            # The fault comes while the gateway is in the midst of this batch.
            send(broker.port, batch[: (split := chance.randrange(1, len(batch)))])
            if fault != "calm":
                guests ^= {guest := f"guest-{step % 7}"}
                admit_or_discharge(gateway, guest, guest in guests)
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
        with suppress(AssertionError):  # it is counted below
            wait_until(lambda: not untold(stored_alarms(gateway.state)), 120)
        gateway.stop()
        alarms, people = stored_alarms(gateway.state), Roster(gateway.state, Problems()).people
        notices = [notice["message"] for notice in webhook.told("nurse")]
        heard = [message.payload for message in listener.messages]
        with database.open_to_read(database.path_of(config)) as db:
            stored = [row["id"] for row in db.execute(queries.EPISODES)]
    results = [json.loads(body) for body in expected]
    starts = {result["id"]: result for result in results if result.get("event") == "start"}
    raised = Counter(
        (e["stream"], e["device"], e["name"]) for e in starts.values() if not e["late"]
    )
    waiting = Counter(alarm.key for alarm in alarms for _ in range(alarm.count))
    statuses = Counter(result["status"] for result in results if "status" in result)
    by_id = {result["id"]: result for result in results}
    inexact = [json.loads(body) for body in set(heard) - expected]
    different = [r for r in inexact if r != pytest.approx(by_id.get(r["id"]), abs=ROUNDING)]
    for result in different[:10]:
        print(f"heard {result}\nexpected {by_id.get(result['id'])}", file=sys.stderr)
    faulty = {
        "Lost": len(results) - len(by_id.keys() & ids_of(heard)),
        "Different": len(different),
        "Episodes missing from the history, or extra": len(starts.keys() ^ set(stored))
        + len(stored)
        - len(set(stored)),
        "Alarms missing from those that wait, or extra": (raised - waiting).total()
        + (waiting - raised).total(),
        "Wearers' rules that no notice told of": max(
            len(untold(alarms)), len(raised) - sum(map(count_told, notices))
        ),
        "Notices with a name": sum("Simulated" in notice for notice in notices),
        "People missing, or extra": len(people.admitted.keys() ^ guests ^ {p.id for p in PEOPLE}),
    }
    quarters = [f"{resident_mb[(len(resident_mb) - 1) * n // 4]:.1f}" for n in range(5)]
    rows = {
        "Diagnoses and episode events": f"{len(expected):,}",
        "Diagnoses with no answer": f"{statuses.total() - statuses['ok']:,}",
        "Episodes": ", ".join(
            f"{n:,} {name}" for name, n in Counter(e["name"] for e in starts.values()).items()
        ),
        "Notices": f"{len(notices):,}",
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


def admit_or_discharge(gateway, id, is_coming):
    """It waits for no answer, so that the fault may meet the request."""
    person = Person(id, 0, devices=[f"{id}-strap"]) if is_coming else None
    request = requests.Request("admit" if is_coming else "discharge", id, person=person)
    requests.leave(gateway.state, request).close()


def untold(alarms):
    return {alarm.key for alarm in alarms} - {alarm.key for alarm in alarms if alarm.told}


def count_told(notice):
    """It has a line for each wearer's rule, and only counts those that do not fit."""
    return notice.count(" priority") + sum(map(int, re.findall(r"And (\d+) more", notice)))


def ids_of(bodies):
    return {json.loads(body)["id"] for body in bodies}


def wait_for(listener, bodies):
    wanted = ids_of(bodies)
    wait_until(lambda: wanted <= ids_of(m.payload for m in listener.messages[-5000:]), 120)


if __name__ == "__main__":
    sys.exit(bool(main(*map(float, sys.argv[1:]))))
