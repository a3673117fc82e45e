"""For inside_root.sh: a simulated H10 on the container's own bus, under Debian's BlueZ policy."""

import time
from pathlib import Path

from tests.support.bluez import Radio
from tests.support.gadgets import H10

assert Path("/test/inside_root.sh").exists(), "run scratch_root.sh instead"
radio, marker = Radio(), Path("/test/streaming")
radio.address = "unix:path=/run/dbus/system_bus_socket"
radio.start().bring(strap := H10("F0:00:00:00:00:0A"))
while True:
    time.sleep(0.1)
    if strap.streaming:
        marker.touch()
    else:
        marker.unlink(missing_ok=True)
