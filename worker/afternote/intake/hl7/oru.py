"""An ORU message to an event for each of its reports, which may be of several patients."""

from collections.abc import Iterator
from itertools import pairwise

from msgspec import Struct
from msgspec.structs import replace

from afternote.errors import PermanentError
from afternote.hl7.er7 import Segment, hides_header
from afternote.intake.hl7.coded import CODED_SEGMENTS, coded_facts
from afternote.intake.hl7.events import (
    DocumentSegments,
    Hl7Message,
    cancelled,
    completed,
    entity_id,
    is_withdrawn,
    note_type_of,
    signer_of,
)
from afternote.intake.hl7.text import carries_content, comment_on
from afternote.intake.screening import rejected, unknown_status
from afternote.notes import ORDER_NUMBER, REPORT_NUMBER, DocumentId, Identity, NoteEvent, Outcome
from afternote.settings.intake import Source

_FINAL_RESULTS = {"F", "C", "U", "A"}  # OBX-11, where A is "amended"
_HIDDEN_HEADER = "an MSH or PID segment does not begin a line of its own, in capitals"
_SAYS_NOTHING = {"D", "W", "X", "O", "N"}
_STATUSES = frozenset({"", *"ACFIMNOPRSXYZ"})  # HL7 table 0123


class _Order(Struct, frozen=True):
    obr: Segment
    parts: DocumentSegments

    @property
    def is_cancelled(self) -> bool:
        return self.obr.code(25) == "X"

    def is_final(self, source: Source) -> bool:
        if status := self.obr.code(25):
            return status in source.final_statuses
        statuses = {obx.code(11) for obx in self.parts.observations} - _SAYS_NOTHING
        return bool(statuses) and statuses <= _FINAL_RESULTS


def read_oru(message: Hl7Message) -> Iterator[NoteEvent]:
    orders = _orders(message.segments)
    if not orders:
        raise PermanentError("no OBR segment, so the report has no id")
    if len(orders) > 1 and any(map(hides_header, message.segments)):  # what follows would go to the wrong patient
        message = replace(message, fault=_HIDDEN_HEADER, is_partial=True)
        orders = [replace(order, parts=replace(order.parts, pid=None)) for order in orders]
    events = []
    reports: dict[DocumentId, tuple[Identity | None, list[_Order]]] = {}
    for order in orders:
        document, about = entity_id(order.obr, 3, message.source_name, REPORT_NUMBER)
        if not document:
            document, about = entity_id(order.obr, 2, message.source_name, ORDER_NUMBER)
        if document:
            reports.setdefault(document, (about, []))[1].append(order)
        else:
            events.append(rejected("no report id in OBR-3 or OBR-2", message.id))
    any_rejected = False
    for document, (about, group) in reports.items():
        yield (event := _report(document, about, group, message))
        any_rejected |= event.outcome is Outcome.REJECTED
    yield from events
    if message.is_partial and not any_rejected:  # other reports may be in the part that was not read
        yield rejected(message.fault, message.id)


def _orders(segments: list[Segment]) -> list[_Order]:
    starts = [at for at, segment in enumerate(segments) if segment.name == "PID"]
    patients = (segments[start:end] for start, end in pairwise([0, *starts, len(segments)]))
    return [order for patient in patients if patient for order in _orders_of_patient(patient)]


def _orders_of_patient(segments: list[Segment]) -> list[_Order]:
    """An OBX before the patient's first OBR belongs to no report."""
    orders = []
    pid, pv1 = segments[0] if segments[0].name == "PID" else None, None
    coded = coded_facts([segment for segment in segments if segment.name in CODED_SEGMENTS])
    results: list[Segment] = []
    for segment in segments:
        if segment.name == "OBX":
            results.append(segment)
        elif segment.name == "NTE" and results:
            results += comment_on(results[-1], segment)
        elif segment.name == "PV1":
            pv1 = segment
        elif segment.name == "OBR":
            results = []
            orders.append(_Order(segment, DocumentSegments(pid, pv1, results, coded)))
    return orders


def _report(document: DocumentId, about: Identity | None, orders: list[_Order], message: Hl7Message) -> NoteEvent:
    """Panels under one id are one report. Taken one by one, each would overwrite the last."""
    if len({order.parts.pid and order.parts.pid.raw(3) for order in orders}) > 1:
        return rejected("one report id is given to two patients", message.id)
    standing = [order for order in orders if not order.is_cancelled]
    final = [order for order in standing if order.is_final(message.source)]
    first = (final or standing or orders)[0]
    observations = [obx for order in final or standing for obx in order.parts.observations]
    event = NoteEvent(
        outcome=Outcome.PROCESSED if final else Outcome.UNSIGNED,
        reason="" if final else "OBR-25 is not in final_statuses",
        unknown_status="" if final else unknown_status("OBR-25", first.obr.code(25), _STATUSES, "final_statuses"),
        message_id=message.id,
        document=document,
        version=message.version,
        written=message.time((first.obr, 22), (first.obr, 7), (message.segments[0], 7)),
        about=about,
        signed=bool(final),
        report=True,
        signer=signer_of(first.obr, (32,)),
        change="edit" if first.obr.code(25) == "C" else None,
    )
    if not standing:
        event = cancelled(event, "the report was cancelled")
    elif is_withdrawn([obx for order in standing for obx in order.parts.observations]):
        event = cancelled(event, "OBX-11 marks the text wrong or deleted")
    elif not any(map(carries_content, observations)) and all(obx.code(11) == "U" for obx in observations):
        event = replace(event, status_only=True)
    return completed(event, replace(first.parts, observations=observations), note_type_of(first.obr, 4), message)
