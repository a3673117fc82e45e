"""A sender and a counter that cost far less than the gateway which they measure."""

import os
import time
from contextlib import closing
from pathlib import Path

from tests.benchmarks.peers.gateway import race

_PUBACK_BYTES = 4
_CHUNK = 500


def send(port, messages):
    """Publish each topic and body at QoS 1, and wait until the broker has them all."""
    with closing(race.connect(port, f"load-{os.getpid()}")) as link, link.makefile("rb") as answers:
        for start in range(0, len(messages), _CHUNK):
            chunk = messages[start : start + _CHUNK]
            link.sendall(
                b"".join(
                    race.packet(0x32, race.text(topic) + serial.to_bytes(2) + body)
                    for serial, (topic, body) in enumerate(chunk, 1)
                )
            )
            assert len(answers.read(_PUBACK_BYTES * len(chunk))) == _PUBACK_BYTES * len(chunk)


def cpu_s(pid):
    return time.clock_gettime((~pid << 3) | 2)  # clock_getcpuclockid(3), which counts nanoseconds


def memory_mb(pid, field="VmHWM"):
    return int(Path(f"/proc/{pid}/status").read_text().split(f"{field}:")[1].split()[0]) / 1024
