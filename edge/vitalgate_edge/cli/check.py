"""`vitalgate check`: try a config, its models and the broker, or show what a message would give."""

import os
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from vitalgate_edge.cli.inspection import describe_window
from vitalgate_edge.clock import read_clocks
from vitalgate_edge.config import Config, load_config
from vitalgate_edge.core.gateway import ONLY_WEARER, Gateway
from vitalgate_edge.core.stream import Stream
from vitalgate_edge.daemon.model_files import load_models
from vitalgate_edge.dashboards.access import Access
from vitalgate_edge.errors import Refusal, UserError
from vitalgate_edge.messages import EpisodeEvent, Result, addressed, encode_state
from vitalgate_edge.mqtt.link import Identity, Link
from vitalgate_edge.mqtt.session import CONNECT_TIMEOUT_S, Endpoint
from vitalgate_edge.payloads.sources import Source
from vitalgate_edge.signal.runs import Run
from vitalgate_edge.topics import output_topic

PROBE_DEVICE = "_check"
_VALUES_SHOWN = 8


def check_gateway(config_path: Path, offline: bool) -> None:
    config = load_config(config_path)
    gateway, endpoint = Gateway(config, load_models(config)), Endpoint(config.broker)
    if config.web:
        Access(config.web)
    print(f"ok    config {config_path}")
    for name, stream in gateway.streams.items():
        card = stream.model.card
        print(f"ok    {name}: model {stream.model.digest} takes {describe_window(card)}")
    findings = [_check_state_dir(config), *(() if offline else _check_broker(gateway, endpoint))]
    for what, problem in findings:
        print(f"FAIL  {what}: {problem}" if problem else f"ok    {what}")
    if failed := [f"{what}: {problem}" for what, problem in findings if problem]:
        raise UserError(f"{len(failed)} of the checks failed, the first being {failed[0]}")


def _check_state_dir(config: Config) -> tuple[str, str | None]:
    folder = config.gateway.state_dir
    nearest = next(path for path in (folder, *folder.parents) if path.exists())
    writable = nearest.is_dir() and os.access(nearest, os.W_OK)
    return f"store state in {folder}", None if writable else f"cannot write to {nearest}"


def _check_broker(gateway: Gateway, endpoint: Endpoint) -> Iterator[tuple[str, str | None]]:
    """Under an identity of its own, so that a running gateway is not disturbed."""
    name, url = gateway.config.gateway.name, endpoint.broker.url
    probes = dict(_probes(gateway))
    identity = Identity(f"vitalgate-{name}-check-{os.urandom(3).hex()}", None, tuple(probes))
    try:
        link = Link.open(endpoint, identity, gateway.config.limits.payload_bytes)
        link.subscribe([*link.echo_filters, *gateway.subscriptions], qos=0)
        unsent, deadline_s = list(probes), time.monotonic() + 2 * CONNECT_TIMEOUT_S
        while (link.is_subscribing or unsent or link.unanswered) and time.monotonic() < deadline_s:
            while unsent and link.room > 0 and not link.is_subscribing:
                topic = unsent.pop(0)
                link.publish(topic.encode(), probes[topic], False, topic)
            link.exchange(0.05)
            link.inbox.take_all()
            link.tend()
        link.close(politely=True)
    except OSError as error:
        yield f"connect to {url}", str(error)
        return
    yield f"connect to {url} with MQTT {'5' if link.is_mqtt_5 else '3.1.1'}", None
    for topic in gateway.subscriptions:
        yield f"subscribe to {topic}", _refused(link.subscribed.get(topic, "no answer"))
    for topic in probes:
        yield f"publish to {topic}", _refused(dict(link.outcomes).get(topic, "no answer"))


def _refused(why: str | None) -> str | None:
    return why and f"the broker refused it ({why})"


def _probes(gateway: Gateway) -> Iterator[tuple[str, bytes]]:
    """Real messages about a device that has no data, so that a dashboard can read them."""
    now, name = read_clocks(), gateway.config.gateway.name
    for stream in gateway.streams.values():
        wearer = stream.admit(PROBE_DEVICE, now)
        cause = stream.diagnoser.show_no_data(wearer, round(now.wall_s, 3))
        stream.diagnoser.announce(wearer, "abandoned", cause, cause.time)
        (episode,) = (e for e in gateway.output.take_events() if type(e) is EpisodeEvent)
        results: list[Result] = [cause, episode]
        yield from ((topic.decode(), body) for topic, body in map(addressed, results))
        yield output_topic(name, "state", stream.name, PROBE_DEVICE), encode_state(cause, None)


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
