"""The published methods' estimators, found by import, at settings that fit in milliseconds."""

import importlib
import pkgutil

import numpy as np
import onnxruntime

from vitalgate_export.graph import Graph
from vitalgate_training.methods import published
from vitalgate_training.methods.published import base
from vitalgate_training.methods.published.autoencoders import Fessae

QUICK = {
    "pretraining_steps": 1,
    "tuning_steps": 20,
    "steps": 20,
    "hidden": (16,),
    "subsets": 1,
    "feature_share": 1.0,
    "folds": 2,
    "population": 2,
    "swarm_size": 2,
    "particles": 4,
    "generations": 1,
    "iterations": 2,
    "cycles": 8,
    "runs": 1,
    "partitions": 1,
    "trees": 2,
}


def stages():
    for found in pkgutil.iter_modules(published.__path__):
        module = importlib.import_module(f"{published.__name__}.{found.name}")
        for name, kind in vars(module).items():
            own = getattr(kind, "__module__", None) == module.__name__ != base.__name__
            if own and isinstance(kind, type) and issubclass(kind, base.Stage) and name[0] != "_":
                yield kind


def quick(kind, **settings):
    names = kind().get_params()
    if "autoencoder" in names:
        settings = {"autoencoder": quick(Fessae)} | settings
    return kind(**{name: value for name, value in QUICK.items() if name in names} | settings)


def planted(rows=120, width=6, classes=2, gap=2.5, seed=0):
    """Simulated rows: class c > 0 is shifted by `gap` in column c - 1, and the rest is noise."""
    rng = np.random.default_rng(seed)
    y = np.arange(rows) % classes
    x = rng.normal(size=(rows, width)) + gap * np.eye(width + 1)[y, 1:]
    return x.astype(np.float32).astype(float), y


def in_onnxruntime(estimator, x):
    """What the estimator's graph gives for `x`, and whether it holds training rows."""
    graph = Graph([x.shape[1]])
    model = graph.to_model({"out": estimator.to_graph(graph.x)}).SerializeToString()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    return session.run(None, {"x": x.astype(np.float32)})[0], graph.holds_training_rows
