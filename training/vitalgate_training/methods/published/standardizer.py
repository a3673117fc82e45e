"""Fill gaps and bring columns to one scale, without the label."""

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_training.methods.arithmetic import Values, fill_nan, sqrt
from vitalgate_training.methods.published.base import Transformer
from vitalgate_training.methods.settings import POSITIVE, setting


class Standardizer(Transformer):
    """The median for a gap, then z-scores, bent smoothly so that none passes `limit`.

    Laboratory values and gene intensities have long tails, which would otherwise rule every
    distance, centre and kernel.
    """

    limit: float = setting(3.0, POSITIVE)

    _reads_labels = False
    _takes_missing = True

    def _fit(self, x: Array, y: Array, groups: Array | None) -> None:
        missing = np.isnan(x)
        self.median_ = np.nan_to_num(np.median(x, axis=0))
        gapped = missing.any(0) & ~missing.all(0)
        self.median_[gapped] = np.nanmedian(x[:, gapped], axis=0)
        x = fill_nan(x, self.median_)
        self.mean_ = x.mean(0)
        # A column that never varied taught nothing, so it stays at zero whatever comes later.
        self.gain_ = 1 / np.where(np.ptp(x, axis=0) > 0, x.std(0), np.inf)

    def _apply(self, x: Values) -> Values:
        z = (fill_nan(x, self.median_) - self.mean_) * self.gain_
        bent: Values = z / sqrt(z * z / self.limit**2 + 1.0)
        return bent
