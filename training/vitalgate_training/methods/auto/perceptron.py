"""A member with one layer of rectified units, learnt by Adam.

scikit-learn's network cannot lower its step size as Adam goes on, and so takes ten times as long
to reach the same loss on a large table.
"""

import numpy as np
from scipy.special import softmax

from vitalgate_training.datasets.folds import is_number
from vitalgate_training.methods.auto.members import Layer, Linear
from vitalgate_training.methods.auto.training_set import TrainingSet

_BATCH_ROWS = 256
_LEARNING_RATE = 0.02
# How much of its running means of the gradient, and of its square, Adam keeps at each step.
_KEPT, _KEPT_SQUARE = 0.9, 0.99


def fit_perceptron(data: TrainingSet, units: int, steps: int, penalty: float) -> Linear:
    """Of least log loss, or for a number least squares. Rows are drawn by their weights.

    `penalty` times half the sum of the squared parameters is added to the loss of all rows.
    """
    random, worth = np.random.default_rng(data.seed), float(data.weights.sum())
    factor = min(1, 4 / data.scaled.shape[1] ** 0.5)
    x, is_value = np.multiply(data.scaled, factor, order="C"), is_number(data.y)
    truth = (data.y[:, None] if is_value else np.eye(data.y.max() + 1)[data.y]).astype(np.float32)
    shapes = (x.shape[1], units), (1, units), (units, truth.shape[1]), (1, truth.shape[1])
    # One vector holds all four, so that a step of Adam is a few calls.
    flat = np.concatenate([random.normal(0, (2 / sum(s)) ** 0.5, s).ravel() for s in shapes])
    flat = flat.astype(np.float32)
    parts = np.split(flat, np.cumsum(np.prod(shapes, axis=1))[:-1])
    inner, inner_bias, outer, outer_bias = map(np.reshape, parts, shapes)
    mean, mean_square = np.zeros((2, len(flat)))
    ones, decay = np.ones(_BATCH_ROWS, np.float32), penalty / worth
    batches = random.choice(len(x), (steps, _BATCH_ROWS), p=data.weights / worth)
    for step, rows in enumerate(batches):
        batch = x.take(rows, axis=0)
        hidden = np.maximum(batch @ inner + inner_bias, 0)
        logits = hidden @ outer + outer_bias
        errors = ((logits if is_value else softmax(logits, axis=1)) - truth[rows]) / _BATCH_ROWS
        back = errors @ outer.T * (hidden > 0)
        slopes = batch.T @ back, ones @ back, hidden.T @ errors, ones @ errors
        gradient = np.concatenate(slopes, axis=None, dtype=float) + decay * flat
        mean += (1 - _KEPT) * (gradient - mean)
        mean_square += (1 - _KEPT_SQUARE) * (gradient**2 - mean_square)
        unbiasing = (1 - _KEPT_SQUARE ** (step + 1)) ** 0.5 / (1 - _KEPT ** (step + 1))
        rate = _LEARNING_RATE * min(1, 2 * (1 - step / steps)) * unbiasing
        flat -= rate * mean / (np.sqrt(mean_square) + 1e-6)
    layer = Layer(inner * factor, inner_bias[0], "Relu")
    return Linear(layer, outer.astype(float), outer_bias[0].astype(float))
