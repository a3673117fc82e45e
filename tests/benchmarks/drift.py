"""How often drift is reported where there is none, and how often a shift is found.

Usage: python -m tests.benchmarks.drift [TABLE...]

Half of each table's people train `auto`. A day is a random draw of the others, each on a device of
their own, with a look after every ten records. A shift adds one standard deviation to one input.
"""

import sys
from dataclasses import replace

import numpy as np
import pandas as pd

from tests.benchmarks import protocols
from vitalgate_edge.model.drift import DriftWatch

DAYS, SHIFTS, RECORDS = 50, 10, 500


def findings(model, x, people, every):
    """What any look finds."""
    watch, answers, found = DriftWatch(model.card, model.card.profile), model.run(x)[0], set()
    for at in range(0, len(x), every):
        watch.note(*(part[at : at + every] for part in (x, answers, people)))
        found.update(*watch.look())
    return found


def trial(name):
    dataset, chance = protocols.table(name)[0], np.random.default_rng(0)
    seen = chance.permutation(dataset.groups.max() + 1)[dataset.groups] % 2 == 0
    half = replace(dataset, **{k: getattr(dataset, k)[seen] for k in ("x", "labels", "groups")})
    model, columns, _ = protocols.trained(half)
    x, people = dataset.x[~seen][:, columns], dataset.groups[~seen]
    false = []
    for _ in range(DAYS):
        rows = chance.permutation(len(x))[: chance.integers(10, RECORDS)]
        false.append(bool(findings(model, x[rows], people[rows], 10)))
    spreads = np.nanstd(half.x[:, columns], 0)
    numeric = [at for at, one in enumerate(model.card.inputs) if spreads[at] and not one.categories]
    found = []
    for column in chance.permutation(numeric)[:SHIFTS]:
        rows = chance.permutation(len(x))[:RECORDS]
        shifted = x[rows]
        shifted[:, column] += chance.choice([-1, 1]) * spreads[column]
        found.append(model.card.inputs[column].name in findings(model, shifted, people[rows], 50))
    counts = {"people_a_side": len(set(people)), "records": min(RECORDS, len(x))}
    return counts | {"false_days": np.mean(false), "shifts_found": np.mean(found or np.nan)}


if __name__ == "__main__":
    frame = pd.DataFrame({name: trial(name) for name in sys.argv[1:] or protocols.TABLES}).T
    frame.loc["mean"] = frame.mean()
    print(frame.round(3).to_string())
