"""Score `builtin:ecg` through `predict` and `beats`, on the people whom its detector never saw.

Usage: python -m tests.benchmarks.monitor [scores] [placings] [stress] [arrests] [atrial] [--save]

`--save` keeps the scores for the model's card, which takes them when it is next rebuilt. The peer
is scored too if sleepecg is installed.
"""

import importlib.util
import io
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import wfdb
from scipy.signal import resample_poly
from sklearn.metrics import roc_auc_score

from tests.benchmarks.peers import rhythms
from tests.support.data import DATA
from vitalgate_edge.model import Model
from vitalgate_training.api.beats import write_beats
from vitalgate_training.api.predicting import write_predictions
from vitalgate_training.datasets.loading import DataOptions
from vitalgate_training.features.beats.learning.sources import is_held_out
from vitalgate_training.ready_made.ecg import SCORES_PATH

RECORDINGS = DATA / "recordings"
SETS = ("mitdb", "svdb", "vfdb", "cudb", "cinc2015-alarms", "cinc2017")
HOLTER = SETS[:2]
AF = "atrial_fibrillation"
FRAME_S = 73 / 130  # a Polar H10's


def linked(folder, unseen):
    """A folder of sets that lists only the people whom the detector never saw, or the others."""
    for name in SETS:
        (folder / name).mkdir(parents=True)
        index = pd.read_csv(RECORDINGS / name / "index.csv", dtype=str)
        index = index[is_held_out(index) == unseen]
        index.to_csv(folder / name / "index.csv", index=False)
        for path in (RECORDINGS / name).iterdir():
            if path.stem in index["record"].values:
                (folder / name / path.name).symlink_to(path)
    return folder


def through_file(write, x, rate_hz):
    with tempfile.TemporaryDirectory() as folder:
        digital = np.nan_to_num(x * 32_000 / (np.nanmax(np.abs(x), initial=0) or 1), nan=-32_768)
        digital.round().astype("<i2").tofile(Path(folder, "a.dat"))
        header = f"a 1 {rate_hz} {len(x)}\na.dat 16 1/NU 16 0 0 0 0 ECG\n"
        (path := Path(folder, "a.hea")).write_text(header)
        write(path, DataOptions(), text := io.StringIO())
    return pd.read_csv(io.StringIO(text.getvalue()), dtype={"time": float, "alarms": str})


def beats(x, rate_hz):
    return through_file(write_beats, x, rate_hz)[["time", "kind"]]


def answers(x, rate_hz, model=Model.load("builtin:ecg")):  # noqa: B008
    return through_file(lambda *where: write_predictions(model, *where), x, rate_hz)


def names_on(rows):
    return rows.assign(name=rows["alarms"].str.split("|")).explode("name")[["time", "name"]]


def alarms(x, rate_hz):
    return names_on(answers(x, rate_hz))


def starts(on):
    """How many alarms of each name began."""
    return on.groupby("name")["time"].agg(lambda times: (times.diff().fillna(9) > 3).sum())


def scores(unseen):
    monitors = {"vitalgate": (beats, alarms)}
    if importlib.util.find_spec("sleepecg"):
        for peer, find in rhythms.peers(linked(unseen.with_name("seen"), False)).items():
            monitors[peer] = find, lambda x, hz, f=find: rhythms.by_the_rules(f(x, hz), len(x) / hz)
    found = {}
    for monitor, functions in monitors.items():
        for name, figure, value in rhythms.scores(unseen, *functions):
            print(monitor, name, figure, value, sep=", ", flush=True)
            if monitor == "vitalgate":
                title = f"{name}, first lead: the quarter of its people that it never learnt from"
                found.setdefault(title, {})[figure] = value
    if "--save" in sys.argv:
        SCORES_PATH.write_text(json.dumps(found, indent=2) + "\n")


def placings(unseen):
    """The challenge's score as the windows move through a hop, since a record ends at its alarm."""

    def score(shift_s):
        def shifted(x, rate_hz):
            return alarms(x[round(shift_s * rate_hz) :], rate_hz).eval(f"time = time + {shift_s}")

        return rhythms.bedside_scores(unseen / "cinc2015-alarms", shifted)["score"]

    found = np.array([score(shift_s) for shift_s in np.arange(8) / 4])
    print(f"the challenge's score by placing: {found.round(1)}, mean {found.mean():.1f}")


def with_noise(name, decibels):
    """In two minutes of every four, from the last quarter of the noise, which was not learnt."""
    noise = wfdb.read_record(RECORDINGS / "nstdb" / name, layout="uniform").signals.values[:, 0]

    def spoil(x, rate_hz):
        own = resample_poly(noise[len(noise) * 3 // 4 :], round(rate_hz), 360, padtype="line")
        own = np.resize(own - own.mean(), len(x)) / own.std()
        # As in the Noise Stress Test, a signal's power is its beats' height squared, over eight.
        seconds = x[: len(x) // round(rate_hz) * round(rate_hz)].reshape(-1, round(rate_hz))
        size = np.median(np.ptp(seconds, axis=1)) / 8**0.5 * 10 ** (-decibels / 20)
        return x + own * size * (np.arange(len(x)) / rate_hz % 240 > 120)

    return spoil


def with_loss(x, rate_hz):
    frame = round(FRAME_S * rate_hz)
    lost = np.random.default_rng(len(x)).random(len(x) // frame + 1) < 0.05
    return np.where(lost.repeat(frame)[: len(x)], np.nan, x)


def running(x, rate_hz, marks):
    """Simulated: a record's normal beats laid out at 150 to 185 a minute, with short T waves."""
    normal = marks["kind"] == "normal"
    beats_s = marks["time"][normal & normal.shift(-1, fill_value=False)].to_numpy()[2:-2]
    at_s = np.cumsum(60 / np.linspace(150, 185, len(beats_s)))
    ecg, lags_s = np.zeros(round((at_s[-1] + 1) * rate_hz)), np.arange(-0.2, 0.3, 1 / rate_hz)
    source_s = np.interp(lags_s, [-0.2, -0.06, 0.06, 0.3], [-0.3, -0.06, 0.06, 0.5])
    fade = np.interp(lags_s, [-0.2, -0.14, 0.22, 0.3], [0, 1, 1, 0])
    for beat_s, start in zip(beats_s, ((at_s - 0.2) * rate_hz).astype(int), strict=True):
        wave = x.take(((beat_s + source_s) * rate_hz).astype(int), mode="clip")
        ecg[start : start + len(wave)] += (wave - np.median(wave)) * fade
    return ecg[: -round(rate_hz)]


def stress(unseen):
    """Alarms that are false by the marks, and all the alarms that begin, as the signal worsens."""
    cases = {"as recorded": lambda x, _: x, "5% of frames lost": with_loss}
    for noise, title in {"em": "electrode motion", "ma": "muscle noise"}.items():
        cases |= {f"{title}, {db} dB": with_noise(noise, db) for db in (6, 0)}
    for case, spoil in cases.items():
        seen = []

        def spoilt(x, rate_hz, spoil=spoil, seen=seen):
            seen.append(answers(spoil(x, rate_hz), rate_hz))
            return names_on(seen[-1])

        false = pd.DataFrame(rhythms.false_alarms(unseen / name, spoilt) for name in HOLTER).sum()
        report(case, seen, false.round(1).to_dict())
    runners = [
        answers(running(x, hz, rhythms.marked_beats(unseen / name, entry["record"], hz)), hz)
        for name in HOLTER
        for entry, x, hz in rhythms.records(unseen / name)
    ]
    report("a runner's rates", runners)
    for case, records in {"paced": "102 104 107 217", "bundle branch block": "109 118 124"}.items():
        chosen = rhythms.records(RECORDINGS / "mitdb")
        rows = [answers(x, hz) for entry, x, hz in chosen if entry["record"] in records.split()]
        report(f"{case} ({records}; the detector learnt from all but 104 and 109)", rows)


def report(case, records, false=""):
    begun = pd.concat(starts(names_on(rows)) for rows in records).groupby(level=0).sum()
    rows = pd.concat(records)
    poor = f"{(rows['status'] == 'poor_signal').mean():.1%} poor in {len(rows) / 1800:.1f} h"
    print(f"{case}: {poor}; {false} begun: {begun.to_dict()}", flush=True)


def arrests(unseen):
    """Simulated: a minute of real ECG goes quiet half way through."""
    random, delays_s = np.random.default_rng(0), {"whole": [], "5% of frames lost": []}
    for _, whole, hz in rhythms.records(unseen / "svdb"):
        for x in np.array_split(whole[: round(hz * random.uniform(240, 260))], 4):
            stop = round(hz * random.uniform(30, 32))
            ecg = np.r_[x[:stop], np.median(x) + random.normal(0, 0.015, len(x) - stop)]
            for delays, sent in zip(delays_s.values(), (ecg, with_loss(ecg, hz)), strict=True):
                delays.append(
                    alarms(sent, hz).query("name == 'asystole'")["time"].min() - stop / hz
                )
    for case, delays in delays_s.items():
        in_time = f"{np.less_equal(delays, 10).sum()} of {len(delays)} within 10 s"
        print(
            f"asystole, {case}: {in_time}; median {np.median(delays):.1f} s, most {max(delays):.1f}"
        )


def atrial(unseen):
    """Only the monitor never saw these cinc2017 records: `af-ecg` learnt from them all."""
    labels = pd.read_csv(unseen / "cinc2017/index.csv", index_col="record")["label"]
    for name in ("ecg", "af-ecg"):
        model = Model.load(f"builtin:{name}")
        write_predictions(model, unseen / "cinc2017", DataOptions(), text := io.StringIO())
        rows = pd.read_csv(io.StringIO(text.getvalue()))
        rows["truth"] = labels[rows["recording"].str.extract(r"(A\d+)")[0]].to_numpy()
        rows = rows.query("truth != 'noisy' and label != 'unknown'")
        records = rows.groupby(["recording", "truth"])[f"p_{AF}"].mean()
        auroc = roc_auc_score(records.index.get_level_values("truth") == AF, records)
        right = ((rows["label"] == AF) == (ill := rows["truth"] == AF)).groupby(ill).mean()
        figures = f"sensitivity {right[True]:.3f} and specificity {right[False]:.3f} by window"
        print(f"{name}, cinc2017: AUROC {auroc:.3f} in {len(records):,} records; {figures}")
        for folder in HOLTER:
            shares = {
                entry["record"]: answers(x, hz, model)["alarms"].str.contains(AF, na=False).mean()
                for entry, x, hz in rhythms.records(RECORDINGS / folder)
            }
            alarmed = {record: f"{share:.0%}" for record, share in shares.items() if share}
            print(f"{name}, all of {folder}: the alarm is on in {alarmed}", flush=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (scores, placings, stress, arrests, atrial)}
    with tempfile.TemporaryDirectory() as root:
        people = linked(Path(root, "unseen"), True)
        for part in [name for name in sys.argv[1:] if name != "--save"] or parts:
            parts[part](people)
