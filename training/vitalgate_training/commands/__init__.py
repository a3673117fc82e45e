"""The workstation's commands: a module each, which imports its libraries only when it runs."""

import importlib
import pkgutil

from vitalgate_edge.cli.commands import Subparsers


def add_parsers(subparsers: Subparsers) -> None:
    for module in pkgutil.iter_modules(__path__):
        if not module.name.startswith("_"):
            importlib.import_module(f"{__name__}.{module.name}").add_parser(subparsers)
