import gzip
import json
import tracemalloc

import pytest

from afternote.cli.check_message import check_messages
from afternote.intake.files import read_file, split_file
from afternote.settings import Settings
from tests.messages import NOTE, bundle, cda_sections, document_reference, mdm, pdf

A, B = document_reference(id="A"), document_reference(id="B")
HL7 = mdm(document="A", processing="T"), mdm(document="B")


@pytest.fixture
def file(tmp_path):
    def write(content, name="file"):
        (tmp_path / name).write_bytes(content)
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (b"".join(HL7), "a.hl7"),
        (b"\n\n".join(HL7).replace(b"\r", b"\r\n"), "a.txt"),
        (b"".join(b"\x0b" + message + b"\x1c\r" for message in HL7), "a"),
        (b"".join(b"\xef\xbb\xbf" + message for message in HL7), "a"),
        (b"FHS|^~\\&|X\rBHS|^~\\&\r%bBTS|1\rBHS|^~\\&\r%bBTS|1\rFTS|2\r" % HL7, "a"),
        (A + b"\n" + B, "a.json"),
        (b"\xef\xbb\xbf" + A + b"\r\n\r\n" + B + b"\r\n", "a.ndjson"),
        (gzip.compress(A + b"\n" + B), "a.ndjson.gz"),
        (json.dumps(json.loads(bundle(A, B)), indent=0).encode(), "a.json"),
        (json.dumps(json.loads(bundle(A, B)), indent=2).encode(), "a.ndjson"),
        (b"[\n%b,\n%b\n]" % (A, B), "a.json"),
    ],
    ids=range(11),
)
def test_a_file_gives_each_of_its_documents(file, content, name):
    events = read_file(file(content, name), Settings())
    assert [(event.document.value, event.text) for event in events] == [("A", NOTE), ("B", NOTE)]


def test_a_damaged_line_costs_only_itself(file):
    events = read_file(file(b"\n".join([A[:40], A, b"junk", B])), Settings())
    assert [event.outcome for event in events] == ["rejected", "processed", "rejected", "processed"]


@pytest.mark.parametrize(
    "content",
    [b"Gout", b"\xef\xbb\xbfGout\r\n", b"<p>Gout</p>", rb"{\rtf1 Gout}", pdf("Gout"), cda_sections(("", "Gout"))],
)
def test_a_document_is_a_signed_note(file, content):
    (event,) = read_file(file(content), Settings())
    assert (event.outcome, event.signed, event.text) == ("processed", True, "Gout")


@pytest.mark.parametrize("text", ["[Dictated] Gout", "{draft} Gout", "MSH level is normal."])
def test_prose_is_not_taken_for_a_message(file, text):
    assert [event.text for event in read_file(file(text.encode()), Settings())] == [text]


@pytest.mark.parametrize(
    ("content", "name"), [(mdm()[20:], "a.txt"), (A[1:], "a.txt"), (b"Gout", "a.json"), (b"x", "a.gz")]
)
def test_a_damaged_message_is_not_taken_for_prose(file, content, name):
    assert [event.outcome for event in read_file(file(content, name), Settings())] == ["rejected"]


def test_a_missing_or_empty_file_gets_an_outcome(file, tmp_path):
    assert [event.reason for event in read_file(tmp_path / "none", Settings())] == [
        "cannot read the file: No such file or directory"
    ]
    assert [event.outcome for event in read_file(file(b""), Settings())] == ["no_text"]


@pytest.mark.parametrize("message", [mdm(NOTE * 10), document_reference(NOTE * 10) + b"\n"], ids=["hl7", "ndjson"])
def test_an_export_is_streamed(file, message):
    path = file(message * 2000)
    tracemalloc.start()
    count = sum(1 for _ in split_file(path, Settings()))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert count == 2000
    assert peak < path.stat().st_size / 10


def test_check_says_how_a_message_is_read_and_what_breaks_the_standard(file, capsys):
    body = mdm(
        "Gout\x1b[2J", event="T10", parent="D0", authority="NORTH", name="", version="2.9", segments=["AL1|1||^Aspirin"]
    )
    assert check_messages([file(body)], Settings())
    report = " ".join(capsys.readouterr().out.split())
    for said in (
        "outcome processed",
        "retracts D0",
        'authority "NORTH"',
        "PID-5: required, but empty",
        "AL1: not part of",
        "2.8.2",
        "O: outpatient",
        "allergens Aspirin",
    ):
        assert said in report
    assert "\x1b" not in report


@pytest.mark.parametrize("body", [mdm(), document_reference()], ids=["hl7", "fhir"])
def test_check_finds_no_fault_in_a_sound_message(file, capsys, body):
    assert check_messages([file(body)], Settings())
    assert "no faults found" in capsys.readouterr().out


def test_check_fails_on_what_the_worker_would_reject_and_still_shows_its_reading(file, capsys):
    assert not check_messages([file(mdm(processing="T"))], Settings())
    report = capsys.readouterr().out
    assert "allow_test_messages" in report
    assert "Asthma" in report


def test_check_names_the_fhir_element_at_fault(file, capsys):
    check_messages([file(document_reference(date="2026-03-01"))], Settings())
    assert "DocumentReference.date" in capsys.readouterr().out
