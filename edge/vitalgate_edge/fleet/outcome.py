"""What a gateway says about updates, on `vitalgate/<gateway>/update/<stream>`."""

from typing import Literal

from msgspec import Struct

Result = Literal[
    "ready", "receiving", "applied", "rolled_back", "unchanged", "skipped", "refused", "failed"
]


class UpdateOutcome(Struct, kw_only=True):
    """What became of an update, and where its stream stands now."""

    gateway: str
    stream: str
    time: float
    update: str | None
    """The id of the update that this answers; null before the first."""
    result: Result
    detail: str
    model: str | None
    """The digest of the model in use; null if the gateway has no such stream."""
    model_sequence: int | None
    """The number of the update that brought that model; null for the configured file."""
    sequence: int
    """An update is taken only if its number is higher than this."""
    max_chunk_bytes: int
    """The largest message that the gateway takes."""
