"""The kinds of lines, the sections that they end, table rows, and offsets in the text as sent."""

import pytest

from afternote.language.lines import LineKind

OPENING = "HPI: 52-year-old man with a red, swollen toe since Monday.\n"
PLAN = "Assessment and Plan:\n1. Gout, acute. Start colchicine.\n"


def live(linker, text):
    return {one.concept.name for one in linker.explain(text).candidates if one.score}


def linked(linker, text):
    return {link.concept for link in linker.link(text).links}


@pytest.mark.parametrize(
    "block",
    [
        "Ferritin comment: Values below 30 ng/mL indicate iron deficiency anemia. They are high in liver disease.",
        "Geneva Score for Pulmonary Embolism\nPrevious DVT\t0\nActive cancer\t0\nTotal score\t0",
        "Problem: Pneumonia (Risk)\nGoal: Patient will remain free of infection\nOutcome: Progressing",
        "Health Maintenance\nColon cancer\tOverdue\nHepatitis C\tNever done",
        "Patient Education\nA stroke happens when blood stops flowing to the brain. It can cause lasting damage.",
    ],
)
@pytest.mark.parametrize("layout", ["{opening}\n{block}\n\n{plan}", "{opening}{plan}{block}\n"])
def test_template_text_gives_no_link_on_a_sites_first_day(linker, block, layout):
    assert linked(linker, layout.format(opening=OPENING, block=block, plan=PLAN)) == {"gout", "colchicine"}


def test_a_finding_has_the_kind_of_its_line(linker):
    text = (
        f"{OPENING}\nPast Medical History:\n- Asthma\n- Migraine\n\nMedications:\n- lisinopril 10 mg daily\n\n"
        "CT CHEST WITH CONTRAST\nResult Date: 3/1/2026\nIMPRESSION: No acute findings. Mild emphysema.\n\n" + PLAN
    )
    found = {finding.concept.name: finding for finding in linker.parser.parse(text).findings}
    kinds = [found[name].line_kind for name in ("asthma", "lisinopril", "emphysema", "gout")]
    assert kinds == [LineKind.HISTORY, LineKind.MEDICINES, LineKind.REPORT, LineKind.ASSESSMENT]
    assert [found[name].sentence.section.name for name in ("emphysema", "gout")] == ["results", "assessment"]


def test_the_diagnosis_outranks_an_old_list_and_an_incidental_finding(linker):
    text = (
        f"{OPENING}\nPatient Active Problem List\nDiagnosis\n• Lymphoma\n• Psoriasis\n\n"
        "US ABDOMEN\nResult Date: 3/1/2026\nIMPRESSION: Incidental gallstones.\n\n" + PLAN
    )
    concepts = [link.concept for link in linker.link(text).links]
    assert set(concepts[:2]) == {"gout", "colchicine"}
    assert "gallstones" not in concepts


@pytest.mark.parametrize(
    "text",
    [
        "[Family History]\nAsthma\n[Assessment]\nGout",
        "=== FAMILY HISTORY ===\nAsthma\n=== IMPRESSION ===\nGout",
        "1. Family history\nAsthma\n2. Assessment\nGout",
        "Age 50 FAMILY HISTORY Asthma ASSESSMENT Gout flare PLAN Rest",
        "Age 50 Family History Asthma Assessment Gout flare",
        "Family history:\nAsthma\nMy thoughts:\nGout flare.",
        "Family history:\nMother:\nAsthma\nAssessment: Gout",
        "Resolved Problems\nAsthma\n\nAssessment: Gout",
        "Problem | Status\nGout | Active\nAsthma | 2011 | Resolved",
        "Problem\tStatus\nAsthma\tCompleted\nGout\tActive",
        "Problem | Noted | Resolved Date\nGout | 01/02/2025\nAsthma | 03/02/2011 | 03/20/2011",
        "Gout     2024     ACTIVE\nAsthma   2011     INACTIVE",
        "Gout\tSelf\nAsthma\tMaternal Grandmother\t60",
        "Influenza A by PCR | Not detected | Normal\nAssessment: Gout",
        "Immunizations\nInfluenza | 2025-10-02\n\nAssessment: Gout",
        "Advance Directives\nDialysis | Yes\n\nAssessment: Gout",
    ],
)
def test_a_heading_or_a_rows_cell_rules_a_finding_out(linker, text):
    assert live(linker, text) == {"gout"}


def test_a_reference_range_is_not_the_result(linker):
    assert live(linker, "Influenza A | Detected | Not detected") == {"flu"}


def test_a_term_is_found_over_the_lines_of_a_narrow_column(linker):
    assert live(linker, "Impression\n atrial\n fibrillation") == {"atrial fibrillation"}


@pytest.mark.parametrize(
    ("text", "written"),
    [
        ("No gout.\r\n\r\n  Gout,\tthen “GOUT”.", ["gout", "Gout", "GOUT"]),
        ("She has a long history of chronic kidney\ndisease.\fAsthma", ["chronic kidney\ndisease", "Asthma"]),
        (
            "Can’t take it. Crohn’s disease; hyper\u00adtension 😀 gout",
            ["Crohn’s disease", "hyper\u00adtension", "gout"],
        ),
        ("Condition\tYes\tNo\nAsthma\t\tX\nGout\tX\t\n\n", ["Asthma", "Gout"]),
        ("Yes  No\n X        Asthma\n     X    Gout\n", ["Asthma", "Gout"]),
    ],
)
def test_a_finding_keeps_its_offsets_in_the_text_as_sent(linker, text, written):
    note = linker.parser.parse(text)
    assert [text[slice(*note.span(finding))] for finding in note.findings] == written
    spans = note.token_spans()
    assert [text[spans[one.start][0] : spans[one.end - 1][1]] for one in note.findings] == written


@pytest.mark.parametrize("text", ["", "\n", "12 ---\n\n", "\ud800 gout", "a\n" * 5000])
def test_a_note_is_read_the_same_alone_and_in_a_batch(linker, text):
    alone, (_, together, _) = linker.parser.parse(text), linker.parser.parse_all([PLAN, text, OPENING])
    assert (alone.keys, alone.lines.kinds) == (together.keys, together.lines.kinds)
