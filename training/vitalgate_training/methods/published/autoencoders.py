"""Stacked sparse autoencoders: the plain stack, and FESSAE, which feeds each layer the input."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
import torch
from torch import nn

from vitalgate_edge.arrays import Array
from vitalgate_training.methods.arithmetic import Values, columns, join, softmax
from vitalgate_training.methods.published.base import Classifier, Transformer
from vitalgate_training.methods.published.networks import (
    as_tensor,
    dense,
    run,
    train,
    train_classifier,
)
from vitalgate_training.methods.published.sampling import fitted
from vitalgate_training.methods.settings import (
    COUNT,
    NOT_NEGATIVE,
    PROPER_SHARE,
    SHARE,
    Configurable,
    Legal,
    list_of,
    setting,
)

MAX_WEIGHTS = 400_000
"""By default a layer has about this many weights at most, however wide the table."""
MAX_TUNING_L2 = 0.005
"""Three times this penalty silences a stack of sigmoid layers, which then answers the prior."""


def kl_sparsity(hidden: torch.Tensor, target: float) -> torch.Tensor:
    """The sum over units of KL(target || the unit's mean activation)."""
    mean = hidden.mean(0).clamp(1e-6, 1 - 1e-6)
    return (target * (target / mean).log() + (1 - target) * ((1 - target) / (1 - mean)).log()).sum()


def group_sparsity(hidden: torch.Tensor, first_group: int) -> torch.Tensor:
    """The sum of the L2 norms of a row's two groups of units, averaged over rows."""
    groups = hidden[:, :first_group], hidden[:, first_group:]
    return torch.stack([torch.linalg.vector_norm(group, dim=1).mean() for group in groups]).sum()


def most_energetic(features: Array, count: int) -> Array:
    """The `count` columns that maximise the trace in FESSAE's equation 3, in their order."""
    return np.sort(np.argsort(-np.sum(features**2, axis=0), kind="stable")[:count])


class _Stack(nn.Module):
    """Encoders, then logits. An encoder with `kept` columns reads them from [input, last code]."""

    def __init__(self, head: nn.Linear) -> None:
        super().__init__()
        self.encoders = nn.ModuleList()
        self.kept: list[Array | None] = []
        self.head = head

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        code = x
        for encoder, kept in zip(self.encoders, self.kept, strict=True):
            code = encoder(code if kept is None else _embed(x, code, kept))
        logits: torch.Tensor = self.head(code)
        return logits


def _embed(x: torch.Tensor, code: torch.Tensor, kept: Array) -> torch.Tensor:
    return torch.cat([x, code], dim=1).index_select(1, torch.tensor(kept))


class AutoencoderSettings(Configurable):
    """Each autoencoder minimises squared error + `l2` * weights + `beta` * sparsity.

    The KL term draws each unit's mean activation to `rho`. `hidden` lists the layers' sizes.
    """

    hidden: Sequence[int] | None = setting(None, list_of(COUNT))
    l2: float = setting(0.003, NOT_NEGATIVE)
    beta: float = setting(2.0, NOT_NEGATIVE)
    rho: float = setting(0.1, PROPER_SHARE)
    pretraining_steps: int = setting(50, COUNT)
    tuning_steps: int = setting(100, COUNT)
    tuning_l2: float | None = setting(None, NOT_NEGATIVE)


class StackedSparseAutoencoder(AutoencoderSettings, Classifier):
    """Sparse autoencoders trained one after another, then fine-tuned together under a softmax."""

    _layer_shares: ClassVar[tuple[float, ...]] = (1, 0.5)

    def _first_layer_size(self, width: int) -> int:
        return int(np.clip(0.9 * width, 32, 128))

    def _default_tuning_l2(self, rows: int) -> float:
        return min(2 / (rows * len(self.classes_)), MAX_TUNING_L2)

    def _kept(self, x: torch.Tensor, code: torch.Tensor) -> Array | None:
        return None

    def _fit(self, x: Array, y: Array, groups: Array | None) -> None:
        rng, (rows, width) = self._rng(), x.shape
        first = min(self._first_layer_size(width), max(32, MAX_WEIGHTS // width))
        default = [round(first * share) for share in self._layer_shares]
        sizes = default if self.hidden is None else self.hidden
        self.network_ = _Stack(dense(sizes[-1], len(self.classes_), rng))
        code = original = as_tensor(x)
        for depth, size in enumerate(sizes):
            kept = self._kept(original, code) if depth else None
            inputs = code if kept is None else _embed(original, code, kept)
            first_group = None if kept is None else round(size * np.mean(kept < width))
            encoder = self._pretrain(inputs, size, first_group, rng)
            self.network_.encoders.append(encoder)
            self.network_.kept.append(kept)
            code = encoder(inputs).detach()
        l2 = self._default_tuning_l2(rows) if self.tuning_l2 is None else self.tuning_l2
        train_classifier(self.network_, x, y, self.tuning_steps, l2, rng)

    def _pretrain(
        self, inputs: torch.Tensor, size: int, first_group: int | None, rng: np.random.Generator
    ) -> nn.Module:
        rows, width = inputs.shape
        layer, decoder = dense(width, size, rng), dense(size, width, rng)
        # Starting at the target activation and at the mean row saves the steps to get there.
        nn.init.constant_(layer.bias, np.log(self.rho / (1 - self.rho)))
        decoder.bias.data = inputs.mean(0)
        encoder = nn.Sequential(layer, nn.Sigmoid())

        def loss(batch: slice | Array) -> torch.Tensor:
            wanted = inputs[batch]
            hidden = encoder(wanted)
            sparsity = kl_sparsity(hidden, self.rho)
            if first_group is not None:
                sparsity = sparsity + group_sparsity(hidden, first_group)
            error = nn.functional.mse_loss(decoder(hidden), wanted) * width
            return error + self.beta * sparsity

        train(nn.ModuleList([encoder, decoder]), loss, rows, self.pretraining_steps, self.l2, rng)
        return encoder

    def _encode(self, x: Values) -> Values:
        """As `_Stack.forward`, layer by layer: dense layers export without torch's slow tracer."""
        code = x
        for encoder, kept in zip(self.network_.encoders, self.network_.kept, strict=True):
            inputs = code if kept is None else columns(join([x, code]), kept)
            code = run(encoder, inputs, encoder.get_parameter("0.weight").shape[1])
        return code

    def _apply(self, x: Values) -> Values:
        head = self.network_.head
        return softmax(run(head, self._encode(x), head.in_features))


class Fessae(StackedSparseAutoencoder):
    """The feature-embedding stack of three autoencoders.

    Each after the first reads the most energetic columns of [input, last code]: as many as the
    input has, plus the share `code_share` of the code. Its units form two groups, sized like its
    two kinds of input, and group sparsity joins the KL term.
    """

    code_share: float = setting(0.5, SHARE)

    _layer_shares = (1, 0.5, 0.25)

    def _first_layer_size(self, width: int) -> int:
        return min(48 + 2 * width, 200)

    def _default_tuning_l2(self, rows: int) -> float:
        return 0.5 / rows

    def _kept(self, x: torch.Tensor, code: torch.Tensor) -> Array:
        count = x.shape[1] + int(np.ceil(self.code_share * code.shape[1]))
        return most_energetic(torch.cat([x, code], dim=1).numpy(), count)


class DeepFeatures(Transformer):
    """The input joined by the last code of `autoencoder`, which is a `Fessae` by default."""

    autoencoder: StackedSparseAutoencoder | None = setting(
        None, Legal("an autoencoder", lambda v: isinstance(v, StackedSparseAutoencoder))
    )

    def _fit(self, x: Array, y: Array, groups: Array | None) -> None:
        self.autoencoder_: StackedSparseAutoencoder = fitted(
            self.autoencoder or Fessae(), x, y, groups
        )

    def _apply(self, x: Values) -> Values:
        return join([x, self.autoencoder_._encode(x)])
