"""Fit all that a model file holds, inside the training rows."""
