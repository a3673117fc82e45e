"""Rebuild the detectors' weights: `python -m vitalgate_training.features.beats.learning`."""
