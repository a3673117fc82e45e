"""An update on the wire: a signed manifest, and chunks that are each signed for it.

Every message proves itself, so a gateway never has to keep one that it cannot yet trust.
"""

import hashlib
from collections.abc import Collection
from typing import Annotated, NamedTuple, Self

import msgspec
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from msgspec import Meta, Struct

from vitalgate_edge.config.addons import KEY_PREFIX
from vitalgate_edge.errors import Refusal
from vitalgate_edge.model.runtime import MAX_MODEL_BYTES
from vitalgate_edge.topics import UPDATES_ROOT

KEY_BYTES, SIGNATURE_BYTES = 32, 64
MIN_CHUNK_BYTES, MAX_CHUNK_BYTES = 512, 128_000
MAX_MANIFEST_BYTES = 2048
# These keep a signature from standing for anything else, and carry the format's version.
_MANIFEST_CONTEXT, _CHUNK_CONTEXT = b"vitalgate manifest 1\0", b"vitalgate chunk 1\0"


class Install(Struct, frozen=True, tag="install", forbid_unknown_fields=True):
    sha256: Annotated[str, Meta(pattern=r"^[0-9a-f]{64}\Z")]
    size: Annotated[int, Meta(ge=1, le=MAX_MODEL_BYTES)]
    chunk_bytes: Annotated[int, Meta(ge=MIN_CHUNK_BYTES, le=MAX_CHUNK_BYTES)]
    """The size of a chunk's message, signature included."""
    force: bool = False

    @property
    def digest(self) -> str:
        return self.sha256[:8]

    @property
    def offsets(self) -> range:
        """Where each chunk starts in the file."""
        return range(0, self.size, self.chunk_bytes - SIGNATURE_BYTES)


class Rollback(Struct, frozen=True, tag="rollback", forbid_unknown_fields=True):
    digest: Annotated[str, Meta(pattern=r"^[0-9a-f]{8}\Z")]
    """The model to withdraw. A gateway that never took it must not step back as well."""


class Manifest(Struct, frozen=True, forbid_unknown_fields=True):
    gateway: str | None
    """Null means every gateway."""
    stream: str
    sequence: Annotated[int, Meta(ge=1, lt=2**53)]
    action: Install | Rollback

    @property
    def topic(self) -> str:
        return manifest_topic(self.gateway, self.stream)

    def chunk_topic(self, index: int) -> str:
        return f"{topic_root(self.gateway, self.stream)}/{self.sequence}/{index}"


def topic_root(gateway: str | None, stream: str) -> str:
    return f"{UPDATES_ROOT}/{'all' if gateway is None else f'to-{gateway}'}/{stream}"


def manifest_topic(gateway: str | None, stream: str) -> str:
    return f"{topic_root(gateway, stream)}/manifest"


def manifest_filters(gateway: str, streams: Collection[str]) -> list[str]:
    """The wildcard lets us answer for streams that we lack. It is not enough for the others:
    RabbitMQ and AWS IoT give retained messages only to a subscription without one."""
    return [manifest_topic(whom, stream) for stream in ("+", *streams) for whom in (None, gateway)]


def public_text(key: Ed25519PrivateKey) -> str:
    """The public key as it stands in a gateway's config."""
    return KEY_PREFIX + key.public_key().public_bytes_raw().hex()


def update_id(payload: bytes) -> str:
    return hashlib.sha256(payload).hexdigest()[:16]


class Update(NamedTuple):
    """A manifest whose signature holds."""

    manifest: Manifest
    payload: bytes
    """The public key, the signature, and the manifest as JSON."""

    @classmethod
    def sign(cls, manifest: Manifest, key: Ed25519PrivateKey) -> Self:
        body = msgspec.json.encode(manifest)
        signature = key.sign(_MANIFEST_CONTEXT + body)
        return cls(manifest, key.public_key().public_bytes_raw() + signature + body)

    @classmethod
    def read(cls, payload: bytes, trusted_keys: Collection[str]) -> Self:
        """Raises only `Refusal`, and parses nothing before the signature has been checked."""
        key, signed = payload[:KEY_BYTES], payload[KEY_BYTES:]
        if not KEY_BYTES + SIGNATURE_BYTES < len(payload) <= MAX_MANIFEST_BYTES:
            raise Refusal("it is not a signed manifest")
        if KEY_PREFIX + key.hex() not in trusted_keys:
            raise Refusal("it is not signed with one of the gateway's [updates] keys")
        if (body := _verified(key, _MANIFEST_CONTEXT, signed)) is None:
            raise Refusal("its signature is wrong")
        try:
            return cls(msgspec.json.decode(body, type=Manifest), payload)
        except (ValueError, RecursionError):
            raise Refusal("this vitalgate cannot read its manifest: upgrade the gateway") from None

    @property
    def id(self) -> str:
        return update_id(self.payload)

    def sign_chunk(self, index: int, data: bytes, key: Ed25519PrivateKey) -> bytes:
        return key.sign(self._chunk_context(index) + data) + data

    def read_chunk(self, index: int, payload: bytes) -> bytes | None:
        """Its part of the file, if it was signed for this place in this update."""
        return _verified(self.payload[:KEY_BYTES], self._chunk_context(index), payload)

    def _chunk_context(self, index: int) -> bytes:
        return _CHUNK_CONTEXT + hashlib.sha256(self.payload).digest() + index.to_bytes(4)


def _verified(key: bytes, context: bytes, signed: bytes) -> bytes | None:
    signature, body = signed[:SIGNATURE_BYTES], signed[SIGNATURE_BYTES:]
    try:
        Ed25519PublicKey.from_public_bytes(key).verify(signature, context + body)
    except InvalidSignature:
        return None
    return body
