"""SP_DFsaeLA: features are widened by FESSAE and narrowed again, for single rows and for pairs."""

from vitalgate_training.methods.published.autoencoders import (
    AutoencoderSettings,
    DeepFeatures,
    Fessae,
)
from vitalgate_training.methods.published.bagging import SubspaceBagging
from vitalgate_training.methods.published.base import Chain, Stage
from vitalgate_training.methods.published.fusion import WeightedFusion
from vitalgate_training.methods.published.l1_selection import L1Selector
from vitalgate_training.methods.published.sample_pairs import SamplePairs
from vitalgate_training.methods.published.standardizer import Standardizer
from vitalgate_training.methods.settings import BOOLEAN, like, setting


class DiamondModel(AutoencoderSettings, Chain):
    """One of the method's two models: of single rows, or with `pairs` of sample pairs.

    `deep_features` adds FESSAE's; `reduction` is the L1 selection and the wLPPD projections.
    """

    pairs: bool = setting(True, BOOLEAN)
    deep_features: bool = setting(True, BOOLEAN)
    reduction: bool = like(SubspaceBagging, "reduction")
    l1: float = like(L1Selector, "l1")
    classifier: str = like(SubspaceBagging, "classifier")
    subsets: int = like(SubspaceBagging, "subsets")
    row_share: float = like(SubspaceBagging, "row_share")
    feature_share: float = like(SubspaceBagging, "feature_share")

    def _stages(self) -> list[Stage]:
        stages: list[Stage] = [Standardizer()]
        if self.pairs:
            stages.append(self._stage(SamplePairs))
        if self.deep_features:
            stages += [DeepFeatures(autoencoder=self._stage(Fessae)), Standardizer()]
        if self.reduction:
            stages.append(self._stage(L1Selector))
        return [*stages, self._stage(SubspaceBagging)]


class SpDfsaela(DiamondModel):
    """For chronic-disease tables: both models, fused. Without `pairs`, the single-row one alone."""

    folds: int = like(WeightedFusion, "folds")

    def _stages(self) -> list[Stage]:
        if not self.pairs:
            return super()._stages()
        paired, single = (self._stage(DiamondModel, pairs=pairs) for pairs in (True, False))
        return [self._stage(WeightedFusion, first=paired, second=single)]
