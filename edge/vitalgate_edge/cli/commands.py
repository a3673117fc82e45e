"""The options of the gateway's own commands. Each imports what it needs only when it runs."""

import argparse
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TypeAlias

from vitalgate_edge.errors import UserError, is_the_machines_fault

Subparsers: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"


def add_command(
    subparsers: Subparsers, name: str, summary: str, run: Callable[[argparse.Namespace], object]
) -> argparse.ArgumentParser:
    """`run` takes the options, and may return an exit status."""
    parser = subparsers.add_parser(name, help=summary, description=summary, allow_abbrev=False)
    parser.set_defaults(run=run)
    return parser


def add_parsers(subparsers: Subparsers) -> None:

    def on_config(
        name: str, summary: str, run: Callable[[argparse.Namespace], object]
    ) -> argparse.ArgumentParser:
        parser = add_command(subparsers, name, summary, run)
        parser.add_argument("config", type=Path, metavar="CONFIG")
        return parser

    on_config("run", "run the gateway", _run)

    monitor = add_command(
        subparsers, "monitor", "watch Bluetooth wearables, with no setup", _monitor
    )
    scan = add_command(subparsers, "scan", "list the Bluetooth wearables in range", _scan)
    monitor.add_argument("devices", nargs="*", metavar="ADDRESS", help="default: the last choice")
    monitor.add_argument("--choose", action="store_true", help="ask again which are yours")
    monitor.add_argument("--port", type=int, help="the page's (default: 8080, if it is free)")
    monitor.add_argument(
        "--write-config", type=Path, metavar="FILE", help="only write a config for the service"
    )
    scan.add_argument(
        "devices", nargs="*", metavar="ADDRESS", help="try these, and pair if need be"
    )
    scan.add_argument("--report", action="store_true", help="print what a bug report needs")
    for parser in (monitor, scan):
        parser.add_argument(
            "--seconds", type=float, default=5, help="how long to look (default: 5)"
        )
        parser.add_argument("--adapter", metavar="hciN", help="default: the first that is on")
    on_config("bluetooth", "only pass Bluetooth wearables on to the broker", _bluetooth)

    check = on_config("check", "test a config, its models and the broker", _check)
    check.add_argument("--payload", type=Path, metavar="FILE", help="show what a message holds")
    check.add_argument("--stream", help="the stream to give the payload to (default: each)")
    check.add_argument("--topic", help="the topic that the payload came on")
    check.add_argument("--offline", action="store_true", help="leave the broker out")
    check.add_argument("--notify", action="store_true", help="send each [[notify]] a test")

    admit = on_config("admit", "start a person's stay, or change it", _admit)
    admit.add_argument("person", metavar="PERSON", help="an id, such as bed-4")
    admit.add_argument(
        "--device",
        action="append",
        default=[],
        metavar="ID",
        help="give them this; may be repeated",
    )
    admit.add_argument("--name", metavar="TEXT", help="shown on the pages, and in no message")
    admit.add_argument(
        "--limit",
        action="append",
        default=[],
        metavar="RULE.SIDE=NUMBER",
        help="their own, as in bradycardia.below=35; RULE= goes back to the usual one",
    )
    discharge = on_config("discharge", "end the stay of a person, or of one device", _discharge)
    for parser in (admit, discharge):
        parser.add_argument("--force", action="store_true", help="drop a device's alarms that wait")
    history = on_config("history", "print the stored episodes, as CSV", _history)
    dataset = on_config("dataset", "write the stored signal as data to train on", _dataset)
    erase = on_config("erase", "delete the history of one stay", _erase)
    for parser in (discharge, erase):
        parser.add_argument("device", metavar="DEVICE", help="a `device` or a `person`")
    which = erase.add_mutually_exclusive_group()
    which.add_argument("--stay", type=int, metavar="N", help="which, if several have ended")
    which.add_argument("--present", action="store_true", help="discharge and erase the present one")
    erase.add_argument("--yes", action="store_true", help="do not ask first, at a terminal")
    for parser in (history, dataset):
        parser.add_argument("--device", metavar="ID", help="only this wearer's")
        parser.add_argument("--person", metavar="ID", help="only this person's, on any device")
        parser.add_argument("--stream", help="only this stream's")
    history.add_argument("--stay", type=int, metavar="N", help="with --device: an earlier stay")
    history.add_argument("--json", action="store_true", help="print a list of objects")
    dataset.add_argument("-o", "--output", type=Path, required=True, metavar="FOLDER")

    report = add_command(subparsers, "report", "write a Holter report, as one HTML file", _report)
    report.add_argument("source", type=Path, metavar="CONFIG|ECG", help="a history's, or a file")
    report.add_argument("-o", "--output", type=_html_path, required=True, metavar="FILE.html")
    report.add_argument("--device", metavar="ID", help="whose, if the history has several")
    report.add_argument("--person", metavar="ID", help="likewise; for a file, the name to print")
    report.add_argument("--stream", help="which, if they have several")
    report.add_argument("--stay", type=int, metavar="N", help="with --device: an earlier stay")
    for flag, name, end in (("--from", "since", "start"), ("--to", "until", "end")):
        text = f"as in 2026-03-01T22:00, or 1:30:00 into a file with no dates (default: its {end})"
        report.add_argument(flag, dest=name, metavar="TIME", help=text)

    inspect = add_command(
        subparsers, "inspect", "show a model's card, or how data is read", _inspect
    )
    inspect.add_argument("model", type=Path, metavar="MODEL.onnx|DATA")
    inspect.add_argument("--json", action="store_true", help="print all of it as JSON")

    add_command(subparsers, "models", "list the ready-made models", _models)


def _html_path(text: str) -> Path:
    """A slip must not write a report over the recording or the config."""
    if not text.lower().endswith((".html", ".htm")):
        raise argparse.ArgumentTypeError(f"{text} is not named as an HTML file")
    return Path(text)


def _use_one_thread() -> None:
    """numpy would start a thread for each core, and the gateway has no use for them."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def _run(options: argparse.Namespace) -> int:
    _use_one_thread()
    from vitalgate_edge.config import load_config
    from vitalgate_edge.daemon.service import serve

    try:
        if load_config(options.config).streams:
            serve(options.config)
        else:
            _bluetooth(options)
    except (UserError, OSError) as error:
        if isinstance(error, UserError) and not is_the_machines_fault(error):
            raise
        print(f"vitalgate: {error}", file=sys.stderr)
        return os.EX_TEMPFAIL  # systemd starts us again, as it does not after a mistake
    return 0


def _need_linux() -> None:
    if sys.platform != "linux":
        raise UserError("vitalgate can use Bluetooth only on Linux")


def _monitor(options: argparse.Namespace) -> None:
    _need_linux()
    _use_one_thread()
    from vitalgate_edge.cli.monitor import monitor

    monitor(options)


def _scan(options: argparse.Namespace) -> None:
    _need_linux()
    from vitalgate_edge.cli.scan import scan

    scan(options.devices, options.adapter, options.seconds, options.report)


def _bluetooth(options: argparse.Namespace) -> None:
    _need_linux()
    _use_one_thread()
    from vitalgate_edge.cli.bridging import run_bridge

    run_bridge(options.config)


def _check(options: argparse.Namespace) -> None:
    from vitalgate_edge.cli.check import check_gateway
    from vitalgate_edge.cli.check_payload import explain_payload

    if options.payload:
        explain_payload(options.config, options.payload, options.stream, options.topic)
    else:
        check_gateway(options.config, options.offline, options.notify)


def _admit(options: argparse.Namespace) -> None:
    from vitalgate_edge.cli.asking import admit

    admit(
        options.config, options.person, options.device, options.name, options.limit, options.force
    )


def _discharge(options: argparse.Namespace) -> None:
    from vitalgate_edge.cli.asking import discharge

    discharge(options.config, options.device, options.force)


def _history(options: argparse.Namespace) -> None:
    from vitalgate_edge.cli.history import Whose, print_history

    whose = Whose(options.stream, options.device, options.person)
    print_history(options.config, whose, options.stay, options.json)


def _dataset(options: argparse.Namespace) -> None:
    from vitalgate_edge.cli.history import Whose, make_dataset

    make_dataset(
        options.config, options.output, Whose(options.stream, options.device, options.person)
    )


def _report(options: argparse.Namespace) -> None:
    from vitalgate_edge.cli.report import report_history

    report_history(options)


def _erase(options: argparse.Namespace) -> None:
    from vitalgate_edge.cli.erase import erase

    erase(options.config, options.device, options.stay, options.present, options.yes)


def _inspect(options: argparse.Namespace) -> None:
    from vitalgate_edge.cli.inspection import describe_file

    print(describe_file(options.model, options.json))


def _models(_: argparse.Namespace) -> None:
    from vitalgate_edge.cli.inspection import describe_builtins

    print(describe_builtins())
