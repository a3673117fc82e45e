"""`[bluetooth]` in the daemon: look after the bridge's process, and show what bridges report."""

import math
import subprocess
import sys
import time
from contextlib import suppress

import msgspec

from vitalgate_edge.addon import Addon, Host
from vitalgate_edge.bluetooth.settings import Settings, bluetooth_sources
from vitalgate_edge.bluetooth.status import (
    STATUS_FILTER,
    STATUS_LASTS_S,
    BridgeStatus,
    Condition,
    best_known,
    problems_of,
)
from vitalgate_edge.config.addons import BluetoothConfig
from vitalgate_edge.core.events import Excuse, Excuses
from vitalgate_edge.messages import Incoming

# A first start waits this long for the broker, so that we are subscribed before anything is sent.
_WAIT_FOR_BROKER_S = 5.0
_SHORTEST_BACKOFF_S, _LONGEST_BACKOFF_S = 1.0, 30.0
_HUNG_AFTER_S = 90.0
_STOP_TIMEOUT_S = 10.0
_MAX_BRIDGES = 100


class Supervisor(Addon):
    subscriptions = (STATUS_FILTER,)

    def __init__(self, host: Host, _: BluetoothConfig) -> None:
        self._host, self._settings = host, _settings_of(host)
        self._process: subprocess.Popen[bytes] | None = None
        self._start_at_s = time.monotonic() + _WAIT_FOR_BROKER_S
        self._backoff_s = 0.0
        self._started_s = self._alive_s = 0.0
        self._kill_at_s = math.inf
        self._failure: str | None = None
        self._bridges: dict[str, tuple[BridgeStatus, float]] = {}
        """By topic: the newest status, and when it came."""
        self._shown: dict[str, str] = {}

    def reconfigure(self, settings: BluetoothConfig) -> bool:
        self.on_models()
        return True

    def on_models(self) -> None:
        """Another model may read other signals."""
        before, self._settings = self._settings, _settings_of(self._host)
        if self._settings != before:
            self._ask_to_stop()

    def on_connect(self) -> None:
        if not self._started_s:
            self._start_at_s = 0.0
            self.on_tick()

    def on_message(self, message: Incoming) -> None:
        topic = message.topic.decode(errors="replace")
        if not message.payload:
            self._bridges.pop(topic, None)
        elif not message.retain and (topic in self._bridges or len(self._bridges) < _MAX_BRIDGES):
            with suppress(ValueError):
                self._hear(topic, msgspec.json.decode(message.payload, type=BridgeStatus))

    def on_tick(self) -> None:
        now_s = time.monotonic()
        if not self._host.health().connected:  # so no bridge can be heard
            self._alive_s = now_s
            self._bridges = {topic: (said, now_s) for topic, (said, _) in self._bridges.items()}
        live = [
            said for said, heard_s in self._bridges.values() if now_s - heard_s < STATUS_LASTS_S
        ]
        self._show(self._of_bridges(live, now_s) | problems_of(live))
        self._host.excuse(self._excuses(live))
        self._tend_process(now_s)

    def close(self) -> None:
        self._ask_to_stop()
        if self._process:
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_STOP_TIMEOUT_S)
            self._process.kill()
            self._process.wait()
        if not self._host.config.bluetooth:  # as the daemon stops, nothing is resolved
            self._show({})
            self._host.excuse({})

    def _hear(self, topic: str, status: BridgeStatus) -> None:
        if topic in self._bridges and status.dropped > self._bridges[topic][0].dropped:
            text = f"{status.title} has dropped {status.dropped} messages while the broker was away"
            self._host.problems.mention(f"{topic} dropped", text)
        self._bridges[topic] = status, time.monotonic()
        if status.bridge == self._settings.name:
            self._alive_s, self._failure = time.monotonic(), None

    def _of_bridges(self, live: list[BridgeStatus], now_s: float) -> dict[str, str]:
        found = {
            status.title: f"{status.title} has fallen silent"
            for status, _ in self._bridges.values()
            if status not in live and status.bridge != self._settings.name
        }
        if self._process and now_s - self._alive_s > STATUS_LASTS_S:
            self._failure = "is silent; the broker may not let our login write bluetooth/#"
        if self._failure:
            found["bridge"] = f"the Bluetooth bridge {self._failure}, and diagnosis goes on"
        return found

    def _excuses(self, live: list[BridgeStatus]) -> Excuses:
        return {
            (stream, (source.wearers or {}).get(device.address, device.address)): Excuse(
                f"the device {device.wording}", device.condition is Condition.ASLEEP
            )
            for device in best_known(live)
            if device.condition is not Condition.OK
            for stream, table in self._host.config.streams.items()
            for source in bluetooth_sources(table)
        }

    def _show(self, problems: dict[str, str]) -> None:
        self._host.problems.replace_all(self._shown, problems)
        self._shown = problems

    def _tend_process(self, now_s: float) -> None:
        if not (process := self._process):
            if self._settings.bluetooth.devices and now_s >= self._start_at_s:
                self._start(now_s)
        elif process.poll() is not None:
            if self._kill_at_s == math.inf:
                self._failure = f"ended with status {process.returncode}; it is started again"
                has_lasted = now_s - self._started_s > _LONGEST_BACKOFF_S
                doubled_s = 0 if has_lasted else min(2 * self._backoff_s, _LONGEST_BACKOFF_S)
                self._backoff_s = max(doubled_s, _SHORTEST_BACKOFF_S)
                self._start_at_s = now_s + self._backoff_s
            self._ask_to_stop()
            self._process, self._kill_at_s = None, math.inf
        elif now_s > self._kill_at_s:
            process.kill()
        elif now_s - self._alive_s > _HUNG_AFTER_S:
            self._ask_to_stop()

    def _start(self, now_s: float) -> None:
        self._started_s = self._alive_s = now_s
        self._start_at_s = now_s + _SHORTEST_BACKOFF_S
        # In a session of its own, a Ctrl-C reaches it only through us.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "vitalgate_edge.bluetooth"],
            bufsize=0,
            stdin=subprocess.PIPE,
            start_new_session=True,
        )
        assert self._process.stdin
        self._process.stdin.write(self._settings.encode() + b"\n")

    def _ask_to_stop(self) -> None:
        if self._process and self._process.stdin:
            self._process.stdin.close()
            self._kill_at_s = min(self._kill_at_s, time.monotonic() + _STOP_TIMEOUT_S)


def _settings_of(host: Host) -> Settings:
    return Settings.of(
        host.config, lambda stream: [one.name for one in host.streams[stream].card.inputs]
    )
