"""Brings the receiver's documents for one note into line with its plan, by T02, T10 and T11.

The ledger is the only record of what was filed. A message is stored before it is sent, and one whose reply was lost is
sent again, unchanged, before any other of its note. So a note's messages stay in order, and none is filed twice.
"""

import time
from base64 import b32encode
from datetime import UTC, datetime

import msgspec
from msgspec.structs import replace

from afternote.delivery.handout.images import read_logo
from afternote.delivery.handout.model import Handout, handout_of
from afternote.delivery.hl7 import messages
from afternote.delivery.hl7.connection import Acknowledgement, MllpClient
from afternote.delivery.journal import (
    TURNED_AWAY,
    DeliveryResult,
    DeliveryState,
    Hl7Event,
    Hl7Filing,
    Hl7Pending,
    ResourceRecord,
    Save,
    digest,
    page_marks,
)
from afternote.errors import TransientError, Unanswered
from afternote.notes import OWN_DOCUMENT_PREFIX
from afternote.policy.plan import DeliveryPlan
from afternote.settings import Settings

# AR with no error code may mean "not now" or "never", so it is tried again for this long.
REJECTION_PATIENCE_SECONDS = 15
_IN_DOUBT = ""  # as a record's digest: refused when sent again, though the first copy may have been filed


class Filing:
    """One attempt at one note."""

    def __init__(
        self, client: MllpClient, settings: Settings, plan: DeliveryPlan, state: DeliveryState, save: Save
    ) -> None:
        self._client, self._settings, self._plan, self._save = client, settings, plan, save
        self._records = {record.key: record for record in state.records}
        self._created = state.created
        self._changed = False
        self._refusal = ""
        self._may_replace = True
        self._handout, self._digest, self._place = b"", "none", ""
        if plan.active and plan.subject:
            self._handout = msgspec.msgpack.encode(replace(handout_of(plan, settings), logo=b""))
            self._place = digest(plan.subject.patient, plan.subject.encounter)
            self._digest = digest(self._handout, self._place, plan.confidential)

    def run(self) -> DeliveryResult:
        self._finish_pending()
        # A T10 may not change the patient or the visit. If it is refused, the old document goes by T11 all the same.
        parents = [record for record in self._standing() if record.named == self._place and record.digest != _IN_DOUBT]
        if parents and self._may_replace and self._lacks_handout():
            self._send(self._new_document("T10", parents[-1].key))
        for record in self._standing():
            if record.digest != self._digest:
                self._send(_with_pending(record, Hl7Pending("T11", int(time.time()))))
        if self._lacks_handout():
            self._send(self._new_document("T02"))
        standing = self._standing()
        by_hand = tuple(record.reference for record in self._records.values() if record not in standing)
        state = DeliveryState(self._digest, tuple(standing), self._created)
        return DeliveryResult(state, by_hand, changed=self._changed, refusal=self._refusal)

    def _standing(self) -> list[ResourceRecord]:
        return [record for record in self._records.values() if not _filing(record).stranded]

    def _lacks_handout(self) -> bool:
        filed = any(record.digest == self._digest for record in self._standing())
        return bool(self._handout) and not filed and not self._refusal

    def _finish_pending(self) -> None:
        for record in list(self._records.values()):
            if pending := _filing(record).pending:
                if pending.event != "T11" and record.sent == TURNED_AWAY and record.digest != self._digest:
                    del self._records[record.key]  # it never arrived, and the plan has changed
                else:
                    self._send(record)

    def _new_document(self, event: Hl7Event, parent: str = "") -> ResourceRecord:
        plan, subject = self._plan, self._plan.subject
        assert subject
        assert subject.segments
        self._created += 1
        # The content is part of the id, so that a ledger restored from a backup never gives one id to two handouts.
        unique = bytes.fromhex(digest(plan.document, self._created, self._digest, size=10))
        written = int((plan.written or datetime.now(UTC)).timestamp())
        pending = Hl7Pending(event, int(time.time()), parent, self._handout)
        return ResourceRecord(
            key=OWN_DOCUMENT_PREFIX + b32encode(unique).decode()[:14],
            kind="DocumentReference",
            held=False,
            patient=subject.patient,
            named=self._place,
            digest=self._digest,
            marks=(),
            pages=page_marks(page.url for page in plan.active),
            confidential=plan.confidential,
            hl7=Hl7Filing(subject.sender, subject.segments.pid, subject.segments.pv1, written, pending),
        )

    def _send(self, record: ResourceRecord) -> None:
        """Send the record's pending message, and record what became of it."""
        pending = _filing(record).pending
        assert pending
        may_have_arrived = record.sent > TURNED_AWAY
        zone = self._settings.source(self._plan.document.source).time_zone
        message = messages.build(record, self._stored_handout(pending), self._settings, zone)
        start_by = time.monotonic() + self._settings.lease_seconds / 2
        self._store(replace(record, sent=int(time.time())))
        try:
            reply = self._client.send(message, messages.control_id(record, pending.event), start_by)
            if not reply.is_accepted and (reply.is_busy or self._is_early_rejection(record, pending, reply)):
                raise TransientError(f"the HL7 receiver cannot take messages now ({reply})")
        except Unanswered:
            raise
        except TransientError:
            if not may_have_arrived:
                self._store(replace(self._records[record.key], sent=TURNED_AWAY))
            raise
        self._record(_with_pending(record, None), pending, reply, may_have_arrived)

    def _is_early_rejection(self, record: ResourceRecord, pending: Hl7Pending, reply: Acknowledgement) -> bool:
        if reply.code != "AR" or reply.error:
            return False
        if not pending.rejected:
            pending = replace(pending, rejected=int(time.time()))
            self._store(replace(self._records[record.key], hl7=replace(_filing(record), pending=pending)))
        return time.time() - pending.rejected < REJECTION_PATIENCE_SECONDS

    def _record(
        self, record: ResourceRecord, pending: Hl7Pending, reply: Acknowledgement, may_have_arrived: bool
    ) -> None:
        del self._records[record.key]
        self._changed |= reply.is_accepted
        self._may_replace &= reply.is_accepted
        record = replace(record, id=record.key)
        if pending.event == "T11":
            if not reply.is_accepted:
                self._records[record.key] = replace(record, hl7=replace(_filing(record), stranded=True))
        elif reply.is_accepted:
            self._records.pop(pending.parent, None)
            self._records[record.key] = record
        elif may_have_arrived:
            self._records[record.key] = replace(record, digest=_IN_DOUBT)
        elif pending.event == "T02":
            self._refusal = f"the HL7 receiver refused the handout ({reply}): see its log"

    def _store(self, record: ResourceRecord) -> None:
        self._records[record.key] = record
        self._save(DeliveryState("", tuple(self._records.values()), self._created))

    def _stored_handout(self, pending: Hl7Pending) -> Handout | None:
        if not pending.handout:
            return None
        handout = msgspec.msgpack.decode(pending.handout, type=Handout)
        return replace(handout, logo=read_logo(self._settings.hospital_logo_file))


def _filing(record: ResourceRecord) -> Hl7Filing:
    assert record.hl7
    return record.hl7


def _with_pending(record: ResourceRecord, pending: Hl7Pending | None) -> ResourceRecord:
    return replace(record, sent=0, hl7=replace(_filing(record), pending=pending))
