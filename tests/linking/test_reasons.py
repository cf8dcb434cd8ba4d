"""What a link tells the patient and the reviewer, and what the message's codes change."""

import pytest

from afternote.linking import rules
from afternote.linking.linker import Case
from afternote.links import Relation, Status
from afternote.notes import Allergen, CodedFacts, Diagnosis
from afternote.policy.context import MAY_BE_WRONG
from afternote.policy.topics import read_data


def link_of(linker, text, concept):
    return next(link for link in linker.link(text).links if link.concept == concept)


def concepts(linker, text, **coded):
    [explanation] = linker.explain_all([Case(text, 60, coded=CodedFacts(**coded))])
    return {link.concept: link for link in explanation.analysis.links}


@pytest.mark.parametrize(
    ("text", "concept", "status"),
    [
        ("Plan: start Eliquis 5 mg BID.", "apixaban", Status.STARTED),
        ("Plan: add glipizide to metformin.", "glipizide", Status.STARTED),
        ("Plan: increase her lisinopril to 20 mg.", "lisinopril", Status.CHANGED),
        ("Assessment: gout. Continue allopurinol.", "allopurinol", Status.CONTINUED),
        ("Assessment: gout. He started allopurinol 2 months ago.", "allopurinol", Status.UNSTATED),
        ("Assessment: gout. Will start allopurinol once the flare settles.", "allopurinol", Status.UNSTATED),
        ("Assessment: asthma. Prescribed albuterol.", "albuterol", Status.UNSTATED),
        ("Assessment: Cellulitis.", "cellulitis", Status.DIAGNOSED),
        ("Assessment: Suspected gout.", "gout", Status.POSSIBLE),
        ("Assessment: Headache, likely caused by his hypertension.", "high blood pressure", Status.UNCLEAR),
        ("Assessment: GERD rule out stricture.", "gastroesophageal reflux disease", Status.UNCLEAR),
        ("Assessment: Asthma, well controlled.", "asthma", Status.ONGOING),
        ("Plan: We will get an MRI to evaluate her ACL reconstruction.", "ACL reconstruction", Status.UNSTATED),
        ("Procedure performed: appendectomy.", "appendectomy", Status.DONE),
        ("Assessment: cataract.\nPlan: schedule cataract surgery.", "cataract surgery", Status.PLANNED),
    ],
)
def test_a_status_is_claimed_only_when_the_note_plainly_says_it(linker, text, concept, status):
    assert link_of(linker, text, concept).status is status


@pytest.mark.parametrize(
    ("text", "relation"),
    [
        ("Assessment: hypertension.", Relation.SYNONYM),
        ("Assessment: COPD.", Relation.SYNONYM),
        ("Assessment: NSTEMI.", Relation.KIND),
        ("Assessment: Rhinovirus.", Relation.NONE),
        ("Plan: start ELIQUIS.", Relation.BRAND),
        ("Assessment: MI.", Relation.SYNONYM),
        ("Assessment: Influenza.", Relation.SYNONYM),
        ("Plan: start Caduet.", Relation.COMBINATION),
        ("Plan: start Lipator.", Relation.NONE),
        ("Plan: start paracetamol.", Relation.SYNONYM),
        ("Plan: start glargine.", Relation.NONE),
    ],
)
def test_only_a_true_synonym_kind_or_brand_is_explained(linker, text, relation):
    assert linker.link(text).links[0].relation is relation


def test_sepsis_under_any_name_is_one_need(linker):
    names = ("Sepsis", "Septic shock", "Septicemia", "Bacteremia")
    assert {linker.link(f"Assessment: {name}.").links[0].need for name in names} == {"sepsis"}


def test_an_excerpt_marks_the_term_in_its_sentence(linker):
    excerpt = link_of(linker, "Seen today.\nAssessment: Acute CHF, worse. Rest.", "heart failure").excerpt
    assert (excerpt.text, excerpt.text[excerpt.start : excerpt.end]) == ("Acute CHF, worse", "CHF")


def test_an_addendum_withdraws_what_it_denies_or_stops(linker):
    parent = linker.link("Assessment: DVT. Start Xarelto. Asthma, worse.")
    addendum = linker.link("No DVT. Do not start Xarelto.")
    assert [link.concept for link in parent.links if not addendum.withdraws(link)] == ["asthma"]


@pytest.mark.parametrize(
    ("allergen", "medicine", "linked"),
    [
        ("LISINOPRIL", "lisinopril", False),
        ("PENICILLINS", "amoxicillin", False),
        ("NSAIDS", "naproxen", False),
        ("Keflex", "cephalexin", False),
        ("CODEINE", "acetaminophen and codeine", False),
        ("SULFA (SULFONAMIDE ANTIBIOTICS)", "trimethoprim and sulfamethoxazole", False),
        ("SULFA (SULFONAMIDE ANTIBIOTICS)", "cephalexin", True),
        ("NO KNOWN ALLERGIES", "cephalexin", True),
    ],
)
def test_a_coded_allergen_is_never_linked(linker, allergen, medicine, linked):
    found = concepts(linker, f"Plan: start {medicine}.", allergens=(Allergen(text=allergen),))
    assert (medicine in found) is linked


@pytest.mark.parametrize(
    ("diagnosis", "held"),
    [
        (Diagnosis("I63.9", "icd10"), False),
        (Diagnosis("434.91", "icd9", "CVA"), False),
        (Diagnosis("I10", "icd10", "Hypertension"), True),
        (Diagnosis("Z86.73", "icd10", "Personal history of stroke"), True),
    ],
)
def test_a_code_for_the_disease_confirms_it(linker, diagnosis, held):
    link = concepts(linker, "Impression: Possible stroke.", diagnoses=(diagnosis,))["stroke"]
    assert (MAY_BE_WRONG in link.holds) is held


@pytest.mark.parametrize(
    "diagnosis",
    [
        Diagnosis("Z12.31", "icd10", "Encounter for screening for malignant neoplasm of breast"),
        Diagnosis("Z80.3", "icd10", "Family history of malignant neoplasm of breast"),
        Diagnosis("254837009", "snomed", "Breast cancer", status="refuted"),
    ],
)
def test_a_screening_or_family_code_is_not_the_disease(linker, diagnosis):
    assert "breast cancer" not in concepts(linker, "Visit for: breast cancer.", diagnoses=(diagnosis,))
    assert "breast cancer" in concepts(linker, "Assessment: New left breast cancer.", diagnoses=(diagnosis,))


def test_the_rules_name_only_concepts_of_the_vocabulary(linker):
    routes, sites, needs = map(rules.read, ("routes", "sites", "needs"))
    glossary = (rules.DATA / "glossary.txt").read_text("utf-8").splitlines()
    lists = (
        routes["any_form"],
        rules.read("discharge")["high_risk"],
        *needs.values(),
        *sites["beside"].values(),
        *(rule["concepts"] for rule in sites["anywhere"]),
    )
    named = {
        *routes["forms"],
        *needs,
        *read_data("serious"),
        *(name for listed in lists for name in rules.names(listed)),
        *(line.partition(" |")[0] for line in glossary if line and not line.startswith("#")),
    }
    assert sorted(named - {concept.name for concept in linker.lexicon.concepts}) == []


def test_a_discharge_set_has_its_new_medicines_in_order_of_risk(linker):
    text = """Diagnoses:\n1. Atrial fibrillation, new\n2. Acute kidney injury, resolved
START taking these medications: atorvastatin 40 mg, torsemide 20 mg, insulin glargine 12 units, apixaban 5 mg BID
CONTINUE: omeprazole"""
    [explanation] = linker.explain_all([Case(text, 70, discharge=True)])
    first, *medicines = explanation.analysis.links
    assert (first.page.title, first.aftercare) == ("Atrial fibrillation - discharge", True)
    assert [link.concept for link in medicines] == ["apixaban", "insulin glargine", "torsemide", "atorvastatin"]
