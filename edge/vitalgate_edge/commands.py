"""The options of the gateway's own commands."""

import argparse
from typing import TypeAlias

Subparsers: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"


def add_parsers(subparsers: Subparsers) -> None:
    """Each parser sets `run`, which takes the options and may return an exit status."""
