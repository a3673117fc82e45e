"""Score the beat detectors, the heart rates, and the files that `auto` writes from ECG and PPG.

Usage: python -m tests.benchmarks.heart [beats] [rates] [day] [cinc2017] [ppg-rhythms]

The peers are measured too if neurokit2 and sleepecg are installed.
"""

import importlib.util
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import wfdb
from sklearn.metrics import f1_score, roc_auc_score
from sklearn.model_selection import GroupKFold

from tests.benchmarks import protocols
from tests.benchmarks.peers import beats as peers
from tests.support.data import DATA
from vitalgate_edge.model.card import Input, Window
from vitalgate_export.graph import concat
from vitalgate_training.datasets.loading import DataOptions, load_for_training
from vitalgate_training.datasets.subsets import with_rows
from vitalgate_training.features.beats.finding import find_beats
from vitalgate_training.features.beats.kinds import KINDS
from vitalgate_training.features.beats.learning.sources import is_held_out
from vitalgate_training.features.beats.vitals import vital_outputs
from vitalgate_training.features.running import run_graph
from vitalgate_training.fitting.memory import recall_of

RECORDINGS = DATA / "recordings"
NEUROKIT = """
import sys, neurokit2 as nk, wfdb
ecg = wfdb.read_record(sys.argv[1], layout="uniform").signals.values[:, 0]
peaks = nk.ecg_findpeaks(nk.ecg_clean(ecg, 360), 360)["ECG_R_Peaks"]
print("\\n".join(["time", *map(str, peaks / 360)]))
"""
# A child's peak memory starts at its parent's, so the parent must be small.
MEASURING = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)
"""
MARKED = {"mitdb": "ecg", "bidmc": "ppg", "cinc2015-ppg": "ppg", "troika": "ppg"}
LABELLED = {
    "cinc2017": DataOptions(window="30s"),
    "ppg-rhythms": DataOptions(window="10s"),
}


def unseen_signals(name):
    """Samples, their rate and the true beats, of the people whom the detector never saw."""
    index = pd.read_csv(RECORDINGS / name / "index.csv", dtype=str)
    index["unseen"] = is_held_out(index) | (name == "troika")
    index = index[index["trusted"] != "0"] if "trusted" in index else index
    unseen = index["unseen"].repeat(2 if name == "mitdb" else 1)
    return [one for one, kept in zip(peers.signals(RECORDINGS / name), unseen, strict=True) if kept]


def beats():
    for name, kind in MARKED.items():
        detectors = {"vitalgate": lambda x, hz, kind=kind: find_beats(x, hz, KINDS[kind]).places}
        if all(map(importlib.util.find_spec, ("neurokit2", "sleepecg"))):
            detectors |= peers.peers(kind)
        signals = unseen_signals(name)
        for detector, detect in detectors.items():
            counts = [
                peers.count(np.asarray(detect(x, hz)) / hz, true_s, len(x) / hz, kind)
                for x, hz, true_s in signals
            ]
            total, missed, false = np.sum(counts, 0)
            print(f"{name}, {detector}: {missed + false:,} errors in {total:,} beats")


def _vitals(x, window, kind):
    def outputs(x):
        found = vital_outputs(x, window, (Input(kind, signal=kind),))
        return concat([found[name] for name in ("heart_rate_bpm", "rmssd_ms")])

    return run_graph(outputs, np.array(x)[:, None]).T


def rates():
    for name, kind in MARKED.items():
        signals = unseen_signals(name)
        for seconds in (10, 30):
            windows, truths, rate_hz = [], [], signals[0][1]
            samples = round(seconds * rate_hz)
            for x, _, true_s in signals:
                for number in range(len(x) // samples):
                    if len(rr_s := np.diff(true_s[true_s // seconds == number])) > 2:
                        windows.append(x[number * samples :][:samples])
                        truths.append((60 / rr_s.mean(), 1000 * np.mean(np.diff(rr_s) ** 2) ** 0.5))
            found = _vitals(windows, Window(samples, samples, rate_hz), kind)
            rate, rmssd = (e[~np.isnan(e)] for e in np.abs(found - np.transpose(truths)))
            line = f"{name}, {seconds} s: a rate for {len(rate) / len(windows):.1%} of windows, "
            line += (
                f"{np.mean(rate <= 5):.1%} within 5 bpm; RMSSD for {len(rmssd) / len(windows):.1%}"
            )
            print(line + (f", median error {np.median(rmssd):.1f} ms" if len(rmssd) else ""))


def _cost(command):
    """The lines that it prints, its CPU seconds, and its peak memory in MB."""
    measured = [sys.executable, "-c", MEASURING, sys.executable, *command]
    *lines, used = subprocess.run(measured, check=True, capture_output=True).stdout.splitlines()
    return len(lines), *map(float, used.split())


def day():
    """Whole programs, from a file to a list of beats: one lead at 360 Hz, a record repeated."""
    record = wfdb.read_record(RECORDINGS / "mitdb/228", layout="uniform", kind="digital")
    half_hour = np.asarray(record.signals.values[: 1800 * 360, 0], "<i2").tobytes()
    for days in (1, 7):
        with tempfile.TemporaryDirectory() as folder:
            with Path(folder, "a.dat").open("wb") as file:
                file.writelines([half_hour] * 48 * days)
            header = f"a 1 360 {days * 86_400 * 360}\na.dat 16 200 16 0 0 0 0 ECG\n"
            (path := Path(folder, "a.hea")).write_text(header)
            commands = {"vitalgate": ["-m", "vitalgate_edge", "beats", path]}
            if days == 1 and importlib.util.find_spec("neurokit2"):
                commands["neurokit2"] = ["-c", NEUROKIT, path]
            rounds = [[*map(_cost, commands.values())] for _ in range(3 if days == 1 else 1)]
        for name, (lines, seconds, megabytes) in zip(commands, np.min(rounds, 0), strict=True):
            figures = f"{lines - 1:,.0f} beats, {seconds:.1f} CPU s, at most {megabytes:.0f} MB"
            print(f"{days * 24} hours, {name}: {figures}", flush=True)


def rhythms(name):
    """Each person is answered by a file that `train` wrote without them."""
    dataset = load_for_training(RECORDINGS / name, LABELLED[name])
    classes, y = np.unique(dataset.labels, return_inverse=True)
    probabilities, weighted = np.zeros((2, len(y), len(classes)))
    refused, costs = np.zeros(len(y), bool), []
    folds = list(GroupKFold(5).split(y, y, dataset.groups))
    if name == "cinc2017":  # the ECG detector learnt from the other records
        index = pd.read_csv(RECORDINGS / name / "index.csv", dtype=str)
        unseen = np.isin(dataset.subjects, index["subject"][is_held_out(index)])
        folds = [(np.flatnonzero(~unseen), np.flatnonzero(unseen))]
    for train, test in folds:
        model, _, cost = protocols.trained(with_rows(dataset, train))
        answers = model.diagnose(dataset.x[test], recall_of(with_rows(dataset, test)))
        probabilities[test], refused[test] = answers.probabilities, answers.label_index < 0
        weighted[test] = answers.probabilities * model.card.decision.weights
        costs.append(cost | {"ms": protocols.microseconds_a_row(model, dataset.x[test], 1) / 1000})
    rows = np.concatenate([test for _, test in folds])
    auroc = roc_auc_score(y[rows], probabilities[rows], multi_class="ovr")
    scores = {"auroc": auroc, "refused": refused[rows].mean()}
    if name == "cinc2017":
        truth = pd.Series(y[rows]).groupby(dataset.recordings[rows]).first()
        counted = np.flatnonzero(classes != "noisy")
        for rule, values in {"f1": probabilities, "f1_weighted": weighted}.items():
            chosen = (
                pd.DataFrame(values[rows]).groupby(dataset.recordings[rows]).mean().idxmax(axis=1)
            )
            scores[rule] = f1_score(truth, chosen, labels=counted, average="macro")
        scores["records"] = len(truth)
    print(name, pd.Series(scores | dict(pd.DataFrame(costs).mean())).round(4).to_dict(), flush=True)


if __name__ == "__main__":
    parts = {"beats": beats, "rates": rates, "day": day}
    for name in sys.argv[1:] or [*parts, *LABELLED]:
        parts[name]() if name in parts else rhythms(name)
