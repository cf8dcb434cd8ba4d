"""Which lines a site's counts call frequent, and what that does to a note's links."""

import pytest

from afternote.language.line_features import fold
from afternote.language.lines import Frequency
from afternote.linking.linker import Case
from afternote.salience.frequencies import SiteSnapshot
from afternote.salience.lines import FEWEST_COUNTED, LineCounts, LineDigests, frequent_lines

KEY = b"key"
LONG = "Our team also looks after many people with Parkinson disease, here and at the north campus."


def word(number):
    return "".join(chr(97 + int(digit)) for digit in f"{number:03}")


def counted(notes):
    digests = LineDigests(KEY)
    found = frequent_lines([(patient, digests.of(text)) for patient, text in notes], KEY)
    return found and LineCounts(found)


def site_with(*texts, every=3):
    """The texts are in some of 300 notes, after a line of the patient's own."""
    notes = [(f"p{n}", f"HPI: Feels {word(n)}.\n" + "\n".join(() if n % every else texts)) for n in range(300)]
    return SiteSnapshot("site", {}, counted(notes))


def links(linker, text, site):
    return {link.concept for link in linker.link(text, snapshot=site).links}


def test_a_line_is_fixed_if_it_is_long_or_keeps_its_neighbour():
    notes = [(f"p{n}", f"{word(n)}\n{LONG}\n{word(n)}\nGout\n{word(n)}\nScore {n}\nLow risk") for n in range(20)]
    counts = counted([*notes, *((f"q{n}", word(n)) for n in range(100, 300))])
    found = counts(fold([LONG.upper(), " - gout.", "Score: 7.5", "Asthma", "---"]))
    assert list(found) == [Frequency.FIXED, Frequency.COMMON, Frequency.FIXED, Frequency.RARE, Frequency.UNKNOWN]


def test_what_is_copied_forward_for_one_patient_is_not_frequent():
    counts = counted([*[("one", LONG)] * 100, *((f"p{n}", word(n)) for n in range(100))])
    assert list(counts(fold([LONG]))) == [Frequency.RARE]


def test_too_few_patients_give_no_counts():
    assert counted([(f"p{n}", LONG) for n in range(FEWEST_COUNTED - 1)]) is None


def test_a_digest_depends_on_the_key():
    assert LineDigests(b"one").of(LONG) != LineDigests(b"another").of(LONG)


def test_template_text_cannot_rule_a_concept_in(linker):
    text = f"HPI: 60-year-old man with a sore toe.\n{LONG}\nAssessment: Gout."
    found = linker.explain_all([Case(text)], site_with(LONG))[0]
    assert {link.concept for link in found.analysis.links} - {"toe pain"} == {"gout"}
    assert [text[start:end] for start, end in found.note.template_spans()] == [LONG + "\n"]
    assert "Parkinson disease" in links(linker, f"{LONG}\nAssessment: Parkinson disease.", site_with(LONG))


@pytest.mark.parametrize(
    "stock",
    [
        "Assessment: Essential hypertension, not at goal. Start amlodipine 5 mg daily and recheck in four weeks.",
        "Assessment and Plan\nEssential hypertension\n- Start amlodipine 5 mg daily\n- Recheck in four weeks",
        "Diagnosis:\nHypertension\nPlan:\nStart amlodipine. We went over the risks and benefits with her.",
        "# Hypertension\n- start amlodipine 5 mg daily",
    ],
)
def test_a_common_diagnosis_and_its_stock_plan_keep_their_links(linker, stock):
    found = links(linker, f"HPI: 60-year-old man, here for a check.\n{stock}", site_with(stock))
    assert found >= {"high blood pressure", "amlodipine"}


@pytest.mark.parametrize(
    ("own", "line", "concept"),
    [
        (
            "Assessment: Strep throat. Penicillin.",
            "Allergic to penicillin, by the wrist band.",
            "penicillin",
        ),
        ("Assessment: Leg pain, possible DVT.", "No evidence of deep vein thrombosis.", "deep vein thrombosis"),
    ],
)
def test_template_text_can_rule_a_concept_out(linker, own, line, concept):
    block = f"Electronically signed by the attending\nPrinted by medical records\n{line}\nEnd of report\nPage 1 of 1"
    explained = linker.explain_all([Case(own), Case(f"{own}\n\n{block}")], site_with(block))
    assert [any(concept in one.concept.name and one.score for one in each.candidates) for each in explained] == [
        True,
        False,
    ]


def test_a_skipped_block_takes_nothing_from_the_text_around_it(linker):
    block = "Return precautions:\nCome back for chest pain or fainting.\nCall 911 in an emergency, day or night.\n"
    text = f"{block}\nDo not release this note to the portal.\n\nAssessment: Gout.\n\n{block}"
    site = site_with(block, "Do not release this note to the portal.", every=10)
    found = linker.explain_all([Case(text)], site)[0]
    assert len(found.note.lines.read) < len(text.splitlines())
    assert ([link.concept for link in found.analysis.links], found.analysis.withheld) == (["gout"], True)


def test_the_age_in_a_score_is_not_the_patients(linker):
    score = "Stroke Risk Score\nAge 75 or older: 2 points\nDiabetes: 1 point\nTotal score: 0"
    assert linker.link(f"{score}\n\nAssessment: Gout.", snapshot=site_with(score)).age is None
