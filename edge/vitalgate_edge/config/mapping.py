"""The declarative mapping from a device's messages to a model's inputs."""

from typing import Literal

from msgspec import Struct, structs

from vitalgate_edge.model.rules import Positive


class Section(Struct, frozen=True, forbid_unknown_fields=True):
    """A table of the config file."""


class Channel(Section, frozen=True):
    """Where one input's values are, and how to bring them to the model's unit."""

    path: str | None = None
    otherwise: tuple[str, ...] = ()
    """Paths whose sum stands in where a message has nothing at `path`. The first gives the times,
    and any other that is absent counts as zero."""
    name: str | None = None
    """What the topic's `{channel}` level says when a message holds this channel."""
    scale: float = 1
    offset: float = 0
    invalid: tuple[float | str, ...] = ()
    rate_hz: Positive | None = None
    optional: bool | None = None


class Stamp(Section, frozen=True):
    """Where a time is, and what it counts."""

    path: str
    unit: Literal["s", "ms", "us", "ns"] = "s"
    epoch: Literal["unix", "2000", "boot"] = "unix"
    marks: Literal["first", "last"] = "first"
    """Which sample of a batch a single stamp belongs to."""
    zone: str | None = None
    """For dates in text that give none."""


class Contact(Section, frozen=True):
    """A flag or a confidence. While it is false or too low, the values are missing."""

    path: str
    at_least: float = 1
    supported: str | None = None
    """The path of a flag that is false where the device cannot sense contact."""


class Mapping(Section, frozen=True):
    """One kind of message. Whatever it leaves unset comes from its stream, then its preset."""

    topic: str | None = None
    preset: str | None = None
    format: Literal["json", "cbor", "text", "binary", "senml", "senml-cbor"] | None = None
    device: str | None = None
    """The path of the device's id, where the topic does not hold it."""
    wearers: dict[str, str] | None = None
    """The person who wears each device."""
    channels: dict[str, str | Channel] | None = None
    paths: str | None = None
    """A template for each channel's path: `{0}`, `{1}` are the dotted parts of what it gives."""
    optional: bool | None = None
    """A message may leave channels out."""
    invalid: tuple[float | str, ...] | None = None
    contact: str | Contact | None = None
    time: str | Stamp | bool | None = None
    """False means arrival."""
    anchor: Stamp | None = None
    """A wall-clock time just after the last sample, for a clock that counts from boot."""
    rate_hz: Positive | None = None
    header: dict[str, str] | None = None
    sample: dict[str, str] | None = None
    """A binary frame is one `header` and then samples: both name their fields' types in order."""

    def over(self, defaults: "Mapping") -> "Mapping":
        unset = [key for key in Mapping.__struct_fields__ if getattr(self, key) is None]
        return structs.replace(self, **{key: getattr(defaults, key) for key in unset})
