"""Train the detectors, and write their weights into the package."""

import argparse
from pathlib import Path

import numpy as np

from vitalgate_training.features.beats.kinds import KINDS
from vitalgate_training.features.beats.learning.training import STEPS, train

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("recordings", type=Path, help="holds mitdb, nstdb, bidmc and cinc2015-ppg")
parser.add_argument("--signal", choices=KINDS, help="train only this detector")
options = parser.parse_args()
for name in [options.signal] if options.signal else KINDS:
    weights = train(KINDS[name], options.recordings, STEPS[name])
    np.savez(KINDS[name].weights_path, allow_pickle=False, **weights)
