import numpy as np
import pandas as pd
import pytest

from vitalgate_edge.cli.main import main
from vitalgate_edge.model.card import Input, Window
from vitalgate_training.datasets.dataset import Dataset


@pytest.fixture(scope="session")
def clinic():
    """Makes a simulated table with text categories, gaps and a constant column."""

    def make(sizes=(60, 40), seed=0, visits=1):
        random = np.random.default_rng(seed)
        y = np.repeat(np.arange(len(sizes)), sizes)
        frame = pd.DataFrame(
            {
                "pulse": (70 + 14 * y + random.normal(0, 8, len(y))).round(1),
                "ward": np.array(["east", "north", "west"])[random.integers(3, size=len(y))],
                "sugar": (5 + y % 2 + random.normal(0, 1, len(y))).round(1),
                "site": 1,
                "smoker": np.where(random.random(len(y)) < 0.3 + 0.3 * (y > 0), "yes", "no"),
                "noise": random.normal(size=len(y)).round(1),
                "label": np.array(["healthy", "flu", "cold", "allergy"])[y],
            }
        )
        for column in ("sugar", "smoker"):
            frame.loc[random.random(len(y)) < 0.1, column] = np.nan
        if visits > 1:
            frame["subject"] = [f"patient-{row // visits}" for row in range(len(y))]
        return frame.sample(frac=1, random_state=seed).reset_index(drop=True)

    return make


@pytest.fixture(scope="session")
def tremors():
    """Simulated windows of six subjects, who each shake at 6 Hz for a while."""
    random, n = np.random.default_rng(0), 120
    subjects, start_s = np.arange(n) // 20, 2.0 * (np.arange(n) % 20)
    shaking = (start_s >= 16) & (start_s < 30)
    phase = 2 * np.pi * (6 * np.arange(64) / 32 + random.random((n, 2, 1)))
    x = random.normal(size=(n, 2, 64)) + 3 * shaking[:, None, None] * np.sin(phase)
    names = np.array([f"patient-{subject}" for subject in subjects])
    return Dataset(
        x.astype(np.float32),
        (Input("wrist"), Input("ankle")),
        Window(64, 64, 32.0),
        np.where(shaking, "tremor", "normal"),
        subjects,
        "subject",
        names,
        names,
        start_s,
        start_s + 63 / 32,
    )


@pytest.fixture
def vitalgate(capsys):
    """Runs the command, and gives its exit status, stdout and stderr."""

    def run(*arguments):
        return main([str(argument) for argument in arguments]), *capsys.readouterr()

    return run
