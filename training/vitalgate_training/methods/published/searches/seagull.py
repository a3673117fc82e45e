"""ED-SOA, the Euclidean-distance seagull search (equations 24 to 29 of the IHEGS paper)."""

import numpy as np

from vitalgate_training.methods.published.searches.population import Population, Search
from vitalgate_training.methods.settings import NOT_NEGATIVE, POSITIVE, setting

FREQUENCY = 2.0


class SeagullSearch(Search):
    """Gulls dive in spirals around the best position, from a distance that shrinks.

    The paper leaves the spiral's constants open: `radius` is its u and `growth` its v.
    """

    radius: float = setting(0.5, POSITIVE)
    growth: float = setting(0.05, NOT_NEGATIVE)

    def _evolve(self, population: Population, rng: np.random.Generator) -> None:
        shape = population.positions.shape
        for chi in np.linspace(FREQUENCY, 0, self.generations, endpoint=False):  # 25
            x, best = population.positions, population.best
            beta = 2 * chi**2 * rng.random((*shape[:2], 1))
            apart = chi * x - beta * (best - x)  # 24 and 26
            # 27, for each dimension, so that a dive is no wilder among more features.
            distance = np.sqrt(np.mean(apart**2, axis=2, keepdims=True))
            angle = rng.uniform(0, 2 * np.pi, shape)
            radius = self.radius * np.exp(angle * self.growth)
            spiral = radius**3 * np.cos(angle) * np.sin(angle) * angle  # 28
            population.move(distance * spiral + best)  # 29
