import numpy as np
import pytest

from vitalgate_training.datasets.fingerprint import fingerprint, was_trained_on


@pytest.mark.parametrize("n_rows", [20, 300, 20_000])
def test_training_rows_are_known_again_and_strangers_are_not(n_rows):
    own, *others = np.random.default_rng(0).normal(size=(20, n_rows, 3)).round(2)
    digest = fingerprint(own)
    assert was_trained_on(digest, own[::-1])
    assert not any(was_trained_on(digest, rows) for rows in others)
    assert n_rows < 300 or was_trained_on(digest, own[:200])
    assert not any(was_trained_on(digest, own[row : row + 1]) for row in range(20))
    assert was_trained_on(None, own) is None
