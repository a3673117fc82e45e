"""What a large ward does to save memory must lose nothing."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.core import T0, Core, frames, noise
from tests.support.models import toy_model
from vitalgate_edge.model.card import Window
from vitalgate_edge.signal.squeezing import (
    squeeze_times,
    squeeze_values,
    unsqueeze,
    unsqueeze_times,
)


@pytest.mark.filterwarnings("error")
@given(st.lists(st.floats(width=32) | st.integers(-(2**17), 2**17), min_size=1), st.integers(0, 4))
def test_every_bit_comes_back(numbers, decimals):
    values = (np.array(numbers, float) / 10**decimals).astype(np.float32).tobytes()
    times_s = (np.array(numbers, float) + T0 * decimals).tobytes()
    assert unsqueeze(squeeze_values(values)) == values
    assert unsqueeze_times(squeeze_times(times_s)) == times_s


def test_a_large_ward_holds_its_samples_in_less_room_and_gives_the_same_answers(monkeypatch):
    def played():
        core = Core(toy_model(window=Window(2000, 500, 100, max_lost=0.25)))
        messages = frames((noise(4000) / 50 + 1).round(3), 50, rate_hz=100)
        del messages[20]
        return core.send_live([*messages[:60], messages[58] | {"other": 1}, *messages[60:]])

    small = played()
    monkeypatch.setattr("vitalgate_edge.core.stream._UNSQUEEZED_SAMPLES", 0)
    large = played()
    assert large.published == small.published and len(small.said()) == 5
    held, whole = (core.gateway.streams["s"].wearers["p1"].size_bytes for core in (large, small))
    assert held < whole / 4


def test_a_large_ward_forgets_old_checksums_but_none_of_the_last_minute(monkeypatch):
    monkeypatch.setattr("vitalgate_edge.core.stream._SHARED_CHECKSUMS", 10)
    messages = frames(noise(200), 1, rate_hz=1)
    core = Core(toy_model()).send_live(messages)
    assert len(core.gateway.streams["s"].wearers["p1"].recent.checksums) < 100
    for message in messages[-60:]:
        core.send(message, dup=True)
    assert core.output.repeats == 60
