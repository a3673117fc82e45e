"""Whether one method is really better than another on the same rows."""

from collections.abc import Sequence

import numpy as np

from vitalgate_training.evaluation.measures import Metrics, in_batches, samples_for
from vitalgate_training.evaluation.outcomes import Outcomes

_ROUNDING = 1e-9


def p_values(first: Outcomes, other: Outcomes, positive: int | None, seed: int) -> dict[str, float]:
    """For each measure, a two-sided permutation test.

    If two methods are equally good, swapping their answers for any group is as likely as not. So
    the test holds its level with few groups too, where it cannot go under 2 / 2**groups.
    """
    members = np.unique(first.groups, return_inverse=True)[1]
    n_rows, n_groups = len(members), int(members.max()) + 1
    rows = np.arange(n_rows)
    both = Metrics(Outcomes.pooled([first, other], [rows, n_rows + rows]), positive)
    n_swaps = samples_for(n_rows)
    # Swapping all groups only changes the sign, so the last is never swapped.
    if 2 ** (n_groups - 1) <= n_swaps:
        swaps = (np.arange(2 ** (n_groups - 1))[:, None] >> np.arange(n_groups) & 1).astype(bool)
    else:
        swaps = np.random.default_rng(seed).integers(2, size=(n_swaps, n_groups), dtype=bool)
        swaps[0] = False
    gaps = []
    for batch in in_batches(len(swaps), 2 * n_rows):
        swapped = swaps[batch][:, members]
        weights = np.hstack([swapped, ~swapped]).astype(float)
        one, another = both.overall(weights), both.overall(1 - weights)
        gaps.append({name: np.abs(one[name] - another[name]) for name in one})
    joined = {name: np.concatenate([batch[name] for batch in gaps]) for name in gaps[0]}
    return {name: float(1 - np.mean(gap < gap[0] - _ROUNDING)) for name, gap in joined.items()}


def holm(p_values: Sequence[float]) -> list[float]:
    """Corrected for their number."""
    order = np.argsort(p_values)
    stepped = np.maximum.accumulate(np.sort(p_values) * np.arange(len(p_values), 0, -1))
    return list(np.minimum(stepped, 1)[np.argsort(order)])
