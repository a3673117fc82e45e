"""Play a table or recordings to a broker, as devices would send them."""

import math
import re
import threading
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from vitalgate_edge.config import BrokerConfig
from vitalgate_edge.errors import UserError
from vitalgate_edge.mqtt.client import Client
from vitalgate_edge.topics import as_level
from vitalgate_training.console import tallying, tell
from vitalgate_training.readers.options import DataOptions
from vitalgate_training.readers.paths import stem_of
from vitalgate_training.readers.recording import ReadRequest, Recording
from vitalgate_training.readers.recordings import is_recording, table_or_recordings
from vitalgate_training.readers.table import Table
from vitalgate_training.readers.tabular_recording import rows_as_recordings
from vitalgate_training.replay import messages

_DEVICE = re.compile(r"\{device(?:\.\.\.)?\}")


def replay(
    data: str | Path | Sequence[Recording],
    broker: BrokerConfig,
    topic: str,
    *,
    speed: float = 1.0,
    device: str | None = None,
    time_key: str | None = None,
    kind: str | None = None,
    options: DataOptions | None = None,
    stop: threading.Event | None = None,
    head_start_s: float = 0.0,
) -> int:
    """Send native payloads at QoS 1, and return their number once all are acknowledged.

    The arguments are the options of `vitalgate replay`. Setting `stop` ends it early. Recordings
    begin `head_start_s` ago, and that much of them goes at once.
    """
    speed, options, stop = speed or math.inf, options or DataOptions(), stop or threading.Event()
    if not topic or re.search("[+#{}\0]", _DEVICE.sub("", topic)):
        raise UserError(f"--topic may hold {{device}}, but no wildcard, and {topic!r} does")
    source = _read(Path(data), options, kind) if isinstance(data, str | Path) else data
    if isinstance(source, Table):
        stream = messages.of_table(source, options, time_key, stem_of(Path(str(data))))
    elif len(source) > 1 and (device or not _DEVICE.search(topic)):
        raise UserError(
            f"{len(source)} recordings would mix as one device; put {{device}} in --topic, "
            "and give no --device"
        )
    else:
        stream = messages.of_recordings(source, time_key or "time", speed, head_start_s)

    with closing(Client(broker, reconnects=True)) as client:
        began_s = time.monotonic() - head_start_s / speed
        for due_s, name, payload in stream:
            while not stop.is_set() and (wait_s := began_s + due_s / speed - time.monotonic()) > 0:
                client.listen(wait_s)
            if stop.is_set():
                break
            client.publish(as_level(device or name).join(_DEVICE.split(topic)), payload)
        client.finish()
    if client.link.unheard:
        tell(f"nobody was subscribed to {client.link.unheard:,} of the messages; check --topic")
    return client.acknowledged


def _read(path: Path, options: DataOptions, kind: str | None) -> Table | list[Recording]:
    def are_samples(table: Table) -> bool:
        if kind is None or options.window == "row":
            return is_recording(table, options)
        return kind == "recording"

    with tallying():
        read = table_or_recordings(path, request := ReadRequest(options), are_samples)
        if not isinstance(read, Table):
            return list(read)
        return list(rows_as_recordings(read, request)) if options.window == "row" else read
