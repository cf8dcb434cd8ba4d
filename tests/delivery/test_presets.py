"""Each value of `ehr`, against a stand-in that enforces that vendor's published rules."""

import re
from base64 import b64decode

import pytest
from click.testing import CliRunner

from afternote.cli import main
from afternote.errors import PermanentError, TransientError
from afternote.fhir.errors import PatientNotFound
from afternote.notes import Identity
from afternote.settings import Settings
from tests.delivery.support import ASTHMA, GOUT, Courier, summary
from tests.messages import MRN_SYSTEM

VISIT = {"encounter": Identity(value="V1")}


@pytest.fixture
def hospital(ward):
    def running(vendor, **settings):
        visit = {"resourceType": "Encounter", "id": "e1", "status": "finished", "class": {"code": "AMB"}}
        ward.put(visit | {"identifier": [{"value": "V1"}], "subject": {"reference": "Patient/p1"}})
        ward.configure(vendor=vendor)
        return Courier(ward, **{"ehr": vendor} | settings)

    return running


def documents(ward):
    """Each one's status, and the bytes behind its URL."""
    binaries = {one["id"]: b64decode(one["data"]) for one in ward.all("Binary")}
    found = ward.all("DocumentReference")
    return [(one["status"], binaries[one["content"][0]["attachment"]["url"].rpartition("/")[2]]) for one in found]


@pytest.mark.parametrize("vendor", ["hapi", "medplum"])
def test_links_are_filed_changed_and_withdrawn_in_place_with_their_reasons(ward, hospital, vendor):
    courier = hospital(vendor)
    courier.send(ASTHMA)
    courier.send(GOUT)
    [request] = ward.all()
    ward.validate(request, *ward.all("Provenance"))
    assert summary(ward) == [("p1", "active", ["Gout"])]
    assert [reason["text"].partition(": ")[0] for reason in request["reasonCode"]] == ["Gout"]
    courier.withdraw()
    assert (summary(ward), courier.by_hand) == ([("p1", "entered-in-error", [])], [])
    assert "Gout" not in str(ward.all())


@pytest.mark.parametrize("why", ["cancelled", "replaced"])
def test_oracle_gets_a_pdf_that_is_changed_and_withdrawn(ward, hospital, why):
    courier = hospital("oracle", fhir_author="Practitioner/7")
    for links in ((ASTHMA,), (ASTHMA,), (GOUT,)):
        courier.send(*links, **VISIT)
    assert [(status, data[:4]) for status, data in documents(ward)] == [
        ("entered-in-error", b"<!DO"),
        ("current", b"%PDF"),
    ]
    assert ward.all("DocumentReference")[1]["author"] == [{"reference": "Practitioner/7"}]
    courier.withdraw(why)
    assert ([status for status, _ in documents(ward)], courier.by_hand) == (["entered-in-error"] * 2, [])


def test_oracle_gets_no_second_handout_after_a_lost_answer(ward, hospital):
    courier = hospital("oracle")
    ward.lose_response()
    with pytest.raises(TransientError):
        courier.send(ASTHMA)
    courier.send(ASTHMA)
    courier.withdraw()
    assert ([status for status, _ in documents(ward)], courier.by_hand) == (["entered-in-error"], [])


def test_epic_gets_a_text_note_and_a_person_removes_the_old_one(ward, hospital):
    courier = hospital("epic")
    for links in ((ASTHMA,), (ASTHMA,), (GOUT,)):
        courier.send(*links, **VISIT)
    courier.withdraw()
    assert [(b"asthma.html" in data, b"gout.html" in data) for _, data in documents(ward)] == [(1, 0), (0, 1)]
    assert courier.by_hand == [f"DocumentReference/{one['id']}" for one in ward.all("DocumentReference")]


@pytest.mark.parametrize("landed", [True, False])
def test_epic_is_never_sent_an_unanswered_note_again(ward, hospital, landed):
    courier = hospital("epic")
    ward.lose_response() if landed else ward.fail(504, on="^POST")
    with pytest.raises(TransientError):
        courier.send(ASTHMA, **VISIT)
    [entry] = courier.send(ASTHMA, **VISIT).by_hand
    assert ("not confirmed" in entry, len(documents(ward))) == (True, landed)


def test_a_note_for_epic_needs_a_visit_of_its_patient(hospital):
    courier = hospital("epic")
    with pytest.raises(PermanentError, match="PV1-19"):
        courier.send(ASTHMA)
    with pytest.raises(PatientNotFound, match="visit_systems"):
        courier.send(ASTHMA, patient="1002", **VISIT)


@pytest.mark.parametrize(
    ("vendor", "setting", "element"),
    [
        ("oracle", {"fhir_document_status": "preliminary"}, "DocumentReference.docStatus"),
        ("oracle", {"fhir_document_type": "urn:x|1"}, "DocumentReference.type"),
        ("epic", {"fhir_handout_type": "text/html"}, "content/attachment"),
        ("epic", {"fhir_encounters": False}, "context/encounter"),
    ],
)
def test_a_setting_overrides_the_preset_and_a_refusal_names_the_element(hospital, vendor, setting, element):
    with pytest.raises(PermanentError, match=re.escape(element)):
        hospital(vendor, **setting).send(ASTHMA, **VISIT)


def test_the_environment_names_the_system_in_any_case_and_overrides_its_values(monkeypatch):
    monkeypatch.setenv("AFTERNOTE_EHR", "Epic")
    monkeypatch.setenv("AFTERNOTE_FHIR_ENCOUNTERS", "false")
    settings = Settings(fhir_document_status="final")
    assert (settings.fhir_writes, settings.fhir_encounters, settings.fhir_document_status) == (
        "create-only",
        False,
        "final",
    )


def check_write(*arguments, **settings):
    environment = {f"AFTERNOTE_{name.upper()}": value for name, value in settings.items()}
    return CliRunner().invoke(main, ["check", "--write", *arguments], env=environment)


@pytest.mark.parametrize(
    ("vendor", "patient"),
    [("epic", "1001"), ("oracle", f"{MRN_SYSTEM}|1001"), ("hapi", "Patient/p1"), ("medplum", "1001")],
)
def test_check_files_a_test_handout_and_withdraws_it(ward, hospital, vendor, patient):
    hospital(vendor).chart.check()
    result = check_write(patient, ehr=vendor, fhir_url=ward.url)
    [filed] = ward.all() + ward.all("DocumentReference")
    assert (result.exit_code, f"/{filed['id']} for Patient/p1" in result.output) == (0, True)
    assert filed["status"] == ("current" if vendor == "epic" else "entered-in-error")
    assert (f"remove DocumentReference/{filed['id']} by hand" in result.output) == (vendor == "epic")


def test_check_says_why_the_test_handout_was_refused(ward, hospital):
    hospital("oracle")
    result = check_write("1001", fhir_url=ward.url, ehr="oracle", fhir_document_status="preliminary")
    assert (result.exit_code, "DocumentReference.docStatus" in result.output, documents(ward)) == (1, True, [])
    assert "no patients" in check_write("9", fhir_url=ward.url).output


def test_check_files_and_withdraws_through_hl7_too(receiver):
    result = check_write("GENERAL|1001", hl7_destination=receiver.address)
    assert (result.exit_code, len(receiver.received), receiver.faults) == (0, 2, [])
    assert not any(receiver.charts().values())
