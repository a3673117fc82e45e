"""Tell when noise, movement or a loose sensor leaves too few beats to judge a heart by."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.model.card import Check, Input, Window
from vitalgate_export.graph import Tensor, concat
from vitalgate_training.features.beats.channels import holds_heartbeat_intervals
from vitalgate_training.features.beats.split import split_channels
from vitalgate_training.features.intervals import randomness
from vitalgate_training.features.moments import fill
from vitalgate_training.features.running import run_graph

# The limit is what this share of the training windows keep within, so that a model which learnt
# from clean signal judges only clean signal. It is never so lax that pure noise passes.
_KEPT = 0.985
_LIMITS = (0.25, 0.9)
_WINDOWS_JUDGED = 2000
_STILL = "{name} stands still for part of the window, and should vary; check the sensor's contact"
UNREADABLE = "{name} shows too few clear heartbeats; check for movement and the sensor's contact"
_RANDOM = "{name} is too random to come from a heart; check the sensor's contact"


@dataclass(frozen=True)
class Readability:
    window: Window
    inputs: tuple[Input, ...]
    limits: Array
    """For each heart channel, the largest share of a window that may be unreadable."""

    @classmethod
    def fit(cls, x: Array, window: Window, inputs: tuple[Input, ...]) -> Self:
        def unreadable(x: Tensor) -> Tensor:
            hearts = split_channels(x, window, inputs).hearts.values()
            return concat([heart.unreadable for heart in hearts]).reshape(0, -1)

        return cls(window, inputs, np.clip(_usual_most(unreadable, x), *_LIMITS).round(2))

    @property
    def checks(self) -> tuple[Check, ...]:
        names = tuple(channel.name for channel in self.inputs if channel.signal)
        return tuple(Check(names, reason, poor_signal=True) for reason in (_STILL, UNREADABLE))

    def departures(self, x: Tensor) -> Tensor:
        """[windows, the checks' names]: above 1 is a poor signal."""
        hearts = split_channels(x, self.window, self.inputs).hearts.values()
        still = [heart.over_seen(heart.stillness) for heart in hearts]
        shares = concat([*still, *(heart.unreadable for heart in hearts)]).reshape(0, -1)
        # Only samples that overflow can make a share NaN.
        return fill(shares, 1) / np.concatenate([self.limits / 2, self.limits])


@dataclass(frozen=True)
class Plausibility:
    """Whether a strap's intervals could be a heart's."""

    channels: dict[int, str]
    """The name at each position that holds such intervals."""
    limits: Array
    """Of each channel's randomness. It is 1, unless the training windows went further."""

    @classmethod
    def fit(cls, x: Array, inputs: tuple[Input, ...]) -> Self:
        channels = {at: c.name for at, c in enumerate(inputs) if holds_heartbeat_intervals(c)}
        usual = _usual_most(cls(channels, np.ones(len(channels))).departures, x)
        return cls(channels, np.maximum(usual, 1).round(2))

    @property
    def checks(self) -> tuple[Check, ...]:
        return (Check(tuple(self.channels.values()), _RANDOM, poor_signal=True),)

    def departures(self, x: Tensor) -> Tensor:
        """[windows, channels]: above 1 is a poor signal."""
        return randomness(x.take(list(self.channels))).reshape(0, -1) / self.limits


def _usual_most(measure: Callable[[Tensor], Tensor], x: Array) -> Array:
    values = np.nan_to_num(run_graph(measure, x[:: 1 + len(x) // _WINDOWS_JUDGED]), nan=1)
    return np.asarray(np.quantile(values, _KEPT, 0))
