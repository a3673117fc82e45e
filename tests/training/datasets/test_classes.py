import numpy as np
import pytest

from vitalgate_edge.errors import UserError


def table(labels):
    values = np.random.default_rng(0).normal(size=20 * len(labels)).round(1)
    return "x,label\n" + "".join(f"{x},{y}\n" for x, y in zip(values, labels * 20, strict=True))


@pytest.mark.parametrize("decimals", [0, 1])
def test_a_heart_rate_is_no_class_however_many_windows_there_are(
    decimals, load, write, recording_csv
):
    times_s = np.arange(3000) / 10
    rates = np.linspace(60, 120, 100).round(decimals).repeat(30)
    path = write(recording_csv(times_s, rates))
    with pytest.raises(UserError, match="a quantity and not classes"):
        load(path, window="2s", hop="0.2s")


def test_numbers_that_are_no_codes_are_classes_only_if_the_user_says_so(load, write):
    path = write(table([*range(40, 70)]))
    with pytest.raises(UserError, match="--categorical 'label'"):
        load(path)
    assert len(set(load(path, categorical=["label"]).labels)) == 30


@pytest.mark.parametrize("labels", [[0, 0.5, 1, 2, 3], [*range(1, 11), 14, 15, 16], [*range(52)]])
def test_grades_and_codes_are_classes(labels, load, write):
    assert len(set(load(write(table(labels))).labels)) == len(labels)
