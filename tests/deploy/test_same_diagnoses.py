"""The aarch64 check is run by hand, so what it lets pass is tested here."""

import numpy as np
import pytest

from tests.deploy.same_diagnoses import is_close


@pytest.mark.parametrize(
    ("moves", "finds_beats", "passes"),
    [
        ([1e-5] * 9, False, True),
        ([3e-4], False, False),
        ([3e-4], True, True),
        ([3e-4] * 3, True, False),
        ([0.01], True, False),
        ([np.nan], True, False),
    ],
)
def test_few_rows_may_move_and_none_far(moves, finds_beats, passes):
    assert is_close(np.pad(moves, (0, 1000 - len(moves))), finds_beats) == passes
