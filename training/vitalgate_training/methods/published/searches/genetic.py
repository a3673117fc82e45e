"""A real-coded genetic algorithm."""

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_training.methods.published.searches.population import Population, Search, pick
from vitalgate_training.methods.settings import POSITIVE, setting


class GeneticAlgorithm(Search):
    """Tournaments, uniform crossover and Gaussian mutation; the best of both ages survive."""

    mutation_scale: float = setting(0.3, POSITIVE)

    def _evolve(self, population: Population, rng: np.random.Generator) -> None:
        shape = population.positions.shape

        def parents() -> Array:
            one, other = rng.integers(self.size, size=(2, *shape[:2]))
            wins = pick(population.costs, one) <= pick(population.costs, other)
            return pick(population.positions, np.where(wins, one, other))

        for _ in range(self.generations):
            children = np.where(rng.random(shape) < 0.5, parents(), parents())
            mutated = rng.random(shape) < 1 / shape[2]
            children, costs = population.evaluate(
                children + mutated * rng.normal(0, self.mutation_scale, shape)
            )
            costs = np.hstack([population.costs, costs])
            survivors = costs.argsort(axis=1, kind="stable")[:, : self.size]
            population.positions = pick(np.hstack([population.positions, children]), survivors)
            population.costs = pick(costs, survivors)
