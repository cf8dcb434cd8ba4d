"""The no-repeat rule: for each patient, which note has which pages in the chart, and which notes went without them.

A delivery reserves its pages when it plans, and confirms or releases them when it knows how its write went.
"""

from collections.abc import Collection, Iterable
from functools import lru_cache

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from afternote.digests import CACHED_KEYS, digest
from afternote.links import Link
from afternote.notes import Identity
from afternote.store import keys
from afternote.store.clock import today
from afternote.store.transaction import Transaction


class _Share(Struct, frozen=True, array_like=True, omit_defaults=True):
    """Each entry is the digest of a page, or of the need that it serves."""

    note_day: int
    stored_day: int
    active: tuple[str, ...]
    left_out: tuple[str, ...] = ()
    reserved: tuple[str, ...] = ()  # for a write that is not yet confirmed

    @property
    def taken(self) -> set[str]:
        return {*self.active, *self.reserved}


_CACHED = 20_000
_NONE = _Share(0, 0, ())
_shares = msgspec.msgpack.Decoder(dict[str, _Share])


@lru_cache(CACHED_KEYS)
def pages_key(patient: Identity) -> str:
    return digest(patient.reference or (patient.value, patient.system or patient.authority), size=9)


class ActivePages:
    """One patient's list. The transaction fails if another note changes it meanwhile."""

    def __init__(self, transaction: Transaction, patient: str, days: int) -> None:
        self._transaction = transaction
        self._key = keys.ACTIVE_PAGES + patient
        self._days = days
        self._today = today(transaction.redis)
        packed = transaction.read(self._key)
        shares = _shares.decode(packed) if packed else {}
        self._shares = {key: share for key, share in shares.items() if self._today - share.stored_day <= days}

    def from_other_notes(self, own: Collection[str], note_day: int, links: Iterable[Link]) -> set[str]:
        """The URLs of those links whose page or need is served by a note other than the `own` ones."""
        near = (s for key, s in self._shares.items() if key not in own and abs(s.note_day - note_day) <= self._days)
        taken = {mark for share in near for mark in share.taken}
        return {link.page.url for link in links if not taken.isdisjoint(_marks([link]))} if taken else set()

    def reserve(self, document: str, note_day: int, planned: Iterable[Link], left_out: Iterable[Link]) -> None:
        active = self._shares.get(document, _NONE).active
        self._set(document, _Share(note_day, self._today, active, _marks(left_out), _marks(planned)))

    def confirm(self, document: str) -> None:
        """The chart now has the reserved pages, and no others of this note."""
        if share := self._shares.get(document):
            self._set(document, replace(share, active=share.reserved, reserved=()))

    def release(self, document: str) -> None:
        """The chart is as it was before the pages were reserved."""
        if share := self._shares.get(document):
            self._set(document, replace(share, reserved=(), left_out=()))

    def clear(self, document: str) -> None:
        self._set(document, _NONE)

    def _set(self, document: str, share: _Share) -> None:
        """Store the note's share, and queue the notes that went without a page which it gives up."""
        before = self._shares.pop(document, _NONE)
        given_up = before.taken - share.taken
        for other, theirs in self._shares.items() if given_up else ():
            if not given_up.isdisjoint(theirs.left_out):
                self._transaction.schedule_delivery(other)
        if share.taken or share.left_out:
            self._shares[document] = share
        if self._shares.get(document, _NONE) != before:
            packed = msgspec.msgpack.encode(self._shares) if self._shares else b""
            self._transaction.write(self._key, packed, self._days + 1)


def _marks(links: Iterable[Link]) -> tuple[str, ...]:
    """Care at home is a need of its own, which an earlier page about the condition does not serve."""
    pairs = ((_page(link.page.url), _need(link.need, link.aftercare)) for link in links)
    return tuple(mark for pair in pairs for mark in pair)


@lru_cache(_CACHED)
def _page(url: str) -> str:
    return digest(url, size=6)


@lru_cache(_CACHED)
def _need(need: str, aftercare: bool) -> str:
    return digest(need, aftercare, size=3)
