"""Private keys on disk, as the PEM files that OpenSSL also reads and writes."""

import os
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from vitalgate_edge.errors import UserError

_MAX_KEY_BYTES = 2**14


def make_key(path: Path) -> Ed25519PrivateKey:
    key = Ed25519PrivateKey.generate()
    text = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    try:
        with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
    except FileExistsError:
        raise UserError(
            f"{path} exists, and a key is never overwritten: choose another name, or use --show"
        ) from None
    except OSError as error:
        raise UserError(f"cannot write the key {path}: {error.strerror}") from None
    return key


def read_key(path: Path) -> Ed25519PrivateKey:
    try:
        with path.open("rb") as file:
            key = serialization.load_pem_private_key(file.read(_MAX_KEY_BYTES), password=None)
    except OSError as error:
        raise UserError(f"cannot read the key {path}: {error.strerror}") from None
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PrivateKey):
        raise UserError(
            f"{path} is not an unencrypted Ed25519 private key: make one with `vitalgate keygen`"
        )
    return key
