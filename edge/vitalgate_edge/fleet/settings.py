"""The config's `[updates]` table. Without it, no update is accepted."""

import re

from vitalgate_edge.config.mapping import Section
from vitalgate_edge.errors import UserError

KEY_PREFIX = "ed25519:"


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
