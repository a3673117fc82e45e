"""Tell whether many rows are among a model's training rows, from a digest that holds none of them.

Each row's hash picks one bit and votes for 0 or 1, and the majority sets it. Several rows share a
bit, so one row agrees with it little more often than a stranger does. It takes a few hundred
to tell, or all of a small table.
"""

import base64
import hashlib

import numpy as np

from vitalgate_edge.arrays import Array

# Base64 writes three bytes as four letters.
_ROWS_PER_TRIPLE, _MOST_TRIPLES = 96, 341
# Other rows agree this well by chance about once in 30,000 times.
_STANDARD_ERRORS = 4


def fingerprint(x: Array) -> str:
    n_bytes = 3 * int(np.clip(len(x) // _ROWS_PER_TRIPLE, 1, _MOST_TRIPLES))
    return base64.b64encode(np.packbits(_votes(x, 8 * n_bytes) > 0).tobytes()).decode()


def was_trained_on(digest: str | None, x: Array) -> bool | None:
    """None where the file has no fingerprint."""
    if not digest:
        return None
    bits = np.unpackbits(np.frombuffer(base64.b64decode(digest), np.uint8))
    votes = _votes(x, len(bits))
    is_same = ((votes > 0) == bits).all() and len(x) >= len(bits) / 2
    return bool(is_same or votes @ (2.0 * bits - 1) > _STANDARD_ERRORS * np.linalg.norm(votes))


def _votes(x: Array, n_bits: int) -> Array:
    rows = np.ascontiguousarray(x, np.float32).reshape(len(x), -1)
    digests = {hashlib.blake2b(row.data, digest_size=8).digest() for row in rows}
    hashes = np.frombuffer(b"".join(digests), "<u8")
    return np.bincount((hashes // 2 % n_bits).astype(int), 2.0 * (hashes % 2) - 1, n_bits)
