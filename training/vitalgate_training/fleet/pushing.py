"""Sign an update, leave it with the broker, and hear what the gateways make of it."""

import hashlib
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from vitalgate_edge.builtin import model_path
from vitalgate_edge.config import BrokerConfig
from vitalgate_edge.errors import Refusal, UserError
from vitalgate_edge.fleet.protocol import (
    MAX_CHUNK_BYTES,
    MIN_CHUNK_BYTES,
    Install,
    Manifest,
    Rollback,
    Update,
    manifest_topic,
    public_text,
    topic_root,
)
from vitalgate_edge.model import Model
from vitalgate_edge.topics import UPDATES_ROOT, check_level
from vitalgate_training.console import progress, tell
from vitalgate_training.fleet.retained import RetainedMessages
from vitalgate_training.fleet.roll_call import PushOutcome, RollCall, all_took_it

# Besides the topic's root: a sequence, an index and MQTT's header.
_PACKET_OVERHEAD_BYTES = 48
# Reports are not signed. A forged one must not make us sign the last number there is.
_MAX_LEAD_MS = 100 * 365 * 86_400_000
_REPAIR_EVERY_S = 0.5
_MAX_SWEEPS = 20


def read_model(path: Path, may_hold_rows: bool) -> bytes:
    """A file that passes its test vectors, and that is fit to be left on a broker."""
    model, content = Model.load(path), model_path(path).read_bytes()
    if not hashlib.sha256(content).hexdigest().startswith(model.digest):
        raise UserError(f"{path} changed while it was being read: push again")
    holds_rows = model.card.holds_training_rows
    if holds_rows is not False and not may_hold_rows:
        fact = "holds patients' rows" if holds_rows else "does not say if it holds patients' rows"
        raise UserError(
            f"{path} {fact}, and an update stays on the broker unencrypted: train with "
            "`--method auto`, or give --allow-training-rows"
        )
    return content


class Pusher:
    """One update of one stream, for the named gateways or, with `None`, for all."""

    def __init__(
        self,
        broker: BrokerConfig,
        key: Ed25519PrivateKey,
        stream: str,
        gateways: Sequence[str] | None,
    ) -> None:
        check_level(stream, "the stream's name")
        for gateway in gateways or ():
            check_level(gateway, "a gateway's name")
        self._key, self._stream = key, stream
        named = sorted(set(gateways or ()))
        self._audiences: Sequence[str | None] = named or [None]
        self._roots = [topic_root(audience, stream) for audience in self._audiences]
        self._roll_call = RollCall(stream, named)
        self._earlier: list[Manifest] = []
        self._superseded: set[str] = set()
        self._content = b""
        self._chunks: dict[str, tuple[Update, int, slice]] = {}
        self._spoiled: set[str] = set()
        self._retained = RetainedMessages(broker, self._hear)

    def __enter__(self) -> Self:
        # An update for all supersedes those for single gateways too, but not the other way round.
        if None in self._audiences:
            filters = [f"{UPDATES_ROOT}/+/{self._stream}/#"]
        else:
            filters = [f"{root}/#" for root in self._roots]
        # By name as well: RabbitMQ and AWS IoT give a wildcard no retained messages.
        filters += {manifest_topic(whom, self._stream) for whom in (None, *self._audiences)}
        self._read([*self._roll_call.filters, *filters])
        if None not in self._audiences:
            self._superseded.discard(manifest_topic(None, self._stream))
        for manifest in self._earlier:
            if isinstance(manifest.action, Install) and manifest.topic in self._superseded:
                chunks = range(len(manifest.action.offsets))
                self._superseded.update(map(manifest.chunk_topic, chunks))
        return self

    def __exit__(self, *_: object) -> None:
        self._retained.close()

    def send(self, content: bytes, force: bool = False, chunk_bytes: int | None = None) -> None:
        self._content, sha256 = content, hashlib.sha256(content).hexdigest()
        action = Install(sha256, len(content), self._chunk_bytes(chunk_bytes), force)
        updates, offsets = self._sign(action), action.offsets
        self._chunks = {
            update.manifest.chunk_topic(index): (update, index, slice(at, at + offsets.step))
            for update in updates
            for index, at in enumerate(offsets)
        }
        # Until its manifest follows, the update before this one is still whole.
        self._retained.set(self._signed_chunks(list(self._chunks)))
        self._announce(updates)

    def withdraw(self, content: bytes | None = None) -> None:
        digest = hashlib.sha256(content).hexdigest()[:8] if content else self._latest_push()
        self._announce(self._sign(Rollback(digest)))

    def wait(self, patience_s: float) -> list[PushOutcome]:
        """Meanwhile, put back any chunk that someone has written over."""
        repair_at_s = 0.0
        while not (is_over := self._roll_call.is_over(patience_s)) or self._spoiled:
            if self._spoiled and (is_over or time.monotonic() >= repair_at_s):
                spoiled, self._spoiled = sorted(self._spoiled), set()
                self._retained.set(self._signed_chunks(spoiled))
                repair_at_s = time.monotonic() + _REPAIR_EVERY_S
            if is_over:
                break
            self._retained.listen()
        if not self._roll_call.has_list and self._roll_call.gateways:
            tell("this broker does not list its gateways, so any that are offline are not shown")
        return self._roll_call.verdicts()

    def clear(self) -> None:
        """Take the model off the broker if all have it: each autosave would write it again."""
        if not (self._roll_call.has_list and all_took_it(self._roll_call.verdicts())):
            tell("the model stays on the broker until a push finds that every gateway has it")
            return
        chunks, self._chunks = self._chunks, {}
        manifests = [manifest_topic(whom, self._stream) for whom in self._audiences]
        self._retained.set((topic, b"") for topic in (*manifests, *chunks))

    def _hear(self, topic: str, payload: bytes, is_retained: bool) -> None:
        if not topic.startswith(f"{UPDATES_ROOT}/"):
            self._roll_call.hear(topic, payload, is_retained)
        elif topic in self._chunks:
            update, index, _ = self._chunks[topic]
            if update.read_chunk(index, payload) is None:
                self._spoiled.add(topic)
        elif is_retained:
            self._superseded.add(topic)
            if topic.endswith("/manifest"):
                with suppress(Refusal):
                    self._earlier.append(Update.read(payload, [public_text(self._key)]).manifest)

    def _read(self, filters: Sequence[str]) -> None:
        self._retained.read(filters, probe_topic=f"{self._roots[0]}/probe")

    def _chunk_bytes(self, asked: int | None) -> int:
        if asked is not None and not MIN_CHUNK_BYTES <= asked <= MAX_CHUNK_BYTES:
            raise UserError(f"--chunk-bytes must be from {MIN_CHUNK_BYTES} to {MAX_CHUNK_BYTES}")
        overhead = max(len(root.encode()) for root in self._roots) + _PACKET_OVERHEAD_BYTES
        if (room := self._retained.max_packet_bytes - overhead) < MIN_CHUNK_BYTES:
            raise UserError(f"the broker must take packets of {MIN_CHUNK_BYTES + overhead} bytes")
        theirs = [outcome.max_chunk_bytes for outcome in self._roll_call.latest.values()]
        return max(MIN_CHUNK_BYTES, min(asked or MAX_CHUNK_BYTES, room, *theirs))

    def _latest_push(self) -> str:
        """The digest of the newest model that a gateway runs, or that still waits for one."""
        outcomes, gateways = self._roll_call.latest, self._roll_call.gateways
        pushes = [
            (o.model_sequence, o.model) for o in outcomes.values() if o.model_sequence and o.model
        ]
        answered = min((outcomes[g].sequence for g in gateways if g in outcomes), default=0)
        pushes += [
            (manifest.sequence, manifest.action.digest)
            for manifest in self._earlier
            if isinstance(manifest.action, Install) and manifest.sequence > answered
        ]
        if not pushes:
            raise UserError(f"no gateway has a pushed model for `{self._stream}` to roll back")
        return max(pushes)[1]

    def _sign(self, action: Install | Rollback) -> list[Update]:
        """Updates are numbered by our clock, or from the last one if our clock is behind that."""
        now_ms = time.time_ns() // 10**6
        known = [manifest.sequence for manifest in self._earlier]
        known += [outcome.sequence for outcome in self._roll_call.latest.values()]
        sequence = max([now_ms, *(n + 1 for n in known if n < now_ms + _MAX_LEAD_MS)])
        return [
            Update.sign(Manifest(audience, self._stream, sequence, action), self._key)
            for audience in self._audiences
        ]

    def _signed_chunks(self, topics: Sequence[str]) -> Iterator[tuple[str, bytes]]:
        for topic in progress(topics, "sending"):
            update, index, part = self._chunks[topic]
            yield topic, update.sign_chunk(index, self._content[part], self._key)

    def _announce(self, updates: Sequence[Update]) -> None:
        self._roll_call.expect({update.manifest.gateway: update.id for update in updates})
        manifests = {update.manifest.topic: update.payload for update in updates}
        self._retained.set(manifests.items())
        # A broker hands over only so many retained messages at once, so we look until none is left.
        for _ in range(_MAX_SWEEPS):
            old, self._superseded = sorted(self._superseded - manifests.keys()), set()
            self._retained.set((topic, b"") for topic in old)
            folders = {topic.rpartition("/")[0] for topic in old if topic.count("/") == 4}
            if not folders:
                return
            self._read([f"{folder}/+" for folder in folders])
