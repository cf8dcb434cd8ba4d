import pytest
from hl7apy.parser import parse_segment
from hypothesis import assume, given, seed, settings
from hypothesis import strategies as st

from afternote.hl7 import er7
from afternote.intake.attachments.cleaning import cleaned
from afternote.intake.reader import read_message
from afternote.settings import Settings
from tests.intake.reading import one, read
from tests.messages import NOTE, document_reference, escape, hl7, mdm, msh, obx, oru, segment

SETTINGS = Settings()
UNDECODABLE = mdm("Ménière", encoding="latin-1", charset="UNICODE UTF-8")


def text_of(*segments, **options):
    return one(mdm(None, segments=segments, **options)).text


@pytest.mark.parametrize(
    ("sent", "text"),
    [
        (r"a\F\b\S\c\T\d\R\e\E\f", "a|b^c&d~e\\f"),
        (r"one\.br\two\.sp2\three", "one\ntwo\n\nthree"),
        (r"\H\No\N\ fever\.in+4\\.fi\.", "No fever."),
        (r"twice\E\.br\E\over\E\X0D\E\\E\X0A\E\and\x0a\lower", "twice\nover\nand\nlower"),
        (r"once \E\F\E\ only", r"once \F\ only"),
        (r"a\X0D0A\b\X0D\\X0A\c", "a\nb\nc"),
        (r"a\X000d\b", "a\nb"),
        (r"\C2842\no \M242844\fever", "no fever"),
        (r"caf\XC3\\XA9\ au lait", "café au lait"),
        (r"pain w\o fever and\or chills", r"pain w\o fever and\or chills"),
        ("H&P: WBC 10^9/L", "H&P: WBC 10^9/L"),
        ("no evidence of~pneumonia~~Plan: rest", "no evidence of\npneumonia\n\nPlan: rest"),
        ("no evidence of\rpneumonia", "no evidence of\npneumonia"),
        ("Problems:\r\rHTN\nCHF", "Problems:\n\nHTN\nCHF"),
    ],
)
def test_a_value_is_split_first_and_then_unescaped(sent, text):
    assert text_of(obx(sent, kind="FT")) == text


def test_hard_wrapped_lines_and_blank_ones_stay_as_sent():
    text = "There is no evidence of\npneumonia.\n\n  Plan: rest."
    assert one(mdm(text)).text == text


def test_a_status_after_a_raw_line_break_is_still_read():
    assert one(mdm(None, segments=[obx("one\rtwo", status="W")])).outcome == "retracted"


def test_an_add_segment_continues_the_one_before():
    assert text_of("OBX|1|TX|||no evidence of pneu", "ADD|monia||||||F") == "no evidence of pneumonia"


def test_a_fragment_is_not_taken_for_the_whole_note():
    assert "fragment" in one(mdm(segments=["DSC|1001|F"])).reason


@pytest.mark.parametrize("name", ["obx", "OB", "BX", "OBY", "0BX", ""])
@pytest.mark.parametrize("before", [[], [obx("Pneumonia")]])
def test_text_under_a_damaged_segment_name_is_not_dropped_in_silence(name, before):
    event = one(mdm(None, segments=[*before, name + obx("was ruled out.")[3:], obx("Rest.")]))
    assert (event.outcome, "OBX but not its name" in event.reason) == ("rejected", True)


def test_segments_outside_the_structure_hide_nothing():
    assert text_of(obx("one"), "ZDS|x^y", "AL1|1||nuts", "QQQ|1", obx("two"), "NTE|1||aside", obx("three")) == (
        "one\ntwo\naside\nthree"
    )


@pytest.mark.parametrize(
    "change",
    [
        lambda body: body.replace(b"\r", b"\n"),
        lambda body: body.replace(b"\r", b"\r\n"),
        lambda body: body.replace(b"\r", b"\r\r\n"),
        lambda body: body.replace(b"\r", b"\n    "),
        lambda body: body + b"\r \r\n",
        lambda body: body.rstrip(),
        lambda body: b"\x0b" + body + b"\x1c\r",
        lambda body: b"\xef\xbb\xbf" + body,
        lambda body: b"\n\n" + body,
        lambda body: body.replace(b"^~\\&", b"^~\\&#"),
        lambda body: body.translate(bytes.maketrans(b"|^~\\&", b"!@*/$")),
        lambda body: b"FHS|^~\\&\rBHS|^~\\&\r" + body + b"BTS|1\rFTS|1\r",
    ],
)
def test_line_ends_padding_and_delimiters_change_nothing(change):
    assert read(change(mdm())) == read(mdm())


@pytest.mark.parametrize("version", ["2.3", "2.3.1", "2.4", "2.5", "2.6", "2.7", "2.7.1", "2.8.2", "2.9"])
def test_every_version_is_read(version):
    assert one(mdm(version=version)).text == NOTE


def test_a_bad_message_in_a_batch_costs_only_itself():
    events = read(mdm(document="A") + mdm(document="") + b"MSH|^~&|x\r" + UNDECODABLE + oru())
    assert [event.outcome for event in events] == ["processed", "rejected", "rejected", "rejected", "processed"]


@pytest.mark.parametrize(
    ("named", "encoding", "setting"),
    [
        ("8859/1", "cp1252", "utf-8"),
        ("UNICODE UTF-8", "utf-8", "cp1252"),
        ("UTF-8", "utf-8", "cp1252"),
        ("", "cp1252", "windows-1252"),
        ("ASCII", "utf-8", "utf-8"),
        ("", "cp1252", None),
        ("", "utf-8", None),
    ],
)
def test_msh_18_gives_the_character_set_or_else_the_source_does(named, encoding, setting):
    text = "Ménière’s, 38.5°"
    assert one(mdm(text, charset=named, encoding=encoding), character_set=setting).text == text


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (UNDECODABLE, "not valid utf-8"),
        (mdm(charset="KLINGON"), "unknown character set"),
        (mdm(charset="base64"), "unknown character set"),
        (mdm(encoding="utf-16"), "UTF-16"),
        (b"", "empty"),
        (b"Asthma.", "neither HL7"),
        (b"<DocumentReference/>", "XML"),
        (b"MSH|^~\\&", "MSH-9"),
        (b"MSH|^^\\&|A", "MSH-2"),
    ],
)
def test_what_cannot_be_read_is_rejected_with_its_cause(body, cause):
    event = one(body)
    assert event.outcome == "rejected"
    assert cause in event.reason


PROSE = st.text(st.sampled_from("|^~\\&.FSTREXbr0A #é") | st.characters(codec="utf-8", min_codepoint=32), max_size=30)


@seed(1)
@settings(max_examples=300, deadline=None, database=None)
@given(st.lists(PROSE, max_size=5))
def test_any_escaped_text_comes_back(lines):
    text = "\n".join(["Note", *(line for line in lines if line != '""'), "End"])
    assume("{\\rtf" not in text)  # that begins an RTF document
    assume(cleaned(text) == text)
    assert read_message(mdm(text), SETTINGS)[0].text == text
    repeats = "~".join(map(escape, text.split("\n")))
    assert read_message(mdm(None, segments=[obx(repeats)]), SETTINGS)[0].text == text


WORD = st.text("ABCxyz0189.-", max_size=5)
NUMBER = st.tuples(st.text("AB01", min_size=1, max_size=5), WORD, WORD, st.tuples(WORD, WORD).map("&".join), WORD)


@seed(2)
@settings(max_examples=60, deadline=None, database=None)
@given(st.lists(NUMBER.map("^".join), min_size=1, max_size=3), st.tuples(WORD, WORD))
def test_fields_are_split_as_hl7apy_splits_them(numbers, name):
    line = segment("PID", {1: 1, 3: "~".join(numbers), 5: "^".join(name), 8: "F"})
    body = hl7(msh("MDM^T02"), line)
    ours = er7.read_segments(body, er7.read_header(body), "utf-8")[1]
    theirs = parse_segment(line, "2.5.1")

    def value(element):
        return element.to_er7().rstrip("&") if len(element) else ""

    assert [[part.rstrip("&") for part in ours.split(repeat, "^", 5)] for repeat in ours.repeats(3)] == [
        [value(getattr(repeat, f"cx_{at}")) for at in range(1, 6)] for repeat in theirs.pid_3
    ]
    assert ours.components(5, 2) == [value(theirs.pid_5.xpn_1), value(theirs.pid_5.xpn_2)]
    assert ours.get(8) == value(theirs.pid_8)


SECRET = "Zebulon"
SOUND = [
    mdm(
        SECRET,
        patient=SECRET,
        name=SECRET,
        event="T10",
        parent="D0",
        segments=[obx("^^^Base64^e1xydGYxIGF9", kind="ED")],
    ),
    oru(SECRET, patient=SECRET),
    document_reference(SECRET, patient=f"Patient/{SECRET}", replaces="D0"),
]
DAMAGE = st.sampled_from([b"|", b"^", b"\r", b"\\", b"~", b'"', b"[", b"null", b"\rPID|", SECRET.encode()]) | st.binary(
    max_size=3
)


@seed(3)
@settings(max_examples=600, deadline=None, database=None)
@given(st.sampled_from(SOUND), st.lists(st.tuples(st.integers(0, 500), st.integers(0, 12), DAMAGE), max_size=4))
def test_a_damaged_message_gets_an_outcome_that_quotes_none_of_it(body, edits):
    for at, length, replacement in edits:
        body = body[:at] + replacement + body[at + length :]
    events = read_message(body, SETTINGS)
    assert events
    for event in events:
        assert SECRET.lower() not in event.reason.lower()
        assert (event.text and event.patient and event.document) if event.outcome == "processed" else event.reason


@pytest.mark.parametrize("row", ["Pneumonia | ruled out", "Pneumonia||no", "a|b|c|d|e|f|gh|i"])
def test_an_unescaped_separator_cuts_off_neither_the_text_nor_its_status(row):
    assert text_of(obx(row), obx(row + " again", status="D")) == row
