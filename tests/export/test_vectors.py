import itertools

import numpy as np

from vitalgate_edge.model.card import Input
from vitalgate_export.vectors import make_test_vectors


def pair(p):
    return np.column_stack([p, 1 - p])


def inputs_of(vectors):
    return np.array([vector.x for vector in vectors], float)


def test_no_vector_is_a_training_row_though_every_combination_is_one():
    x = np.array(list(itertools.product([0, 1], repeat=3)), np.float32)
    inputs = [Input(name, categories=("no", "yes")) for name in "abc"]
    vectors = inputs_of(make_test_vectors(lambda x: pair(np.nan_to_num(x).mean(1)), x, inputs))
    assert len(vectors) == 4 and not (vectors[:, None] == x).all(2).any()
    assert set(vectors[~np.isnan(vectors)]) <= {0, 1}


def test_vectors_keep_clear_of_the_rows_and_of_jumps_in_the_answer():
    x = np.random.default_rng(0).uniform(0, 200, (60, 2)).astype(np.float32)

    def stepped(rows):
        """Jumps at each even number, on which half of the rounded values fall."""
        return pair(np.nan_to_num(np.floor(rows / 2)).sum(1) / 400)

    vectors = inputs_of(make_test_vectors(stepped, x, [Input("a"), Input("b")]))
    np.testing.assert_array_equal(stepped(vectors - 1e-4), stepped(vectors + 1e-4))
    assert not (np.abs(vectors[:, None] - x) < 5).all(2).any()
