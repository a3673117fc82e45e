"""Features of windows, written once as a graph that training and the model file both run."""

from vitalgate_training.features.bank import SignalFeatures

__all__ = ["SignalFeatures"]
