"""Tells `Changes` when a message may concern links that are in a chart although the ledger has no record of them.

That happens after an erasure, and after Redis is restored from a backup.
"""

from typing import Literal

from afternote.lifecycle import Document, Record
from afternote.notes import NoteEvent
from afternote.policy.holds import is_confidential
from afternote.store.ledger.documents import Ledger
from afternote.store.ledger.stored_events import version_of
from afternote.store.restores import restored_at


def check_for_forgotten_links(
    ledger: Ledger, event: NoteEvent, before: Document, after: Document
) -> Literal["search", "by hand"] | None:
    """How the chart must be checked for such links, if at all."""
    withdraws = after.record.withdrawn_until > before.record.withdrawn_until
    if before.record.alias_of or not (withdraws or _restricts(event) or event.change == "edit"):
        return None
    if not ledger.settings.finds_own_writes:
        return "by hand" if not event.of_ignored_type and _restore_may_hide(ledger, event, before, withdraws) else None
    # A text's own delivery finds whatever was written. A search troubles nobody, so it needs no sign of a restore.
    has_no_delivery = not after.text and (withdraws or (_restricts(event) and event.status_only))
    is_due = has_no_delivery and (before.record == Record() or _restore_may_hide(ledger, event, before, withdraws))
    return "search" if is_due else None


def _restricts(event: NoteEvent) -> bool:
    return event.restricted or (is_confidential(event) and not event.unavailable)  # drafts often are unavailable


def _restore_may_hide(ledger: Ledger, event: NoteEvent, before: Document, withdraws: bool) -> bool:
    """Whether the note may have been delivered between a backup and its restore."""
    record, restored = before.record, restored_at(ledger.transaction)
    if not restored or _heard_of_since(before, restored) or (record.withdrawn_until and not record.summary):
        return False
    if record.summary:  # a message from before the restore is being sent again, after those that it followed
        return (withdraws or _restricts(event)) and version_of(event.version) > restored * 1000
    return withdraws or event.status_only or version_of(event.written) < restored * 1000


def _heard_of_since(document: Document, milliseconds: int) -> bool:
    return any(each.arrival[0] > milliseconds for each in document.events)
