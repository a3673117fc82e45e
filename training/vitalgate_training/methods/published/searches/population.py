"""The interface of every search: minimise a cost on the unit cube, for many problems at once."""

from collections.abc import Callable

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_training.methods.settings import COUNT, SEVERAL, Configurable, setting

Cost = Callable[[Array], Array]
"""From positions [problems, members, dimensions] to their costs [problems, members]."""


def pick(values: Array, members: Array) -> Array:
    """`values[p, members[p, i]]` for each problem p and each i."""
    return np.asarray(values[np.arange(len(values))[:, None], members])


class Population:
    """Members' positions and costs, and the best position ever tried, [problems, 1, dimensions]."""

    def __init__(self, cost: Cost, positions: Array) -> None:
        self._cost = cost
        self.best, self.best_cost = positions[:, :1].copy(), np.full((len(positions), 1), np.inf)
        self.move(positions)

    def evaluate(self, positions: Array) -> tuple[Array, Array]:
        """The positions, brought inside the cube, and their costs."""
        positions = np.clip(positions, 0, 1)
        costs = self._cost(positions)
        leader = costs.argmin(1)[:, None]
        lowest = pick(costs, leader)
        record = lowest < self.best_cost
        self.best = np.where(record[..., None], pick(positions, leader), self.best)
        self.best_cost = np.minimum(lowest, self.best_cost)
        return positions, costs

    def move(self, positions: Array) -> None:
        self.positions, self.costs = self.evaluate(positions)

    def improve(self, positions: Array) -> Array:
        """Move the members for whom the new position is no worse. Returns who gained."""
        positions, costs = self.evaluate(positions)
        gained = costs < self.costs
        self.positions = np.where((costs <= self.costs)[..., None], positions, self.positions)
        self.costs = np.minimum(costs, self.costs)
        return np.asarray(gained)


class Search(Configurable):
    size: int = setting(20, SEVERAL)
    generations: int = setting(30, COUNT)

    def minimize(
        self,
        cost: Cost,
        dimensions: int,
        rng: np.random.Generator,
        problems: int = 1,
        first: Array | None = None,
    ) -> Population:
        """Search from random positions, of which `first` replaces one. Returns the last state."""
        self.check_settings()
        positions = rng.random((problems, self.size, dimensions))
        if first is not None:
            positions[:, 0] = first
        population = Population(cost, positions)
        self._evolve(population, rng)
        return population

    def _evolve(self, population: Population, rng: np.random.Generator) -> None:
        raise NotImplementedError
