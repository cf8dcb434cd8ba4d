"""Pages that are held because clinicians keep declining them as untrue. The nightly refresh adds, and never removes."""

from functools import lru_cache

import msgspec
from msgspec import Struct

from afternote.store import keys
from afternote.store.transaction import Transaction


class Doubt(Struct, frozen=True):
    title: str
    since: int  # seconds
    untrue: int
    decided: int


def doubted_pages(transaction: Transaction) -> dict[str, Doubt]:
    """By English URL."""
    return _decoded(transaction.peek(keys.REVIEW_DOUBTED))


def doubt_pages(transaction: Transaction, pages: dict[str, Doubt]) -> dict[str, Doubt]:
    """Hold these pages from now on, and return those that were not held already."""
    known = _decoded(transaction.read(keys.REVIEW_DOUBTED))
    if new := {url: doubt for url, doubt in pages.items() if url not in known}:
        transaction.write(keys.REVIEW_DOUBTED, msgspec.msgpack.encode(known | new), None)
    return new


@lru_cache(1)
def _decoded(packed: bytes) -> dict[str, Doubt]:
    return msgspec.msgpack.decode(packed, type=dict[str, Doubt]) if packed else {}
