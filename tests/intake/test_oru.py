import pytest

from tests.intake.reading import one, read, retracted
from tests.messages import NOTE, hl7, mdm, msh, obr, obx, oru, pid


def reports(*segments):
    return read(hl7(msh("ORU^R01"), *segments))


@pytest.mark.parametrize(
    ("order", "result", "outcome"),
    [
        ("F", "F", "processed"),
        ("C", "C", "processed"),
        ("", "F", "processed"),
        ("", "P", "unsigned"),
        ("", "", "unsigned"),
        *((status, "F", "unsigned") for status in "PRAIM"),
        ("X", "F", "retracted"),
        ("C", "W", "retracted"),
        ("C", "D", "retracted"),
        ("P", "W", "retracted"),
    ],
)
def test_the_statuses_decide(order, result, outcome):
    event = one(oru(status=order, result_status=result))
    assert (event.outcome, event.report) == (outcome, True)
    assert retracted(event) == (["R1"] if outcome == "retracted" else [])


def test_a_correction_drops_the_lines_that_it_deletes_or_marks_wrong():
    lines = [obx("Old", status="D"), obx("Wrong", status="W"), obx("Right", status="C"), obx("Kept")]
    event = one(oru(None, status="C", segments=lines))
    assert (event.text, event.document) == ("Right\nKept", one(oru()).document)


def test_one_wrong_line_with_no_correction_takes_the_report():
    assert one(oru(segments=[obx("Wrong patient", status="W")])).outcome == "retracted"


@pytest.mark.parametrize("order", ["F", ""])
def test_u_signs_the_text_sent_before(order):
    event = one(oru("", status=order, result_status="U"))
    assert (event.outcome, event.signed, event.status_only) == ("no_text", True, True)


def test_each_report_goes_to_its_own_patient():
    events = reports(
        *(pid("1"), "PV1|1" + "|" * 18 + "V1", obr("A"), obx("Asthma"), obr("B"), obx("Gout")),
        *(pid("2"), obx("About the patient"), obr("C"), obx("Anemia")),
    )
    assert [(e.document.value, e.patient.value, e.encounter and e.encounter.value, e.text) for e in events] == [
        ("A", "1", "V1", "Asthma"),
        ("B", "1", "V1", "Gout"),
        ("C", "2", None, "Anemia"),
    ]


@pytest.mark.parametrize("nobody", ["PID|2", "PID"])
def test_a_report_with_no_patient_does_not_take_the_one_before(nobody):
    events = reports(pid("1"), obr("A"), obx("Asthma"), nobody, obr("B"), obx("Gout"))
    assert [(event.outcome, event.text) for event in events] == [("processed", "Asthma"), ("rejected", "")]


def test_one_report_id_for_two_patients_is_rejected():
    (event,) = reports(pid("1"), obr("A"), obx("Asthma"), pid("2"), obr("A"), obx("Gout"))
    assert event.outcome == "rejected"


def test_final_panels_under_one_id_are_one_report():
    (event,) = reports(pid(), obr(), obx("One"), obr(status="P"), obx("Draft"), obr(status="X"), obr(), obx("Two"))
    assert (event.outcome, event.text) == ("processed", "One\nTwo")


def test_filler_placer_and_document_numbers_never_collide():
    filler, placer = reports(pid(), obr("7"), obx(NOTE), obr("", placer="7"), obx(NOTE))
    assert len({filler.document, placer.document, one(mdm(document="7")).document}) == 3


def test_measurements_and_pointers_are_not_text():
    values = [obx("7", kind="NM"), "OBX|2|ST|K||4.1|mmol/L|||||F", obx("https://pacs.example/1", kind="RP")]
    assert one(oru(None, segments=values)).outcome == "no_text"


@pytest.mark.parametrize(
    "body",
    [
        oru(segments=[obx("z") + pid("1002"), obr("R2"), obx("b")]),
        oru(segments=[pid("1002").replace("PID", "pid"), obr("R2"), obx("b")]),
        oru()[:-1] + oru(patient="1002", report="R2", processing="T"),
    ],
    ids=["run on", "lower case", "two messages"],
)
def test_a_report_behind_a_damaged_header_does_not_go_to_the_patient_before(body):
    assert {(event.outcome, event.patient) for event in read(body)} == {("rejected", None)}


def test_prose_that_ends_in_pid_is_no_header():
    body = oru("History of PID", segments=[obr("R2"), "OBX|1|TX|N||Growth is rapid|||A|||F"])
    assert [event.outcome for event in read(body)] == ["processed"] * 2
