"""ABCFS-SVM: forward selection by an artificial bee colony, then an SVM on the chosen columns."""

from vitalgate_training.methods.published.base import Chain, Stage
from vitalgate_training.methods.published.bee_selection import BeeColonySelector
from vitalgate_training.methods.published.standardizer import Standardizer
from vitalgate_training.methods.published.tuned_svm import GridSvm
from vitalgate_training.methods.settings import BOOLEAN, like, setting


class AbcfsSvm(Chain):
    """For small clinical tables. Without `selection`, the SVM reads every column."""

    selection: bool = setting(True, BOOLEAN)
    colony: int = like(BeeColonySelector, "colony")
    cycles: int | None = like(BeeColonySelector, "cycles")
    limit: int = like(BeeColonySelector, "limit")
    runs: int | None = like(BeeColonySelector, "runs")
    tolerance: float = like(BeeColonySelector, "tolerance")
    candidates: int = like(BeeColonySelector, "candidates")
    max_features: int = like(BeeColonySelector, "max_features")
    folds: int = like(GridSvm, "folds")
    max_rows: int = like(GridSvm, "max_rows")

    def _stages(self) -> list[Stage]:
        selectors = [self._stage(BeeColonySelector)] if self.selection else []
        return [*selectors, Standardizer(), self._stage(GridSvm)]
