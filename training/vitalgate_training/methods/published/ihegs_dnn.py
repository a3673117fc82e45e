"""IHEGS-DNN: genes chosen by perturbing the data and then the search, and a network on them."""

from collections.abc import Sequence

from vitalgate_training.methods.published.base import Chain, Stage
from vitalgate_training.methods.published.data_perturbation import PartitionSelector
from vitalgate_training.methods.published.function_perturbation import SwarmSelector
from vitalgate_training.methods.published.leaky_network import LeakyNetwork
from vitalgate_training.methods.published.standardizer import Standardizer
from vitalgate_training.methods.settings import BOOLEAN, like, setting


class IhegsDnn(Chain):
    """For tables with far more columns than rows.

    Without `swarms`, the network reads the trees' initial genes; without `selection`, all genes.
    """

    selection: bool = setting(True, BOOLEAN)
    swarms: bool = setting(True, BOOLEAN)
    initial_features: int = like(PartitionSelector, "initial_features")
    partitions: int = like(PartitionSelector, "partitions")
    min_partitions: int = like(PartitionSelector, "min_partitions")
    trees: int = like(PartitionSelector, "trees")
    pruning: float = like(PartitionSelector, "pruning")
    swarm_size: int = like(SwarmSelector, "swarm_size")
    generations: int = like(SwarmSelector, "generations")
    size_penalty: float = like(SwarmSelector, "size_penalty")
    folds: int = like(SwarmSelector, "folds")
    hidden: Sequence[int] = like(LeakyNetwork, "hidden")
    steps: int = like(LeakyNetwork, "steps")
    l2: float | None = like(LeakyNetwork, "l2")

    def _stages(self) -> list[Stage]:
        kinds: list[type[Stage]] = [PartitionSelector] if self.selection else []
        if self.selection and self.swarms:
            kinds.append(SwarmSelector)
        return [*map(self._stage, kinds), Standardizer(), self._stage(LeakyNetwork)]
