"""What a message says around a note: the visit, the people, coded facts, and what happened to the patient."""

import json
from datetime import UTC, date, datetime

import pytest

from afternote.fhir.patient import demographics_of
from afternote.notes import Allergen, Diagnosis, PersonName, Signer, Visit
from tests.intake.reading import one, read
from tests.messages import bundle, document_reference, hl7, mdm, msh, obr, obx, pid, resource, segment

NOON = datetime(2026, 3, 1, 12, tzinfo=UTC)
PV1 = segment("PV1", {2: "I", 3: "4W^412", 19: "V1", 44: "20260301120000"})


def adt(trigger, *segments, **header):
    return one(hl7(msh(f"ADT^{trigger}", **header), *segments))


def test_an_mdm_gives_its_visit_people_and_segments():
    txa = segment("TXA", {2: "DS", 9: "1^TYPIST", 12: "D2", 13: "D1", 17: "AU", 22: "77^SMITH^JOHN"})
    event = one(hl7(msh("MDM^T06"), pid(), PV1, txa, obx("Gout.")))
    assert event.visit == Visit("inpatient", "I", "4W", NOON)
    assert (event.signer, event.patient_name) == (Signer("77", "JOHN SMITH"), PersonName("DOE", "JANE"))
    assert (event.sender, event.appends.value, event.discharge_summary) == ("EHR|GENERAL", "D1", True)
    assert (event.segments.pid, event.segments.pv1) == (pid(), PV1)


def test_segments_are_given_in_the_standard_delimiters():
    body = mdm(name="DOE^JANE").replace(b"^", b"$").replace(b"JANE", b"JA^NE\\S\\")
    assert one(body).segments.pid == pid(name="DOE^JA\\S\\NE$")


@pytest.mark.parametrize(
    ("service", "text", "expected"),
    [
        ("18842-5^^LN", "Gout.", True),
        ("9^D/C Summary", "Gout.", True),
        ("9^Report", "HOSPITAL DISCHARGE SUMMARY\nGout.", True),
        ("9^Progress", "Gout. Will write the discharge summary tomorrow.", False),
        ("9^Discharge Planning", "See discharge summary.\nGout.", False),
    ],
)
def test_a_discharge_summary_is_known_by_code_or_title(service, text, expected):
    assert one(hl7(msh("ORU^R01"), pid(), obr(service=service), obx(text))).discharge_summary is expected


def test_diagnoses_and_allergens_belong_to_their_own_patient():
    coded = ["DG1|1|I10|M10.9^Gout^I10|||F", "AL1|1|DA|PENICILLIN", "IAM|1|DA|^Aspirin|||D"]
    first, second = read(hl7(msh("ORU^R01"), pid(), *coded, obr(), obx("A"), pid("2"), obr("R2"), obx("B")))
    assert first.coded.diagnoses == (Diagnosis("M10.9", "icd10", "Gout", "final"),)
    assert [allergen.text for allergen in first.coded.allergens] == ["PENICILLIN"]
    assert not second.coded.diagnoses


def test_a_fhir_note_gives_the_same():
    contained = [
        {"resourceType": "Patient", "id": "p", "identifier": [{"value": "1"}], "name": [{"family": "Doe"}]},
        {"resourceType": "Encounter", "id": "e", "class": {"code": "IMP"}, "period": {"start": NOON.isoformat()}},
        {"resourceType": "AllergyIntolerance", "code": {"text": "Penicillin"}},
    ]
    body = document_reference(
        patient="#p",
        contained=contained,
        context={"encounter": [{"reference": "#e"}]},
        authenticator={"reference": "Practitioner/77", "display": "Dr Smith"},
        author="not a list",
        relatesTo=[{"code": "appends", "target": {"reference": "DocumentReference/D0"}}],
    )
    event = one(body)
    assert (event.visit, event.signer) == (Visit("inpatient", "IMP", admitted=NOON), Signer("77", "Dr Smith"))
    assert (event.patient_name.family, event.appends.value) == ("Doe", "D0")
    assert event.coded.allergens == (Allergen(text="Penicillin"),)


@pytest.mark.parametrize(
    ("trigger", "segments", "kinds"),
    [
        ("A01", [pid(), PV1], ["admission"]),
        ("A11", [pid(), PV1], ["admission_cancelled"]),
        ("A02", [pid(), PV1], []),
        ("A03", [pid(), PV1], ["discharge"]),
        ("A03", [pid(), segment("PV1", {36: "20"})], ["death", "discharge"]),
        ("A13", [pid(), segment("PV1", {36: "20"})], ["discharge_cancelled"]),
        ("A08", [pid(more={30: "Y"})], ["death"]),
        ("A40", [pid(), "MRG|7", pid("2"), "MRG|8"], ["merge", "merge"]),
        ("A44", [pid(), "MRG|7"], []),
    ],
)
def test_adt_tells_what_happened_to_the_patient(trigger, segments, kinds):
    event = adt(trigger, *segments)
    assert (event.outcome, [each.kind for each in event.patient_events]) == ("ignored", kinds)


def test_a_note_whose_visit_ended_in_death_says_so():
    txa = segment("TXA", {12: "D1", 17: "AU"})
    event = one(hl7(msh("MDM^T02"), pid(), segment("PV1", {36: "20"}), txa, obx("Gout.")))
    assert (event.demographics.deceased, event.patient_events[0].kind) == (True, "death")


def test_a_merge_names_both_numbers_and_a_test_message_merges_nothing():
    (merge,) = adt("A40", pid(), "MRG|7").patient_events
    assert (merge.patient.value, merge.prior.value, merge.prior.system) == ("1001", "7", merge.patient.system)
    assert not adt("A40", pid(), "MRG|7", processing="T").patient_events


def test_a_fhir_patient_and_encounter_tell_the_same():
    link = [{"type": "replaced-by", "other": {"reference": "Patient/new"}}]
    patient = resource(resourceType="Patient", id="old", deceasedBoolean=True, link=link)
    encounter = resource(resourceType="Encounter", id="e", status="finished", subject={"reference": "Patient/old"})
    death, merge, discharge = one(bundle(patient, encounter)).patient_events
    assert (death.kind, merge.patient.server_id, merge.prior.server_id) == ("death", "new", "old")
    assert (discharge.kind, discharge.encounter.server_id) == ("discharge", "e")


def speaks(code, **more):
    return {"communication": [{"language": {"coding": [{"code": code}]}, **more}]}


@pytest.mark.parametrize(
    ("elements", "name", "value"),
    [
        (speaks("spa"), "language", "es"),
        (speaks("es-MX", preferred=False), "language", None),
        ({"_deceasedDateTime": {"extension": []}}, "deceased", True),
        ({"deceasedBoolean": True, "communication": "Spanish"}, "deceased", True),
        ({"birthDate": "1970-02-03"}, "birth_date", date(1970, 2, 3)),
    ],
)
def test_a_patient_reads_the_same_from_a_note_and_from_the_server(elements, name, value):
    patient = json.loads(resource(resourceType="Patient", id="p", identifier=[{"value": "1"}], **elements))
    from_note = one(document_reference(patient="#p", contained=[patient])).demographics
    assert getattr(from_note, name) == value
    assert from_note == demographics_of(patient, estimate_birth=True)
