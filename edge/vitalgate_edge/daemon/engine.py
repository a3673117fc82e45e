"""Drives the core, and records each step so that neither a crash nor a power cut undoes it."""

import time
from collections.abc import Mapping

from vitalgate_edge.config import Config
from vitalgate_edge.core.gateway import Gateway
from vitalgate_edge.incoming import Incoming
from vitalgate_edge.model import Model
from vitalgate_edge.mqtt.publisher import Courier
from vitalgate_edge.problems import Problems
from vitalgate_edge.signal.clocks import Now
from vitalgate_edge.storage.folders import Folders
from vitalgate_edge.storage.journal import Checkpoint, Journal, Step
from vitalgate_edge.storage.roster import Roster

_REPAIR_EVERY_S = 10.0


def read_clocks() -> Now:
    return Now(time.monotonic(), time.time())


class Ledger:
    def __init__(self, gateway: Gateway, problems: Problems) -> None:
        self.gateway = gateway
        self.folders = Folders(gateway.config.gateway, problems)
        self.courier = Courier(self.folders.state, gateway.config.limits, problems)
        self.roster = Roster(self.folders.state, problems)
        self._journal = Journal(self.folders.runtime, problems)
        self._repair_at_s = 0.0
        self._recover()

    def receive(self, messages: list[Incoming], now: Now) -> list[tuple[bytes, bytes]]:
        """Once this returns the messages may be acknowledged. It gives the letters they caused."""
        self.gateway.receive(messages, now)
        return self._record(now, messages, ticked=False)

    def tick(self, now: Now, listening: bool) -> list[tuple[bytes, bytes]]:
        """While we cannot hear the devices, their silence means nothing."""
        if listening:
            self.gateway.tick(now)
        letters = self._record(now, [], listening)
        self.courier.tend()
        output = self.gateway.output
        if output.roster_changed and self.roster.may_save(now.steady_s):
            output.roster_changed = not self.roster.save(self.gateway, now.steady_s)
        if self._journal.is_broken and now.steady_s >= self._repair_at_s:
            self._repair_at_s = now.steady_s + _REPAIR_EVERY_S
            self._checkpoint()
        return letters

    def replace_gateway(self, config: Config, models: Mapping[str, Model], forced: bool) -> None:
        """Go on under a new config or new models. A `UserError` leaves everything as it was."""
        successor = Gateway(config, models, self.gateway.output)
        successor.check_can_replace(self.gateway, forced)
        for stream, device in list(self.gateway.devices()):
            if stream.name not in successor.streams:
                stream.forget(device, read_clocks())
        self._record(read_clocks(), [], ticked=False)
        successor.adopt(self.gateway.wearers)
        self.gateway = successor
        self.courier.set_limits(config.limits)
        self._checkpoint()

    def close(self) -> None:
        self.courier.tend()
        self.courier.store()
        self.roster.save(self.gateway, time.monotonic())
        self._checkpoint()
        self._journal.close()
        self.folders.close()

    def _record(
        self, now: Now, messages: list[Incoming], ticked: bool
    ) -> list[tuple[bytes, bytes]]:
        letters, self.gateway.output.letters = self.gateway.output.letters, []
        self.courier.post(letters)
        self._journal.append(Step(now, messages, ticked, self.courier.news()))
        if self._journal.wants_checkpoint:
            self._checkpoint()
        return letters

    def _checkpoint(self) -> None:
        self._journal.checkpoint(Checkpoint(self.gateway.wearers, self.courier.snapshot()))

    def _recover(self) -> None:
        checkpoint, steps = self._journal.read()
        gateway = self.gateway
        if checkpoint:
            gateway.adopt(checkpoint.wearers)
        else:
            self.roster.restore(gateway, read_clocks())
        # The steps are taken again only for their effect on the devices: their letters are here.
        for step in steps:
            gateway.receive(step.messages, step.now)
            if step.ticked:
                gateway.tick(step.now)
        gateway.output.forget_all_but_states()
        self.courier.resume([entry.mail for entry in (checkpoint, *steps) if entry])
        self._checkpoint()
