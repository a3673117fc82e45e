"""What a genuine, fresh update would do to a stream. Nothing here writes or swaps."""

import hashlib
from typing import NamedTuple

from vitalgate_edge.config import Config
from vitalgate_edge.core.channels import card_of_channels
from vitalgate_edge.core.gateway import Gateway
from vitalgate_edge.errors import UserError
from vitalgate_edge.fleet.compatibility import mismatches, needs_of
from vitalgate_edge.fleet.protocol import Install, Manifest, Rollback
from vitalgate_edge.messages import UpdateResult
from vitalgate_edge.model import Model
from vitalgate_edge.storage.models import Pushed, Record, Store


class Plan(NamedTuple):
    result: UpdateResult
    detail: str
    model: Model | None = None
    """The one to run from now on, unless the stream is to be left alone."""
    pushed: tuple[Pushed, ...] = ()
    """What the record lists once that is done."""


class Planner:
    def __init__(
        self, manifest: Manifest, config: Config, running: Model | None, record: Record
    ) -> None:
        self._manifest, self._config, self._stream = manifest, config, manifest.stream
        self._store, self._running = Store(config, self._stream), running
        self._history = record.since(running) if running else ()
        self._digest = running.digest if running else None

    def plan(self, content: bytes | None) -> Plan | None:
        """Without the file's `content`, there is a plan only if the file does not matter."""
        action = self._manifest.action
        try:
            if isinstance(action, Rollback):
                return self._roll_back(action)
            if self._runs(action):
                return Plan("unchanged", "it runs this model already", self._running, self._history)
            if action.chunk_bytes > (limit := self._config.limits.payload_bytes):
                raise UserError(f"its chunks are above the gateway's {limit} bytes: push again")
            return None if content is None else self._install(action, content)
        except UserError as error:
            return Plan("refused", str(error))

    def _runs(self, action: Install) -> bool:
        if action.digest != self._digest:
            return False
        stored = self._history[0].sha256 if self._history else self._store.configured_sha256()
        return stored == action.sha256

    def _install(self, action: Install, content: bytes) -> Plan:
        if hashlib.sha256(content).hexdigest() != action.sha256:
            raise UserError("the file is not the one that its manifest names")
        model, config = Model(content), self._config.streams[self._stream]
        old = self._running.card if self._running else card_of_channels(config)
        sent = self._history[0].sent if self._history else needs_of(old)
        if found := mismatches(model.card, old, sent, config):
            if not action.force:
                raise UserError(f"the new model {'; it '.join(found)}. --force overrides this")
            sent = ()
        self._check_config_fits(model)
        by_name = {column.name: column for column in (*needs_of(model.card), *sent)}
        entry = Pushed(action.sha256, self._manifest.sequence, tuple(by_name.values()))
        detail = f"it replaced {self._digest or 'no model'}"
        return Plan("applied", detail, model, (entry, *self._history[:1]))

    def _roll_back(self, action: Rollback) -> Plan:
        if action.digest != self._digest:
            return Plan("unchanged", f"it does not run {action.digest}")
        if not self._history:
            raise UserError("it runs its configured file, and has nothing earlier")
        earlier = self._history[1:]
        model = self._store.load(earlier[0] if earlier else None)
        self._check_config_fits(model)
        return Plan("rolled_back", f"it withdrew {action.digest}", model, earlier)

    def _check_config_fits(self, model: Model) -> None:
        """Not even a forced update may leave a stream that cannot start."""
        Gateway(self._config, {self._stream: model})
