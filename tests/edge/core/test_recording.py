"""A stream with `record` gives every sample once, with or without a model."""

import numpy as np
import pytest

from tests.support.core import T0, Core, frames, noise
from tests.support.models import RATE_HZ, WINDOW, toy_model
from vitalgate_edge.core.events import Recorded

RECORDING = 'topic = "in/{device}"\nrecord = true\n'
CHANNELS = 'channels = { a = "a", b = "b" }\n'


def recorded(core, channel):
    parts = [e for e in core.events if type(e) is Recorded and channel in e.channels]
    times_s = np.concatenate([part.times_s for part in parts])
    values = np.concatenate([part.values[:, part.channels.index(channel)] for part in parts])
    return np.sort(times_s), values[times_s.argsort()]


@pytest.mark.parametrize(
    ("model", "keys", "size"),
    [
        (toy_model(window=WINDOW), "", 4),
        (toy_model(), "", 1),
        (None, f"{CHANNELS}rate_hz = {RATE_HZ}", 4),
        (None, CHANNELS, 1),
    ],
    ids=["windows", "records", "signal alone", "values alone"],
)
def test_every_sample_is_given_once_and_late_ones_too(model, keys, size):
    values = noise(404)
    messages = frames(values, size)
    live, late = (
        messages[: 100 // size] + messages[200 // size :],
        messages[100 // size : 200 // size],
    )
    core = Core(model, RECORDING + keys).send_live(live).send_all(late + live[-3:]).wait(1)
    assert core.gateway.streams["s"].wearers["p1"].latest.status == ("ok" if model else "recording")
    assert bool(core.said()) == bool(model)
    times_s, heard = recorded(core, "b")
    assert times_s == pytest.approx(T0 + np.arange(404) / RATE_HZ, abs=1e-4, rel=0)
    assert heard == pytest.approx(values[:, 1])


def test_a_model_can_join_a_stream_that_only_recorded():
    core = Core(None, RECORDING + CHANNELS).swap(toy_model(), RECORDING)
    assert core.send({"a": 1, "b": 1}).statuses == ["ok"]
