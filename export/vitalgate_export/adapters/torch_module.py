"""A torch module that takes [rows, columns] or [windows, channels, samples]."""

from collections.abc import Sequence

import numpy as np
import torch

from vitalgate_edge.arrays import Array
from vitalgate_edge.errors import UserError
from vitalgate_edge.model.card import Input
from vitalgate_export.graph import Tensor
from vitalgate_export.networks import convert_module, for_inference

_ROWS_AT_ONCE = 256


class TorchAdapter:
    columns: list[str] | None = None
    text_columns: Sequence[str] = ()
    classes: list[str] | None = None
    transparent = False

    def __init__(self, module: torch.nn.Module) -> None:
        if isinstance(module, torch.jit.ScriptModule):
            raise UserError("TorchScript cannot be exported; give the module that it was made from")
        self.name = f"torch {type(module).__name__}"
        self._module = for_inference(module)

    def answer(self, x: Array, inputs: Sequence[Input]) -> Array:
        dtype = next(self._module.parameters(), torch.zeros(0)).dtype
        with torch.no_grad():
            batches = torch.split(torch.tensor(x, dtype=dtype), _ROWS_AT_ONCE)
            return np.asarray(
                torch.cat([self._module(batch) for batch in batches]).double().numpy()
            )

    def to_graph(self, x: Tensor, inputs: Sequence[Input]) -> Tensor:
        x.graph.holds_training_rows = None  # a weight or a buffer may be a patient's row
        return convert_module(self._module, x, x.graph.shape)
