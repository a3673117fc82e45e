"""Add a torch module to a graph."""

import contextlib
import copy
import logging
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import nn

from vitalgate_edge.arrays import Array
from vitalgate_edge.errors import UserError
from vitalgate_export.graph import OPSET, Tensor

_ACTIVATIONS: dict[type, str] = {nn.ReLU: "Relu", nn.Tanh: "Tanh", nn.Sigmoid: "Sigmoid"}


def convert_module(module: nn.Module, x: Tensor, shape: tuple[int, ...]) -> Tensor:
    """What the module gives in evaluation mode for `x`, which is [batch, *shape].

    A plain stack of dense layers is written directly, in float64, and folds into the linear steps
    around it. Anything else goes through torch's exporter, which takes seconds to start.
    """
    return (_dense_stack(module, x) if len(shape) == 1 else None) or _by_torch(module, x, shape)


def for_inference(module: nn.Module) -> nn.Module:
    """A copy on the CPU in evaluation mode, so that the caller's module stays as it is."""
    module = copy.deepcopy(module).cpu()
    with contextlib.suppress(NotImplementedError):  # a module from torch.export has a fixed mode
        module.eval()
    return module


def _array(parameter: torch.Tensor) -> Array:
    return parameter.detach().cpu().double().numpy()


def _dense_stack(module: Any, x: Tensor) -> Tensor | None:
    """None where the module holds anything but dense layers and simple activations."""
    kind, x = type(module), x.cast(np.float64)
    if kind is nn.Sequential:
        result: Tensor | None = x
        for layer in module:
            result = result and _dense_stack(layer, result)
        return result
    if kind is nn.Linear:
        return x.linear(_array(module.weight).T, 0 if module.bias is None else _array(module.bias))
    if kind is nn.LeakyReLU:  # onnxruntime has no float64 kernel for it
        return x.where(x > 0, x * module.negative_slope)
    if kind is nn.Softmax:
        return x.op("Softmax", axis=1)
    if kind in _ACTIVATIONS:
        return x.op(_ACTIVATIONS[kind])
    return x if kind in (nn.Dropout, nn.Identity) else None


def _by_torch(module: nn.Module, x: Tensor, shape: tuple[int, ...]) -> Tensor:
    # In float32, since onnxruntime lacks float64 kernels for convolution and many activations.
    module = for_inference(module).float()
    try:
        with _quiet():
            program = torch.onnx.export(
                module,
                (torch.zeros(2, *shape),),
                dynamic_shapes=({0: torch.export.Dim.DYNAMIC},),
                opset_version=OPSET,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        reason = str(error.__cause__ or error).partition("\n")[0][:300]
        raise UserError(f"torch cannot export this module: {reason}") from error
    assert program is not None
    model = program.model_proto
    return x.graph.inline(model, x, model.graph.output[0].name).cast(np.float64)


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """The exporter warns of its own deprecations, and of each optional package that is absent."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)
