"""What stands in for the model of a stream that only records, as at the start of a study."""

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.config import StreamConfig
from vitalgate_edge.errors import UserError
from vitalgate_edge.model import Model
from vitalgate_edge.model.card import Card, Decision, Input, Window
from vitalgate_edge.model.decision import STATUSES, Answers, Status
from vitalgate_edge.model.memory import Recall

_WINDOW_S = 2


class NoModel(Model):
    """It has the config's channels for inputs, and no classes. With `rate_hz` they are signals."""

    def __init__(self, name: str, config: StreamConfig) -> None:
        mappings = [source.over(config) for source in config.sources] or [config]
        inputs = tuple(
            Input(name, rate_hz=getattr(channel, "rate_hz", None) or mapping.rate_hz)
            for mapping in mappings
            for name, channel in (mapping.channels or {}).items()
        )
        if not inputs:
            raise UserError(f"in [streams.{name}]: without a model, `channels` says what to record")
        window = None
        if rate_hz := max(channel.rate_hz or 0 for channel in inputs):
            samples = max(8, round(_WINDOW_S * rate_hz))
            window = Window(samples, samples, rate_hz)
        self.digest = ""
        self.card = Card(inputs=inputs, classes=(), window=window, decision=Decision(()), method="")

    def diagnose(self, x: Array, recall: Recall | None = None) -> Answers:
        statuses = np.full(len(x), STATUSES.index(Status.RECORDING))
        reasons: list[str | None] = ["this stream records, and has no model"] * len(x)
        labels, probabilities = np.full(len(x), -1), np.empty((len(x), 0))
        return Answers(statuses, labels, probabilities, reasons, [None] * len(x))
