"""95% intervals of shares and rates that rest on few events, where resampling fails.

Each is the exact binomial or Poisson interval, for fewer events than there were: as many
independent ones as would vary like these groups do (Korn and Graubard, Survey Methodology, 1998).
"""

import numpy as np
from scipy.special import betaincinv, gammaincinv, stdtrit

from vitalgate_edge.arrays import Array
from vitalgate_training.evaluation.measures import TAIL

Interval = tuple[float, float]


def share_interval(hits: Array, totals: Array) -> Interval:
    """Of `hits` among `totals`, which are counted for each group."""
    hits, totals = hits[totals > 0], totals[totals > 0]
    if not (n_groups := len(totals)):
        return np.nan, np.nan
    share = hits.sum() / totals.sum()
    if share in (0, 1):  # nothing shows how alike a group's events are, so each group counts once
        bound = TAIL ** (1 / n_groups)
        return (bound, 1.0) if share else (0.0, 1 - bound)
    n = totals.sum()
    n = n / _events_in_one(hits, totals, hits.sum() * (1 - share) * n / (n - 1), n)
    found, missed = n * share, n * (1 - share)
    return betaincinv(found, missed + 1, TAIL), betaincinv(found + 1, missed, 1 - TAIL)


def rate_interval(counts: Array, exposures: Array) -> Interval:
    """Of the events for each unit of exposure. Both are given for each group."""
    counts, exposures = counts[exposures > 0], exposures[exposures > 0]
    if not (total := counts.sum()):
        return 0.0, -np.log(TAIL) / exposures.sum()
    size = _events_in_one(counts, exposures, total, np.inf)
    low, high = gammaincinv([total / size, total / size + 1], [TAIL, 1 - TAIL])
    return low * size / exposures.sum(), high * size / exposures.sum()


def _events_in_one(counts: Array, sizes: Array, least_variance: float, n_events: float) -> float:
    """How many events tell as much as one independent event."""
    freedom = max(len(counts) - 1, 1)
    excess = counts - sizes * counts.sum() / sizes.sum()
    clustering = max(1, excess @ excess * len(counts) / freedom / least_variance)
    return float(clustering * (stdtrit(freedom, TAIL) / stdtrit(n_events - 1, TAIL)) ** 2)
