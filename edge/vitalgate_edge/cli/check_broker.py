"""Try all that `run` will ask of the broker, under a client id that disturbs no running gateway."""

import os
import time
from collections.abc import Iterator
from contextlib import closing
from typing import Any, Literal, NamedTuple

from msgspec.json import encode
from msgspec.structs import fields

from vitalgate_edge import VERSION
from vitalgate_edge.clock import read_clocks
from vitalgate_edge.core.gateway import Gateway
from vitalgate_edge.daemon import name_clash
from vitalgate_edge.daemon.loop import identity_of
from vitalgate_edge.dashboards import discovery
from vitalgate_edge.fleet.protocol import manifest_filters, topic_root
from vitalgate_edge.messages import (
    Health,
    Notice,
    Rejected,
    UpdateOutcome,
    addressed,
    encode_state,
)
from vitalgate_edge.mqtt.link import NO_ECHO
from vitalgate_edge.mqtt.probe import BrokerProbe
from vitalgate_edge.mqtt.session import Endpoint
from vitalgate_edge.topics import output_topic

PROBE = "_check"
"""The device, and for updates the stream, that our messages are about."""
# Under MQTT 3.1.1 a gateway must be allowed to read these kinds back.
_ECHOED = ("status", "diagnosis", "episode")


class Finding(NamedTuple):
    verdict: Literal["ok", "note", "FAIL"]
    text: str


def tried(what: str, problem: str | None = None) -> Finding:
    return Finding("FAIL", f"{what}: {problem}") if problem else Finding("ok", what)


def check_broker(gateway: Gateway, endpoint: Endpoint, is_running: bool) -> Iterator[Finding]:
    config, what = gateway.config, f"connect to {endpoint.broker.url}"
    client_id = f"vitalgate-{config.gateway.name}-check-{os.urandom(3).hex()}"
    try:
        with closing(BrokerProbe(endpoint, client_id, config.limits.payload_bytes)) as probe:
            yield tried(f"{what} with MQTT {'5' if probe.link.is_mqtt_5 else '3.1.1'}")
            refusals = {topic: probe.subscribe(topic) for topic in _filters(gateway, probe)}
            for topic, why in refusals.items():
                yield tried(f"subscribe to {topic}", _refused(why))
            status = probe.read_retained(output_topic(config.gateway.name, "status"))
            yield _check_name(gateway, probe, status == b"online")
            notices = list(_probes(gateway))
            # A running gateway shows in its health whether it may say these.
            notices += [] if is_running or status == b"online" else _of_being_offline(gateway)
            yield from _check_publishes(probe, notices, config.gateway.name)
            what = "connect as the daemon does, with a lasting session and a retained will at QoS 1"
            state = output_topic(config.gateway.name, "state", next(iter(config.streams)), PROBE)
            granted = [topic for topic, why in refusals.items() if not why]
            link = probe.keep_session((state, b""), granted[:1])
            is_lost = granted and not link.had_session
            yield tried(what, "the broker keeps no session while we are away" if is_lost else None)
            if link.short_session and not is_lost:
                yield Finding("note", link.short_session)
    except OSError as error:
        yield tried(what, str(error))


def _refused(why: str | None) -> str | None:
    return why and f"the broker refused it ({why})"


def _filters(gateway: Gateway, probe: BrokerProbe) -> Iterator[str]:
    config, name = gateway.config, gateway.config.gateway.name
    yield from gateway.subscriptions
    if not probe.link.is_mqtt_5:
        yield from identity_of(name).confirmed
    if config.home_assistant:
        yield f"{config.home_assistant.prefix}/status"
    if config.updates:
        yield from manifest_filters(name, config.streams)
        yield from (f"{topic_root(whom, PROBE)}/1/0" for whom in (None, name))


def _check_name(gateway: Gateway, probe: BrokerProbe, is_online: bool) -> Finding:
    name = gateway.config.gateway.name
    ours, what = name_clash.our_instance(gateway.config.gateway), f"use the name {name}"
    theirs = name_clash.read_instance(probe.read_retained(output_topic(name, "instance")) or b"")
    if not theirs:
        if is_online:
            return Finding("note", f"a gateway called {name} is online: is it this one?")
        return tried(what)
    is_elsewhere = not name_clash.in_same_place(ours, theirs)
    is_clashing = time.time() < (theirs.clash_at or 0) + name_clash.CLASH_LASTS_S
    if is_clashing or (is_online and is_elsewhere):
        return tried(what, name_clash.describe_clash(name, theirs.host if is_elsewhere else None))
    return tried(what)


def _check_publishes(probe: BrokerProbe, notices: list[Notice], name: str) -> Iterator[Finding]:
    echoed = tuple(output_topic(name, kind) for kind in _ECHOED)
    for notice, why in zip(notices, probe.publish(notices), strict=True):
        what = f"{'clear the retained' if notice.retain else 'publish to'} {notice.topic}"
        if why == NO_ECHO and not notice.topic.startswith(echoed):
            yield Finding("note", f"{what}: refused, or we may not read it; MQTT 3.1.1 hides which")
        else:
            yield tried(what, _refused(why))


def _probes(gateway: Gateway) -> Iterator[Notice]:
    """Real messages about a device that has no data, so that a dashboard can read them."""
    now, config, name = read_clocks(), gateway.config, gateway.config.gateway.name
    time_s = round(now.wall_s, 3)
    for stream in gateway.streams.values():
        cause, episode = stream.diagnoser.probe(
            stream.new_wearer(PROBE, gateway.people, now), time_s
        )
        for topic, body in (addressed(cause), addressed(episode)):
            yield Notice(topic.decode(), body)
        state = output_topic(name, "state", stream.name, PROBE)
        yield Notice(state, encode_state(cause, None))
        yield Notice(state, b"", retain=True)
        if settings := config.home_assistant:
            shown = discovery.Shown.of(stream.card, stream.book)
            where = name, stream.name, PROBE
            config_topic = f"{settings.prefix}/device/{discovery.identifier(*where)}/config"
            yield Notice(config_topic, discovery.describe(*where, shown, settings.refresh_s))
            current = discovery.current(cause, cause.status, shown)
            yield Notice(discovery.current_topic(*where), current)
            yield Notice(config_topic, b"", retain=True)
    rejected = Rejected(name, None, PROBE, time_s, "a trial by `vitalgate check`", 0)
    yield Notice(output_topic(name, "rejected"), encode(rejected))
    if config.updates:
        outcome = UpdateOutcome(
            gateway=name,
            stream=PROBE,
            time=time_s,
            update=None,
            result="skipped",
            detail=rejected.reason,
            model=None,
            model_sequence=None,
            sequence=0,
            max_chunk_bytes=config.limits.payload_bytes,
        )
        yield Notice(output_topic(name, "update", PROBE), encode(outcome))


def _of_being_offline(gateway: Gateway) -> list[Notice]:
    settings = gateway.config.gateway
    models = {name: stream.digest for name, stream in gateway.streams.items()}
    # Each field gets its type's empty value, or null: no counts, no problems, not connected.
    empty: dict[str, Any] = {f.name: f.type() if callable(f.type) else None for f in fields(Health)}
    empty |= {"gateway": settings.name, "time": round(time.time(), 3), "models": models}
    empty |= {"version": VERSION, "every_s": settings.health_every_s}
    bodies = {"status": b"offline", "health": encode(Health(**empty))}
    bodies["instance"] = encode(name_clash.our_instance(settings))
    return [Notice(output_topic(settings.name, kind), body) for kind, body in bodies.items()]
