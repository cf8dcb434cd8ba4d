import base64

import pytest

from tests.intake.reading import one
from tests.messages import (
    attachment,
    bundle,
    cda,
    cda_sections,
    document_reference,
    encapsulated,
    escape,
    mdm,
    obx,
    pdf,
)

RTF = r"{\rtf1\ansi{\fonttbl{\f0\fcharset0 Arial;}}\pard No fever\par Caf\'e9 spots\par\pard Gout}"
RTF_TEXT = "No fever\nCafé spots\nGout"


def attached(content, media_type="text/plain", **options):
    return one(document_reference(content=[{"attachment": attachment(content, media_type)}]), **options)


def in_obx(*segments):
    return one(mdm(None, segments=segments))


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ("<h2>Family history</h2><div>Gout</div><p>No\n  fever</p>", "Family history\nGout\n\nNo fever"),
        ("<p>a<br>b<br><br>c", "a\nb\n\nc"),
        ("<ul>\n<li> <p>No fever</p><li>Asth<b>ma</b> <i>now</i></ul>", "- No fever\n\n- Asthma now"),
        (
            "<table><tr><td><p>Mother</p></td><td>Gout<br>at 60</td></tr><tr><th>a<td><td>b</table>",
            "Mother | Gout at 60\na | b",
        ),
        ("<table><tr><td><h1>Plan</h1>Rest<br>Fluids</table>", "Plan\nRest\nFluids"),
        ("<html><head><title>x</title><style>p{}</style></head><script>y</script>a<!-- z -->b", "ab"),
        ("<p>Has <del>cancer</del><span style='display: none'>HIV<br></span>gout</p>", "Has gout"),
        ("<pre>one\ntwo</pre>", "one\ntwo"),
        ("<p>BP &lt; 120&nbsp;é &amp; P < 60", "BP < 120 é & P < 60"),
        ('<?xml version="1.0" encoding="utf-8"?><html><body>é</body></html>', "é"),
        ("<p>one</p></body></html><html><body><p>two</p>", "one\n\ntwo"),
    ],
)
def test_html_keeps_its_blocks(html, text):
    assert attached(html, "text/html").text == text


def test_a_table_that_lays_out_a_page_keeps_its_lines():
    text = attached(f"<table><tr><td>Logo<td><h1>Plan</h1><p>{'Rest. ' * 100}</table>", "text/html").text
    assert "\nPlan\n" in text


def test_cda_gives_titles_and_narrative_with_a_line_a_row():
    table = "<table><tbody><tr><td>Father</td><td><content>Stroke</content></td></tr></tbody></table>"
    plan = '<list><item>Rest<!-- x --></item><item>Stop <content revised="delete">all</content>it</item></list>'
    document = cda_sections(("Family History", table), ("Plan", plan), ("Notes", "one\ntwo"))
    assert attached(document, "application/xml").text == (
        "Family History\nFather | Stroke\n\nPlan:\n- Rest\n- Stop it\n\nNotes:\none\ntwo"
    )


def test_cda_may_wrap_another_format():
    encoded = base64.encodebytes(pdf("Gout")).decode()
    body = f'<nonXMLBody><text mediaType="application/pdf" representation="B64">{encoded}</text></nonXMLBody>'
    assert attached(cda(body)).text == "Gout"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_no_xml_entity_is_expanded(tmp_path, encoding):
    (tmp_path / "other").write_text("Gout")
    declarations = f'<!DOCTYPE d [<!ENTITY a "Gout"><!ENTITY b SYSTEM "{(tmp_path / "other").as_uri()}">]>'
    document = cda_sections(("Plan", "&a; &b;")).decode().replace("?>", f"?>{declarations}")
    event = attached(document.encode(encoding), "text/xml")
    assert (event.outcome, event.text) == ("rejected", "")


@pytest.mark.parametrize(
    ("content", "text"),
    [
        (RTF, RTF_TEXT),
        (pdf("One\nTwo", "Three"), "One\nTwo\nThree"),
        ("<html>a<br>b", "a\nb"),
        ("a < b\r\nc", "a < b\nc"),
    ],
)
@pytest.mark.parametrize("label", ["text/plain", "application/octet-stream", ""])
def test_the_bytes_tell_the_type_in_fhir_and_in_hl7(content, text, label):
    assert attached(content, label).text == text
    assert in_obx(encapsulated(content if isinstance(content, bytes) else content.encode(), f"^{label}")).text == text


@pytest.mark.parametrize(
    ("rtf", "text"),
    [
        (r"\trowd Mother\cell Gout\cell\row Next", "Mother | Gout\nNext"),
        (r"{\fonttbl{\f1\froman\fcharset204 Times;}}\f1\'e6 ok", "ж ok"),
        (r"{\fonttbl" + r"{\f1\fcharset0 A}" * 5 + "}ok", "ok"),
        (r"\u-10179?\u-8704? ok", "😀 ok"),
        (r"a{\pict\pngblip\picw1 00ff 00ff}b", "ab"),
        (r'{\field{\*\fldinst{HYPERLINK "https://x.example/hiv"}}{\fldrslt{\ul portal}}}', "portal"),
        (r"Has {\strike cancer }gout\strike  flare\strike0 .", "Has gout."),
    ],
)
def test_rtf_gives_what_a_reader_sees(rtf, text):
    assert attached(rf"{{\rtf1 {rtf}}}").text == text


@pytest.mark.parametrize("size", [1, 7, 40, 500])
def test_rtf_may_be_cut_anywhere_across_obx_segments(size):
    pieces = [RTF[at : at + size] for at in range(6, len(RTF), size)]
    assert in_obx(obx(escape(RTF[:6])), *(obx(escape(piece), kind="FT") for piece in pieces)).text == RTF_TEXT


def test_rtf_may_be_sent_a_line_a_segment_between_plain_lines():
    lines = ["Before", r"{\rtf1 No fever\par", "Gout}", "After"]
    assert in_obx(*(obx(escape(line)) for line in lines)).text == "Before\nNo fever\nGout\nAfter"


@pytest.mark.parametrize("size", [64, 101])
def test_base64_may_span_obx_segments(size):
    encoded = base64.b64encode(pdf("Gout")).decode()
    pieces = [obx(f"^AP^PDF^Base64^{encoded[at : at + size]}", kind="ED") for at in range(0, len(encoded), size)]
    assert in_obx(*pieces).text == "Gout"


def test_separate_documents_in_one_message_are_all_read():
    assert in_obx(encapsulated(pdf("One")), encapsulated(pdf("Two"))).text == "One\nTwo"
    assert in_obx(encapsulated(b"One", "text^plain"), encapsulated(b"Two", "text^plain")).text == "One\nTwo"


@pytest.mark.parametrize(
    "value", ["^text^plain^A^Gout", "^text^plain^Hex^476F7574", "^text/plain^Base64^R291dA==", "R291dA=="]
)
def test_every_ed_encoding_is_read_wherever_it_is_put(value):
    assert in_obx(obx(value, kind="ED")).text == "Gout"


def test_a_damaged_ed_value_costs_only_itself():
    damaged = obx("^AP^PDF^Base64^<none>", kind="ED")
    event = in_obx(obx("Gout"), damaged)
    assert (event.text, event.reason) == ("Gout", "a part was not read: an ED value in OBX-5 is not valid base64")
    assert event.partly_read
    assert in_obx(damaged).outcome == "rejected"


def test_text_is_decoded_as_labelled():
    latin = "Ménière".encode("latin-1")
    assert attached(latin, "text/plain; charset=ISO-8859-1").text == "Ménière"
    assert attached(latin, character_set="latin-1").text == "Ménière"
    assert attached("Ménière".encode("utf-16"), "text/plain; charset=UTF-16").text == "Ménière"
    assert attached(b'<meta charset="windows-1252">' + latin, "text/html").text == "Ménière"
    assert attached(latin, "text/plain; charset=utf-8").outcome == "rejected"
    assert attached(latin).text == attached("Ménière".encode("utf-16")).text == "Ménière"


@pytest.mark.parametrize(
    ("content", "label"),
    [
        (pdf("", ""), ""),
        (pdf("Gout")[:60], ""),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "text/plain"),
        (b"x", "image/tiff"),
        (" ", ""),
    ],
)
def test_a_scan_or_a_picture_has_no_text(content, label):
    assert attached(content, label).outcome == "no_text"


@pytest.mark.parametrize(
    ("content", "limits", "cause"),
    [
        ("x" * 1000, {"max_message_bytes": 1000}, "max_message_bytes"),
        ("x" * 1001, {"max_text_characters": 1000}, "max_text_characters"),
        (pdf("a", "b", "c"), {"max_pdf_pages": 2}, "max_pdf_pages"),
        ("<div>" * 5000 + "Gout", {}, "nested"),
        (cda_sections(("Plan", "<content>" * 5000 + "</content>" * 5000)), {}, "nested"),
        (r"{\rtf1 " + "{" * 5000 + "Gout", {}, "nested"),
    ],
    ids=range(6),
)
def test_what_passes_a_limit_is_rejected_whole(content, limits, cause):
    event = attached(content, limits=limits)
    assert (event.outcome, event.text) == ("rejected", "")
    assert cause in event.reason


def test_deep_json_is_rejected():
    assert "nested" in one(b'{"a":' * 100_000).reason
    nested = document_reference()
    for _ in range(6):
        nested = bundle(nested)
    assert "nested" in one(nested).reason
