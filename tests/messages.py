"""Builders of HL7 v2 and FHIR messages, for tests, the chaos run and benchmarks."""

import base64
import json

MRN_SYSTEM = "urn:oid:2.999.1"
MRN_AUTHORITY = "GENERAL&2.999.1&ISO"
NOTE = "Assessment: Asthma, poorly controlled.\nPlan: Start albuterol."


def escape(text):
    for character, code in (("\\", "E"), ("|", "F"), ("^", "S"), ("&", "T"), ("~", "R")):
        text = text.replace(character, f"\0{code}\0")
    return text.replace("\0", "\\")


def segment(name, fields):
    """`fields` maps positions, counted as the standard does, to raw values."""
    first = 2 if name == "MSH" else 1
    return "|".join([name, *(str(fields.get(at) or "") for at in range(first, max(fields) + 1))])


def msh(
    kind, *, time="20260301120000", message_id="M1", sender="EHR|GENERAL", processing="P", version="2.5.1", charset=""
):
    application, facility = sender.split("|")
    fields = {2: "^~\\&", 3: application, 4: facility, 5: "AFTERNOTE", 6: "GENERAL", 7: time, 9: kind}
    return segment("MSH", fields | {10: message_id, 11: processing, 12: version} | ({18: charset} if charset else {}))


def pid(patient="1001", *, authority=MRN_AUTHORITY, born="19700101", sex="F", name="DOE^JANE", more=None):
    """A `patient` that holds a ^ is the whole of PID-3."""
    identifiers = patient if "^" in patient or not patient else f"{patient}^^^{authority}^MR"
    return segment("PID", {1: 1, 3: identifiers, 5: name, 7: born, 8: sex} | (more or {}))


def obx(value, *, kind="TX", status="F", label="NOTE^Note", number=1):
    return segment("OBX", {1: number, 2: kind, 3: label, 5: value, 11: status})


def obx_lines(text, status="F"):
    lines = [] if text is None else text.split("\n")
    return [obx(escape(line), status=status, number=number) for number, line in enumerate(lines, 1)]


def encapsulated(data, media_type="application^pdf"):
    return obx(f"^{media_type}^Base64^{base64.b64encode(data).decode()}", kind="ED")


def hl7(*segments, encoding="utf-8"):
    return ("\r".join(segments) + "\r").encode(encoding)


def mdm(
    text=NOTE,
    *,
    event="T02",
    document="D1",
    parent="",
    patient="1001",
    authority=MRN_AUTHORITY,
    born="19700101",
    sex="F",
    name="DOE^JANE",
    pid_fields=None,
    visit="",
    patient_class="O",
    unit="",
    status="AU",
    confidentiality="",
    availability="",
    note_type="PN",
    time="20260301120000",
    message_id=None,
    segments=(),
    encoding="utf-8",
    **header,
):
    """An OBX a line; `text=None` sends none. `segments` are added at the end, and `header` goes to `msh`."""
    txa = {1: 1, 2: note_type, 3: "TX", 4: time, 12: document, 13: parent, 17: status}
    return hl7(
        msh(f"MDM^{event}^MDM_T02", time=time, message_id=message_id or f"{document}-{event}-{time}", **header),
        segment("EVN", {1: event, 2: time}),
        pid(patient, authority=authority, born=born, sex=sex, name=name, more=pid_fields),
        segment("PV1", {1: 1, 2: patient_class} | ({3: unit} if unit else {}) | ({19: visit} if visit else {})),
        segment("TXA", txa | {18: confidentiality, 19: availability}),
        *obx_lines(text),
        *segments,
        encoding=encoding,
    )


def adt(event, patient="1001", *, time="20260301120000", pid_fields=None, pv1_fields=None, prior="", **header):
    segments = [
        msh(f"ADT^{event}", time=time, message_id=f"{patient}-{event}-{time}", **header),
        segment("EVN", {1: event, 2: time}),
        pid(patient, more=pid_fields),
        *([segment("MRG", {1: f"{prior}^^^{MRN_AUTHORITY}^MR"})] if prior else []),
        *([segment("PV1", {1: 1} | pv1_fields)] if pv1_fields else []),
    ]
    return hl7(*segments)


def obr(report="R1", status="F", *, placer="", service="71046^Chest X-ray"):
    return segment("OBR", {1: 1, 2: placer, 3: report, 4: service, 25: status})


def oru(text=NOTE, *, report="R1", patient="1001", status="F", result_status="F", segments=(), **header):
    header.setdefault("message_id", f"{report}-{status}")
    body = [pid(patient), obr(report, status), *obx_lines(text, result_status), *segments]
    return hl7(msh("ORU^R01^ORU_R01", **header), *body)


def attachment(content, media_type="text/plain"):
    data = content.encode() if isinstance(content, str) else content
    return {"contentType": media_type, "data": base64.b64encode(data).decode()}


def resource(**elements):
    """JSON without the elements that are None."""
    return json.dumps({name: value for name, value in elements.items() if value is not None}).encode()


def document_reference(
    text=NOTE, *, id="D1", patient="Patient/p1", updated="2026-03-01T12:00:00Z", replaces=None, **elements
):
    """`elements` add to or replace the resource's own, by their FHIR names: `docStatus="preliminary"`."""
    usual = {
        "resourceType": "DocumentReference",
        "id": id,
        "meta": updated and {"lastUpdated": updated},
        "status": "current",
        "docStatus": "final",
        "type": {"coding": [{"system": "http://loinc.org", "code": "11506-3", "display": "Progress note"}]},
        "subject": {"reference": patient},
        "date": updated,
        "relatesTo": replaces and [{"code": "replaces", "target": {"reference": f"DocumentReference/{replaces}"}}],
        "content": [{"attachment": attachment(text)}],
    }
    return resource(**usual | elements)


def diagnostic_report(text=NOTE, *, id="R1", patient="Patient/p1", updated="2026-03-01T12:00:00Z", **elements):
    usual = {
        "resourceType": "DiagnosticReport",
        "id": id,
        "meta": {"lastUpdated": updated},
        "status": "final",
        "code": {"coding": [{"system": "http://loinc.org", "code": "30746-2"}]},
        "subject": {"reference": patient},
        "presentedForm": text and [attachment(text)],
    }
    return resource(**usual | elements)


def bundle(*entries, type="collection", **elements):
    """Each entry is a resource's bytes, or a whole entry as a dict."""
    entry = [each if isinstance(each, dict) else {"resource": json.loads(each)} for each in entries]
    return resource(resourceType="Bundle", type=type, entry=entry, **elements)


def notification(*entries, kind="event-notification", focus=()):
    """A notification of the R4 Subscriptions backport."""
    events = [
        {"name": "notification-event", "part": [{"name": "focus", "valueReference": {"reference": reference}}]}
        for reference in focus
    ]
    status = resource(resourceType="Parameters", parameter=[{"name": "type", "valueCode": kind}, *events])
    return bundle(status, *entries, type="history", timestamp="2026-03-01T13:00:00Z")


def pdf(*pages):
    """A PDF with a page for each text. An empty text gives a page with no text layer."""
    objects = ["<</Type/Catalog/Pages 2 0 R>>", "", "<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>"]
    for text in pages:
        lines = (line.replace("\\", "\\\\").replace("(", "\\(").replace(")", "\\)") for line in text.splitlines())
        stream = "BT /F1 6 Tf 8 TL 20 780 Td " + " ".join(f"({line}) '" for line in lines) + " ET"
        fonts = "/Resources<</Font<</F1 3 0 R>>>>"
        objects.append(f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]{fonts}/Contents {len(objects) + 2} 0 R>>")
        objects.append(f"<</Length {len(stream)}>>\nstream\n{stream}\nendstream")
    kids = " ".join(f"{4 + 2 * page} 0 R" for page in range(len(pages)))
    objects[1] = f"<</Type/Pages/Count {len(pages)}/Kids[{kids}]>>"
    body, table = "%PDF-1.4\n", f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n"
    for number, content in enumerate(objects, 1):
        table += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{content}\nendobj\n"
    trailer = f"trailer\n<</Size {len(objects) + 1}/Root 1 0 R>>\nstartxref\n{len(body)}\n%%EOF\n"
    return (body + table + trailer).encode("latin-1", "replace")


def cda(body):
    document = f'<ClinicalDocument xmlns="urn:hl7-org:v3"><component>{body}</component></ClinicalDocument>'
    return f'<?xml version="1.0"?>{document}'.encode()


def cda_sections(*sections):
    """Each section is a title and its narrative's XML."""
    parts = (
        f"<component><section><title>{title}</title><text>{text}</text></section></component>"
        for title, text in sections
    )
    return cda(f"<structuredBody>{''.join(parts)}</structuredBody>")
