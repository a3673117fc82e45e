"""`vitalgate check --payload`: show what a message would give."""

import time
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from vitalgate_edge.config import load_config
from vitalgate_edge.core.gateway import ONLY_WEARER, Gateway
from vitalgate_edge.core.stream import Stream
from vitalgate_edge.daemon.model_files import load_models
from vitalgate_edge.errors import Refusal, UserError
from vitalgate_edge.payloads.sources import Source
from vitalgate_edge.signal.runs import Run

_VALUES_SHOWN = 8


def explain_payload(config_path: Path, path: Path, only: str | None, topic: str | None) -> None:
    config = load_config(config_path)
    gateway = Gateway(config, load_models(config))
    if only not in (None, *gateway.streams):
        raise UserError(f"there is no stream `{only}`; there are {', '.join(gateway.streams)}")
    with path.open("rb") as file:
        payload = file.read(config.limits.payload_bytes + 1)
    if len(payload) > config.limits.payload_bytes:
        raise UserError(f"the message is larger than {config.limits.payload_bytes} bytes")
    verdicts = [
        _explain(stream, source, parts, payload)
        for stream in gateway.streams.values()
        for source in stream.sources
        if only in (None, stream.name)
        and (parts := {} if topic is None else source.pattern.match(topic)) is not None
    ]
    if not verdicts:
        raise UserError(f"no stream reads the topic {topic}")
    if all(verdicts):
        raise UserError(f"the message would be refused: {verdicts[0]}")


def _explain(stream: Stream, source: Source, parts: dict[str, str], payload: bytes) -> str | None:
    """Print what a source makes of a message, and return why it refuses it, if it does."""
    print(f"{stream.name}, on {' or '.join(source.pattern.filters)}:")
    try:
        runs = source.decoder.decode(payload, parts.get("channel"), time.time())
    except Refusal as refusal:
        print(f"  refused: {refusal}")
        return str(refusal)
    from_topic = parts.get("device", "{device}" if source.pattern.names_device else ONLY_WEARER)
    for run in runs:
        device = run.device or from_topic
        print(f"  {source.wearers.get(device, device)}: {_describe_times(run, source)}")
        columns = np.frombuffer(run.values, np.float32).reshape(run.count, -1).T
        for index, values in zip(stream.tracks[run.track][0], columns, strict=True):
            column = stream.card.inputs[index]
            shown = [_describe_value(value, column.categories) for value in values[:_VALUES_SHOWN]]
            if run.count > _VALUES_SHOWN:
                shown[-2:] = ["...", _describe_value(values[-1], column.categories)]
            print(f"    {column.name} = {', '.join(shown)}")
    if not runs:
        print("  no samples")
    return None


def _describe_value(value: float, categories: tuple[str, ...] | None) -> str:
    if np.isnan(value):
        return "missing"
    return (*categories, "an unseen category")[int(value)] if categories else f"{value:g}"


def _describe_times(run: Run, source: Source) -> str:
    def moment(time_s: float) -> str:
        return datetime.fromtimestamp(time_s, UTC).isoformat(timespec="milliseconds")

    samples = f"{run.count} sample{'s' * (run.count > 1)}"
    if run.time_s is None:
        return f"{samples}, ending at arrival"
    spacing = f" over {run.end_s(0) - run.time_s:.6g} s" if run.times else ""
    if not source.decoder.counts_from_boot:
        return f"{samples}{spacing}, {'until' if run.marks_last else 'from'} {moment(run.time_s)}"
    ending = moment(run.anchor_s) if run.anchor_s else "arrival"
    return f"{samples}{spacing}, at {run.time_s:.3f} s on the device's clock, ending at {ending}"
