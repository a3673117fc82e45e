"""The config's `[web]` and `[home_assistant]` tables. Without one, that part is off."""

from pathlib import Path
from typing import Annotated

from msgspec import Meta

from vitalgate_edge.config.mapping import Section
from vitalgate_edge.topics import check_level


class WebConfig(Section, frozen=True):
    host: Annotated[str, Meta(min_length=1)] = "127.0.0.1"
    port: Annotated[int, Meta(ge=0, le=65535)] = 8080
    token_file: Path | None = None
    token_env: str | None = None
    cert_file: Path | None = None
    key_file: Path | None = None


class HomeAssistantConfig(Section, frozen=True):
    prefix: str = "homeassistant"
    refresh_s: Annotated[int, Meta(ge=1, le=3600)] = 10

    def __post_init__(self) -> None:
        for level in self.prefix.split("/"):
            check_level(level, "each level of `prefix`")
