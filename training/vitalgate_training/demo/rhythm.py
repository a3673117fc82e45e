"""Simulated heartbeats. They show the plumbing, and say nothing about accuracy on people."""

import numpy as np
import pandas as pd

REGULAR, IRREGULAR = "regular", "irregular"


def simulated_beats(seed: int, beats: int) -> pd.DataFrame:
    """Spells of a rhythm that follows the breath, and of one that is fast and disordered."""
    chance = np.random.default_rng(seed)
    spells = chance.integers((120, 60), (300, 160), (beats // 100, 2)).ravel()
    skipped = chance.integers(100)
    irregular = np.repeat(np.arange(len(spells)) % 2 == 1, spells)[skipped : skipped + beats]
    resting_ms = chance.uniform(650, 1050)
    breath = np.sin(2 * np.pi * np.arange(beats) / chance.uniform(4, 6))
    steady_ms = resting_ms * (
        1 + chance.uniform(0.02, 0.06) * breath + chance.normal(0, 0.015, beats)
    )
    disordered_ms = 0.75 * resting_ms * chance.lognormal(0, chance.uniform(0.15, 0.25), beats)
    rr_ms = np.where(irregular, disordered_ms, steady_ms).round()
    labels = np.where(irregular, IRREGULAR, REGULAR)
    return pd.DataFrame({"time": rr_ms.cumsum() / 1000, "rr_ms": rr_ms, "label": labels})
