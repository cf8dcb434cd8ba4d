"""Documents as record systems, word processors and printers write them give the text that their reader sees."""

import base64
import gzip

import pytest

from afternote.notes import Allergen, Diagnosis
from tests.intake.documents import docx, pdf_of, printed
from tests.intake.reading import one
from tests.intake.test_attachments import attached, in_obx
from tests.messages import (
    attachment,
    cda,
    cda_sections,
    diagnostic_report,
    document_reference,
    encapsulated,
    escape,
    mdm,
    obx,
    pdf,
)

FONTS = r"{\fonttbl{\f0 Arial;}{\f1\fnil\fcharset2{\*\panose 05}Wingdings;}{\f2\fcharset2 Wingdings 2;}}"


def lines(content, media_type=""):
    """The text, with " / " for its line breaks."""
    event = attached(content, media_type)
    assert event.outcome == "processed", event.reason
    return " / ".join(" ".join(line.split()) for line in event.text.splitlines() if line.strip())


def rtf_box(words):
    return r"{\field{\*\fldinst FORMCHECKBOX {\*\formfield{\fftype1" + words + r"{\*\ffname A}}}}{\fldrslt }}"


@pytest.mark.parametrize(
    ("rtf", "text"),
    [
        (rtf_box(r"\ffres1") + r"Gout\par " + rtf_box(r"\ffres25\ffdefres0") + "Asthma", "☒ Gout / ☐ Asthma"),
        (r"{\f1\'fe} Gout {\f1 o} Asthma {\f2\'a3} Acne \u-3928? Flu", "☒ Gout ☐ Asthma ☐ Acne ☐ Flu"),
        (r'{\field{\*\fldinst SYMBOL 168 \\f "Wingdings" \\s 10}{\fldrslt\f1}} Gout', "☐ Gout"),
        (r"{\field{\*\fldinst{\*\formfield{\fftype2\ffres1{\*\ffl Yes}{\*\ffl No}}}}}", "No"),
        (r"A{\shp{\*\shpinst{\sp{\sn a}{\sv 1}}{\shptxt Gout}}{\shprslt{\*\do{\dptxbxtext Gout}}}}B", "A / Gout / B"),
        (r"One}{\rtf1 \par Two", "One / Two"),
        (r"{\header Page}{\*\unknown x}hypo\-thyroid\uc2\u8217\'81\'66s", "hypothyroid’s"),
        (r"A\par\trowd\pard\intbl No fever\par Gout\cell Today\cell\row\pard B", "A / No fever; Gout | Today / B"),
    ],
)
def test_rtf(rtf, text):
    assert lines(rf"{{\rtf1\ansi{FONTS}{rtf}}}") == text


def test_rtf_may_hold_raw_bytes():
    assert lines(b"{\\rtf1{\\pict\\bin4 \xff}\0{}Crohn\x92s}") == "Crohn’s"


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ("<input type=checkbox checked>Gout<br><input type=radio>Acne", "☒ Gout / ☐ Acne"),
        ("<p><span style='font-family:\"Wingdings\"'>&uml;</span> Gout <img alt=unchecked>Acne", "☐ Gout ☐ Acne"),
        ("<p>Dx: <input value=Gout><select><option>Acne<option selected>today</select>", "Dx: Gout today"),
        ("<style>p.a,.b{display:none}@media print{.c{display:none}}</style><p class=a>A<p class=c>C", "C"),
        ("<table><tr><td>☒<td>Gout<td>☐<td>Acne</table>", "☒ Gout / ☐ Acne"),
        ("&lt;p&gt;No fever&lt;/p&gt;Gout &amp;amp; acne", "No fever / Gout & acne"),
        (
            "<table><tr><td>Medications<td>Instructions<tr><td>A<td>Omit</table>",
            "Medications | Instructions / A | Omit",
        ),
        ("<table><tr><td>Relatives<td>Conditions<tr><td>Son<td>Gout</table>", "Relatives | Conditions / Son | Gout"),
        (
            "<table><tr><td>Name<td>Resolved<tr><td>A<td><tr><td>B<td>2011</table>",
            "Name | Resolved / A / B | 2011 | Resolved",
        ),
        ("<b>Plan</b><br>Rest", "Plan / Rest"),
        ("No fever<br>Gout\nBP <120", "No fever / Gout / BP <120"),
        (
            "<table><tr><th>Family history<th>Assessment<tr><td>Cancer<td>Gout</table>",
            "Family history / Cancer / Assessment / Gout",
        ),
        ("<table><tr><td>Allergies<td>Penicillin<tr><td>Plan<td>Rest</table>", "Allergies | Penicillin / Plan | Rest"),
    ],
)
def test_html(html, text):
    assert lines(html) == text


def run(text, properties=""):
    return f"<w:r><w:rPr>{properties}</w:rPr><w:t>{text}</w:t></w:r>"


@pytest.mark.parametrize(
    ("body", "text"),
    [
        (run("Go") + run("ut") + "<w:r><w:br/></w:r>" + run("Rest"), "Gout / Rest"),
        (f"<w:del>{run('A')}</w:del><w:ins>{run('B')}</w:ins>{run('C', '<w:strike/>')}{run('D', '<w:vanish/>')}", "B"),
        ('<w:checkBox><w:default w:val="1"/><w:checked w:val="0"/></w:checkBox>' + run("Gout"), "☐ Gout"),
        ('<w:sym w:font="Wingdings" w:char="F0FE"/>' + run("o", '<w:rFonts w:ascii="Wingdings"/>'), "☒☐"),
        (f"<mc:Choice><w:p>{run('Box')}</w:p></mc:Choice><mc:Fallback><w:p>{run('Box')}</w:p></mc:Fallback>", "Box"),
        (f"<w:tbl><w:tr><w:tc>{run('Mother')}</w:tc><w:tc>{run('Gout')}</w:tc></w:tr></w:tbl>", "Mother | Gout"),
    ],
)
def test_word(body, text):
    assert lines(docx(f"<w:p>{body}</w:p>")) == text


def test_a_word_file_may_hold_its_text_as_html():
    assert lines(docx("", aFChunk="<html><p>Gout</p></html>")) == "Gout"


@pytest.mark.parametrize(
    ("rows", "text"),
    [
        (
            [["Family History", "Problems"], ["Cancer", "Gout"], ["", "Acne"]],
            "Family History / Cancer / Problems / Gout / Acne",
        ),
        ([["Problem", "Status"], ["Gout", "Resolved"]], "Problem | Status / Gout | Resolved"),
        (
            [
                ["The scan shows no sign of", "She has a flare of her"],
                ["pneumonia in either lung.", "gout in the left foot."],
            ],
            "The scan shows no sign of / pneumonia in either lung. / She has a flare of her / gout in the left foot.",
        ),
        ([["Has hypothy-"], ["roidism and is cancer-"], ["free."]], "Has hypothyroidism and is cancer-free."),
    ],
)
def test_pdf_layout(rows, text):
    assert lines(printed(*rows)) == text


def test_pdf_boxes_that_are_only_drawn():
    shapes = "36 700 9 9 re S 38 704 m 40 702 l 44 708 l S 36 686 9 9 re S 36 672 7 7 re f"
    labels = (
        f"BT /F1 10 Tf 50 {700 - 14 * at} Td ({label}) Tj ET" for at, label in enumerate(["Gout", "Acne", "Rest"])
    )
    assert lines(pdf_of(" ".join([shapes, *labels]).encode())) == "☒ Gout / ☐ Acne / Rest"


def test_a_coded_diagnosis_is_text_and_a_coded_measurement_is_not():
    coded = [obx("M10.9^Gout", kind="CWE", label=label) for label in ("1^Final diagnosis", "2^Specimen")]
    assert in_obx(obx("Seen."), *coded).text == "Seen.\nFinal diagnosis: Gout"


def test_pdf_fields_stand_beside_their_labels():
    fields = [
        "/Subtype/Widget/FT/Tx/T(a)/V(Gout)/Rect[110 697 300 711]",
        "/Subtype/Widget/FT/Btn/T(b)/V/Off/AS/Off/Rect[36 685 46 695]",
        "/Subtype/FreeText/Contents(Rest)/Rect[50 600 300 620]",
    ]
    assert lines(printed(["Diagnosis:"], ["Acne"], annotations=fields)) == "Diagnosis: Gout / ☐ Acne / Rest"


@pytest.mark.parametrize(
    "content",
    [
        "No evidence of\n\nPage 1 of 2   DOE, JANE\n\nMRN 4401\npneumonia.",
        "No evidence of\nPrinted on 3/1/26\n\fPatient: Jane Doe\npneumonia.",
        "No evidence of\n(continued on next page)\nDOE, JANE  MRN: 4401  Page: 2\npneumonia.",
        pdf("No evidence of\n- Page 1 -", "DOB: 1/1/70\npneumonia."),
    ],
)
def test_a_page_break_does_not_part_a_sentence(content):
    assert lines(content) == "No evidence of pneumonia."


@pytest.mark.parametrize("text", ["Gave the gout leaflet, see page 2 of 4.", "Gout, stage 2 of 4\nFindings: none"])
def test_prose_about_pages_stays(text):
    assert attached(text).text == text


def test_accents_ligatures_and_garbled_quotes_become_plain():
    assert lines("Me\u0301nie\u0300re, \ufb01brosis, doesnâ€™t") == "Ménière, fibrosis, doesn’t"


@pytest.mark.parametrize("content", [rb"{\rtf1 Gout flare today}", b"Gout flare today", docx(run("Gout flare today"))])
@pytest.mark.parametrize("width", [24, 10_000])
def test_base64_is_read_unpadded_and_in_a_text_value(content, width):
    encoded = base64.b64encode(content).decode()
    in_text = [obx(encoded[at : at + width]) for at in range(0, len(encoded), width)]
    assert in_obx(obx("See below."), *in_text).text == "See below.\nGout flare today"
    assert in_obx(obx(f"^^^Base64^{encoded.rstrip('=')}", kind="ED")).text == "Gout flare today"


def test_a_long_word_is_not_taken_for_base64():
    assert lines("Esophagogastroduodenoscopy\ndone") == "Esophagogastroduodenoscopy / done"


def test_a_part_that_gives_no_text_is_named():
    assert "no text layer" in in_obx(obx("Gout"), encapsulated(pdf(""))).reason
    assert "cut off" in attached(r"{\rtf1 Gout").reason


def test_attachments_in_one_format_are_parts_of_one_text():
    parts = [attachment("One"), attachment("<p>One, two</p>", "text/html"), attachment(gzip.compress(b"Two"))]
    assert one(diagnostic_report(presentedForm=parts, conclusion="Gout")).text == "One\nTwo\n\nConclusion: Gout"


@pytest.mark.parametrize(
    "elements",
    [
        {"context": {"encounter": {"reference": "Encounter/e1"}}, "class": {"text": "Note"}},
        {"context": [{"reference": "EpisodeOfCare/x"}, {"reference": "Encounter/e1"}]},
    ],
    ids=["STU3", "R5"],
)
def test_other_fhir_releases(elements):
    relation = {"code": {"coding": [{"code": "replaces"}]}, "target": {"reference": "DocumentReference/D0"}}
    event = one(document_reference(relatesTo=[relation], **elements))
    assert (event.outcome, event.encounter.server_id, event.retracts[0].value) == ("processed", "e1", "D0")


def section(code, title, narrative, *entries):
    body = f'<code code="{code}"/><title>{title}</title><text>{narrative}</text>'
    return f"<component><section>{body}{''.join(f'<entry>{entry}</entry>' for entry in entries)}</section></component>"


def problem(name, more="", attributes=""):
    value = f'<value code="1" codeSystem="2.16.840.1.113883.6.96" displayName="{name}"/>'
    return f"<act><entryRelationship><observation {attributes}>{value}{more}</observation></entryRelationship></act>"


def test_cda_section_codes_and_entries_say_what_the_narrative_does_not():
    ended = '<text><reference value="#a"/></text><effectiveTime><high value="2011"/></effectiveTime>'
    problems = "<list><item>Gout</item><item><content ID='a'>Lung infection</content></item><item>Acne</item></list>"
    entity = '<playingEntity><code displayName="Aspirin"/></playingEntity>'
    allergen = f"<participant><participantRole>{entity}</participantRole></participant>"
    document = cda(
        section("10157-6", "Relatives", "Cancer")
        + section("48765-2", "Alerts", "", f"<observation>{allergen}</observation>")
        + section(
            "11450-4",
            "Problems",
            problems,
            problem("Gout"),
            problem("Pneumonia", ended),
            problem("Acne", "", 'negationInd="true"'),
        )
    )
    assert lines(document) == (
        "Family History / - Cancer / Allergies / - Aspirin / Problems / - Gout"
        " / - Lung infection | Resolved / - Acne | Ruled out"
    )
    coded = attached(document).coded
    assert coded.allergens == (Allergen(text="Aspirin"),)
    assert coded.diagnoses[1] == Diagnosis("1", "snomed", "Pneumonia", "problem", "resolved")


def with_header(header):
    return cda_sections(("Plan", "Rest")).decode().partition("?>")[2].replace("<component>", header + "<component>", 1)


@pytest.mark.parametrize(
    "start", ["<!-- a -->", f"<!-- {'long ' * 2000} -->\n", '<?xml version="1.0" encoding="utf-16"?>']
)
def test_a_cda_is_restricted_however_it_opens_and_travels(start):
    document = start + with_header('<confidentialityCode code="R"/>')
    as_text = mdm("Cover note\n" + document.replace(start, "") if "xml" in start else document)
    for event in (attached(document), attached(document.encode("utf-16")), one(as_text)):
        assert (event.restricted, event.text.endswith("Plan:\nRest")) == (True, True)


def test_a_cda_gives_the_birth_date_and_must_agree_with_its_message():
    patient = '<recordTarget><patientRole><patient><birthTime value="20120304"/></patient></patientRole></recordTarget>'
    assert str(attached(with_header(patient)).demographics.birth_date) == "2012-03-04"
    assert "another birth date" in in_obx(obx(escape(with_header(patient)))).reason


@pytest.mark.parametrize(
    "xml",
    [
        '<section><code code="1"/><text>Gout</text></section>',
        '<c:section xmlns:c="urn:hl7-org:v3"><c:text>Gout</c:text></c:section>',
        '<Patient xmlns="http://hl7.org/fhir"/>',
        "<a1>x</a1>",
    ],
)
def test_other_xml_is_not_read_as_prose(xml):
    assert attached(xml).outcome == "rejected"


@pytest.mark.parametrize(
    ("ticked", "unticked"),
    [
        ('<i class="fa fa-check-square-o"></i>', '<i class="fa fa-square-o"></i>'),
        ('<span class="glyphicon glyphicon-check"></span>', '<span class="glyphicon glyphicon-unchecked"></span>'),
        ('<img src="img/checkbox_on.gif">', '<img src="img/checkbox_off.gif">'),
    ],
)
def test_a_box_may_be_an_icon(ticked, unticked):
    assert lines(f"<p>{ticked}Gout<p>{unticked}Acne", "text/html") == "☒ Gout / ☐ Acne"


def test_a_word_in_capitals_is_joined_over_a_full_line_but_not_under_a_heading():
    text = "THERE IS NO EVIDENCE AT ALL OF PNEU-\nMONIA.\nIMPRESSION-\nGOUT"
    assert lines(text) == "THERE IS NO EVIDENCE AT ALL OF PNEUMONIA. / IMPRESSION- / GOUT"


def test_a_hexadecimal_escape_may_be_in_lower_case():
    assert in_obx(obx(r"Gout\x2c\ mild\x0d\\x0a\Acne")).text == "Gout, mild\nAcne"


def test_markup_may_be_cut_into_segments_of_one_size():
    html = "<html><body>" + "<p>Gout and psoriasis.</p>" * 8
    event = in_obx(*(obx(html[at : at + 61]) for at in range(0, len(html), 61)))
    assert event.text.split("\n\n") == ["Gout and psoriasis."] * 8


def test_advance_care_planning_is_the_section_of_directives():
    section = "<section><title>Advance Care Planning</title><text>No CPR</text></section>"
    document = f'<ClinicalDocument xmlns="urn:hl7-org:v3">{section}</ClinicalDocument>'
    assert lines(document) == "Advance Directives / - No CPR"


def test_an_allergy_segment_may_list_several_allergens_or_give_only_their_wording():
    event = in_obx(obx("Gout"), "AL1|1|DA|^sulfa~^^^^^^^^naproxen")
    assert event.coded.allergens == (Allergen(text="sulfa"), Allergen(text="naproxen"))


@pytest.mark.parametrize(
    "opening",
    [
        '<code><translation code="10157-6"/></code><title>Heredity</title>',
        "<title>Known family medical history</title>",
    ],
)
def test_a_section_with_a_local_code_is_known_by_its_translation_or_title(opening):
    section = f"<section>{opening}<text>Gout</text></section>"
    assert lines(f'<ClinicalDocument xmlns="urn:hl7-org:v3">{section}</ClinicalDocument>') == "Family History / - Gout"


def test_nothing_within_a_section_that_rules_out_reads_as_its_end():
    inner = "<component><section><title>Impression</title><text>Lupus</text></section></component>"
    narrative = "<text><paragraph>Gout.</paragraph><paragraph>Diagnosis: acne.</paragraph></text>"
    section = f'<section><code code="10157-6"/>{narrative}{inner}</section>'
    document = f'<!-- A --><?xml version="1.0"?><ClinicalDocument xmlns="urn:hl7-org:v3">{section}</ClinicalDocument>'
    assert lines(document) == "Family History / - Gout. / - Diagnosis | acne. / Family History / - Lupus"
