"""The default method: a committee of small, diverse models, weighed on held-out subjects."""

from vitalgate_training.datasets.dataset import Dataset
from vitalgate_training.features.bank import SignalFeatures
from vitalgate_training.features.encoding import signal_features
from vitalgate_training.features.rates import RateFeatures
from vitalgate_training.methods.auto.beats import AutoBeatClassifier
from vitalgate_training.methods.auto.committee import BaseCommittee
from vitalgate_training.methods.auto.numbers import AutoRegressor, AutoWindowRegressor
from vitalgate_training.methods.auto.tables import AutoClassifier
from vitalgate_training.methods.auto.windows import AutoWindowClassifier, gain_is_calibrated

__all__ = ["AutoClassifier", "AutoWindowClassifier", "auto_for"]


def auto_for(dataset: Dataset) -> BaseCommittee:
    """The unfitted committee for this kind of data. Nothing here looks at values or labels."""
    if dataset.window is None:
        return AutoRegressor() if dataset.quantity else AutoClassifier()
    if dataset.quantity:
        encoding = signal_features(dataset)
        hz = encoding.scale.hz if isinstance(encoding, RateFeatures) else None
        return AutoWindowRegressor(features=encoding.describe(), hz=hz)
    has_beats = any(channel.signal for channel in dataset.inputs)
    return (AutoBeatClassifier if has_beats else AutoWindowClassifier)(
        features=SignalFeatures(dataset.window, dataset.inputs).describe(),
        use_gain=gain_is_calibrated(dataset.window, dataset.inputs) or None,
    )
