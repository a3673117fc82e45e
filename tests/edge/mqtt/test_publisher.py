"""Whatever a broker refuses, and however, the rest arrives and each topic keeps its order."""

import random
from collections import deque

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from vitalgate_edge.config import Limits
from vitalgate_edge.mqtt.publisher import Publisher
from vitalgate_edge.problems import Problems

TOPICS = [b"vitalgate/g/episode/s/p%d" % number for number in range(4)]


class SimulatedLink:
    subscribing = ()

    def __init__(self):
        self.sent, self.outcomes = deque(), []

    room = property(lambda self: 5 - len(self.sent))
    is_idle = property(lambda self: not self.sent)
    unanswered = property(lambda self: [ticket for *_, ticket in self.sent])

    def publish(self, topic, body, retain, ticket, expiry_s=0):
        self.sent.append((topic, body, ticket))


class Site:
    def __init__(self, folder, hangs_up):
        self.folder, self.hangs_up = folder, hangs_up
        self.forbidden, self.steady_s = set(TOPICS[:3]), 0
        self.made, self.arrived = dict.fromkeys(TOPICS, 0), {topic: [] for topic in TOPICS}
        self.start()

    def start(self, *journal):
        self.publisher, self.link = Publisher(self.folder, Limits(), Problems()), SimulatedLink()
        self.publisher.resume(journal)

    def post(self, topic):
        self.made[topic] += 1
        self.publisher.post([(topic, b"%03d" % self.made[topic])])

    def send(self, _=None):
        self.publisher.send(self.link, self.steady_s)

    def answer(self, _=None):
        if self.link.sent and self.hangs_up and self.link.sent[0][0] in self.forbidden:
            self.drop()
        elif self.link.sent:
            topic, body, ticket = self.link.sent.popleft()
            self.link.outcomes.append((ticket, "Not authorized" * (topic in self.forbidden)))
            self.arrived[topic] += [int(body)] * (topic not in self.forbidden)
        self.publisher.hear(self.link)

    def drop(self, _=None):
        self.publisher.disconnected(self.link, may_be_to_blame=True)
        self.link = SimulatedLink()

    def toggle(self, topic):
        self.forbidden ^= {topic}

    def wait(self, _=None):
        self.steady_s += 5
        self.publisher.tend()
        self.publisher.fatal.try_again()

    def restart(self, _):
        self.drop()
        self.publisher.store()
        self.start(self.publisher.snapshot())

    def settle(self):
        for turn in range(400):
            self.send()
            self.answer()
            if turn % 20 == 0:
                self.wait()

    def assert_complete(self, topic):
        """Repeats may come, but the last word on each result is in its place."""
        newest_first = dict.fromkeys(reversed(self.arrived[topic]))
        assert list(newest_first) == list(range(self.made[topic], 0, -1)), self.folder


ACTIONS = ["post"] * 3 + ["send", "answer"] * 3 + ["drop", "toggle", "wait", "restart"]


@pytest.mark.parametrize("hangs_up", [False, True])
@settings(phases=[Phase.generate])
@given(seed=st.integers(0, 2**32))
def test_each_allowed_topic_is_delivered_whole_and_in_order(tmp_path_factory, hangs_up, seed):
    site, chance = Site(tmp_path_factory.mktemp("site"), hangs_up), random.Random(seed)
    for action in chance.choices(ACTIONS, k=80):
        getattr(site, action)(chance.choice(TOPICS))
    for site.forbidden in ({TOPICS[0]}, set()):
        site.settle()
        for topic in set(TOPICS) - site.forbidden:
            site.assert_complete(topic)
    assert site.publisher.waiting == 0
    assert not list(site.folder.glob("*/*.log"))
