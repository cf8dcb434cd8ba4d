"""Short, stable names for values. Redis keys and stored fingerprints are made of them, so they never change."""

from base64 import urlsafe_b64encode
from hashlib import blake2b

import msgspec

CACHED_KEYS = 4096  # for the names of the notes in hand and their patients, which every step needs


def digest(*parts: object, size: int = 12) -> str:
    """A name for `parts` that keeps identifiers out of key names."""
    return urlsafe_b64encode(blake2b(msgspec.msgpack.encode(parts), digest_size=size).digest()).decode()
