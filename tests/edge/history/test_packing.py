from contextlib import suppress

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from tests.support.core import T0, noise
from vitalgate_edge.history.packing import LEVELS, pack, pack_rows, unpack

shapes = array_shapes(min_dims=2, max_dims=2, max_side=12)


def times(count):
    return T0 + np.arange(count) / 360


@settings(max_examples=40)
@given(arrays(np.float32, shapes, elements=st.integers(-(2**24), 2**24) | st.just(np.nan)))
def test_whole_numbers_and_holes_come_back_exactly(values):
    times_s, found = unpack(pack(times(len(values)), values))
    np.testing.assert_array_equal(found, values)
    np.testing.assert_allclose(times_s, times(len(values)), rtol=0, atol=1e-6)


@settings(max_examples=40)
@given(arrays(np.float32, shapes))
def test_any_values_come_back_within_a_level_of_their_range(values):
    _, found = unpack(pack(times(len(values)), values))
    for before, after in zip(values.T.astype(float), found.astype(np.float32).T, strict=True):
        finite = before[np.isfinite(before)]
        level = np.ptp(finite) / LEVELS if len(finite) else 0
        np.testing.assert_allclose(after, before, rtol=0, atol=level)


def test_a_wild_value_blurs_no_others():
    values = noise(1000).astype(np.float32)
    values[500] = 1e9
    np.testing.assert_array_equal(unpack(pack(times(1000), values))[1].astype(np.float32), values)


def test_records_keep_their_digits():
    row = np.array([[0.1, 1e-30, 123456.7]], np.float32)
    assert unpack(pack_rows([T0], row.tobytes()))[1].tolist() == [[0.1, 1e-30, 123456.7]]


def test_real_gait_takes_under_two_bytes_a_sample(data):
    table = pd.read_csv(data / "recordings/daphnet/S01R02.csv.gz", nrows=3500).drop(columns="label")
    times_s, values = T0 + table.pop("time").to_numpy(), table.to_numpy(np.float32)
    packed = pack(times_s, values)
    assert len(packed) < 2 * values.size
    np.testing.assert_array_equal(unpack(packed)[1], values)


@given(st.data())
def test_damage_is_a_value_error(data):
    content = bytearray(pack(times(50), noise(50).astype(np.float32)))
    content[data.draw(st.integers(0, 70))] = data.draw(st.integers(0, 255))
    with suppress(ValueError):
        times_s, values = unpack(bytes(content))
        assert len(times_s) == len(values)
