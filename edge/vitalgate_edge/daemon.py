"""The daemon: one thread that reads the broker, feeds the core, and sends what comes of it."""

import gc
import logging
import os
import random
import select
import signal
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from paho.mqtt.client import topic_matches_sub

from vitalgate_edge import systemd
from vitalgate_edge.addons import Addon, Addons
from vitalgate_edge.config import Config, load_config
from vitalgate_edge.errors import UserError
from vitalgate_edge.gateway import Gateway
from vitalgate_edge.ledger import Ledger, read_clocks
from vitalgate_edge.model import Model
from vitalgate_edge.model_files import ModelWatcher, forget_overridden, load_model, load_models
from vitalgate_edge.mqtt.link import RECEIVE_WINDOW, Identity, Link
from vitalgate_edge.mqtt.session import Endpoint
from vitalgate_edge.problems import Problems
from vitalgate_edge.reporter import Reporter
from vitalgate_edge.stream import Incoming
from vitalgate_edge.topics import output_topic

log = logging.getLogger("vitalgate")

TICK_S = 0.25
# After connecting, the broker's backlog gets this long to arrive before anyone counts as silent.
_GRACE_S = 3.0
_RECONNECT_S = (0.1, 5.0)
_FAREWELL_S = 2.0
# Under load, a pause lets a batch gather. It is never taken when messages come one by one.
_LINGER_S = 0.002
_BUSY_PER_S = 1000
# Input waits for output that is stuck behind it for no longer than this.
_YIELD_TO_OUTPUT_S = 0.05
_MAX_INBOX = 2 * RECEIVE_WINDOW


def identity_of(gateway: str) -> Identity:
    status = output_topic(gateway, "status")
    own = [f"{output_topic(gateway, kind)}/#" for kind in ("diagnosis", "episode")]
    return Identity(f"vitalgate-{gateway}", (status, b"offline"), (*own, status))


def serve(config_path: Path) -> None:
    """Run until SIGTERM or SIGINT. SIGHUP reloads the config."""
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    os.umask(0o077)
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    daemon = Daemon(config_path)
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda received, _: daemon.signals.append(received))
    signal.set_wakeup_fd(daemon.wake_up, warn_on_full_buffer=False)
    # What exists now lives for good, and batches make many short-lived lists but no cycles.
    gc.freeze()
    gc.set_threshold(20_000)
    daemon.run()


class Daemon:
    def __init__(self, config_path: Path) -> None:
        self._config_path = config_path
        config = load_config(config_path)
        self._endpoint, self._watcher = Endpoint(config.broker), ModelWatcher(config)
        self.problems = Problems()
        self.ledger = Ledger(Gateway(config, load_models(config, self.problems)), self.problems)
        forget_overridden(config, self.models, self.problems)
        self.courier = self.ledger.courier
        self.addons = Addons()
        self.reporter = Reporter(self.ledger, self.problems, self.addons)
        self.signals: list[int] = []
        self._woken, self.wake_up = os.pipe()
        os.set_blocking(self.wake_up, False)
        self._link: Link | None = None
        self._online_since_s: float | None = None
        self._backoff_s = _RECONNECT_S[0]
        self._connect_at_s = self._tick_at_s = self._watch_at_s = self._watchdog_at_s = 0.0
        self._inbox_since_s = self._batch_at_s = self._load_per_s = 0.0
        self.addons.follow_config(self)

    @property
    def config(self) -> Config:
        return self.ledger.gateway.config

    @property
    def models(self) -> dict[str, Model]:
        return {name: stream.model for name, stream in self.ledger.gateway.streams.items()}

    def run(self) -> None:
        systemd.notify("READY=1")
        while not {signal.SIGTERM, signal.SIGINT}.intersection(self.signals):
            try:
                if self._link:
                    self._pump(self._link)
                else:
                    self._connect()
                if self.signals or time.monotonic() >= self._tick_at_s:
                    self._tick()
            except OSError as error:
                self._drop_link(error)
        self._stop()

    def replace(self, config: Config, models: Mapping[str, Model], forced: bool = False) -> None:
        """Swap in a config and models between two batches, or raise `UserError` and keep ours."""
        self.ledger.replace_gateway(config, models, forced)
        forget_overridden(config, models, self.problems)
        log.info("models: %s", ", ".join(f"{name} {m.digest}" for name, m in models.items()))
        for addon in self.addons:
            addon.on_models()
        self.reporter.send_health()

    def resubscribe(self, topics: Iterable[str]) -> None:
        """A part's `subscriptions` have changed: ask for `topics`, and end those that have gone."""
        if self._link:
            self._subscribe(self._link, topics)

    def _connect(self) -> None:
        wait_s = min(self._connect_at_s, self._tick_at_s) - time.monotonic()
        select.select([self._woken], [], [], max(0, wait_s))
        if time.monotonic() >= self._connect_at_s:
            self.courier.store()  # connecting may block for seconds
            identity = identity_of(self.config.gateway.name)
            self._link = Link.open(self._endpoint, identity, self.config.limits.payload_bytes)
            self._subscribe(self._link)

    def _subscribe(self, link: Link, only: Iterable[str] | None = None) -> None:
        """Our session keeps the subscriptions of earlier configs, unless we end them."""
        filters = {*self.ledger.gateway.subscriptions}
        filters.update(topic for addon in self.addons for topic in addon.subscriptions)
        if only is None:
            link.subscribe(link.echo_filters, qos=0)
        link.subscribe(sorted(filters if only is None else only))
        filters.update(link.echo_filters)
        if filters != (roster := self.ledger.roster).subscriptions:
            link.unsubscribe(roster.subscriptions - filters)
            roster.subscriptions, self.ledger.gateway.output.roster_changed = filters, True

    def _pump(self, link: Link) -> None:
        """Wait for the broker, take a batch if there is one, and send what is ready."""
        busy = self._load_per_s > _BUSY_PER_S and time.monotonic() - self._batch_at_s < _LINGER_S
        if busy and link.is_mqtt_5 and not (link.inbox or self.courier.has_unsent):
            time.sleep(_LINGER_S)
        had_input = bool(link.inbox)
        soon = had_input or self.courier.is_pacing or self.reporter.has_unsent_states
        link.exchange(0.01 if soon else max(0, self._tick_at_s - time.monotonic()), [self._woken])
        self.courier.hear(link)
        now_s = time.monotonic()
        if self._online_since_s is None:
            if link.is_subscribing:
                return
            self._go_online(now_s)
        if not had_input:
            self._inbox_since_s = now_s
        self.courier.send(link, now_s)
        if link.inbox and self._may_take_input(link, now_s):
            link.acknowledge(self._take_input(link))
        self.reporter.send_states(now_s)
        self.courier.send(link, now_s)
        link.flush()

    def _may_take_input(self, link: Link, now_s: float) -> bool:
        """Back-pressure: the broker keeps what we have not acknowledged."""
        if len(link.inbox) >= _MAX_INBOX:
            return True
        if self.courier.outbox.is_full:
            return False
        return not self.courier.has_unsent or now_s - self._inbox_since_s > _YIELD_TO_OUTPUT_S

    def _take_input(self, link: Link) -> list[Incoming]:
        batch, link.inbox = link.inbox, []
        now, for_streams = read_clocks(), batch
        for addon in self.addons:
            if addon.subscriptions:
                # paho's matching is slow, and the first level, never a wildcard, rules most out.
                roots = tuple({topic.split("/")[0].encode() for topic in addon.subscriptions})
                for_streams = [
                    m for m in for_streams if not (m.topic.startswith(roots) and _hand_to(addon, m))
                ]
        letters = self.ledger.receive(for_streams, now)
        self.reporter.note_batch(len(batch), time.monotonic() - self._inbox_since_s)
        self.reporter.report(letters, now)
        rate_per_s = len(batch) / max(now.steady_s - self._batch_at_s, _LINGER_S)
        self._load_per_s, self._batch_at_s = (self._load_per_s + rate_per_s) / 2, time.monotonic()
        return batch

    def _go_online(self, now_s: float) -> None:
        self._online_since_s = now_s
        self.problems.resolve("broker")
        log.info("online at %s", self.config.broker.url)
        self.courier.connected(now_s)
        self.reporter.go_online()

    def _drop_link(self, error: OSError) -> None:
        link, self._link = self._link, None
        self.problems.report("broker", f"no connection to {self.config.broker.url}: {error}")
        if link:
            link.close()
            self.courier.disconnected(link)
            if link.inbox:  # the broker would not send again those that came at QoS 0
                self._take_input(link)
        # A connection that fails at once, as when two gateways share a name, does not count.
        lasted = self._online_since_s and time.monotonic() - self._online_since_s > 1
        self._backoff_s = _RECONNECT_S[0] if lasted else min(2 * self._backoff_s, _RECONNECT_S[1])
        self._connect_at_s = time.monotonic() + self._backoff_s * random.uniform(0.5, 1)
        self._online_since_s, self.reporter.connected = None, False
        self._tick()

    def _tick(self) -> None:
        now, link = read_clocks(), self._link
        self._tick_at_s = now.steady_s + TICK_S
        if signal.SIGHUP in self.signals:
            self.signals.remove(signal.SIGHUP)
            os.read(self._woken, 1)
            self._reload()
        if now.steady_s >= self._watch_at_s:
            self._watch_at_s = now.steady_s + 0.5
            for stream in self._watcher.changed():
                self._reload_model(stream)
        heard_all = link is not None and not (link.inbox and self.courier.outbox.is_full)
        listening = heard_all and now.steady_s - (self._online_since_s or now.steady_s) > _GRACE_S
        self.reporter.report(self.ledger.tick(now, listening), now)
        self.reporter.tick(now, link.subscribed if link else {})
        if all([addon.on_tick() for addon in self.addons]) and now.steady_s >= self._watchdog_at_s:  # noqa: C419
            self._watchdog_at_s = now.steady_s + systemd.watchdog_period_s()
            systemd.notify("WATCHDOG=1")
        if self._link:
            self._link.tend()
            if self._online_since_s:
                self.courier.send(self._link, now.steady_s)

    def _reload(self) -> None:
        before = self.config
        try:
            config = load_config(self._config_path)
            for key in ("name", "state_dir", "runtime_dir"):
                if getattr(config.gateway, key) != getattr(before.gateway, key):
                    raise UserError(f"a new `{key}` needs a restart")
            endpoint, watcher = Endpoint(config.broker), ModelWatcher(config)
            self.replace(config, load_models(config, self.problems))
        except UserError as error:
            self.problems.report("reload", f"the old config and models stay in use: {error}")
            self.reporter.send_health()
            return
        self._endpoint, self._watcher = endpoint, watcher
        for subject in ("reload", *(f"model {stream}" for stream in before.streams)):
            self.problems.resolve(subject)
        try:
            self.addons.follow_config(self)
        except UserError as error:
            self.problems.report("reload", f"a part of the new config did not start: {error}")
        if self._link:
            if (config.broker, config.limits.payload_bytes) != (
                before.broker,
                before.limits.payload_bytes,
            ):
                raise ConnectionError("its settings have changed")
            self._subscribe(self._link)
            self.reporter.go_online()

    def _reload_model(self, stream: str) -> None:
        try:
            model = load_model(self.config, stream, self.problems)
            self.replace(self.config, self.models | {stream: model})
            self.problems.resolve(f"model {stream}")
        except UserError as error:
            self.problems.report(f"model {stream}", f"`{stream}` keeps its old model: {error}")
            self.reporter.send_health()

    def _stop(self) -> None:
        systemd.notify("STOPPING=1")
        if link := self._link:
            with suppress(OSError):
                self._say_farewell(link)
            link.close()
            self.courier.disconnected(link)
        for addon in self.addons:
            addon.close()
        self.ledger.close()
        log.info("stopped; %d messages are waiting", self.courier.waiting)

    def _say_farewell(self, link: Link) -> None:
        """Send what we can in the time there is. What arrives meanwhile stays with the broker."""
        link.acknowledge(self._take_input(link))
        self.reporter.go_offline()
        deadline_s = time.monotonic() + _FAREWELL_S
        while self.courier.has_unsent or link.unanswered:
            if time.monotonic() > deadline_s:
                return  # our will says `offline` for us
            self.courier.send(link, time.monotonic())
            link.exchange(0.01)
            self.courier.hear(link)
        link.close(politely=True)


def _hand_to(addon: Addon, message: Incoming) -> bool:
    topic = message.topic.decode(errors="replace")
    if wanted := any(topic_matches_sub(pattern, topic) for pattern in addon.subscriptions):
        addon.on_message(message)
    return wanted
