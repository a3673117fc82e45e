"""A simulated radio link: it loses and delays frames, which are stamped as they come off it."""

from typing import NamedTuple

import numpy as np


class Link(NamedTuple):
    lost: float = 0
    """The share of frames that are lost, one by one."""
    late_s: float = 0
    """The mean of an exponential delay in each stamp."""
    dropout: tuple[float, float] = (0, 1)
    """Nothing gets through for this long, this often."""
    stall: tuple[float, float] = (0, 1)
    """Frames wait for this long, this often, and then come all at once."""

    def carry(self, messages, seed=0):
        """The messages that get through, in the order in which they were sent."""
        chance = np.random.default_rng(seed)
        for message in messages:
            sent_s = message["time"]
            is_lost = chance.random() < self.lost or sent_s % self.dropout[1] < self.dropout[0]
            stalled_s = max(0, self.stall[0] - sent_s % self.stall[1])
            late_s = chance.exponential(self.late_s) + stalled_s
            if not is_lost:
                yield message | {"time": round(sent_s + late_s, 4)}
