"""CI-FSA, the confidence-interval flamingo search (equations 11 to 16 of the IHEGS paper)."""

import numpy as np

from vitalgate_training.methods.published.searches.population import Population, Search
from vitalgate_training.methods.settings import POSITIVE, PROPER_SHARE, setting

Z_95 = 1.96
MIN_DIVISOR = 0.5
"""The interval of equation 15 can hold zero, which would throw a bird out of the cube."""


class FlamingoSearch(Search):
    """The share `migrating` of the flock flies relative to the best bird, and the rest forage."""

    migrating: float = setting(0.5, PROPER_SHARE)
    migration_scale: float = setting(1.2, POSITIVE)

    def _evolve(self, population: Population, rng: np.random.Generator) -> None:
        shape = population.positions.shape
        for _ in range(self.generations):
            x, best = population.positions, population.best
            r1, r2 = rng.normal(size=(2, *shape))
            eta1, eta2 = rng.choice([-1, 1], (2, *shape))
            step = eta1 * best + r2 * np.abs(r1 * best + eta2 * x)  # 11 to 13
            half_width = Z_95 * x.std(1, keepdims=True) / np.sqrt(self.size)
            divisor = np.maximum(x + half_width * rng.uniform(-1, 1, shape), MIN_DIVISOR)  # 15
            foraged = (x + step) / divisor  # 14
            migrated = x + rng.normal(0, self.migration_scale, shape) * (best - x)  # 16
            migrates = rng.random((*shape[:2], 1)) < self.migrating
            population.improve(np.where(migrates, migrated, foraged))
