"""The shell's view of time. The core is only ever told it."""

import time

from vitalgate_edge.core.events import Now


def read_clocks() -> Now:
    return Now(time.monotonic(), time.time())
