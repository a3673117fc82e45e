"""Train the detectors, and write their weights into the package."""

import argparse
from pathlib import Path

import numpy as np

from vitalgate_training.features.beats.kinds import KINDS
from vitalgate_training.features.beats.learning.ecg import training as ecg
from vitalgate_training.features.beats.learning.ppg import training as ppg

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("recordings", type=Path, help="holds the data sets that docs/scores.md names")
parser.add_argument("--signal", choices=KINDS, help="train only this detector")
parser.add_argument("--steps", type=int, help="of learning; fewer give a quick trial")
parser.add_argument("-o", "--output", type=Path, help="a folder; default: in the package")
options = parser.parse_args()
for name in [options.signal] if options.signal else KINDS:
    detector = ecg if name == "ecg" else ppg
    weights = detector.train(options.recordings, options.steps or detector.STEPS)
    path = KINDS[name].weights_path
    np.savez((options.output or path.parent) / path.name, allow_pickle=False, **weights)
