"""`vitalgate status`, `backup` and `restore`."""

import argparse
import sys
import time
from pathlib import Path

from vitalgate_edge.cli.broker_options import add_broker_options, broker_config
from vitalgate_edge.cli.commands import Subparsers, add_command

NOT_ALL_WELL = 1


def add_parsers(subparsers: Subparsers) -> None:
    status = add_command(subparsers, "status", "print a line for each gateway", _status)
    status.add_argument(
        "--gateway", action="append", default=[], metavar="NAME", help="only this; may repeat"
    )
    status.add_argument("--json", action="store_true", help="print a list of objects")
    add_broker_options(status)

    backup = add_command(subparsers, "backup", "save all that a new SD card needs", _backup)
    backup.add_argument("config", type=Path, metavar="CONFIG")
    backup.add_argument("-o", "--output", type=Path, required=True, metavar="FILE")

    restore = add_command(subparsers, "restore", "put a backup in place", _restore)
    restore.add_argument("backup", type=Path, metavar="FILE")
    restore.add_argument("config", type=Path, metavar="CONFIG", help="where its config is to go")
    restore.add_argument("--force", action="store_true", help="replace what is there")


def _status(options: argparse.Namespace) -> int:
    import msgspec

    from vitalgate_edge.fleet.status import as_table, read_statuses

    found = read_statuses(broker_config(options), options.gateway)
    print(msgspec.json.encode(found).decode() if options.json else as_table(found))
    return 0 if found and all(one.is_well for one in found) else NOT_ALL_WELL


def _backup(options: argparse.Namespace) -> None:
    from vitalgate_edge.fleet.backup import back_up

    manifest = back_up(options.config, options.output, _warn)
    size_mb = options.output.stat().st_size / 1e6
    print(f"saved {len(manifest.entries)} files in {options.output} ({size_mb:.1f} MB)")
    print("it holds patient data and secrets, unencrypted: keep it private")


def _restore(options: argparse.Namespace) -> None:
    from vitalgate_edge.fleet.restore import restore

    manifest = restore(options.backup, options.config, options.force, _warn)
    taken = time.strftime("%Y-%m-%d %H:%M %Z", time.localtime(manifest.time))
    print(f"restored the gateway {manifest.gateway} as it was at {taken}, with no live alarm")
    print("it holds anyone who was erased or discharged since then: erase or discharge them again")
    if any(entry.place == "broker" for entry in manifest.entries):
        print("the broker's logins are those of that time too: restart Mosquitto")


def _warn(text: str) -> None:
    print(f"vitalgate: {text}", file=sys.stderr)
