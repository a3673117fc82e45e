"""Write the simulated inputs of the benchmark `commands`.

Usage: python -m tests.benchmarks.simulated FOLDER SCALE      (or `large` for the largest tables)
"""

import pickle
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification, make_friedman1
from sklearn.ensemble import RandomForestClassifier

from tests.support.hearts import beat_times, waveform

WEARERS = 6
SPELL_S = 120


def write_tables(folder, rows):
    x, y = make_classification(rows, 30, n_informative=8, flip_y=0.05, random_state=0)
    table = pd.DataFrame(x.round(3)).add_prefix("f")
    table.assign(label=y).to_csv(folder / "classes.csv", index=False)
    forest = RandomForestClassifier(max_depth=8, random_state=0).fit(table, y)
    (folder / "forest.pkl").write_bytes(pickle.dumps(forest))
    x, y = make_friedman1(rows, 30, noise=1, random_state=0)
    table = pd.DataFrame(x).add_prefix("f").assign(label=y)
    table.round(3).to_csv(folder / "numbers.csv", index=False)


def large_table(rows, seed=0):
    """13 columns that act in pairs and in steps; and each row's class, number and subject."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(10, rows))
    ward, sex, drug = (random.integers(count, size=rows) for count in (6, 2, 12))
    risk = x[0] * x[1] + np.sin(2 * x[2]) + (x[3] > 0.5) * x[4] + np.abs(x[5]) - 1
    risk += x[6] * (sex - 0.5) + 0.6 * (ward % 3 - 1) + np.cos(drug) * (x[7] > 0) + 0.3 * x[8]
    x[4, random.random(rows) < 0.03] = np.nan
    letters = np.array(list("abcdefghijkl"))
    table = pd.DataFrame((100 + 10 * x.T).round(2)).add_prefix("f")
    table = table.assign(ward=letters[ward], sex=np.where(sex, "f", "m"), drug=letters[drug])
    labels = np.where(2 * risk + random.logistic(size=rows) > 0, "ill", "well")
    values = (50 + 10 * risk + random.normal(0, 5, rows)).round(2)
    return table, labels, values, np.arange(rows) // 20


def write_large_tables(folder):
    table, labels, values, subjects = large_table(1_000_000)
    table.assign(label=labels).to_csv(folder / "large.csv", index=False)
    table.assign(label=values, subject=subjects).to_csv(folder / "large_numbers.csv", index=False)


def write_movement(folder, seconds, rate_hz=25):
    """Spells of a tremor too faint for one window to show surely, so that memory gets a vote.

    `movement` has the labels in its files, and `unlabelled` has them apart, in `spells.csv`.
    """
    time_s, spells = np.arange(seconds * rate_hz) / rate_hz, []
    for wearer in range(WEARERS):
        random, name = np.random.default_rng(wearer), f"wearer{wearer}"
        labels = np.roll(np.resize(["still", "tremor"], seconds // SPELL_S), wearer)
        spells += [(name, n * SPELL_S, (n + 1) * SPELL_S, label) for n, label in enumerate(labels)]
        labels = labels.repeat(SPELL_S * rate_hz)
        tremor = 0.027 * np.sin(2 * np.pi * 6 * time_s) * (labels == "tremor")
        axes = random.normal(0, 0.1, (len(time_s), 3)) + tremor[:, None] + [0, 0, 1]
        table = pd.DataFrame(axes.round(3), columns=[f"acc_{axis}" for axis in "xyz"])
        table.insert(0, "time", time_s)
        _write(table, folder / "unlabelled", name)
        _write(table.assign(label=labels), folder / "movement", name)
    spells = pd.DataFrame(spells, columns=["recording", "start", "end", "label"])
    spells.to_csv(folder / "spells.csv", index=False)


def write_ecg(folder, seconds, rate_hz=130):
    """Every other heart is irregular."""
    for wearer in range(WEARERS):
        label, scatter = (("steady", 0.02), ("irregular", 0.2))[wearer % 2]
        beats_s = beat_times(seconds, 60 + 5 * wearer, scatter, wearer)
        ecg = waveform("ecg", beats_s, seconds, rate_hz, wearer).round(3)
        table = pd.DataFrame({"time": (np.arange(len(ecg)) / rate_hz).round(4), "ecg": ecg})
        _write(table.assign(label=label), folder / "ecg", f"wearer{wearer}")


def _write(table, folder, name):
    folder.mkdir(exist_ok=True)
    table.to_csv(folder / f"{name}.csv", index=False)


def write_all(folder, scale):
    folder.mkdir()
    write_tables(folder, 500 * scale)
    write_movement(folder, 240 * scale)
    write_ecg(folder, 300 * scale)


if __name__ == "__main__":
    folder, size = Path(sys.argv[1]), sys.argv[2]
    if size == "large":
        write_large_tables(folder)
    else:
        write_all(folder, int(size))
