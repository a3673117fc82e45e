"""An answer may use a wearer's earlier windows, and never a later one or another wearer's."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import logit

from tests.support.core import T0, Core, frames, loaded, noise
from tests.support.models import remembering_model
from vitalgate_edge.model.card import Memory, Window
from vitalgate_edge.model.memory import Recall, earlier_rows

MEMORY = Memory(windows=3, size=1, within_s=60)
MODEL = remembering_model(MEMORY, Window(16, 16, 16))


def seconds(start_s, *levels):
    """A window for each level, whose mean it is."""
    values = np.repeat(levels, 16) + np.tile([-0.5, 0.5], 8 * len(levels))
    return frames(values[:, None], 4, T0 + start_s, names="a")


def sums(core, device="p1"):
    said = (d for d in core.said() if d["device"] == device and d["probability"])
    return [round(logit(diagnosis["p_ill"]), 2) for diagnosis in said]


def test_memory_is_bounded_and_each_wearers_own():
    core = Core(MODEL)
    for one, two in zip(seconds(0, *[1] * 6), seconds(0, *[-0.5] * 6), strict=True):
        core.send(one).send(two, "in/p2")
    assert (sums(core), sums(core, "p2")) == ([1, 2, 3, 4, 4, 4], [-0.5, -1, -1.5, -2, -2, -2])


def test_a_long_gap_or_a_discharge_empties_it_and_a_short_gap_does_not():
    core = Core(MODEL).send_live(seconds(0, 1, 1) + seconds(30, 1) + seconds(100, 1, 1)).wait(3)
    core.gateway.discharge("p1", core.now)
    assert sums(core.send_live(seconds(105, 1, 1))) == [1, 2, 3, 1, 2, 1, 2]


def test_late_data_has_a_memory_of_its_own():
    core = Core(MODEL).send_all(seconds(30, 1, 1) + seconds(0, -1, -1) + seconds(32, 1))
    assert sums(core) == [1, 2, -1, -2, 3]


def test_a_checkpoint_keeps_it_and_another_model_does_not_read_it():
    core = Core(MODEL).send_all(seconds(0, 1, 1))
    core.restart()
    core.send_all(seconds(2, 1)).swap(remembering_model(Memory(2, 1, 60), Window(16, 16, 16)))
    assert sums(core.send_all(seconds(3, 1))) == [1, 2, 3, 1]


@settings(max_examples=25)
@given(
    st.lists(st.tuples(st.sampled_from("ab"), st.sampled_from([1, 1, 100])), min_size=1), st.data()
)
def test_batches_change_nothing_and_training_sees_the_same_windows(steps, data):
    recordings, times_s = np.array([s[0] for s in steps]), np.cumsum([s[1] for s in steps])
    x, known = noise(len(steps), channels=16)[:, None], {}
    split = data.draw(st.integers(1, len(x)))
    found = [
        loaded(MODEL).diagnose(
            x[rows], Recall.of_recordings(recordings[rows], times_s[rows], known)
        )
        for rows in (slice(split), slice(split, None))
        if len(x[rows])
    ]
    means = np.append(x.mean((1, 2)), 0)
    expected = means[:-1] + means[earlier_rows(MEMORY, recordings, times_s)].sum(1)
    assert logit(np.concatenate([f.probabilities[:, 0] for f in found])) == pytest.approx(
        expected, abs=1e-4
    )
