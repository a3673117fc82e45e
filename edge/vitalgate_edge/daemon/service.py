"""The daemon's life, on one thread: start, connect and reconnect, keep time, reload, and stop."""

import ctypes
import gc
import logging
import os
import random
import select
import signal
import sys
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from vitalgate_edge.addon import Addon, StreamView
from vitalgate_edge.alarm_list import AlarmList
from vitalgate_edge.clock import read_clocks
from vitalgate_edge.config import Config, load_config
from vitalgate_edge.core.events import Excuses
from vitalgate_edge.core.gateway import Gateway, Models
from vitalgate_edge.core.people import People
from vitalgate_edge.daemon import systemd
from vitalgate_edge.daemon.addons import Addons
from vitalgate_edge.daemon.engine import Engine
from vitalgate_edge.daemon.loop import MessageLoop
from vitalgate_edge.daemon.model_files import (
    ModelWatcher,
    load_models,
    refused_file_problem,
    remember_models,
    stream_warnings,
)
from vitalgate_edge.daemon.reporter import Reporter
from vitalgate_edge.daemon.requests import Requests
from vitalgate_edge.errors import UserError
from vitalgate_edge.messages import Health, Notice
from vitalgate_edge.model import Model
from vitalgate_edge.mqtt.hangups import FatalFilters
from vitalgate_edge.mqtt.session import Endpoint
from vitalgate_edge.problems import Problems

log = logging.getLogger("vitalgate")

# Ticks are what stores a waiting message, and all that an idle gateway costs.
_BUSY_TICK_S, _IDLE_TICK_S = 0.25, 1.0
_SHORTEST_BACKOFF_S, _LONGEST_BACKOFF_S = 0.1, 5.0
_WATCH_MODELS_EVERY_S = 0.5
_M_ARENA_MAX = -8  # from malloc.h


def serve(config_path: Path, stops_on_hangup: bool = False) -> None:
    """Run until SIGTERM or SIGINT. SIGHUP reloads the config, or means a closed terminal."""
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    os.umask(0o077)
    if sys.platform == "linux":  # or each thread would keep all the memory that it has ever used
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
    signals: set[int] = set()
    woken, wake_up = os.pipe()
    for end in (woken, wake_up):
        os.set_blocking(end, False)
    signal.set_wakeup_fd(wake_up, warn_on_full_buffer=False)
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda received, _: signals.add(received))
    daemon = Daemon(config_path)
    # What exists now lives for good, and batches make many short-lived lists but no cycles.
    gc.freeze()
    gc.set_threshold(20_000)
    systemd.notify("READY=1")
    while not signals or (signals == {signal.SIGHUP} and not stops_on_hangup):
        if signals:
            signals.discard(signal.SIGHUP)
            with suppress(BlockingIOError):
                os.read(woken, 4096)
            daemon.reload()
        else:
            daemon.turn(woken)
    systemd.notify("STOPPING=1")
    daemon.stop()


class Daemon:
    """To add-ons it is a `Host`, and no more."""

    def __init__(self, config_path: Path) -> None:
        self._config_path = config_path
        config = load_config(config_path)
        self._endpoint, self._watcher = Endpoint(config.broker), ModelWatcher(config)
        self.problems = Problems()
        self.engine = Engine(Gateway(config, load_models(config, self.problems)), self.problems)
        remember_models(config, self.models, self.problems)
        self._warn_of_quiet_streams()
        self.publisher = self.engine.publisher
        self._addons = Addons(self)
        self.reporter = Reporter(self.engine, self.problems, self._addons)
        self._loop: MessageLoop | None = None
        self._fatal_filters = FatalFilters()
        self._backoff_s = _SHORTEST_BACKOFF_S
        self._idle_tick_s = min(_IDLE_TICK_S, systemd.watchdog_period_s())
        self._connect_at_s = self._ticked_s = self._watch_at_s = self._watchdog_at_s = 0.0
        self._addons.follow_config()
        self._supply_addons()
        self._addons.resume(*self.engine.share_journal(self._addons.unsaved))
        self._requests = Requests(self.engine, self.reporter, self._addons, self.problems)
        self._requests.serve()  # before any input, which may be a device's next wearer's

    @property
    def config(self) -> Config:
        return self.engine.gateway.config

    @property
    def streams(self) -> Mapping[str, StreamView]:
        return self.engine.gateway.streams

    @property
    def models(self) -> dict[str, Model | None]:
        return {name: stream.model for name, stream in self.streams.items()}

    @property
    def people(self) -> People:
        return self.engine.gateway.people

    @property
    def alarms(self) -> AlarmList:
        return self.engine.alarms

    @property
    def broker_quiet_s(self) -> float:
        return self._loop.link.quiet_s if self._loop else 0.0

    def addon(self, table: str) -> Addon | None:
        return self._addons.find(table)

    def publish(self, topic: str, body: bytes) -> None:
        self.publisher.post([(topic.encode(), body)])

    def health(self) -> Health:
        return self.reporter.health()

    def notify(self, notice: Notice) -> None:
        self.publisher.notify(notice)

    def excuse(self, excuses: Excuses) -> None:
        self.engine.gateway.output.excuses = excuses

    def run_model(self, stream: str, model: Model) -> None:
        self.replace(self.config, self.models | {stream: model}, forced=True)

    def turn(self, woken: int) -> None:
        """Do what there is to do, waiting no longer than a tick, or until `woken` is readable."""
        now_s = time.monotonic()
        busy = self.publisher.waiting or (self._loop and self._loop.had_input_lately)
        tick_at_s = self._ticked_s + (_BUSY_TICK_S if busy else self._idle_tick_s)
        try:
            if now_s >= tick_at_s:
                self._tick()
            elif self._loop:
                self._loop.turn(tick_at_s - now_s, woken)
            elif now_s >= self._connect_at_s:
                self._loop = MessageLoop(
                    self._endpoint, self._fatal_filters, self.engine, self.reporter, self._addons
                )
            else:
                select.select([woken], [], [], min(self._connect_at_s, tick_at_s) - now_s)
        except OSError as error:
            self._disconnect(str(error), was_hung_up_on=True)

    def replace(self, config: Config, models: Models, forced: bool = False) -> None:
        """Swap in a config and models between two batches, or raise `UserError` and keep ours."""
        self.reporter.report(self.engine.replace_gateway(config, models, forced), read_clocks())
        remember_models(config, models, self.problems)
        log.info("models: %s", ", ".join(f"{name} {m.digest}" for name, m in models.items() if m))
        self._warn_of_quiet_streams()
        self._addons.tell(lambda addon: addon.on_models())
        self.reporter.send_health()

    def resubscribe(self, topics: Iterable[str]) -> None:
        if self._loop:
            self._loop.subscriptions.follow(topics)

    def reload(self) -> None:
        before = self.config
        try:
            config = load_config(self._config_path)
            for key in ("name", "state_dir", "runtime_dir"):
                if getattr(config.gateway, key) != getattr(before.gateway, key):
                    raise UserError(f"a new `{key}` needs a restart")
            endpoint, watcher = Endpoint(config.broker), ModelWatcher(config)
            self.replace(config, load_models(config, self.problems, self.models))
        except UserError as error:
            self.problems.report("reload", f"the old config and models stay in use: {error}")
            return
        self._endpoint, self._watcher = endpoint, watcher
        self._fatal_filters.blocked.clear()  # rights may have changed
        self.publisher.fatal.try_again()
        gone = {s.model for s in before.streams.values() if s.model} - {
            s.model for s in config.streams.values()
        }
        for subject in ("reload", *map(refused_file_problem, gone)):
            self.problems.resolve(subject)
        self._addons.follow_config()
        self._supply_addons()
        same_limit = config.limits.payload_bytes == before.limits.payload_bytes
        if config.broker != before.broker or not same_limit:
            self._disconnect("its settings have changed")
        else:
            self._start_afresh()

    def stop(self) -> None:
        self.reporter.report_acknowledgements()
        if self._loop:
            self._loop.say_farewell()
        self._addons.tell(lambda addon: addon.close())
        self.engine.close()
        log.info("stopped; %d messages are waiting", self.publisher.waiting)

    def _warn_of_quiet_streams(self) -> None:
        for warning in stream_warnings(self.engine.gateway):
            log.warning("%s", warning)

    def _supply_addons(self) -> None:
        self.engine.gateway.output.with_samples = self._addons.want_samples

    def _start_afresh(self) -> None:
        """Streams or add-ons have changed, so do what a new connection would."""
        if self._loop:
            self._loop.subscriptions.follow()
            self.reporter.go_online()

    def _disconnect(self, cause: str, was_hung_up_on: bool = False) -> None:
        loop, self._loop = self._loop, None
        self.problems.report("broker", f"no connection to {self.config.broker.url}: {cause}")
        self._backoff_s = min(2 * self._backoff_s, _LONGEST_BACKOFF_S)
        is_explained = True
        if loop:
            is_explained = loop.abandon(was_hung_up_on) or not was_hung_up_on
            # A connection that fails at once, as when two gateways share a name, does not count.
            if is_explained or loop.online_for_s > 1:
                self._backoff_s = _SHORTEST_BACKOFF_S
        self.reporter.name_clash.note_loss(None if is_explained else cause)
        self._connect_at_s = time.monotonic() + self._backoff_s * random.uniform(0.5, 1)

    def _tick(self) -> None:
        if time.monotonic() >= self._watch_at_s:
            self._watch_at_s = time.monotonic() + _WATCH_MODELS_EVERY_S
            if changed := self._watcher.changed():
                self._reload_models(changed)
        if self._addons.retry():
            self._supply_addons()
            self._start_afresh()
        self._requests.serve()
        now, loop = read_clocks(), self._loop
        self.reporter.report(self.engine.tick(now, bool(loop and loop.hears_devices)), now)
        self.reporter.report_acknowledgements()
        self.reporter.tick(now, loop.subscriptions.answers if loop else {})
        self._addons.tell(lambda addon: addon.on_tick())
        if now.steady_s >= self._watchdog_at_s:
            self._watchdog_at_s = now.steady_s + systemd.watchdog_period_s()
            systemd.notify("WATCHDOG=1")
        self._ticked_s = time.monotonic()
        if loop:
            loop.tend()

    def _reload_models(self, streams: list[str]) -> None:
        running = self.models
        models = running | load_models(self.config, self.problems, running, streams)
        if models != running:
            # Each has been checked, or is a pushed one that stands again.
            self.replace(self.config, models, forced=True)
