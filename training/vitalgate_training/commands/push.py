"""`vitalgate push`."""

import argparse
from pathlib import Path

from vitalgate_edge.cli.broker_options import add_broker_options, broker_config
from vitalgate_edge.cli.commands import Subparsers, add_command
from vitalgate_edge.errors import UserError

NOT_ALL_TOOK_IT = 1


def add_parser(subparsers: Subparsers) -> None:
    summary = "send a signed model to gateways, or roll one back"
    parser = add_command(subparsers, "push", summary, run)
    parser.add_argument("model", type=Path, metavar="MODEL.onnx", nargs="?")
    parser.add_argument("--stream", required=True, help="its name in the gateways' config")
    whom = parser.add_mutually_exclusive_group(required=True)
    whom.add_argument("--gateway", action="append", metavar="NAME", help="may repeat")
    whom.add_argument("--all", action="store_true", help="every gateway that has the stream")
    parser.add_argument(
        "--signing-key", type=Path, required=True, metavar="FILE", help="from `vitalgate keygen`"
    )
    parser.add_argument(
        "--rollback", action="store_true", help="withdraw MODEL.onnx, or else the latest push"
    )
    parser.add_argument("--force", action="store_true", help="accept other inputs or classes")
    parser.add_argument(
        "--allow-training-rows",
        action="store_true",
        help="send a file that holds patients' rows, or may",
    )
    parser.add_argument(
        "--wait",
        type=float,
        default=30,
        metavar="SECONDS",
        help="for gateways that show no progress (default: 30)",
    )
    parser.add_argument(
        "--chunk-bytes", type=int, metavar="N", help="for a broker that does not state its limit"
    )
    parser.add_argument(
        "--keep", action="store_true", help="leave the model on the broker, for new gateways"
    )
    parser.add_argument("--json", action="store_true", help="print the outcomes as JSON")
    add_broker_options(parser)


def run(options: argparse.Namespace) -> int:
    import msgspec

    from vitalgate_training.fleet.keys import read_key
    from vitalgate_training.fleet.pushing import Pusher, read_model
    from vitalgate_training.fleet.roll_call import all_took_it, as_table

    if not (options.model or options.rollback):
        raise UserError("name the model to send, or give --rollback")
    key = read_key(options.signing_key)
    # A rollback sends only the file's digest.
    may_hold_rows = options.allow_training_rows or options.rollback
    content = options.model and read_model(options.model, may_hold_rows)
    with Pusher(broker_config(options), key, options.stream, options.gateway) as pusher:
        if options.rollback:
            pusher.withdraw(content)
        else:
            pusher.send(content, options.force, options.chunk_bytes)
        verdicts = pusher.wait(options.wait)
        if not (options.rollback or options.keep):
            pusher.clear()
    print(msgspec.json.encode(verdicts).decode() if options.json else as_table(verdicts))
    return 0 if all_took_it(verdicts) else NOT_ALL_TOOK_IT
