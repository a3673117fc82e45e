"""Karaboga's artificial bee colony. Costs must not be negative."""

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_training.methods.published.searches.population import Population, Search, pick
from vitalgate_training.methods.settings import COUNT, setting


class BeeColony(Search):
    """`size` food sources, each with an employed bee, and as many onlookers.

    A source that has failed to improve more than `limit` times is left for a random one.
    """

    limit: int = setting(200, COUNT)

    def _evolve(self, population: Population, rng: np.random.Generator) -> None:
        shape = population.costs.shape
        problems, bees = np.meshgrid(*map(np.arange, shape), indexing="ij")
        failures = np.zeros(shape, int)

        def near(sources: Array) -> Array:
            """Each source with one coordinate moved by phi * (its own - another source's)."""
            others = (sources + rng.integers(1, self.size, shape)) % self.size
            axes = rng.integers(population.positions.shape[2], size=shape)
            positions = pick(population.positions, sources)
            gaps = positions[problems, bees, axes] - population.positions[problems, others, axes]
            positions[problems, bees, axes] += rng.uniform(-1, 1, shape) * gaps
            return positions

        for _ in range(self.generations):
            failures = np.where(population.improve(near(bees)), 0, failures + 1)

            wheel = np.cumsum(1 / (1 + population.costs), axis=1)
            spins = rng.random(shape) * wheel[:, -1:]
            sources = np.sum(spins[..., None] > wheel[:, None], axis=2)
            positions, costs = population.evaluate(near(sources))
            np.add.at(failures, (problems, sources), 1)
            # Onlookers fly together, so where several visit one source, the best find is kept.
            np.minimum.at(population.costs, (problems, sources), costs)
            kept = costs == pick(population.costs, sources)
            population.positions[problems[kept], sources[kept]] = positions[kept]
            failures[problems[kept], sources[kept]] = 0

            abandoned = (failures > self.limit) & (bees == failures.argmax(1)[:, None])
            if abandoned.any():
                scouted = rng.random(positions.shape)
                population.move(np.where(abandoned[..., None], scouted, population.positions))
                failures[abandoned] = 0
