"""The config's tables for add-ons. Without its table, an add-on is off."""

import re
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta

from vitalgate_edge.config.mapping import Section
from vitalgate_edge.errors import UserError
from vitalgate_edge.model.rules import Priority, Seconds
from vitalgate_edge.topics import check_level

KEY_PREFIX = "ed25519:"
Signal = Literal["ecg", "ppg", "acc"]


class WebConfig(Section, frozen=True):
    host: Annotated[str, Meta(min_length=1)] = "127.0.0.1"
    port: Annotated[int, Meta(ge=0, le=65535)] = 8080
    token_file: Path | None = None
    token_env: str | None = None
    cert_file: Path | None = None
    key_file: Path | None = None
    allow_plaintext: bool = False


class HistoryConfig(Section, frozen=True):
    days: Annotated[float, Meta(gt=0, le=36_500)] = 30
    clip_days: Annotated[float, Meta(gt=0, le=36_500)] = 10
    max_mb: Annotated[float, Meta(ge=1, le=1e9)] = 2000


class NotifyConfig(Section, frozen=True):
    url: Annotated[str, Meta(min_length=1, max_length=8192)] | None = None
    url_file: Path | None = None
    priority: Priority = "medium"
    """The least that is sent."""
    after_s: Seconds = 0
    names: bool = False
    allow_plaintext: bool = False

    def __post_init__(self) -> None:
        if (self.url is None) == (self.url_file is None):
            raise UserError("each [[notify]] needs either `url` or `url_file`")


class HomeAssistantConfig(Section, frozen=True):
    prefix: str = "homeassistant"
    refresh_s: Annotated[int, Meta(ge=1, le=3600)] = 10

    def __post_init__(self) -> None:
        for level in self.prefix.split("/"):
            check_level(level, "each level of `prefix`")


class UpdatesConfig(Section, frozen=True):
    keys: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for number, key in enumerate(self.keys, 1):
            # Never quoted, since it may be the private key, pasted by mistake.
            if not re.fullmatch(KEY_PREFIX + "[0-9a-f]{64}", key):
                raise UserError(
                    f"key {number} is not a public key as `vitalgate keygen` prints it "
                    f"({KEY_PREFIX} and 64 hex digits)"
                )


class BluetoothConfig(Section, frozen=True):
    devices: Annotated[tuple[str, ...], Meta(max_length=1000)] = ()
    adapter: Annotated[str, Meta(pattern=r"^hci\d+$")] | None = None
    signals: tuple[Signal, ...] | None = None
    """Polar's streams to start. By default, those that the config's streams read."""
    max_connections: Annotated[int, Meta(ge=1)] = 5

    def __post_init__(self) -> None:
        for address in self.devices:
            if not re.fullmatch("(?i)([0-9a-f]{2}:){5}[0-9a-f]{2}", address):
                raise UserError(
                    f"{address!r} is not a Bluetooth address, such as A0:9E:1A:12:34:56; "
                    "`vitalgate scan` lists them"
                )

    @property
    def addresses(self) -> list[str]:
        """Each device once, as BlueZ writes it."""
        return list(dict.fromkeys(address.upper() for address in self.devices))
