"""The no-repeat rule: for each patient, which note has which pages active, and which notes went without them."""

import time
from collections.abc import Iterable

import msgspec
from msgspec import Struct

from afternote.digests import digest
from afternote.notes import Identity
from afternote.store import keys
from afternote.store.transaction import DAY, Transaction


class _Share(Struct, frozen=True, array_like=True, omit_defaults=True):
    note_day: int
    stored_day: int
    active: tuple[str, ...]
    left_out: tuple[str, ...] = ()


_shares = msgspec.msgpack.Decoder(dict[str, _Share])


def pages_key(patient: Identity) -> str:
    return digest(patient.reference or (patient.value, patient.system or patient.authority), size=9)


class ActivePages:
    """One patient's list. The transaction fails if another note changes it meanwhile."""

    def __init__(self, transaction: Transaction, patient: str, days: int) -> None:
        self._transaction = transaction
        self._key = keys.ACTIVE_PAGES + patient
        self._days = days
        self._today = int(time.time()) // DAY
        packed = transaction.read(self._key)
        shares = _shares.decode(packed) if packed else {}
        self._shares = {key: share for key, share in shares.items() if self._today - share.stored_day <= days}

    def from_other_notes(self, document: str, note_day: int, urls: Iterable[str]) -> set[str]:
        near = (s for key, s in self._shares.items() if key != document and abs(s.note_day - note_day) <= self._days)
        active = {page for share in near for page in share.active}
        return {url for url in urls if _page(url) in active} if active else set()

    def update(
        self, document: str, note_day: int = 0, active: Iterable[str] = (), left_out: Iterable[str] = ()
    ) -> None:
        """Set a note's share, and queue the notes that went without a page which it gives up."""
        before = self._shares.pop(document, None)
        share = _Share(note_day, self._today, tuple(map(_page, active)), tuple(map(_page, left_out)))
        given_up = set(before.active).difference(share.active) if before else set()
        for other, theirs in self._shares.items():
            if not given_up.isdisjoint(theirs.left_out):
                self._transaction.schedule_delivery(other)
        if share.active or share.left_out:
            self._shares[document] = share
        if self._shares.get(document) != before:
            packed = msgspec.msgpack.encode(self._shares) if self._shares else b""
            self._transaction.write(self._key, packed, self._days + 1)


def _page(url: str) -> str:
    return digest(url, size=6)
