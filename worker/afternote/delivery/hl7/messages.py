"""Builds the MDM messages of HL7 v2.5.1, and a PID and PV1 for a note that came without them.

hl7apy builds each form once, as it takes milliseconds; a message only fills in its blanks. The same record and handout
always give the same bytes, so a message that is sent again is known to its receiver.
"""

import re
from base64 import b64encode
from datetime import UTC, datetime, tzinfo
from functools import cache

from hl7apy.core import Message, Segment

from afternote.delivery.handout.model import Handout
from afternote.delivery.handout.render import as_text, render
from afternote.delivery.journal import Hl7Event, ResourceRecord
from afternote.hl7.er7 import STANDARD_ESCAPES
from afternote.notes import Demographics, Hl7Segments, Identity, NoteEvent
from afternote.settings import Settings

_VERSION = "2.5.1"
_BLANK = re.compile(r"@(\w+)@")
_CONTROL = re.compile(r"[\x00-\x1f]")
_SPECIAL = re.compile(r"[\x00-\x1f|^~\\&]")
_PLAIN_QUOTES = str.maketrans("“”‘’–", "\"\"''-")  # so that English needs nothing beyond ASCII
_EDUCATION_NOTE = "34895-3^Education note^LN"
_CLASSES = {"inpatient": "I", "observation": "O", "emergency": "E", "outpatient": "O", "preadmission": "P"}


def control_id(record: ResourceRecord, event: Hl7Event) -> str:
    """A document has at most one message of each event. MSH-10 may have 20 characters."""
    return record.key + event[1:]


def build(record: ResourceRecord, handout: Handout | None, settings: Settings, zone: tzinfo | None) -> bytes:
    """The record's pending message. A T11 has no handout."""
    assert record.hl7
    assert record.hl7.pending
    filing, pending = record.hl7, record.hl7.pending
    application, _, facility = (settings.hl7_receiver or _escaped_sender(filing.sender)).partition("|")
    sent = _time(pending.time, zone)
    is_pdf = settings.hl7_handout_type == "application/pdf"
    values = {
        "application": application,
        "facility": facility,
        "time": sent,
        "id": control_id(record, pending.event),
        "processing": settings.hl7_processing_id,
        "pid": _CONTROL.sub(" ", filing.pid),
        "pv1": _CONTROL.sub(" ", filing.pv1),
        "type": settings.hl7_document_type,
        "presentation": "AP" if is_pdf else "TX",
        "written": _time(filing.written, zone),
        "author": settings.hl7_author,
        "signature": "^".join([*(settings.hl7_author.split("^") + [""] * 14)[:14], sent]),
        "document": record.key,
        "parent": pending.parent,
        "status": settings.hl7_document_status,
        "confidentiality": "R" if record.confidential else "U",
    }
    segments = [_filled(_header(pending.event), values)]
    if handout and is_pdf:
        data = b64encode(render(handout, "application/pdf")).decode()
        segments.append(_filled(_observation(), {"number": "1", "type": "ED", "value": f"^AP^PDF^Base64^{data}"}))
    elif handout:
        for number, line in enumerate(as_text(handout).rstrip("\n").split("\n"), 1):
            value = _escaped(line if line.isascii() else line.translate(_PLAIN_QUOTES))
            segments.append(_filled(_observation(), {"number": str(number), "type": "TX", "value": value}))
    return "\r".join([*segments, ""]).encode(errors="replace")


def segments_for(note: NoteEvent, patient: Identity, visit: Identity | None, known: Demographics) -> Hl7Segments:
    name = note.patient_name
    values = {
        "number": _number(patient),
        "name": f"{_escaped(name.family)}^{_escaped(name.given)}".rstrip("^") if name else "",
        "born": f"{known.birth_date:%Y%m%d}" if known.birth_date else "",
        "sex": (known.sex or "")[:1].upper(),
        "class": _CLASSES.get((note.visit and note.visit.patient_class) or "", "U"),
        "visit": _number(visit) if visit and visit.value else "",
    }
    return Hl7Segments(*(_filled(form, values).rstrip("|") for form in _patient_forms()))


def prepare() -> None:
    """Load hl7apy's tables now, or every delivery thread would do so at once."""
    for event in ("T02", "T10", "T11"):
        _header(event)
    _observation(), _patient_forms()


def _number(identity: Identity) -> str:
    """A CX. Its assigning authority has the local name, if any, and the identifier system as its universal id."""
    system = identity.system or ""
    universal = f"&{_escaped(system.removeprefix('urn:oid:'))}&{'ISO' if system.startswith('urn:oid:') else 'URI'}"
    authority = _escaped(identity.authority or "") + (universal if system else "")
    return f"{_escaped(identity.value or '')}^^^{authority}".rstrip("^")


def _escaped_sender(sender: str) -> str:
    return "|".join(map(_escaped, sender.split("|", 1)))


def _escaped(text: str) -> str:
    return _SPECIAL.sub(lambda found: STANDARD_ESCAPES.get(ord(found[0]), " "), text)


def _time(seconds: int, zone: tzinfo | None) -> str:
    """In the source's zone, since many receivers ignore the offset."""
    return f"{datetime.fromtimestamp(seconds, zone or UTC):%Y%m%d%H%M%S%z}"


def _filled(form: str, values: dict[str, str]) -> str:
    return _format_string(form).format_map(values)


@cache
def _format_string(form: str) -> str:
    return _BLANK.sub(r"{\1}", form)


@cache
def _header(event: Hl7Event) -> str:
    """MSH to TXA."""
    structure = "MDM_T01" if event == "T11" else "MDM_T02"
    message = Message(structure, version=_VERSION)
    msh = message.msh
    msh.msh_3, msh.msh_4, msh.msh_5, msh.msh_6 = "AFTERNOTE", "@facility@", "@application@", "@facility@"
    msh.msh_7, msh.msh_9, msh.msh_10, msh.msh_11 = "@time@", f"MDM^{event}^{structure}", "@id@", "@processing@"
    msh.msh_18 = "UNICODE UTF-8"
    evn = message.add_segment("EVN")
    evn.evn_1, evn.evn_2 = event, "@time@"
    message.add_segment("PID")
    message.add_segment("PV1")
    txa = message.add_segment("TXA")
    txa.txa_1, txa.txa_2, txa.txa_3, txa.txa_4, txa.txa_6 = "1", "@type@", "@presentation@", "@written@", "@time@"
    txa.txa_9, txa.txa_12, txa.txa_17, txa.txa_18 = "@author@", "@document@", "@status@", "@confidentiality@"
    txa.txa_19, txa.txa_22 = "CA" if event == "T11" else "AV", "@signature@"
    if event == "T10":
        txa.txa_13, txa.txa_21 = "@parent@", "The note was changed"
    if event == "T11":
        txa.txa_21 = "The handout was withdrawn"
    return str(message.to_er7()).replace("\rPID\rPV1\r", "\r@pid@\r@pv1@\r")


@cache
def _observation() -> str:
    obx = Segment("OBX", version=_VERSION)
    obx.obx_1, obx.obx_2, obx.obx_3, obx.obx_5, obx.obx_11 = "@number@", "@type@", _EDUCATION_NOTE, "@value@", "F"
    return str(obx.to_er7())


@cache
def _patient_forms() -> tuple[str, str]:
    pid, pv1 = Segment("PID", version=_VERSION), Segment("PV1", version=_VERSION)
    pid.pid_1, pid.pid_3, pid.pid_5, pid.pid_7, pid.pid_8 = "1", "@number@", "@name@", "@born@", "@sex@"
    pv1.pv1_1, pv1.pv1_2, pv1.pv1_19 = "1", "@class@", "@visit@"
    return str(pid.to_er7()), str(pv1.to_er7())
