"""Seeded fuzzing of the timeline: whatever the stamps, it neither fails nor forgets in a crash."""

import random
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st

from tests.support.core import T0, Core, frames, loaded, noise
from tests.support.models import remembering_model, toy_model
from vitalgate_edge.model.card import Input, Memory, Window
from vitalgate_edge.model.rules import AlarmRule

BEATS = [Input("a", rate_hz=2, interval_s=0.5), "b"]
MODELS = [
    toy_model(window=Window(32, 8, 16)),
    toy_model(window=Window(32, 8, 16, max_lost=0.25)),
    toy_model(window=Window(8, 4, 2, events=True)),
    toy_model(BEATS, Window(8, 4, 2, events=True, max_lost=0.25)),
    toy_model(BEATS, Window(24, 12, 6, events=True, max_lost=0.25, shortest=2, timed=True)),
    toy_model(),
    toy_model([Input("a"), Input("b")], alarms={"high": AlarmRule("a", above=1, for_s=3)}),
    toy_model(window=Window(32, 8, 16), alarms={"high": AlarmRule("a", above=1, for_s=3)}),
]
STREAMS = ["", "optional = true", 'time = { path = "time", epoch = "boot" }', "record = true"]


def erratic(chance, period_s, is_boot):
    """Waits and messages from a device whose habits keep changing."""
    time_s = T0
    for _ in range(6):
        size, form = chance.choice([1, 1, 2, 7, 40]), chance.choice(["one", "one", "each", "none"])
        step_s = period_s * chance.choice([1, 1, 1, 1, 0, 1e-5, 0.25, 0.9, 2, 30])
        jitter_s, pace = chance.choice([0, 0, 0.01, 0.3, 3]), chance.choice([0, 1, 1])
        time_s += chance.choice([0, 0, 0.3, -0.3, 5, -5, -600, 1e5])
        for _ in range(chance.randrange(1, 30)):
            stamps_s = [time_s + i * step_s + chance.random() * jitter_s for i in range(size)]
            time_s += size * step_s * chance.choice([1] * 9 + [2])
            values = [chance.choice([1, 1, 1.2, 0.8] * 9 + [0, -1, None, 1e30]) for _ in stamps_s]
            body = {"a": values, "b": [chance.random() for _ in values]}
            if form != "none" or is_boot:
                body["time"] = stamps_s if form == "each" else stamps_s[0]
            yield size * step_s * pace, body


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("model", MODELS, ids=range(len(MODELS)))
@settings(max_examples=10, phases=[Phase.explicit, Phase.generate])
@example(keys=STREAMS[2], seed=277)  # a restart changed the id of a `no_signal` event
@example(keys=STREAMS[0], seed=672)  # a window of crowded events ends before it starts
@example(keys=STREAMS[3], seed=28657)  # a backfill also brings a channel that had no gap
@example(keys=STREAMS[1], seed=2002718)  # a restart made it look for silence sooner
@given(keys=st.sampled_from(STREAMS), seed=st.integers(0, 2**32))
def test_no_stamps_break_it_and_a_checkpoint_holds_all_that_matters(model, keys, seed):
    """The gateway that crashes also puts samples aside, as in a large ward."""
    chance = random.Random(seed)
    window = loaded(model).card.window
    calm, crashing = (Core(model, f'topic = "in/{{device}}"\n{keys}') for _ in range(2))
    for wait_s, body in erratic(
        chance, 1 / 16 if window and not window.events else 0.5, "boot" in keys
    ):
        calm.wait(wait_s).send(body)
        crashing.gateway.streams["s"].intake.saves_room = "record" not in keys
        with patch("vitalgate_edge.signal.windows._LEAST_PUT_ASIDE", 10):
            crashing.wait(wait_s).send(body)
        if chance.random() < 0.2:
            crashing.restart()
    assert [reason for reason in calm.wait(1000).reasons if "internal" in reason] == []
    assert crashing.wait(1000).published == calm.published
    assert all(bool(d["reason"]) == (d["label_index"] < 0) for d in calm.said())
    assert all(0 <= e["no_data_s"] <= e["duration_s"] for e in calm.said("episode"))


def test_a_release_whose_live_types_differ_keeps_samples_memory_and_episodes():
    model = remembering_model(Memory(4, 1, 60))
    sent = frames(noise(200, channels=1) + np.repeat([2, -2], 100)[:, None], 4, names="a")
    calm, upgraded = Core(model).send_live(sent), Core(model).send_live(sent[:21])
    upgraded.restart(lambda stored: stored.replace(b"shared_until_s", b"shared_until_x"))
    assert (upgraded.state["status"], upgraded.state["alarms"]) == ("no_data", "ill")
    assert upgraded.send_live(sent[21:]).published == calm.published
    assert calm.episodes() == [("start", "ill"), ("end", "ill")]
