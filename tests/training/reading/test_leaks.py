"""Training stops at an id or a copy of the label, and at nothing else."""

import numpy as np
import pandas as pd
import pytest

from vitalgate_edge.errors import UserError

RANDOM = np.random.default_rng(0)
ROW = np.arange(120)
ILL = ROW >= 60


@pytest.fixture
def table(write):
    def table(name, values):
        frame = pd.DataFrame(
            {"x": np.sin(ROW), name: values, "label": np.where(ILL, "ill", "well")}
        )
        return write(frame.to_csv(index=False))

    return table


@pytest.mark.parametrize(
    ("name", "values", "fix"),
    [
        ("n", ROW + 1, "--ignore"),
        ("n", RANDOM.permutation(ROW), "--ignore"),
        ("n", np.sort(RANDOM.choice(200, 120, replace=False)), "--ignore"),
        ("id", RANDOM.integers(10**8, size=120), "--ignore"),
        ("file", [f"scan{row}.png" for row in ROW], "--ignore"),
        ("outcome", ILL * 2 + 2, "--ignore"),
        ("outcome", np.where(ROW % 9, np.where(ILL, "yes", "no"), ""), "--ignore"),
        ("PatientID", ROW // 6 * 37, "--subject"),
        ("who", [f"S{row // 6:02}" for row in ROW], "--subject"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_stops(table, load, name, values, fix):
    path = table(name, values)
    with pytest.raises(UserError, match=f"{fix} '{name}'"):
        load(path)
    assert len(load(path, ignore=name).inputs) == 1
    assert len(load(path, keep=name).inputs) == 2


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("separating", ILL * 10 + RANDOM.normal(size=120)),
        ("sorted", np.linspace(3.5, 9.1, 120)),
        ("sorted_counts", np.sort(RANDOM.choice(400_000, 120, replace=False))),
        ("score", ROW // 12),
        ("strong_test", ILL ^ (ROW % 50 == 0)),
        ("body_mass_index", RANDOM.integers(16, 45, 120)),
        ("site_id", ROW % 4),
        ("age_band", [f"{row % 12 * 5}-{row % 12 * 5 + 4}" for row in ROW]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_lets_be(table, load, name, values):
    assert load(table(name, values)).inputs[1].name == name


@pytest.mark.parametrize(
    ("name", "values"), [("n", np.arange(2000)), ("code", np.arange(2000) // 1000)]
)
def test_stops_in_a_recording(write, load, name, values):
    frame = pd.DataFrame({"a": RANDOM.normal(size=2000), name: values})
    path = write(frame.assign(label=np.arange(2000) // 1000).to_csv(index=False))
    with pytest.raises(UserError, match=f"--ignore '{name}'"):
        load(path, window="1s", rate=50)


def test_stops_beside_the_samples_of_a_row(write, load):
    frame = pd.DataFrame(RANDOM.normal(size=(120, 16))).assign(label=ILL)
    with pytest.raises(UserError, match="--ignore 'column_1'"):
        load(write(frame.to_csv()), window="row", rate=50)
