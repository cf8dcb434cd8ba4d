"""Tells `Changes` when a message may concern links that are in a chart although the ledger has no record of them.

That happens after an erasure, and after Redis is restored from a backup.
"""

from afternote.lifecycle import Document, Record
from afternote.notes import NoteEvent
from afternote.policy.holds import is_confidential
from afternote.store.ledger.documents import Ledger
from afternote.store.ledger.stored_events import version_of
from afternote.store.restores import restored_at


def may_have_forgotten(ledger: Ledger, event: NoteEvent, before: Document, after: Document) -> bool:
    record = before.record
    withdraws = after.record.withdrawn_until > record.withdrawn_until
    restricts = event.restricted or (is_confidential(event) and not event.unavailable)  # drafts often are unavailable
    if not (withdraws or restricts or event.change == "edit") or record.alias_of:
        return False
    searches = ledger.settings.finds_own_writes
    if searches and (after.text or not (withdraws or (restricts and event.status_only))):
        return False  # a text's own delivery finds whatever was written
    if searches and record == Record():  # looking troubles nobody, so it needs no sign of a restore
        return True
    restored = restored_at(ledger.transaction)
    if not restored or _heard_of_since(before, restored) or (record.withdrawn_until and not record.summary):
        return False
    if record.summary:  # a message from before the restore is being sent again, after those that it followed
        return (withdraws or restricts) and version_of(event.version) > restored * 1000
    return withdraws or event.status_only or version_of(event.written) < restored * 1000


def _heard_of_since(document: Document, milliseconds: int) -> bool:
    return any(each.arrival[0] > milliseconds for each in document.events)
