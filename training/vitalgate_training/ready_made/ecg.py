"""`ecg`: a heart monitor on any single lead, made of the ECG detector and alarm rules."""

import json
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from vitalgate_edge.model.card import About, Card, Check, Decision, EpisodeRule, Input, Window
from vitalgate_edge.model.measures import HEART_RATE, Measure
from vitalgate_edge.model.rules import AlarmRule
from vitalgate_edge.model.runtime import open_session
from vitalgate_export.graph import Graph, Tensor
from vitalgate_export.writing import write_model
from vitalgate_training.features.beats.learning.ecg.simulated import simulated_ecg
from vitalgate_training.features.beats.split import split_channels
from vitalgate_training.features.beats.vitals import vital_outputs
from vitalgate_training.features.moments import fill
from vitalgate_training.fitting.readability import UNREADABLE
from vitalgate_training.ready_made import sources
from vitalgate_training.ready_made.monitoring import ASYSTOLE_S, PAUSE_S, Monitor
from vitalgate_training.ready_made.rhythms import AF, NOT_AF

SCORES_PATH = Path(__file__).with_name("ecg_scores.json")
"""`python -m tests.benchmarks.monitor --save` writes it."""
# A Polar H10's rate, so that its samples pass untouched. The window is a little under 16 s, so
# that resampling, which waits for a few more samples, does not hold it until the next second comes.
# Its newest 10 s are its oldest three hops later, and are read only once. The pieces leave out
# the few samples at each end that resampling cannot get right.
_WINDOW = Window(samples=2066, hop=260, rate_hz=130.0, max_lost=0.5, pieces=(8, 788))
_INPUTS = (Input("ecg", may_be_flat=True, signal="ecg"),)
_CLASSES = (AF, NOT_AF, "ventricular_rhythm", "no_beats")
_MOST_UNREADABLE = 0.5
_MEASURES = (
    Measure("slowest_bpm", "Slowest rate", "bpm", 0),
    Measure("fastest_bpm", "Fastest rate", "bpm", 0),
    Measure("asystole_s", "Time without a beat", "s"),
    Measure("ventricular_fibrillation_s", "Ventricular fibrillation", "s"),
    Measure("ventricular_run_percent", "Chance of a ventricular run", "%", 0),
    Measure("pause_s", "Pause", "s"),
    Measure("normal_beats", "Normal beats", None, 0),
    Measure("supraventricular_beats", "Supraventricular beats", None, 0),
    Measure("ventricular_beats", "Ventricular beats", None, 0),
    Measure("supraventricular_run_beats", "Supraventricular run", "beats", 0),
    Measure("ventricular_run_beats", "Ventricular run", "beats", 0),
)
_ARRESTS = ("asystole", "ventricular_fibrillation")
# A little wider than the 2015 PhysioNet Challenge's limits (5 beats under 40, 17 over 140), which
# missed many alarms that its experts judged true.
_ALARMS = {
    "asystole": AlarmRule(
        "asystole_s",
        above=ASYSTOLE_S,
        priority="high",
        note="no heartbeat, or a lead has come off; check the patient first",
    ),
    "ventricular_fibrillation": AlarmRule(
        "ventricular_fibrillation_s", above=3, clear_s=30, priority="high"
    ),
    "ventricular_tachycardia": AlarmRule(
        "ventricular_run_percent", above=70, priority="high", unless=("ventricular_fibrillation",)
    ),
    "bradycardia": AlarmRule("slowest_bpm", below=42, clear_s=45, priority="high", unless=_ARRESTS),
    "pause": AlarmRule("pause_s", above=PAUSE_S, unless=(*_ARRESTS, "bradycardia")),
    "tachycardia": AlarmRule(
        "fastest_bpm",
        above=130,
        clear_s=45,
        unless=("ventricular_fibrillation", "ventricular_tachycardia"),
    ),
}
_ABOUT = About(
    purpose="A heart monitor: rate, beats, pauses and dangerous rhythms, from one ECG lead at "
    "100 Hz or more.",
    limits=(
        "It misses some dangerous rhythms. Never let it be all that watches someone at risk.",
        "It does not see a heart attack, a long QT, or an arrest in which the ECG goes on.",
        "A lead that comes off may look like asystole, and movement like a ventricular rhythm.",
        "It may take a pacemaker's spikes for beats, and so miss asystole.",
        "Atrial fibrillation of under about two minutes raises no alarm.",
        "It is untested in children, on a physical strap, and on real ECG from exercise.",
    ),
    data=(*sources.ECG_DETECTOR, "Simulated hearts, pauses and runs"),
)


def _outputs(x: Tensor) -> dict[str, Tensor]:
    heart = split_channels(x, _WINDOW, _INPUTS).hearts[0]
    monitor = Monitor(heart, _WINDOW.hop_s)
    vitals = vital_outputs(x, _WINDOW, _INPUTS)
    # Only samples that overflow can make the share NaN.
    departure = fill(monitor.unreadable(), 1) / _MOST_UNREADABLE
    outputs = {
        "probabilities": monitor.probabilities(),
        "novelty": departure,
        "departures": departure,
        "beat_kinds": heart.beats.in_all_slots(heart.beats.kind),
        **monitor.for_alarms(vitals[HEART_RATE].reshape(0, 1, 1)),
        **monitor.for_counting(),
    }
    return {name: values.reshape(0, -1) for name, values in outputs.items()} | vitals


def build(_recordings: Path, path: Path) -> Card:
    """It fits nothing: the detector has done all the learning."""
    graph = Graph((1, _WINDOW.samples))
    model = graph.to_model(_outputs(graph.x))
    card = Card(
        inputs=_INPUTS,
        classes=_CLASSES,
        window=_WINDOW,
        decision=Decision(weights=(1,) * len(_CLASSES), detect=AF),
        episode=EpisodeRule(start_after=40, end_after=30),
        measures=_MEASURES,
        alarms=_ALARMS,
        checks=(Check(("ecg",), UNREADABLE, poor_signal=True),),
        method="heart monitor",
        holds_training_rows=False,
        about=replace(_ABOUT, tests=json.loads(SCORES_PATH.read_text())),
    )
    random = np.random.default_rng(0)
    x = np.array([simulated_ecg(random).leads[:, ::2][:, : _WINDOW.samples] for _ in range(32)])
    session = open_session(model.SerializeToString())
    probabilities, novelty = session.run(["probabilities", "novelty"], {"x": x})
    return write_model(path, model, card, x, probabilities, novelty[:, 0])
