"""The config's `[web]` and `[home_assistant]` tables. Without one, that part is off."""

from vitalgate_edge.payloads.mapping import Section


class WebConfig(Section, frozen=True):
    host: str = "127.0.0.1"
    port: int = 8080


class HomeAssistantConfig(Section, frozen=True):
    prefix: str = "homeassistant"
