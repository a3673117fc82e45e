"""Data that the package makes by itself, for the demo and for `vitalgate example`."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from vitalgate_edge.errors import UserError
from vitalgate_training.demo.ecg import Heart

CREDITS = {
    "wdbc": "real data: Wisconsin breast biopsies (Wolberg, Street and Mangasarian, 1995)",
    "diabetes": "real data: diabetes progression (Efron, Hastie, Johnstone and Tibshirani, 2004)",
    "ecg": "simulated ECGs, which come from no person",
    "ecg-study": "simulated ECGs, which come from no person",
}

THREE_HEARTS = [
    Heart("simulated-steady", 62),
    Heart("simulated-early-beats", 74, ventricular_share=0.15),
    Heart("simulated-fibrillation", 70, spell_s=260),
]
# No heart of the clinic is fast and uneven without fibrillating, so a model from there is fooled.
_STUDY = {
    "clinic": [Heart(f"simulated-{n}", 56 + 6 * n, spell_s=60) for n in range(1, 5)],
    "ward": [
        Heart("simulated-5", 64, spell_s=150, is_fibrillation=False),
        Heart("simulated-6", 70, spell_s=150, is_fibrillation=False),
        Heart("simulated-7", 64, spell_s=60),
    ],
    "unseen": [
        Heart("simulated-8", 66, spell_s=150, is_fibrillation=False),
        Heart("simulated-9", 68, spell_s=150, is_fibrillation=False),
        Heart("simulated-10", 66, spell_s=60),
    ],
}


def write_example(name: str, path: Path) -> None:
    """A table becomes a CSV file, and recordings a folder."""
    if path.exists():
        raise UserError(f"{path} exists already: name a new file or folder")
    if name == "ecg":
        _write_hearts(THREE_HEARTS, 600, path)
    elif name == "ecg-study":
        for site, hearts in _STUDY.items():
            _write_hearts(hearts, 240, path / site)
    else:
        {"wdbc": wdbc, "diabetes": _diabetes}[name]().to_csv(path, index=False)


def wdbc() -> pd.DataFrame:
    from sklearn.datasets import load_breast_cancer  # a second's import, which ECGs do not need

    found = load_breast_cancer(as_frame=True)
    return found.data.assign(label=found.target_names[found.target])


def _diabetes() -> pd.DataFrame:
    from sklearn.datasets import load_diabetes

    return load_diabetes(as_frame=True, scaled=False).frame.rename(
        columns={"target": "progression"}
    )


def _write_hearts(hearts: Sequence[Heart], seconds: float, folder: Path) -> None:
    folder.mkdir(parents=True)
    index = pd.DataFrame({"file": f"{heart.name}.csv", "subject": heart.name} for heart in hearts)
    for heart, file in zip(hearts, index["file"], strict=True):
        times_s, ecg = heart.simulate(seconds)
        labels = np.where(heart.fibrillates(times_s), "atrial_fibrillation", "sinus_rhythm")
        # The unit has a row of its own, so that `replay` sends the key `ecg`.
        header = "time,ecg,label\n[s],[mV],"
        rows = map("{:.6f},{},{}".format, times_s.tolist(), ecg.tolist(), labels.tolist())
        (folder / file).write_text("\n".join([header, *rows, ""]))
    index.to_csv(folder / "index.csv", index=False)
