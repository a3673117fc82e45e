import numpy as np
import pytest

from vitalgate_training.methods.published.function_perturbation import SWARMS
from vitalgate_training.methods.published.searches.bee_colony import BeeColony
from vitalgate_training.methods.published.searches.garra_rufa import GarraRufaSearch
from vitalgate_training.methods.published.searches.genetic import GeneticAlgorithm
from vitalgate_training.methods.published.searches.particle_swarm import ParticleSwarm

PROBLEMS = 20


def race(search, cost, dimensions):
    """Each problem's best cost by `search`, and by as many uniform draws as it made."""
    rng, budget = np.random.default_rng(0), []

    def counted(positions):
        assert 0 <= positions.min() <= positions.max() <= 1
        budget.append(positions.shape[1])
        return cost(positions)

    found = search.minimize(counted, dimensions, rng, PROBLEMS)
    np.testing.assert_allclose(cost(found.best), found.best_cost)
    return found.best_cost[:, 0], cost(rng.random((PROBLEMS, sum(budget), dimensions))).min(1)


@pytest.mark.parametrize("kind", SWARMS)
@pytest.mark.parametrize("share", [0.2, 0.5])
def test_each_swarm_beats_random_search_to_a_planted_subset(kind, share):
    subsets = np.random.default_rng(1).random((PROBLEMS, 1, 64)) < share
    ours, random = race(kind(size=16, generations=25), lambda x: ((x > 0.5) != subsets).sum(2), 64)
    assert np.mean(ours < random) >= 0.8


@pytest.mark.parametrize("kind", [GeneticAlgorithm, ParticleSwarm, BeeColony])
def test_each_optimiser_beats_random_search_to_a_planted_point(kind):
    points = np.random.default_rng(1).random((PROBLEMS, 1, 8))
    ours, random = race(kind(), lambda x: ((x - points) ** 2).sum(2), 8)
    assert ours.mean() < random.mean() / 10


def test_the_first_position_is_never_lost():
    needle = np.full(30, 0.25)
    found = ParticleSwarm().minimize(
        lambda x: (x != needle).any(2) * 1.0, 30, np.random.default_rng(0), first=needle
    )
    assert found.best_cost.item() == 0


@pytest.mark.parametrize(("limit", "scouts"), [(3, True), (1000, False)])
def test_scouts_leave_only_sources_that_have_failed_too_often(limit, scouts):
    seen = []

    def ever_worse(positions):
        seen.append(positions.copy())
        return np.full(positions.shape[:2], float(len(seen)))

    found = BeeColony(limit=limit).minimize(ever_worse, 2, np.random.default_rng(0))
    assert (found.positions != seen[0]).any() == scouts


def test_worse_schools_lose_their_worst_fish_to_the_best():
    schools = np.array([[0, 0, 0, 1, 1, 1, 2, 2, 2]])
    costs = np.array([[0.0, 9, 9, 2, 7, 8, 4, 5, 6]])
    # The leaders lag by 0, 2 and 4, so the schools lose none, one and both of the mobile fish.
    regrouped = GarraRufaSearch(mobile_fish=2).regroup(schools, costs)
    assert regrouped.tolist() == [[0, 0, 0, 1, 1, 0, 2, 0, 0]]
