"""The `vitalgate` command. Parsers import nothing heavy, so that `--help` is instant."""

import argparse
import os
import sys
from collections.abc import Sequence

from vitalgate_edge import VERSION
from vitalgate_edge.cli import commands, fleet
from vitalgate_edge.errors import UserError, is_out_of_memory

USER_MISTAKE = 2
_INTERRUPTED = 130


def _parser(arguments: Sequence[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="vitalgate",
        description="Train a classifier, get one ONNX file, and run it on MQTT sensor streams.",
    )
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    commands.add_parsers(subparsers)
    fleet.add_parsers(subparsers)
    if not arguments or arguments[0] not in subparsers.choices.keys() - {"inspect", "report"}:
        # The workstation's commands, and what reads DATA, plug in: the edge may not import them.
        from importlib.metadata import entry_points

        parser.add_argument("--version", action="version", version=VERSION)
        for plugin in entry_points(group="vitalgate.commands"):
            plugin.load()(subparsers)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    arguments = sys.argv[1:] if arguments is None else arguments
    options = _parser(arguments).parse_args(arguments)
    try:
        status = options.run(options) or 0
        sys.stdout.flush()
        return status
    except ModuleNotFoundError as error:
        problem = (
            f"`{arguments[0]}` needs the training extra: run `pip install '.[train]'` in a clone "
            f"of vitalgate (no module {error.name})"
        )
    except BrokenPipeError:
        # The reader, such as `head`, has seen enough; keep Python from complaining at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (UserError, OSError) as error:
        problem = str(error)
    except UnicodeEncodeError as error:
        problem = f"some text, such as an argument, is not valid {error.encoding}"
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        problem = (
            f"`{arguments[0]}` ran out of memory; give it less data at a time, such as a folder of "
            "shorter recordings, fewer rows or --columns, or a longer --hop"
        )
    except KeyboardInterrupt:
        return _INTERRUPTED
    print(f"vitalgate: {problem}", file=sys.stderr)
    return USER_MISTAKE
