"""Score the shipped files on the databases that they never learnt from, whole and with loss.

A file has learnt from all of its own set, so those scores are the card's: the command that
rebuilds it measures them, with files made without each fold of people.

Usage: python -m tests.benchmarks.ready_made [NAME...]
"""

import sys
import time
import timeit
from dataclasses import replace

import numpy as np

from tests.support.data import DATA
from vitalgate_edge.builtin import model_path
from vitalgate_edge.model import Model
from vitalgate_training.ready_made import RECIPES

LOST = 0.05
FRAME_S = 0.5


def with_loss(dataset):
    window = dataset.window
    frame = max(1, round(FRAME_S * window.rate_hz))
    lost = np.random.default_rng(0).random((len(dataset.x), 1, window.samples // frame + 1)) < LOST
    return replace(
        dataset, x=np.where(lost.repeat(frame, 2)[..., : window.samples], np.nan, dataset.x)
    )


def microseconds_a_window(model, x, batch):
    batches = np.split(np.random.default_rng(0).permutation(x)[:400], 400 // batch)
    seconds = timeit.repeat(
        lambda: [*map(model.run, batches)], timer=time.process_time, repeat=3, number=1
    )
    return round(min(seconds) / 400 * 1e6)


if __name__ == "__main__":
    for name in sys.argv[1:] or RECIPES:
        model = Model.load(path := model_path(f"builtin:{name}"))
        x = RECIPES[name].tests[0].load(DATA / "recordings", model.card).x
        costs = {batch: microseconds_a_window(model, x, batch) for batch in (1, 16, 50)}
        print(f"{name}: {path.stat().st_size / 1e6:.2f} MB; µs a window, by batch: {costs}")
        for test in RECIPES[name].tests:
            print(f"  {test.title}\n    card      {model.card.about.tests[test.title]}", flush=True)
            if not test.folds:
                whole = test.load(DATA / "recordings", model.card)
                for case, dataset in {"whole": whole, f"{LOST:.0%} lost": with_loss(whole)}.items():
                    scores = test.score(dataset, [(model, np.arange(len(dataset.x)))])
                    print(f"    {case:<10}{scores}", flush=True)
