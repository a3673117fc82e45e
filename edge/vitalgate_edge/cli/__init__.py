"""The `vitalgate` command, and those of its subcommands that a gateway has."""
