"""A message on its way in: what the link gives, the core takes, and the journal keeps."""

from msgspec import Struct


class Incoming(Struct, array_like=True, gc=False):
    """A message from the broker. A payload past the limit is cut, but still longer than it."""

    topic: bytes
    payload: bytes
    mid: int = 0
    """0 at QoS 0, where there is nothing to acknowledge."""
    dup: bool = False
    """The broker may have delivered it before."""
    retain: bool = False
