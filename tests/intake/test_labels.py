"""However a sender marks a note as confidential, its links are held."""

import pytest

from afternote.notes import CONFIDENTIALITY, SENSITIVITY
from afternote.policy.holds import is_confidential
from tests.intake.reading import one
from tests.messages import attachment, cda_sections, document_reference, encapsulated, mdm, oru, segment

V2_TABLE = "http://terminology.hl7.org/CodeSystem/v2-0272"


@pytest.mark.parametrize("build", [mdm, oru])
@pytest.mark.parametrize(
    ("name", "fields", "held"),
    [
        ("ARV", {2: "A", 3: "ALL"}, True),
        ("ARV", {2: "A", 3: "HIV^HIV status"}, True),
        ("ARV", {2: "A", 3: "LOC"}, False),
        ("ARV", {2: "D", 3: "ALL", 8: "NOPAT"}, False),
        ("ARV", {2: "A", 3: "Policy", 7: "V^very restricted"}, True),
        ("ARV", {2: "A", 3: "Policy", 7: "N"}, False),
        ("ARV", {2: "A", 3: "Policy", 4: "ETH", 7: "N"}, True),
        ("ARV", {2: "A", 3: "Policy", 7: "N", 8: "ENCRYPT~NOPAT^no disclosure to patient"}, True),
        ("ORC", {1: "RE", 28: "PSY"}, True),
        ("ORC", {1: "RE", 28: "U"}, False),
    ],
)
def test_an_access_restriction_or_a_confidential_order_holds_the_note(build, name, fields, held):
    assert is_confidential(one(build(segments=[segment(name, fields)]))) is held


@pytest.mark.parametrize(("tags", "held"), [("R", True), ("N", False), ("N|NOPAT", True), ("N|ENCRYPT", False)])
def test_msh_26_and_27_hold_the_note(tags, held):
    assert is_confidential(one(mdm(version="2.9" + "|" * 14 + tags))) is held


def coded(system, code):
    return {"coding": [{"system": system, "code": code}]}


@pytest.mark.parametrize(
    ("label", "held"),
    [
        ({"text": "Restricted"}, True),
        ({"text": "Normal"}, False),
        ({"coding": [{"display": "Sensitive"}]}, True),
        (coded(V2_TABLE, "VR"), True),
        (coded(V2_TABLE, "UC"), False),
        (coded("urn:local", "BLOCKED"), True),
        ({"coding": [{"system": "urn:local", "code": "0"}, {"system": CONFIDENTIALITY, "code": "N"}]}, False),
        (coded(SENSITIVITY, "NORDSCLCD"), False),
    ],
)
def test_a_security_label_in_local_words_holds_the_note(label, held):
    assert is_confidential(one(document_reference(securityLabel=[label]))) is held


def test_a_servers_own_tag_holds_nothing():
    assert not is_confidential(one(document_reference(meta={"security": [{"system": "urn:tenant", "code": "east"}]})))


@pytest.mark.parametrize("before", [b"<component>", b"<title>"], ids=["document", "section"])
@pytest.mark.parametrize(("code", "held"), [(b"R", True), (b"V", True), (b"N", False)])
def test_a_c_cda_documents_own_confidentiality_holds_the_note(before, code, held):
    document = cda_sections(("Assessment", "Asthma")).replace(
        before, b'<confidentialityCode code="%b"/>' % code + before, 1
    )
    in_fhir = document_reference(content=[{"attachment": attachment(document, "text/xml")}])
    in_hl7 = mdm(None, segments=[encapsulated(document, "text^xml")])
    assert [one(message).restricted for message in (in_fhir, in_hl7)] == [held, held]


def test_a_title_may_say_that_it_is_a_psychotherapy_note():
    assert one(mdm(availability="AV||||||Psychotherapy note")).psychotherapy
    assert one(document_reference(description="Psychotherapy session 4")).psychotherapy


def test_a_note_that_cannot_be_used_still_says_that_it_is_restricted():
    damaged = mdm(None, event="T08", confidentiality="R", segments=[encapsulated(b"a\0b", "text^plain")])
    events = [one(damaged), one(mdm(confidentiality="R"), excluded=True)]
    assert [(event.outcome, event.restricted) for event in events] == [("rejected", True), ("ignored", True)]
