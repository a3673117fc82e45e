"""The config's `[updates]` table. Without it, no update is accepted."""

from vitalgate_edge.payloads.mapping import Section


class UpdatesConfig(Section, frozen=True):
    keys: tuple[str, ...] = ()
