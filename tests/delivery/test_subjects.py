from contextlib import nullcontext
from datetime import UTC, date, datetime

import pytest

from afternote.errors import PermanentError
from afternote.fhir.errors import PatientNotFound
from afternote.intake.reader import read_message
from afternote.names import name_keys
from afternote.notes import Demographics, Identity
from tests.delivery.support import ASTHMA, Courier, note, summary
from tests.messages import MRN_SYSTEM, mdm
from tests.servers.fhir import patient

BORN = date(1970, 1, 1)


def find(courier, *who, **fields):
    return courier.chart.find_subject(note(*who, **fields))


def merged_into(*ids):
    return [{"type": "replaced-by", "other": {"reference": f"Patient/{id}"}} for id in ids]


@pytest.mark.parametrize("value", ["01001", "p1", "1001,1002", "9,1001", "1001&_id=p1", "x|1001", "1001\\", "1001#"])
def test_only_the_very_identifier_matches(courier, value):
    with pytest.raises(PatientNotFound):
        find(courier, value)


@pytest.mark.parametrize("value", ["A&B=1", "12 34", "Ñ+1", "a#b%20"])
def test_an_identifier_with_odd_characters_is_found(ward, courier, value):
    ward.add_patient("odd", value)
    assert find(courier, value).patient.reference == "Patient/odd"


def test_a_server_that_ignores_the_search_gives_no_patient(ward, courier):
    ward.fail(200, on="^GET", body={"resourceType": "Bundle", "entry": [{"resource": patient("p2", "1002")}]})
    with pytest.raises(PatientNotFound):
        find(courier, "1001")


def test_several_matches_fail_even_across_pages(ward, courier):
    ward.add_patient("twin", "1001")
    ward.configure(page_size=1)
    with pytest.raises(PermanentError, match="several patients"):
        find(courier)


def test_merges_are_followed_to_the_survivor(ward, courier):
    ward.add_patient("p1", "1001", link=merged_into("old"))
    ward.add_patient("old", "1001", link=merged_into("p2"))
    assert find(courier).patient.reference == "Patient/p2"


@pytest.mark.parametrize(
    "link",
    [merged_into("p1"), merged_into("p2", "p3"), [{"type": "replaced-by", "other": {"display": "Jane Doe"}}]],
)
def test_a_merge_with_no_one_survivor_fails(ward, courier, link):
    ward.add_patient("p3", "1003")
    ward.add_patient("p1", "1001", link=link)
    with pytest.raises(PermanentError):
        find(courier)


def test_a_reference_counts_only_from_the_server_itself(courier):
    assert find(courier, Identity(reference="Patient/p2", server_id="p2")).patient.reference == "Patient/p2"
    with pytest.raises(PermanentError, match="is_fhir_server"):
        find(courier, Identity(reference="Patient/p2"))
    with pytest.raises(PatientNotFound):
        find(courier, Identity(reference="Patient/p9", server_id="p9"))


@pytest.mark.parametrize("server_id", ["..", "p1/../p2", "p1?x"])
def test_an_id_is_not_a_path(courier, server_id):
    with pytest.raises(PermanentError):
        find(courier, Identity(server_id=server_id))


def test_a_number_with_no_system_needs_the_birth_date_and_sex_to_agree(ward, courier):
    ward.add_patient(gender="female")
    bare = Identity(value="1001", authority="CLINIC")
    assert find(courier, bare, demographics=Demographics(BORN, "female")).patient.reference == "Patient/p1"
    for sent in (Demographics(), Demographics(date(1971, 1, 1)), Demographics(BORN, "male")):
        with pytest.raises(PermanentError, match="identifier_systems"):
            find(courier, bare, demographics=sent)


def test_the_failure_names_the_setting_but_offers_no_system_that_the_birth_date_speaks_against(courier):
    bare = Identity(value="1001", authority="HOSP")
    for sent, system in ((Demographics(), MRN_SYSTEM), (Demographics(date(1971, 1, 1)), "SYSTEM")):
        with pytest.raises(PermanentError) as raised:
            find(courier, bare, demographics=sent)
        assert f'identifier_systems = {{ "HOSP" = "{system}" }}' in str(raised.value)
        assert "1001" not in str(raised.value)


@pytest.mark.parametrize(("authority", "key"), [("HOSP", "HOSP"), ("HOSP&1.2.3&ISO", "1.2.3"), ("", "")])
def test_a_note_that_was_read_before_identifier_systems_was_set_finds_its_patient_after(ward, courier, authority, key):
    [event] = read_message(mdm(authority=authority, born=""), courier.settings)
    with pytest.raises((PermanentError, PatientNotFound), match="identifier_systems"):
        courier.chart.find_subject(event)
    mended = Courier(ward, sources={"default": {"identifier_systems": {key: MRN_SYSTEM}}})
    assert mended.chart.find_subject(event).patient.reference == "Patient/p1"
    with pytest.raises(PermanentError, match="send the note again"):
        Courier(ward, sources={"default": {"identifier_systems": {"OTHER": "urn:other"}}}).chart.find_subject(event)


def test_a_number_with_no_system_does_not_match_a_twins_insurance_number(ward, courier):
    ward.add_patient("twin", identifier=[{"value": "777", "type": {"coding": [{"code": "MB"}]}}])
    with pytest.raises(PatientNotFound):
        find(courier, Identity(value="777"), demographics=Demographics(BORN))


def test_a_reference_that_the_rest_of_the_note_contradicts_reaches_nobody(courier):
    def named(**identifier):
        return Identity(reference="Patient/p1", server_id="p1", **identifier)

    other_birth = Demographics(date(1971, 1, 1))
    assert find(courier, named(value="1001", system=MRN_SYSTEM), demographics=other_birth).patient
    assert find(courier, named(value="9", system="urn:elsewhere"), demographics=Demographics(BORN)).patient
    for who, sent in ((named(value="1002", system=MRN_SYSTEM), Demographics(BORN)), (named(), other_birth)):
        with pytest.raises(PermanentError, match="another server"):
            find(courier, who, demographics=sent)


@pytest.mark.parametrize("visit", [Identity(value="V1"), Identity(reference="Encounter/e1", server_id="e1")])
def test_a_visit_counts_only_if_it_is_the_patients(ward, courier, visit):
    assert find(courier, encounter=visit).encounter is None
    encounter = {"resourceType": "Encounter", "id": "e1", "status": "finished", "class": {"code": "AMB"}}
    ward.put(encounter | {"identifier": [{"value": "V1"}], "subject": {"reference": "Patient/p2"}})
    assert find(courier, encounter=visit).encounter is None
    assert find(courier, "1002", encounter=visit).encounter.reference == "Encounter/e1"


def test_another_servers_reference_to_the_note_is_not_written(courier):
    assert find(courier, about=Identity(reference="DocumentReference/1")).about is None
    own = Identity(reference="DocumentReference/1", server_id="1")
    assert find(courier, about=own).about.reference == "DocumentReference/1"


def speaks(code, **more):
    return {"language": {"coding": [{"code": code}]}, **more}


@pytest.mark.parametrize(
    ("communication", "language"),
    [
        ([speaks("en"), speaks("es-MX", preferred=True)], "es"),
        ([speaks("spa")], "es"),
        ([{"language": {"text": "Spanish"}}], "es"),
        ([speaks("es"), speaks("en", preferred=True)], "en"),
        ([speaks("es"), speaks("en")], None),
        ([speaks("es", preferred=False)], None),
    ],
)
def test_the_preferred_language_is_read(ward, courier, communication, language):
    ward.add_patient(communication=communication)
    assert find(courier).demographics.language == language


@pytest.mark.parametrize(
    ("fields", "statuses"),
    [
        ({"deceasedBoolean": False}, ["active"]),
        ({"deceasedBoolean": True}, []),
        ({"deceasedDateTime": "2026"}, []),
        ({"birthDate": None}, ["draft"]),
        ({"birthDate": "1970-02"}, ["active"]),
        ({"birthDate": str(datetime.now(UTC).year - 12)}, ["draft"]),
        ({"birthDate": str(datetime.now(UTC).year - 17)}, ["draft"]),
    ],
)
def test_the_patient_resource_decides_death_and_age(ward, courier, fields, statuses):
    ward.add_patient(**fields)
    courier.send(ASTHMA)
    assert [status for _, status, _ in summary(ward)] == statuses


@pytest.mark.parametrize(
    ("sent", "known", "matches"),
    [
        ("DOE", ["Okafor"], False),
        ("DOE", ["Roe"], False),
        ("DE LA CRUZ", ["de la Torre"], False),
        ("SMYTH", ["Smith"], True),
        ("GARCIA LOPEZ", ["García"], True),
        ("OBRIEN", ["O'Brien"], True),
        ("VANDERBERG", ["van der Berg"], True),
        ("MACDONALD", ["McDonald"], True),
        ("DOE", ["Okafor", "Doe"], True),
        ("DOE", [], True),
        ("王", ["Wang"], True),
        ("JONES", ["Johnson"], False),
        ("MARTINEZ", ["Martin"], False),
        ("ANDERSEN", ["Anderson"], True),
        ("王", ["李"], False),
        ("ПЕТРОВА", ["Иванова"], False),
        ("ИВАНОВА", ["Иванов"], True),
    ],
)
def test_a_plainly_different_family_name_refuses_a_number_with_no_system(ward, courier, sent, known, matches):
    ward.add_patient(name=[{"family": family} for family in known] or None)
    fields = {"demographics": Demographics(birth_date=BORN), "name_keys": name_keys(sent)}
    with nullcontext() if matches else pytest.raises(PermanentError, match="family name"):
        assert find(courier, Identity(value="1001"), **fields).patient.reference == "Patient/p1"


@pytest.mark.parametrize(
    ("year", "sex", "family", "matches"),
    [
        (1960, "male", "DOE", False),
        (1960, "female", "ROE", False),
        (1960, "female", "DOE", True),
        (1970, "male", "ROE", True),
    ],
)
def test_a_number_in_its_system_is_refused_for_someone_plainly_else(ward, courier, year, sex, family, matches):
    ward.add_patient(name=[{"family": "Doe"}], gender="female")
    fields = {"demographics": Demographics(birth_date=date(year, 1, 1), sex=sex), "name_keys": name_keys(family)}
    with nullcontext() if matches else pytest.raises(PermanentError, match="another birth date"):
        assert find(courier, **fields).patient.reference == "Patient/p1"
