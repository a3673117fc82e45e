"""DSAE-PSO: a stack of two sparse autoencoders, then a linear model fitted by particle swarm."""

from vitalgate_training.methods.published.autoencoders import (
    AutoencoderSettings,
    StackedSparseAutoencoder,
)
from vitalgate_training.methods.published.base import Chain, Stage
from vitalgate_training.methods.published.linear_model import SwarmLinearModel
from vitalgate_training.methods.published.standardizer import Standardizer
from vitalgate_training.methods.settings import BOOLEAN, like, setting


class DsaePso(AutoencoderSettings, Chain):
    """For signals and wide clinical tables. Without `linear_model`, the network answers."""

    linear_model: bool = setting(True, BOOLEAN)
    particles: int = like(SwarmLinearModel, "particles")
    iterations: int = like(SwarmLinearModel, "iterations")
    ridge: float | None = like(SwarmLinearModel, "ridge")
    folds: int = like(SwarmLinearModel, "folds")

    def _stages(self) -> list[Stage]:
        classifier = self._stage(StackedSparseAutoencoder)
        if self.linear_model:
            classifier = self._stage(SwarmLinearModel, estimator=classifier)
        return [Standardizer(), classifier]
