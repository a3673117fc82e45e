"""The gateway's TOML file. An unknown key is an error, since it is usually a misspelt one."""

import os
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, field

from vitalgate_edge.builtin import model_path
from vitalgate_edge.config.addons import (
    BluetoothConfig,
    HistoryConfig,
    HomeAssistantConfig,
    NotifyConfig,
    UpdatesConfig,
    WebConfig,
)
from vitalgate_edge.config.alarms import AlarmConfig
from vitalgate_edge.config.mapping import Mapping, Section
from vitalgate_edge.errors import UserError
from vitalgate_edge.model.card import Count, EpisodeRule
from vitalgate_edge.model.rules import Positive
from vitalgate_edge.topics import check_level


class GatewayConfig(Section, frozen=True):
    name: str
    state_dir: Path = Path("state")
    runtime_dir: Path | None = None
    health_every_s: Positive = 10


class BrokerConfig(Section, frozen=True):
    url: str
    username: str | None = None
    password_file: Path | None = None
    password_env: str | None = None
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None
    allow_plaintext: bool = False
    protocol: Literal["auto", "5", "3.1.1"] = "auto"
    keepalive_s: Annotated[int, Meta(ge=1, le=65535)] = 10


class Limits(Section, frozen=True):
    payload_bytes: Count = 2**20
    devices: Count = 10_000
    buffers_mb: Positive = 256
    outbox_mb: Positive = 512
    records_per_s: Positive = 1000
    backlog_per_s: Positive = 2000


class StreamConfig(Mapping, frozen=True, kw_only=True):
    """A model and where its input comes from. The mapping keys are defaults for its `sources`."""

    model: Path | None = None
    sources: tuple[Mapping, ...] = ()
    alarm: tuple[str, ...] | None = None
    alarm_below: float | None = None
    alarm_above: float | None = None
    episode: EpisodeRule | None = None
    max_jitter_s: Positive | None = None
    silence_s: Positive | None = None
    forget_after_s: Positive = 7 * 86_400
    allow_new_classes: bool = False
    record: bool = False


class Config(Section, frozen=True):
    gateway: GatewayConfig
    broker: BrokerConfig
    streams: dict[str, StreamConfig] = field(default_factory=dict)
    alarms: dict[str, AlarmConfig] = field(default_factory=dict)
    limits: Limits = field(default_factory=Limits)
    history: HistoryConfig | None = None
    web: WebConfig | None = None
    notify: tuple[NotifyConfig, ...] | None = None
    home_assistant: HomeAssistantConfig | None = None
    updates: UpdatesConfig | None = None
    bluetooth: BluetoothConfig | None = None

    def __post_init__(self) -> None:
        if not (self.streams or (self.bluetooth and self.bluetooth.devices)):
            raise UserError("it needs `streams`, or else `devices` in [bluetooth] to be a bridge")


def load_config(path: Path, content: bytes | None = None) -> Config:
    """Read and check a config, or the `content` meant for it. Paths are relative to the file."""
    folder = path.absolute().parent

    def to_path(_: type, value: Any) -> Path:
        return folder / os.path.expanduser(model_path(value))  # noqa: PTH111 (`Path`'s may raise)

    try:
        table = tomllib.loads((content or path.read_bytes()).decode("utf-8-sig"))
        # One at a time first, so that an error names its table.
        for key, kind in {"streams": StreamConfig, "alarms": AlarmConfig}.items():
            for name, part in msgspec.convert(table.get(key, {}), dict[str, Any]).items():
                try:
                    check_level(name, "its name")
                    msgspec.convert(part, kind, dec_hook=to_path)
                except ValueError as error:
                    raise UserError(f"in [{key}.{name}]: {error}") from None
        config = msgspec.convert(table, Config, dec_hook=to_path)
        check_level(config.gateway.name, "the gateway's name")
        if config.history is None and any(stream.record for stream in config.streams.values()):
            raise UserError("`record = true` needs a [history] table to keep the samples in")
    except OSError as error:
        raise UserError(f"cannot read the config {path}: {error.strerror}") from None
    except ValueError as error:
        raise UserError(f"the config {path} is not valid: {error}") from None
    gateway = msgspec.structs.replace(config.gateway, state_dir=folder / config.gateway.state_dir)
    return msgspec.structs.replace(config, gateway=gateway)
