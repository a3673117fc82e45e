"""The options of commands that talk to a broker without a config file."""

import argparse
import os
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from vitalgate_edge.config import BrokerConfig

PASSWORD_VARIABLE = "VITALGATE_PASSWORD"


def add_broker_options(parser: argparse.ArgumentParser, required: bool = True) -> None:
    group = parser.add_argument_group("broker")
    group.add_argument("--broker", required=required, metavar="URL", help="mqtt:// or mqtts://")
    group.add_argument("--username")
    group.add_argument(
        "--password-file", type=Path, metavar="FILE", help=f"or set {PASSWORD_VARIABLE}"
    )
    group.add_argument("--ca-file", type=Path, metavar="FILE", help="trust this authority")
    group.add_argument("--cert-file", type=Path, metavar="FILE", help="a client certificate")
    group.add_argument("--key-file", type=Path, metavar="FILE", help="the certificate's key")
    group.add_argument(
        "--allow-plaintext", action="store_true", help="permit mqtt:// to another host"
    )


def broker_config(options: argparse.Namespace) -> "BrokerConfig":
    from vitalgate_edge.config import BrokerConfig

    needs_password = options.username and not options.password_file
    variable = PASSWORD_VARIABLE if needs_password and PASSWORD_VARIABLE in os.environ else None
    return BrokerConfig(
        url=options.broker,
        username=options.username,
        password_file=options.password_file,
        password_env=variable,
        ca_file=options.ca_file,
        cert_file=options.cert_file,
        key_file=options.key_file,
        allow_plaintext=options.allow_plaintext,
    )
