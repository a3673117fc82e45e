"""The gateway's core with a fake clock and no broker."""

import json
import time
import tomllib
from functools import cache
from pathlib import Path

import msgspec
import numpy as np

from tests.support.models import RATE_HZ
from tests.support.schemas import checked
from vitalgate_edge.config import Config
from vitalgate_edge.core.events import Now, Rejection
from vitalgate_edge.core.gateway import Gateway
from vitalgate_edge.core.people import Person
from vitalgate_edge.messages import Incoming, Result, addressed, encode_state
from vitalgate_edge.model import Model
from vitalgate_edge.storage.checkpoint import StoredWearers, restore_wearers, stored_wearers

T0 = 1_767_225_600
# For a real daemon, to which `T0` is long ago
RECENT = int(time.time())

loaded = cache(Model)


def config_of(stream='topic = "in/{device}"', tables=""):
    text = (
        f'[gateway]\nname = "g"\n[broker]\nurl = "mqtt://127.0.0.1"\n{tables}\n'
        f'[streams.s]\nmodel = "s.onnx"\n{stream}'
    )
    return msgspec.convert(tomllib.loads(text), Config, dec_hook=lambda _, path: Path(path))


def published(events):
    """The topic and body of each result."""
    return [addressed(event) for event in events if isinstance(event, Result)]


class Core:
    def __init__(self, model, stream='topic = "in/{device}"', tables="", start_s=T0):
        config = config_of(stream, tables)
        self.gateway = Gateway(config, {"s": model and loaded(model)})
        self.output = self.gateway.output
        self.now = Now(1000.0, start_s)
        self.events = []
        self._mid = 0

    def send(self, body, topic="in/p1", **flags):
        payload = body if isinstance(body, bytes) else json.dumps(body).encode()
        self._mid += 1
        message = Incoming(topic.encode(), payload, **{"mid": self._mid, **flags})
        return self.receive([message])

    def receive(self, messages):
        self.events += self.gateway.receive(messages, self.now)
        return self

    def send_all(self, bodies, every_s=0, topic="in/p1"):
        for body in bodies:
            self.wait(every_s).send(body, topic)
        return self

    def send_live(self, bodies, topic="in/p1", after_s=0):
        """Each comes `after_s` after its own time, or at once if that has passed."""
        for body in bodies:
            self.wait(max(0, body["time"] + after_s - self.now.wall_s)).send(body, topic)
        return self

    def wait(self, seconds, wall_jump_s=0):
        self.now = Now(self.now.steady_s + seconds, self.now.wall_s + seconds + wall_jump_s)
        self.events += self.gateway.tick(self.now)
        return self

    def discharge(self, name="p1"):
        self.events += self.gateway.discharge(name, self.now)
        return self

    def admit(self, person, *devices, **fields):
        self.events += self.gateway.admit(Person(person, 0, devices=[*devices], **fields), self.now)
        return self

    @property
    def state(self):
        wearer = self.gateway.streams["s"].wearers["p1"]
        return json.loads(encode_state(wearer.latest, wearer.episode_since_s))

    def episodes(self, *keys, equipment=0):
        """Those keys of each event, of the rules about the patient or of the others."""
        events = (e for e in self.said("episode") if e["equipment"] == equipment)
        return [tuple(event[key] for key in keys or ("event", "name")) for event in events]

    def swap(self, model, stream='topic = "in/{device}"', forced=False):
        models = {"s": loaded(model)}
        self.gateway = self.gateway.succeeded_by(config_of(stream), models, self.now, forced)
        return self

    def restart(self, spoil=lambda stored: stored):
        """Go on from a checkpoint's bytes, as after a kill."""
        stored = spoil(msgspec.msgpack.encode(list(stored_wearers(old := self.gateway))))
        self.gateway = Gateway(old.config, {"s": old.streams["s"].model}, self.output)
        self.gateway.listened_s = old.listened_s
        for some in msgspec.msgpack.decode(stored, type=list[StoredWearers]):
            restore_wearers(self.gateway, some)
        return self

    @property
    def published(self):
        return published(self.events)

    @property
    def rejections(self):
        return [event for event in self.events if type(event) is Rejection]

    def said(self, kind="diagnosis"):
        marker = f"vitalgate/g/{kind}/".encode()
        return [checked(t.decode(), body) for t, body in self.published if t.startswith(marker)]

    @property
    def statuses(self):
        return [diagnosis["status"] for diagnosis in self.said()]

    @property
    def reasons(self):
        return [rejection.reason for rejection in self.rejections]


def noise(samples, seed=0, channels=2):
    return np.random.default_rng(seed).normal(size=(samples, channels)).round(3)


def frames(values, size, start_s=T0, rate_hz=RATE_HZ, names="ab"):
    """Native messages of `size` samples, stamped at the first unless `start_s` is None."""
    return [
        ({} if start_s is None else {"time": start_s + first / rate_hz})
        | dict(zip(names, values[first : first + size].T.tolist(), strict=True))
        for first in range(0, len(values), size)
    ]
