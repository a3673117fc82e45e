"""`vitalgate check`: try a config, its models and the broker, or show what a message would give."""

import logging
import os
import socket
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from vitalgate_edge.cli.check_broker import Finding, check_broker, tried
from vitalgate_edge.cli.inspection import describe_window
from vitalgate_edge.config import load_config
from vitalgate_edge.config.addons import WebConfig
from vitalgate_edge.core.gateway import ONLY_WEARER, Gateway
from vitalgate_edge.core.stream import Stream
from vitalgate_edge.daemon.model_files import load_models, stream_warnings
from vitalgate_edge.dashboards.access import Access
from vitalgate_edge.errors import Refusal, UserError
from vitalgate_edge.mqtt.session import Endpoint
from vitalgate_edge.payloads.sources import Source
from vitalgate_edge.problems import Problems
from vitalgate_edge.signal.runs import Run
from vitalgate_edge.storage.folders import is_in_use

_VALUES_SHOWN = 8


def check_gateway(config_path: Path, offline: bool) -> None:
    failed = []
    for finding in _findings(config_path, offline):
        print(f"{finding.verdict:6}{finding.text}")
        if finding.verdict == "FAIL":
            failed.append(finding.text)
    if failed:
        raise UserError(f"{len(failed)} of the checks failed, the first being {failed[0]}")


def _findings(config_path: Path, offline: bool) -> Iterator[Finding]:
    logging.getLogger("vitalgate").addHandler(logging.NullHandler())  # we print them ourselves
    config, problems = load_config(config_path), Problems()
    gateway, endpoint = Gateway(config, load_models(config, problems)), Endpoint(config.broker)
    is_running = is_in_use(config.gateway.state_dir)
    yield tried(f"config {config_path}")
    for name, stream in gateway.streams.items():
        card = stream.model.card
        takes = f"model {stream.model.digest} takes {describe_window(card)}"
        yield tried(f"{name}: {takes if card.labels else 'records, with no model'}")
    yield from (Finding("FAIL", text) for text in problems.texts)
    yield from (Finding("note", text) for text in stream_warnings(gateway))
    yield _check_folder("store state in", config.gateway.state_dir)
    if config.gateway.runtime_dir:
        yield _check_folder("keep the journal in", config.gateway.runtime_dir)
    if config.web:
        yield _check_page(config.web, is_running)
    if not offline:
        yield from check_broker(gateway, endpoint, is_running)


def _check_folder(what: str, folder: Path) -> Finding:
    nearest = next(path for path in (folder, *folder.parents) if path.exists())
    writable = nearest.is_dir() and os.access(nearest, os.W_OK)
    return tried(f"{what} {folder}", None if writable else f"cannot write to {nearest}")


def _check_page(web: WebConfig, is_running: bool) -> Finding:
    what = f"serve the live page on {web.host} port {web.port}"
    family = socket.AF_INET6 if ":" in web.host else socket.AF_INET
    try:
        Access(web)
        # The port may be taken by the running gateway itself.
        socket.create_server((web.host, 0 if is_running else web.port), family=family).close()
    except (UserError, OSError, TypeError) as error:  # TypeError: a host that cannot be encoded
        return tried(what, str(error))
    return tried(what)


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
    print(f"{stream.name}, on {source.pattern.filter}:")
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
            column = stream.model.card.inputs[index]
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
