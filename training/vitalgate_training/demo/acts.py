"""What the demo trains and plays."""

from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from sklearn.datasets import load_breast_cancer

from vitalgate_edge.errors import UserError
from vitalgate_training.api.announcing import announce
from vitalgate_training.api.training import train
from vitalgate_training.datasets.loading import DataOptions, load_for_training
from vitalgate_training.demo.rhythm import IRREGULAR, simulated_beats
from vitalgate_training.replay.messages import ROWS_PER_S

_HELD_OUT_ROWS = 169
_BIOPSIES_PER_S = 0.5
# So that there are alarms to look at from the start
_RHYTHM_HEAD_START_S = 600
# Tried in turn on data that comes with no --window: a table, a signal, events.
_USUAL_WINDOWS: list[dict[str, Any]] = [
    {},
    {"window": "4s", "hop": "1s"},
    {"window": 64, "hop": 16},
]


class Act(NamedTuple):
    stream: str
    model: Path
    data: Path
    options: DataOptions
    speed: float
    head_start_s: float = 0


def built_in_acts(folder: Path) -> list[Act]:
    """Neither plays anything that its model was trained on."""
    return [_biopsies(folder), _rhythm(folder)]


def own_act(folder: Path, data: Path, given: dict[str, Any], speed: float) -> Act:
    print(f"Training on {data}. The same data is then played, so this is no test of accuracy.")
    errors = []
    for window in [{}] if "window" in given else _USUAL_WINDOWS:
        options = DataOptions(**window | given)
        try:
            dataset = load_for_training(data, options)
        except UserError as error:
            errors.append(error)
        else:
            return Act(
                "data",
                _trained(folder / "data.onnx", dataset, detect=options.detect),
                data,
                options,
                speed,
            )
    raise errors[0]


def _biopsies(folder: Path) -> Act:
    print("Training `biopsy` on real data: WDBC (Wolberg, Street and Mangasarian, 1995).")
    wdbc = load_breast_cancer(as_frame=True)
    table = wdbc.data.assign(label=wdbc.target_names[wdbc.target]).sample(frac=1, random_state=0)
    table[:_HELD_OUT_ROWS].to_csv(played := folder / "clinic.csv", index=False)
    model = _trained(folder / "biopsy.onnx", table[_HELD_OUT_ROWS:])
    return Act("biopsy", model, played, DataOptions(), _BIOPSIES_PER_S / ROWS_PER_S)


def _rhythm(folder: Path) -> Act:
    print("Training `simulated-rhythm` on simulated heartbeats, which come from no person.")
    known = _simulate(folder / "known", range(100, 130), beats=1200)
    model = _trained(folder / "rhythm.onnx", known, window=32, hop=8, detect=IRREGULAR)
    played = _simulate(folder / "played", range(1, 5), beats=20_000)
    return Act("simulated-rhythm", model, played, DataOptions(), 1, _RHYTHM_HEAD_START_S)


def _simulate(folder: Path, seeds: range, beats: int) -> Path:
    folder.mkdir()
    names = [f"simulated-{seed}" for seed in seeds]
    for seed, name in zip(seeds, names, strict=True):
        simulated_beats(seed, beats).to_csv(folder / f"{name}.csv", index=False)
    index = pd.DataFrame({"file": [f"{name}.csv" for name in names], "subject": names})
    index.to_csv(folder / "index.csv", index=False)
    return folder


def _trained(path: Path, data: Any, **options: Any) -> Path:
    announce(train(data, path, **options), path)
    return path
