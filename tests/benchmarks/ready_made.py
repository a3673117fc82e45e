"""Score the shipped files on the databases that they never learnt from, whole and with loss.

A file has learnt from all of its own set, so those scores are the card's: the command that
rebuilds it measures them, with files made without each fold of people.

Usage: python -m tests.benchmarks.ready_made [NAME...]
"""

import sys
import time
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


def one_window_ms(model):
    x = np.array(model.card.test_vectors[0].x, np.float32).reshape(1, *model.card.shape)
    began = time.process_time()
    for _ in range(100):
        model.diagnose(x)
    return (time.process_time() - began) * 10


if __name__ == "__main__":
    for name in sys.argv[1:] or RECIPES:
        model = Model.load(path := model_path(f"builtin:{name}"))
        print(f"{name}: {path.stat().st_size / 1e6:.2f} MB, {one_window_ms(model):.1f} ms a window")
        for test in RECIPES[name].tests:
            print(f"  {test.title}\n    card      {model.card.about.tests[test.title]}", flush=True)
            if not test.folds:
                whole = test.load(DATA / "recordings", model.card)
                for case, dataset in {"whole": whole, f"{LOST:.0%} lost": with_loss(whole)}.items():
                    scores = test.score(dataset, [(model, np.arange(len(dataset.x)))])
                    print(f"    {case:<10}{scores}", flush=True)
