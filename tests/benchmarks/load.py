"""A sender and a counter that cost far less than the gateway which they measure."""

import os
import time
from contextlib import closing
from itertools import islice
from pathlib import Path

from tests.benchmarks.peers.gateway import race

_PUBACK_BYTES = 4
_CHUNK = 500


def send(port, messages):
    """Publish each topic and body at QoS 1, and wait until the broker has them all."""
    with closing(race.connect(port, f"load-{os.getpid()}")) as link, link.makefile("rb") as answers:
        messages = iter(messages)
        while chunk := list(islice(messages, _CHUNK)):
            link.sendall(b"".join(race.publish(*each, serial) for serial, each in enumerate(chunk)))
            assert len(answers.read(_PUBACK_BYTES * len(chunk))) == _PUBACK_BYTES * len(chunk)


def send_live(port, messages, times_s):
    """The same, with each at its time from now."""
    with closing(race.connect(port, f"load-{os.getpid()}")) as link, link.makefile("rb") as answers:
        began_s = time.monotonic()
        for serial, (message, time_s) in enumerate(zip(messages, times_s, strict=True)):
            time.sleep(max(0, began_s + time_s - time.monotonic()))
            link.sendall(race.publish(*message, serial))
            if serial % _CHUNK == _CHUNK - 1:
                answers.read(_PUBACK_BYTES * _CHUNK)
        answers.read(_PUBACK_BYTES * (len(times_s) % _CHUNK))


def cpu_s(pid):
    return time.clock_gettime((~pid << 3) | 2)  # clock_getcpuclockid(3), which counts nanoseconds


def memory_mb(pid, field="VmHWM"):
    return int(Path(f"/proc/{pid}/status").read_text().split(f"{field}:")[1].split()[0]) / 1024
