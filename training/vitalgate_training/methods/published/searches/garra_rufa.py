"""HL-GRO, the hinge-loss Garra rufa search (equations 18 to 22 of the IHEGS paper)."""

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_training.methods.published.searches.population import Population, Search, pick
from vitalgate_training.methods.settings import COUNT, POSITIVE, setting

INERTIA, PULL = 0.73, 1.5
"""Clerc's constriction, under which a particle swarm converges."""


class GarraRufaSearch(Search):
    """Schools follow their leaders, and those of worse leaders lose fish to the best.

    The paper only reassigns the fish. They swim as particles do, toward their own leader.
    """

    leaders: int = setting(4, COUNT)
    mobile_fish: int = setting(2, COUNT)
    learning_rate: float = setting(1.0, POSITIVE)

    def _evolve(self, population: Population, rng: np.random.Generator) -> None:
        x = population.positions
        velocity = rng.uniform(-0.5, 0.5, x.shape)
        schools = np.indices(x.shape[:2])[1] % self.leaders  # 18: equal schools
        for _ in range(self.generations):
            schools = self.regroup(schools, population.costs)
            leaders = _leaders(schools, population.costs)
            own, shared = rng.random((2, *x.shape))
            velocity = INERTIA * velocity + PULL * (
                own * (population.positions - x)
                + shared * (pick(population.positions, leaders) - x)
            )
            x = np.clip(x + velocity, 0, 1)
            population.improve(x)

    def regroup(self, schools: Array, costs: Array) -> Array:
        """Each fish's school, [problems, fish], once the worst of the worse schools have left."""
        behind = pick(costs, _leaders(schools, costs)) - costs.min(1, keepdims=True)
        hinge = behind / (behind.max(1, keepdims=True) + 1e-300)
        leaving = np.minimum(self.mobile_fish * self.learning_rate * hinge, self.mobile_fish)  # 19
        worse_mates = (schools[..., None] == schools[:, None]) & (costs[..., None] < costs[:, None])
        best_school = pick(schools, costs.argmin(1)[:, None])
        return np.where(worse_mates.sum(2) < leaving.astype(int), best_school, schools)  # 20 to 22


def _leaders(schools: Array, costs: Array) -> Array:
    """For each fish, the best fish of its school."""
    mates = schools[..., None] == schools[:, None]
    return np.asarray(np.where(mates, costs[:, None], np.inf).argmin(2))
