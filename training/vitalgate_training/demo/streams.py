"""What the demo trains and plays."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from vitalgate_edge.builtin import model_path
from vitalgate_edge.core.people import Person
from vitalgate_edge.errors import UserError
from vitalgate_training.api.announcing import announce
from vitalgate_training.api.training import train
from vitalgate_training.datasets.loading import DataOptions, load_for_training
from vitalgate_training.demo.ecg import RATE_HZ
from vitalgate_training.demo.examples import CREDITS, THREE_HEARTS, wdbc
from vitalgate_training.readers.recording import EvenChannel, Recording, group_channels
from vitalgate_training.replay.messages import ROWS_PER_S

_HELD_OUT_ROWS = 169
_BIOPSIES_PER_S = 0.5
_READY_MADE = "builtin:ecg"
_ECG_S, _OXYGEN_FALLS_IN_S = 3600, 40
# So that there is an alarm to look at from the start
_HEAD_START_S = 180
# Tried in turn on data that comes with no --window: a table, a signal, events.
_USUAL_WINDOWS: list[dict[str, Any]] = [
    {},
    {"window": "4s", "hop": "1s"},
    {"window": 64, "hop": 16},
]


class Stream(NamedTuple):
    """A stream of the demo's gateway, and the data that is played to it."""

    name: str
    model: Path | None
    data: Path | list[Recording]
    options: DataOptions
    speed: float
    head_start_s: float = 0
    alarm: tuple[str, ...] | None = None
    channels: dict[str, str] | None = None
    people: tuple[Person, ...] = ()
    """Those to admit before it plays."""


def built_in_streams(folder: Path) -> list[Stream]:
    """None plays anything that its model was trained on."""
    return [_biopsies(folder), _rhythm(), _oximeter()]


def own_stream(folder: Path, data: Path, given: dict[str, Any], speed: float) -> Stream:
    print(f"Training on {data}. The same data is then played, so this is no test of accuracy.")
    errors = []
    for window in [{}] if "window" in given else _USUAL_WINDOWS:
        options = DataOptions(**window | given)
        try:
            dataset = load_for_training(data, options)
        except UserError as error:
            errors.append(error)
        else:
            aims = {"detect": options.detect, "regress": options.regress}
            model = _trained(folder / "data.onnx", dataset, **aims)
            return Stream("data", model, data, options, speed)
    raise errors[0]


def _biopsies(folder: Path) -> Stream:
    print(f"Training `biopsy` on {CREDITS['wdbc']}.")
    table = wdbc().sample(frac=1, random_state=0)
    table[:_HELD_OUT_ROWS].to_csv(played := folder / "clinic.csv", index=False)
    model = _trained(folder / "biopsy.onnx", table[_HELD_OUT_ROWS:])
    # Each row is another patient's, so there are no episodes to alarm on.
    return Stream("biopsy", model, played, DataOptions(), _BIOPSIES_PER_S / ROWS_PER_S, alarm=())


def _rhythm() -> Stream:
    print(f"`simulated-ecg` runs {_READY_MADE} on {CREDITS['ecg']}.")
    wearers = [
        Recording(heart.name, group_channels([EvenChannel("ecg", "mV", RATE_HZ, ecg)]))
        for heart in THREE_HEARTS
        for _, ecg in [heart.simulate(_ECG_S)]
    ]
    return Stream(
        "simulated-ecg", model_path(_READY_MADE), wearers, DataOptions(), 1, _HEAD_START_S
    )


def _oximeter() -> Stream:
    """It shares a wearer with the heart that fibrillates, and their oxygen falls in each spell."""
    print("`simulated-spo2` has no model: a default rule watches its simulated oximeter.")
    (heart,) = (heart for heart in THREE_HEARTS if heart.spell_s)
    in_spell = heart.has_spell(np.arange(_ECG_S))
    fall = np.convolve(in_spell, np.ones(_OXYGEN_FALLS_IN_S) / _OXYGEN_FALLS_IN_S)[:_ECG_S]
    spo2 = (97 - 12 * fall + np.random.default_rng(0).normal(0, 0.4, _ECG_S)).round()
    worn = Recording("simulated-oximeter", group_channels([EvenChannel("spo2", None, 1, spo2)]))
    person = Person("bed-1", 0, devices=[heart.name, worn.name])
    played = "simulated-spo2", None, [worn], DataOptions(), 1, _HEAD_START_S
    return Stream(*played, channels={"spo2_percent": "spo2"}, people=(person,))


def _trained(path: Path, data: Any, **options: Any) -> Path:
    announce(train(data, path, **options), path)
    return path
