"""Principal component analysis."""

import numpy as np
from sklearn.decomposition import PCA

from vitalgate_edge.arrays import Array
from vitalgate_training.methods.arithmetic import Values
from vitalgate_training.methods.published.base import Transformer
from vitalgate_training.methods.settings import SHARE, setting


class PrincipalComponents(Transformer):
    """The fewest components that hold the share `variance` of the variance."""

    variance: float = setting(0.95, SHARE)

    _reads_labels = False

    def _fit(self, x: Array, y: Array, groups: Array | None) -> None:
        with np.errstate(invalid="ignore", divide="ignore"):  # constant rows have no variance
            pca = PCA().fit(x)
        kept = np.searchsorted(np.cumsum(pca.explained_variance_ratio_), self.variance) + 1
        self.mean_, self.components_ = pca.mean_, pca.components_[:kept]

    def _apply(self, x: Values) -> Values:
        scores: Values = (x - self.mean_) @ self.components_.T
        return scores
