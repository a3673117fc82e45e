"""The public ECGs that the detector learns from, each with whatever is known about it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import wfdb
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import median_filter

from vitalgate_edge.arrays import Array
from vitalgate_training.features.beats.finding import find_beats
from vitalgate_training.features.beats.kinds import ECG
from vitalgate_training.features.beats.learning.sources import RATE_HZ, nearest_beat, read_leads
from vitalgate_training.features.beats.network import Findings

ECG_HZ = RATE_HZ["ecg"]
FACTS_HZ = 25
FACTS = ("marked", *Findings._fields)
"""`marked` is 1 where every beat is marked. The others are as in `network.Findings`."""
LONG_AGO_S = -1e3
"""A list of beats may begin with this, so that every time has a nearest beat."""
EVENT_S = 15
"""What set off a bedside alarm lies in so many seconds before it."""
_BEATS, _VENTRICULAR, _SUPRAVENTRICULAR = map(list, ("NLRBejAaJSVEF/fQ", "VE", "AaJS"))
_UNJUDGED = list("FfQ")
_EVENTS = {
    "asystole": "arrest",
    "ventricular_tachycardia": "run",
    "ventricular_flutter_fib": "fibrillation",
}


@dataclass
class Ecg:
    leads: Array
    """[leads, samples]."""
    beats_s: Array
    event: str | None = None
    """A fact that holds at some unknown time in the last `EVENT_S`."""
    facts: Array = field(init=False)
    """[facts, times]: 1, 0, or NaN where it is not known."""

    def __post_init__(self) -> None:
        self.facts = np.full((len(FACTS), int(self.length_s * FACTS_HZ) + 1), np.nan, np.float16)

    @property
    def length_s(self) -> float:
        return float(self.leads.shape[1] / ECG_HZ)

    @property
    def times_s(self) -> Array:
        return np.arange(self.facts.shape[1]) / FACTS_HZ

    @property
    def is_marked(self) -> Array:
        return np.asarray(self.facts[0] == 1)

    def know(self, where: Array | slice = slice(None), **facts: Array | float) -> None:
        for name, value in facts.items():
            self.facts[FACTS.index(name), where] = value

    def know_beats(self, **facts: Array) -> None:
        """Each time takes the value of the nearest beat."""
        nearest = nearest_beat(self.beats_s, self.times_s)
        self.know(slice(None), **{name: values[nearest] for name, values in facts.items()})


def _marks(record: Path) -> tuple[Array, Array, Array]:
    """Their times, their symbols, and the rhythms that they begin."""
    marks = wfdb.read_annotations(record, annotator="atr")
    rhythms = [
        {"[": "(VF", "]": "(?"}.get(symbol, note.rstrip("\0"))
        for symbol, note in zip(marks.symbol, marks.aux_note, strict=True)
    ]
    return marks.sample / wfdb.read_header(record).fs, np.array(marks.symbol), np.array(rhythms)


def _rhythm_at(times_s: Array, marks_s: Array, rhythms: Array) -> Array:
    begins = np.char.startswith(rhythms, "(")
    return np.asarray(np.append("(?", rhythms[begins])[np.searchsorted(marks_s[begins], times_s)])


def _holter(record: Path, _: dict[str, str]) -> Ecg:
    """Cardiologists marked each beat's kind."""
    marks_s, symbols, rhythms = _marks(record)
    is_beat = np.isin(symbols, _BEATS)
    ecg, kinds = Ecg(read_leads(record), marks_s[is_beat]), symbols[is_beat]
    judged = np.where(np.isin(kinds, _UNJUDGED), np.nan, 1)
    ecg.know_beats(
        ventricular=np.isin(kinds, _VENTRICULAR) * judged,
        supraventricular=np.isin(kinds, _SUPRAVENTRICULAR) * judged,
    )
    rhythm = _rhythm_at(ecg.times_s, marks_s, rhythms)
    flutters = np.char.startswith(rhythm, "(VF")
    ecg.know(marked=1, run=0, arrest=0, fibrillation=flutters, atrial=rhythm == "(AFIB")
    ecg.know(flutters, run=np.nan, ventricular=np.nan, supraventricular=np.nan)
    ecg.know(rhythm == "(AFL", atrial=np.nan)
    if "(?" in rhythm[FACTS_HZ * 10 :]:  # the set marks no rhythms
        ecg.know_beats(atrial=np.where(_is_steady(ecg.beats_s, kinds), 0, np.nan))
    return ecg


def _is_steady(beats_s: Array, kinds: Array) -> Array:
    """For each beat: the normal beats nearby keep time, which rules out atrial fibrillation."""
    is_normal = ~np.isin(kinds, _VENTRICULAR + _SUPRAVENTRICULAR)
    ends = np.flatnonzero(is_normal[1:] & is_normal[:-1]) + 1
    changes = np.abs(np.diff(np.log(beats_s[ends] - beats_s[ends - 1])))
    return np.asarray(np.interp(beats_s, beats_s[ends[1:]], median_filter(changes, 61)) < 0.07)


def _with_plain_beats(record: Path) -> Ecg:
    """Model-labelled: the package's detector marks the stretches that are clear and regular.

    What one lead shows clearly then teaches the other lead, and copies with noise added.
    """
    ecg = Ecg(read_leads(record), np.array([LONG_AGO_S]))
    taken = np.zeros(len(ecg.times_s), bool)
    for lead in ecg.leads:
        found = find_beats(lead, ECG_HZ, ECG)
        if len(beats_s := found.places / ECG_HZ) < 6:
            continue
        intervals_s = sliding_window_view(np.diff(beats_s), 4)
        plain = (
            (sliding_window_view(found.confidences, 5).min(1) > 0.9)
            & (intervals_s.max(1) < np.minimum(1.2 * intervals_s.min(1), 2.2))
            & (intervals_s.min(1) > 0.24)
        )
        covered = np.r_[False, np.convolve(plain, np.ones(4)) > 0, False]
        own = covered[np.searchsorted(beats_s, ecg.times_s)] & ~taken
        near = np.convolve(own, np.ones(5), "same")[(beats_s * FACTS_HZ).astype(int)] > 0
        is_new = np.abs(ecg.beats_s[nearest_beat(ecg.beats_s, beats_s)] - beats_s) > 0.2
        ecg.beats_s = np.sort(np.append(ecg.beats_s, beats_s[near & is_new]))
        taken |= own
    ecg.know(taken, marked=1, arrest=0, fibrillation=0)
    return ecg


def _malignant(record: Path, _: dict[str, str]) -> Ecg:
    """Only the rhythms are marked."""
    ecg, (marks_s, _symbols, rhythms) = _with_plain_beats(record), _marks(record)
    rhythm = _rhythm_at(ecg.times_s, marks_s, rhythms)
    ecg.know(np.isin(rhythm, ["(NOISE", "(ASYS"]), marked=np.nan)
    ecg.know(rhythm == "(ASYS", fibrillation=0, run=0)
    ecg.know(rhythm == "(VT", run=1, ventricular=1, supraventricular=0, arrest=0, atrial=0)
    calm = np.isin(rhythm, ["(N", "(NSR", "(BI", "(B", "(AFIB", "(SVTA", "(PM", "(NOD"])
    ecg.know(calm, run=0, fibrillation=0, arrest=0)
    ecg.know(calm & (ecg.is_marked), ventricular=0)
    # Where the set marks no tachycardia, all that is known is that this is not fibrillation.
    ecg.know(rhythm == "(?", fibrillation=0)
    fibrillates = np.char.startswith(rhythm, "(VF")
    ecg.know(fibrillates, marked=1, fibrillation=1, arrest=0, atrial=0)
    ecg.beats_s = np.append(LONG_AGO_S, ecg.beats_s[1:][~fibrillates[_at(ecg.beats_s[1:])]])
    return ecg


def _at(times_s: Array) -> Array:
    return (times_s * FACTS_HZ).astype(int)


def _bedside(record: Path, entry: dict[str, str]) -> Ecg:
    """Experts judged the alarm that ends it."""
    ecg, alarm = _with_plain_beats(record), entry["monitor_alarm"]
    event, last = _EVENTS.get(alarm), ecg.times_s > ecg.length_s - EVENT_S - 1
    if entry["true_alarm"] == "1":
        ecg.event = event
        if event:
            ecg.know(last, marked=np.nan, **{event: np.nan})
        else:
            ecg.know(fibrillation=0)
        return ecg
    ecg.know(fibrillation=0)
    ecg.know(last, run=0, arrest=0)
    ecg.know(ecg.is_marked, ventricular=0, run=0)
    return ecg


def _handheld(record: Path, entry: dict[str, str]) -> Ecg:
    """The whole record has one label."""
    ecg, label = _with_plain_beats(record), entry["label"]
    ecg.know(fibrillation=0, atrial=label == "atrial_fibrillation")
    if label != "other_rhythm":
        ecg.know(run=0, arrest=0, supraventricular=0)
    if label == "normal":
        ecg.know(ventricular=0)
    return ecg


READERS: dict[str, Callable[[Path, dict[str, Any]], Ecg]] = {
    "mitdb": _holter,
    "svdb": _holter,
    "vfdb": _malignant,
    "cudb": _malignant,
    "cinc2015-alarms": _bedside,
    "cinc2017": _handheld,
}
