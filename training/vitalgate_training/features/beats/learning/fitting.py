"""The steps of learning that both detectors share."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import torch
from torch import nn

from vitalgate_edge.arrays import Array
from vitalgate_training.console import progress

Batches = Iterator[tuple[torch.Tensor, ...]]
Layers = Iterable[tuple[torch.Tensor, torch.Tensor]]
"""The weights and the bias of each convolution, in the order that the graph applies them."""
_EXAMPLES_AT_ONCE = 640
_WARMING_STEPS = 50


def prepare(seed: int) -> None:
    torch.manual_seed(seed)
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)


def batches(make: Callable[[int], Iterable[Array]], size: int) -> Batches:
    while True:
        arrays = make(_EXAMPLES_AT_ONCE)
        parts = (torch.split(torch.from_numpy(array.astype("f4")), size) for array in arrays)
        yield from zip(*parts, strict=True)


def fit(
    network: nn.Module,
    outer: Sequence[nn.Module],
    loss: Callable[[], torch.Tensor],
    steps: int,
    rates: tuple[float, float],
    decay: float = 0.01,
) -> None:
    """Muon fits the matrices between the `outer` layers and AdamW the rest, each at its rate."""
    kept = {id(values) for layer in outer for values in layer.parameters()}
    inner = [p for p in network.parameters() if p.ndim > 1 and id(p) not in kept]
    others = [p for p in network.parameters() if p.ndim == 1 or id(p) in kept]
    optimisers = [
        torch.optim.Muon(inner, rates[0], weight_decay=decay),
        torch.optim.AdamW(others, rates[1], weight_decay=0.01),
    ]

    def share_of_rate(step: int) -> float:
        return min((step + 1) / _WARMING_STEPS, 1 - step / steps)

    schedules = [torch.optim.lr_scheduler.LambdaLR(each, share_of_rate) for each in optimisers]
    for _ in progress(range(steps), "training"):
        network.zero_grad()
        torch.autograd.backward(loss())
        nn.utils.clip_grad_norm_(network.parameters(), 1)
        for optimiser, schedule in zip(optimisers, schedules, strict=True):
            optimiser.step()
            schedule.step()


def by_name(layers: Layers) -> dict[str, Array]:
    return {
        f"{name}{number}": values.detach().contiguous().numpy()
        for number, layer in enumerate(layers)
        for name, values in zip(("weights", "bias"), layer, strict=True)
    }
