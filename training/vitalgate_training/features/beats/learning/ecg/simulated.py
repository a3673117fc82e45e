"""Simulated ECGs, for the shapes and rhythms that a hundred real people do not show."""

import numpy as np
from numpy.random import Generator

from vitalgate_training.features.beats.learning.ecg.sources import ECG_HZ, Ecg
from vitalgate_training.features.beats.learning.simulated import (
    LENGTH_S,
    bells,
    log_uniform,
    simulated_rhythm,
)


def simulated_ecg(random: Generator) -> Ecg:
    uniform = random.uniform
    beats_s, early, fibrillates = simulated_rhythm(random)
    ventricular = early & (random.random() < 0.6)
    pace = np.sqrt(min(np.median(np.diff(beats_s)), 1.2))
    lead = np.zeros(int(LENGTH_S * ECG_HZ))
    for own, width_s in ((~ventricular, uniform(0.007, 0.018)), (ventricular, uniform(0.02, 0.04))):
        at_s, sizes = beats_s[own], random.normal(1, 0.07, own.sum())
        if own is ventricular:
            sizes *= random.choice([-1, 1]) * log_uniform(random, 0.6, 3)
        lead += bells(ECG_HZ, at_s, sizes, width_s, width_s * uniform(0.7, 1.3))
        for side in (-1, 1):
            depth = -0.8 * random.random() ** 3
            lag_s = side * width_s * uniform(2, 3.2)
            lead += bells(ECG_HZ, at_s + lag_s, sizes * depth, width_s, width_s)
        t_size = uniform(-0.7, -0.2) if own is ventricular else random.normal(0.2, 0.45)
        t_width_s = uniform(0.035, 0.07) * pace
        t_s = at_s + uniform(0.22, 0.34) * pace + width_s
        lead += bells(ECG_HZ, t_s, sizes * t_size, t_width_s * uniform(1, 1.6), t_width_s)
    # In fibrillation, flutter and complete block, the atria keep a time of their own.
    p_s, p_size = beats_s[~ventricular] - uniform(0.12, 0.26) * pace, random.normal(0.08, 0.13)
    if fibrillates or random.random() < 0.1:
        p_s = np.cumsum(random.normal(1, 0.1, 200) * uniform(0.14, 0.22 if fibrillates else 0.9))
    p_width_s = uniform(0.018, 0.035)
    lead += bells(ECG_HZ, p_s, np.full(len(p_s), p_size), p_width_s, p_width_s)
    ecg = Ecg(lead[None].astype(np.float32), beats_s)
    ecg.know(marked=1, run=0, arrest=0, fibrillation=0, atrial=fibrillates)
    ecg.know_beats(
        ventricular=ventricular, supraventricular=early & ~ventricular & (not fibrillates)
    )
    return ecg
