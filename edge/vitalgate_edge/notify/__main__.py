"""Run the one errand on standard input. A failure prints its cause, and the status is 1."""

import os
import signal
import sys

import msgspec

from vitalgate_edge.errors import UserError, internal_error
from vitalgate_edge.notify.errand import TIMEOUT_S, Errand


def _give_up(*_: object) -> None:
    print(f"it did not answer within {TIMEOUT_S} s", flush=True)
    os._exit(1)  # Apprise's own threads would be waited for


def main() -> int:
    signal.signal(signal.SIGALRM, _give_up)
    signal.alarm(TIMEOUT_S)
    try:
        from vitalgate_edge.notify.sending import run

        run(msgspec.json.decode(sys.stdin.buffer.read(), type=Errand))
    except Exception as error:
        print(error if type(error) is UserError else internal_error(error))
        return 1
    return 0


sys.exit(main())
