"""Particle swarm optimisation (equations 5 and 6 of the DSAE-PSO paper)."""

import numpy as np

from vitalgate_training.methods.published.searches.population import Population, Search
from vitalgate_training.methods.settings import NOT_NEGATIVE, POSITIVE, setting


class ParticleSwarm(Search):
    """The population remembers each particle's best position; inertia falls as it flies."""

    cognitive: float = setting(2.0, NOT_NEGATIVE)
    social: float = setting(2.0, NOT_NEGATIVE)
    first_inertia: float = setting(0.9, NOT_NEGATIVE)
    last_inertia: float = setting(0.2, NOT_NEGATIVE)
    max_speed: float = setting(0.2, POSITIVE)

    def _evolve(self, population: Population, rng: np.random.Generator) -> None:
        x = population.positions
        velocity = np.zeros_like(x)
        for inertia in np.linspace(self.first_inertia, self.last_inertia, self.generations):
            own, shared = rng.random((2, *x.shape), np.float32)
            velocity *= inertia
            velocity += self.cognitive * own * (population.positions - x)
            velocity += self.social * shared * (population.best - x)
            np.clip(velocity, -self.max_speed, self.max_speed, out=velocity)
            x = np.clip(x + velocity, 0, 1)
            population.improve(x)
