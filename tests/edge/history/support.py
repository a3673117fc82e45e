"""The core with a fake clock, and the real history beside it."""

import json
import math
import subprocess
from pathlib import Path

import msgspec
import numpy as np

from tests.support.broker import wait_until
from tests.support.core import T0, Core, frames
from tests.support.daemon import VITALGATE
from tests.support.models import RATE_HZ, WINDOW, toy_model
from vitalgate_edge.addon import STILL_WORKING
from vitalgate_edge.alarm_list import Acknowledgement, AlarmList
from vitalgate_edge.history import queries, report
from vitalgate_edge.history.database import open_to_read, path_of
from vitalgate_edge.history.recorder import Recorder
from vitalgate_edge.problems import Problems
from vitalgate_edge.storage.requests import Request

HISTORY = "[history]\n"
ONE_EPISODE = (60, -2), (20, 2), (60, -2)
WINDOW_MODEL = toy_model(window=WINDOW)


class Ward(Core):
    """It is its history's host."""

    def __init__(self, folder, model=WINDOW_MODEL, stream="", settings="", tables=""):
        super().__init__(model, f'topic = "in/{{device}}"\n{stream}', tables + HISTORY + settings)
        config = self.gateway.config
        gateway = msgspec.structs.replace(config.gateway, state_dir=Path(folder))
        self.config = msgspec.structs.replace(config, gateway=gateway)
        self.path, self.problems, self.reviews = path_of(self.config), Problems(), []
        self.output.with_samples, self._told = True, 0
        self.alarms = AlarmList(Path(folder), self.problems)
        self.history = Recorder(self, config.history)

    @property
    def streams(self):
        return self.gateway.streams

    @property
    def people(self):
        return self.gateway.people

    def publish(self, topic, body):
        self.reviews.append(json.loads(body) | {"topic": topic})

    def receive(self, messages):
        return super().receive(messages).tell()

    def wait(self, *seconds):
        return super().wait(*seconds).tell()

    def discharge(self, name):
        return super().discharge(name).tell()

    def admit(self, *arguments, **fields):
        super().admit(*arguments, **fields).tell().history.on_tick()
        return self

    def acknowledge(self, id, **how):
        self.alarms.acknowledge([Acknowledgement(id, **how)])
        for news in self.alarms.take_news():
            self.history.on_acknowledged(news)
        return self.saved()

    def tell(self):
        self.alarms.take(self.events[self._told :], self.now.wall_s)
        self.history.on_events(self.events[self._told :])
        self._told = len(self.events)
        return self

    def play(self, values, topic="in/p1"):
        """In real time, from now on."""
        return self.send_all(frames(values, RATE_HZ, self.now.wall_s), 1, topic)

    def saved(self):
        """Everything so far is in the database, as after a restart."""
        self.history.close()
        self.history = Recorder(self, self.config.history)
        self.write(lambda _: None)
        return self

    def write(self, job):
        """Run a job on the one connection that may write."""
        return self.history._writer.do(job).result(20)

    def ask(self, action, device, stay=None, id="request-1"):
        """As the daemon serves a command."""
        if stay is None:
            self.discharge(device)
        request = Request(action, device, stay, id)
        return wait_until(
            lambda: (said := self.history.on_request(request)) != STILL_WORKING and [said]
        )[0]

    def read(self, query, *arguments, device="p1", stay=-1):
        with self.history.reading() as db:
            return query(db, queries.stays(db, "s", device)[stay]["id"], *arguments)

    def report(self, **whose):
        return self.read(report.report, T0, T0 + 86_400, [T0, T0 + 86_400], **whose)

    def signals(self, **whose):
        return self.read(queries.signals, -math.inf, math.inf, **whose)


def day(ward, **whose):
    days = ward.report(**whose)["days"]
    return {key: figures[0] for key, figures in days.items() if isinstance(figures, list)}


def signal(*stretches, seed=0):
    """Simulated samples, from pairs of seconds and a level. Above 0 is ill."""
    levels = np.concatenate([np.full(seconds * RATE_HZ, level) for seconds, level in stretches])
    return (levels[:, None] + np.random.default_rng(seed).normal(0, 0.2, (len(levels), 2))).round(3)


def run(*arguments, status=0):
    done = subprocess.run([*VITALGATE, *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done.stdout if status == 0 else done.stderr


def stored_episodes(gateway):
    """As `vitalgate history` reads them, without the cost of a process."""
    with open_to_read(gateway.state / "history" / "history.db") as db:
        return [dict(row) for row in db.execute(f"{queries.EPISODES} ORDER BY episodes.rowid")]
