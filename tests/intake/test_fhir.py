import json
from datetime import UTC, date, datetime

import pytest

from afternote.errors import PermanentError, TransientError
from afternote.intake.reader import read_message
from afternote.notes import OUTPUT_TAG, Demographics, Identity
from afternote.settings import Settings
from tests.intake.reading import SERVER, one, read, retracted
from tests.messages import NOTE, attachment, bundle, diagnostic_report, document_reference, notification, pdf, resource

ELSEWHERE = "https://other.example/fhir"


def entry(body, url):
    return {"fullUrl": url, "resource": json.loads(body)}


def behind(url, **elements):
    return document_reference(content=[{"attachment": {"contentType": "text/plain", "url": url}}], **elements)


def never(url):
    pytest.fail(f"fetched {url}")


@pytest.mark.parametrize(
    ("status", "doc_status", "outcome", "signed", "retraction"),
    [
        ("current", "final", "processed", True, None),
        ("current", "amended", "processed", True, None),
        ("current", None, "processed", False, None),
        ("current", "preliminary", "unsigned", False, None),
        ("current", "Final", "rejected", False, None),
        ("current", "entered-in-error", "retracted", False, "cancelled"),
        ("entered-in-error", "final", "retracted", False, "cancelled"),
        ("superseded", "final", "retracted", False, "replaced"),
        (None, "final", "rejected", False, None),
    ],
)
def test_both_statuses_of_a_document_count(status, doc_status, outcome, signed, retraction):
    event = one(document_reference(status=status, docStatus=doc_status))
    assert (event.outcome, event.signed, event.retraction) == (outcome, signed, retraction)


def test_a_trusted_source_needs_no_doc_status():
    assert one(document_reference(docStatus=None), trust_missing_doc_status=True).signed


@pytest.mark.parametrize(
    ("status", "outcome"),
    [("final", "processed"), ("corrected", "processed"), ("partial", "unsigned"), ("cancelled", "retracted")],
)
def test_a_reports_status_counts(status, outcome):
    event = one(diagnostic_report(status=status))
    assert (event.outcome, event.report) == (outcome, True)


def test_a_report_with_no_readable_form_gives_its_conclusion():
    assert one(diagnostic_report(presentedForm=[attachment(pdf(""))], conclusion="Gout.")).text == "Gout."


def test_only_a_signed_replacement_retracts():
    assert one(document_reference(id="D2", replaces="D1")).retracts == (one(document_reference()).document,)
    assert retracted(one(document_reference(id="D2", replaces="D1", docStatus="preliminary"))) == []
    assert retracted(one(document_reference(replaces="D1"))) == []
    appends = [{"code": "appends", "target": {"reference": "DocumentReference/D0"}}]
    assert retracted(one(document_reference(relatesTo=appends))) == []


@pytest.mark.parametrize(
    ("written", "moment"),
    [("2026-03-01", (2026, 3, 1, 6)), ("2026-03-01T10:00:00", (2026, 3, 1, 16)), ("2026", (2026, 1, 1, 6))],
)
def test_a_date_may_lack_its_zone_or_its_time(written, moment):
    event = one(document_reference(updated=None, date=written), time_zone="America/Chicago")
    assert event.version == datetime(*moment, tzinfo=UTC)


def test_labels_are_read_wherever_they_are_put():
    def label(code):
        return {"system": "urn:labels", "code": code}

    note = document_reference(meta={"security": [label("HIV")]}, securityLabel=[{"coding": [label("PSYTHPN")]}])
    event = one(bundle(note, meta={"security": [label("R")]}))
    assert {label.code for label in event.security_labels} == {"HIV", "PSYTHPN", "R"}
    assert (event.restricted, event.psychotherapy) == (True, True)


def test_our_own_output_is_ignored():
    tag = {"system": OUTPUT_TAG.system, "code": OUTPUT_TAG.code}
    assert one(document_reference(meta={"tag": [tag]})).outcome == "ignored"
    assert one(document_reference(identifier=[{"system": "urn:afternote:links", "value": "x"}])).outcome == "ignored"


def test_nulls_are_absent_elements():
    assert one(document_reference(context={"encounter": None}, category=[None])).text == NOTE


def test_a_bad_entry_costs_only_itself():
    events = read(bundle(document_reference(id="A", subject="Zebulon"), bundle(diagnostic_report())))
    assert [(event.outcome, event.reason) for event in events] == [
        ("rejected", "not valid FHIR: subject has the wrong type"),
        ("processed", ""),
    ]


@pytest.mark.parametrize(
    ("reference", "source", "server_id"),
    [
        ("Patient/p1", None, "p1"),
        ("Patient/p1/_history/3", None, "p1"),
        (f"{SERVER}/Patient/p1", None, "p1"),
        ("Patient/p1", "clinic", None),
        (f"{ELSEWHERE}/Patient/p1", None, None),
        (f"{SERVER}2/Patient/p1", None, None),
        (f"{SERVER}/tenant/Patient/p1", None, None),
    ],
)
def test_a_reference_is_trusted_only_from_and_on_our_server(reference, source, server_id):
    patient = one(document_reference(patient=reference), fhir_url=SERVER, source=source).patient
    assert (patient.reference, patient.server_id) == (reference, server_id)


def test_a_named_source_can_be_our_server_under_another_address():
    settings = Settings(fhir_url=SERVER, sources={"ehr": {"is_fhir_server": True, "base_urls": [ELSEWHERE + "/"]}})
    body = document_reference(patient=f"{ELSEWHERE}/Patient/p1")
    assert read_message(body, settings) == read_message(body, settings, source="ehr")
    assert read_message(body, settings)[0].patient.server_id == "p1"


def test_an_entry_from_another_server_is_neither_our_patient_nor_our_document():
    ours = one(bundle(entry(document_reference(), f"{SERVER}/DocumentReference/D1")), fhir_url=SERVER)
    theirs = one(bundle(entry(document_reference(), f"{ELSEWHERE}/DocumentReference/D1")), fhir_url=SERVER)
    assert ours == one(document_reference(), fhir_url=SERVER)
    assert theirs.patient.server_id is None
    assert theirs.document != ours.document


@pytest.mark.parametrize("reference", ["Group/g1", "Patient/..", "Patient/1?x=y", "Patient?name=Doe", "#none", ""])
def test_a_subject_that_is_no_patient_is_rejected(reference):
    assert one(document_reference(patient=reference)).outcome == "rejected"


PATIENT = resource(
    resourceType="Patient",
    id="p",
    identifier=[
        {"system": "urn:ssn", "value": "9"},
        {"system": "urn:mrn", "value": "7", "type": {"coding": [{"code": "MR"}]}},
    ],
    birthDate="2010-02-03",
    deceasedDateTime="2026",
)


@pytest.mark.parametrize(
    "body",
    [
        document_reference(patient="#p", contained=[json.loads(PATIENT)]),
        bundle(document_reference(patient="urn:uuid:1"), entry(PATIENT, "urn:uuid:1")),
    ],
)
def test_a_patient_sent_along_is_found_by_record_number_and_never_by_its_local_id(body):
    event = one(body)
    assert event.patient == Identity(value="7", system="urn:mrn")
    assert event.demographics == Demographics(date(2010, 2, 3), deceased=True)


@pytest.mark.parametrize(
    "subject", [{"identifier": {"system": "urn:mrn", "value": "7"}}, {"reference": "Patient?identifier=urn:mrn%7C7"}]
)
def test_a_subject_may_be_an_identifier(subject):
    assert one(document_reference(subject=subject)).patient == Identity(value="7", system="urn:mrn")


def test_one_rendition_is_chosen_and_an_unreadable_one_passed_over():
    forms = [
        attachment(pdf("As PDF"), "application/pdf"),
        {"contentType": "text/plain", "data": "!"},
        attachment("<p>As HTML", "text/html"),
    ]
    assert one(document_reference(content=[{"attachment": form} for form in forms])).text == "As HTML"


def test_a_cover_note_is_read_with_what_it_points_to():
    def with_cover(form):
        return one(document_reference(content=[{"attachment": attachment("See attached.")}, {"attachment": form}]))

    assert with_cover(attachment("<p>Gout", "text/html")).text.split() == ["See", "attached.", "Gout"]
    assert with_cover({"contentType": "application/pdf", "data": "!"}).partly_read


BINARY = resource(resourceType="Binary", id="b1", **attachment(NOTE))


@pytest.mark.parametrize("url", ["Binary/b1", f"{SERVER}/Binary/b1"])
@pytest.mark.parametrize("reply", [(NOTE.encode(), "text/plain"), (BINARY, "application/fhir+json")])
def test_a_binary_on_our_server_is_fetched(url, reply):
    assert one(behind(url), fhir_url=SERVER, fetch={f"{SERVER}/Binary/b1": reply}.get).text == NOTE


@pytest.mark.parametrize(
    "body",
    [
        bundle(behind("Binary/b1"), BINARY),
        bundle(behind("urn:uuid:b"), entry(BINARY, "urn:uuid:b")),
        bundle(entry(behind("Binary/b1"), f"{SERVER}/DocumentReference/D1"), entry(BINARY, f"{SERVER}/Binary/b1")),
        behind("#b1", contained=[json.loads(BINARY)]),
    ],
)
def test_a_binary_sent_along_is_not_fetched(body):
    assert one(body, fhir_url=SERVER, fetch=never).text == NOTE


@pytest.mark.parametrize(
    "url",
    [
        f"{ELSEWHERE}/Binary/b1",
        f"{SERVER}.example/Binary/b1",
        f"{SERVER}/../Binary/b1",
        "Binary/..",
        "Patient/p2",
        "//x/Binary/1",
    ],
)
def test_no_other_url_is_fetched(url):
    assert one(behind(url), fhir_url=SERVER, fetch=never).outcome == "no_text"


def test_another_sources_relative_url_is_not_read_on_our_server():
    assert one(behind("Binary/b1"), fhir_url=SERVER, fetch=never, source="clinic").outcome == "no_text"


def test_a_failed_fetch_waits_or_fails_as_its_cause_deserves():
    def failing(error):
        def fetch(url):
            raise error

        return one(behind("Binary/b1"), fhir_url=SERVER, fetch=fetch)

    assert failing(PermanentError("404")).outcome == "rejected"
    with pytest.raises(TransientError):
        failing(TransientError("down"))


NAMED = f"{SERVER}/DocumentReference/D1"


@pytest.mark.parametrize(
    "body",
    [
        notification(focus=["DocumentReference/D1"]),
        notification({"fullUrl": NAMED}, focus=[NAMED]),
        notification({"request": {"method": "PUT", "url": "DocumentReference/D1/_history/2"}}),
        bundle(resource(resourceType="SubscriptionStatus", notificationEvent=[{"focus": {"reference": NAMED}}])),
    ],
)
def test_an_id_only_notification_is_read_from_the_server(body):
    fetch = {NAMED: (document_reference(), "application/fhir+json")}.get
    assert read(body, fhir_url=SERVER, fetch=fetch) == read(document_reference(), fhir_url=SERVER)


def test_a_full_notification_needs_no_read():
    assert (
        one(notification(entry(document_reference(), NAMED), focus=[NAMED]), fhir_url=SERVER, fetch=never).text == NOTE
    )


def test_a_notification_about_another_server_is_rejected():
    body = notification(focus=[f"{ELSEWHERE}/DocumentReference/D1"])
    assert one(body, fhir_url=SERVER, fetch=never).outcome == "rejected"


def test_a_deleted_note_is_retracted():
    body = notification({"request": {"method": "DELETE", "url": "DocumentReference/D1"}}, focus=[NAMED])
    event = one(body, fhir_url=SERVER, fetch=never)
    assert (event.outcome, event.retracts) == ("retracted", (one(document_reference()).document,))
