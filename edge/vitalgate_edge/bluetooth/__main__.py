"""The bridge that a gateway starts. Its settings are the first line of its input."""

import os
import sys
import threading

from vitalgate_edge.bluetooth.bridge import Bridge
from vitalgate_edge.bluetooth.settings import Settings


def _stop_with_the_gateway(bridge: Bridge) -> None:
    """Our input ends when the gateway does, even if it is killed."""
    os.read(sys.stdin.fileno(), 1)
    bridge.stop()


if __name__ == "__main__":
    bridge = Bridge(Settings.decode(sys.stdin.buffer.readline()))
    threading.Thread(target=_stop_with_the_gateway, args=[bridge], daemon=True).start()
    bridge.run_as_process()
