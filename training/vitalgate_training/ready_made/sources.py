"""The public data sets that the ready-made models learn from or are tested on."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.model.card import Input, Window
from vitalgate_training.datasets.dataset import Dataset
from vitalgate_training.datasets.loading import DataOptions, load_for_training
from vitalgate_training.datasets.subsets import with_rows
from vitalgate_training.ready_made.rhythms import AF

_PHYSIONET = "ODC-By 1.0, from PhysioNet (Goldberger et al., Circulation 101(23):e215, 2000)"
AFDB = (
    "MIT-BIH Atrial Fibrillation Database: Moody and Mark, Computers in Cardiology 10:227, 1983; "
    + _PHYSIONET
)
MITDB = (
    "MIT-BIH Arrhythmia Database: Moody and Mark, IEEE Eng Med Biol 20(3):45, 2001; " + _PHYSIONET
)
CINC2017 = "CinC Challenge 2017: Clifford et al., Computing in Cardiology 44, 2017; " + _PHYSIONET
APNEA_ECG = "Apnea-ECG Database: Penzel et al., Computers in Cardiology 27:255, 2000; " + _PHYSIONET
NSTDB = (
    "MIT-BIH Noise Stress Test Database: Moody, Muldrow and Mark, Computers in Cardiology 11:381, "
    "1984; " + _PHYSIONET
)
FINGER_PPG = (
    "BIDMC PPG and Respiration: Pimentel et al., IEEE TBME 64(8):1914, 2017, and CinC Challenge "
    "2015: Clifford et al., Computing in Cardiology 42:273, 2015; both " + _PHYSIONET
)
ECG_DETECTOR = (
    MITDB,
    "MIT-BIH Supraventricular Arrhythmia Database: Greenwald, PhD thesis, Harvard-MIT, 1990; "
    + _PHYSIONET,
    "MIT-BIH Malignant Ventricular Ectopy Database: Greenwald, MS thesis, MIT, 1986; " + _PHYSIONET,
    "CU Ventricular Tachyarrhythmia Database: Nolle et al., Computers in Cardiology 13:515, 1986; "
    + _PHYSIONET,
    "CinC Challenge 2015: Clifford et al., Computing in Cardiology 42:273, 2015; " + _PHYSIONET,
    CINC2017,
    NSTDB,
)
MOTIONSENSE = "MotionSense: Malekzadeh et al., IoTDI 2019; MIT licence"

RR_MS = Input("rr_ms", "ms", interval_s=0.001)
MITDB_AF = f"AFIB={AF}"
# Flutter may be regular or not, so it teaches nothing about either class.
_WITHOUT_FLUTTER = {"afdb": ["atrial_flutter="], "mitdb": ["AFL=", MITDB_AF]}


class Examples(NamedTuple):
    """Windows to learn from. Many are altered or simulated, so they form no stream."""

    x: Array
    labels: Array
    people: Array
    """Whose recording each was made from."""

    def without(self, people: Array) -> "Examples":
        return self.only(~np.isin(self.people, people))

    def only(self, kept: Array) -> "Examples":
        return Examples(*(column[kept] for column in self))

    def as_dataset(self, inputs: tuple[Input, ...], window: Window) -> Dataset:
        x = np.asarray(self.x, np.float32).reshape(len(self.x), len(inputs), window.samples)
        groups = np.unique(self.people, return_inverse=True)[1]
        return Dataset(x, inputs, window, self.labels, groups, "subject")


def joined(*parts: Examples) -> Examples:
    return Examples(*map(np.concatenate, zip(*parts, strict=True)))


def interval_windows(folder: Path, beats: int, hop: int, max_lost: float = 0) -> Examples:
    """In seconds, with the set's own labels. A lost beat is NaN."""
    relabel = _WITHOUT_FLUTTER.get(folder.name, [])
    options = DataOptions(window=beats, hop=hop, columns=RR_MS.name, relabel=relabel)
    dataset = load_for_training(folder, options, max_lost)
    dataset = with_rows(dataset, np.isnan(dataset.x).mean((1, 2)) <= max_lost)
    return Examples(
        dataset.x[:, 0] / 1000, np.asarray(dataset.labels), np.asarray(dataset.subjects)
    )
