import re

import pytest

from afternote.intake.attachments.markup import html_text
from afternote.language.findings import EXCLUDING

MARKED = re.compile(r"\[([^\[\]|]+)\|([\w-]+)\]")


@pytest.fixture
def check(linker):
    """Each [words|modifier] is a finding with that modifier; `present` is one that nothing rules out."""

    def check(marked):
        note = linker.parser.parse(MARKED.sub(r"\1", marked))
        findings = iter(note.findings)
        for words, expected in MARKED.findall(marked):
            finding = next((f for f in findings if note.quote(f) == " ".join(words.split())), None)
            assert finding, f"{words!r} was not found"
            if expected == "present":
                assert EXCLUDING.isdisjoint(finding.modifiers), words
            else:
                assert expected in finding.modifiers, words

    return check


@pytest.mark.parametrize(
    "sentence",
    [
        "Denies [chest pain|denied] but reports [dyspnea|present].",
        "No change in her [lymphoma|present].",
        "The biopsy was negative for [melanoma|denied] and showed [basal cell carcinoma|present].",
        "[Pulmonary embolism|denied] was ruled out.",
        "[Hepatitis B|denied], [hepatitis C|denied], [HIV|denied] neg.",
        "She doesn't have [asthma|denied].",
        "No [fever|denied], [chills|denied], mild [cough|denied], or [wheezing|denied].",
        "No [vomiting|denied], mild [nausea|present].",
        "No [rash|denied], [amoxicillin|present] sent.",
        "[Diabetes|present] without [retinopathy|denied], [hypertension|present], [gout|present].",
        "X-ray without [fracture|denied], effusion, [dislocation|denied].",
        "Abdomen soft without [hernia|denied], [ascites|denied], [hepatomegaly|denied].",
        "Discharged without complications, [pneumonia|present] improving.",
        "No [abscess|denied] on [ultrasound|present].",
        "Never had [heartburn|present] this bad before.",
        "[Flu|denied] negative, [COVID|present] positive.",
        "No [hematuria|denied] on [apixaban|present].",
        "No [insulin|denied] for his [diabetes|present].",
        "Avoid NSAIDs, [CKD|present] is worse.",
        "[Gonorrhea|screened] and [chlamydia|screened] sent.",
        "Gram-negative [sepsis|present].",
        "[Pneumonia|possible] cannot be excluded.",
        "?[UTI|possible]",
        "Findings are consistent with [gout|probable].",
        "Return if you develop [fever|hypothetical] or [chest pain|hypothetical].",
        "Risks of bleeding, infection, [pancreatitis|hypothetical] and [stroke|hypothetical] were reviewed.",
        "If her [cellulitis|present] spreads we would worry about [sepsis|hypothetical].",
        "[Gout|screened] prophylaxis with [colchicine|present].",
        "Chemical [deep venous thrombosis (DVT)|screened] prophylaxis.",
        "If pain persists, consider [prednisone|conditional].",
    ],
)
def test_certainty_follows_the_cue(check, sentence):
    check(sentence)


@pytest.mark.parametrize(
    "sentence",
    [
        "Mother had [breast cancer|family].",
        "She has a strong family history of [colon cancer|family] and [diabetes|family].",
        "[Glaucoma|family] runs in the family.",
        "[Stroke|family] in her father.",
        "His wife reports that he has [sleep apnea|present].",
        "Brought in by her mother for [asthma|present].",
        "Needs care for [hypothyroidism|present].",
    ],
)
def test_a_relatives_disease_is_told_from_a_relatives_report(check, sentence):
    check(sentence)


@pytest.mark.parametrize(
    "sentence",
    [
        "Allergic to [penicillin|allergy], so start [azithromycin|started].",
        "[Clindamycin|present] ([levofloxacin|allergy] allergy).",
        "Stop [ibuprofen|stopped] and take [acetaminophen|present].",
        "[Lisinopril|stopped] was changed to [losartan|started].",
        "Change [vancomycin|stopped] to [daptomycin|started].",
        "Change [metoprolol|present] to 50 mg and add [aspirin|present].",
        "No side effects from [metformin|present].",
        "Stop [warfarin|stopped], [apixaban|present] 5 mg bid.",
        "Increase [metformin|changed] to 1000 mg.",
        "History of [asthma|history], now presents with [pneumonia|presenting].",
        "Newly diagnosed [lung cancer|new].",
        "Severe [headache|degree].",
        "Left [knee pain|region] for 3 weeks, and [cough|duration] for 2 days.",
        "[Fracture of the distal radius|location].",
    ],
)
def test_status_and_description_follow_the_cue(check, sentence):
    check(sentence)


@pytest.mark.parametrize(
    "text",
    [
        "The study shows no evidence of\n[pneumonia|denied].",
        "The biopsy was negative\nfor [melanoma|denied].",
        "CT OF THE CHEST WAS DONE OVERNIGHT AND THE RESULT WAS NEGATIVE FOR [PULMONARY\nEMBOLISM|denied].",
        "No [pneumothorax|denied]\n[Pneumonia|present] of the right lower lobe",
        "1. No [fracture|denied]\n2. [Gout|present]",
        "[ ] [asthma|denied]  [x] [epilepsy|present]",
        "[Asthma|denied]: no\n[Gout|present]: yes",
        "[Stroke|denied]? No\n[Kidney stones|present]? Yes",
        "Call if you have:\n- [fainting|hypothetical]\n- [fever|hypothetical]\n\n[Bronchitis|present] is improving.",
        "FAMILY HISTORY\n\n[Diabetes|family]. [Stroke|family].\n\nASSESSMENT\n\n[Gout|present].",
        "## Family history\n- [Stroke|family]\n## Assessment\n- [Gout|present]",
        "ALLERGIES:\n\n[Ciprofloxacin|allergy]\n\n[Bactrim|allergy]",
        "No evidence of\n\n[pulmonary embolism|denied]",
        "FH: [colon cancer|family]  Assessment: [anemia|present]",
        "Allergen\tReaction\n[Lisinopril|allergy]\tAngioedema\n\nStart [amlodipine|present].",
        "STOP taking these medications\n[naproxen|stopped] 500 mg\n\nPlan:\n[omeprazole|present] 20 mg",
    ],
)
def test_layout_bounds_a_cues_reach(check, text):
    check(text)


@pytest.mark.parametrize(
    "form",
    [
        "Condition   Yes   No\nAsthma            X\nGout         X\n",
        "Condition   No   YES\nAsthma      x\nGout              ✓     since 2019\n",
        "Yes  No   Condition\n     X    Asthma\n X        Gout\n",
        "Condition | Yes | No\nAsthma | | X\nGout | X |\n",
        "Condition | Yes | No\nAsthma | ☐ | ☒\nGout | ☒ | ☐\n",
        "Condition\tYes\tNo\r\nAsthma\t\tX\r\nGout\tX\t\r\n",
        "Condition Yes No\nAsthma X\nGout x 3 days\n",  # the columns are lost, so no tick is taken for a yes
        html_text(
            "<table><tr><th></th><th>Yes</th><th>No</th></tr><tr><td>Asthma</td><td></td><td>X</td></tr>"
            "<tr><td>Gout</td><td>X</td><td></td></tr></table>",
            1000,
        ),
    ],
)
def test_a_tick_means_what_its_column_says(linker, form):
    denied = {finding.concept.name: finding.excluded for finding in linker.parser.parse(form).findings}
    assert denied == {"asthma": True, "gout": False}


@pytest.mark.parametrize("sentence", ["Hep B #2 given.", "Hep A #1, MMR and varicella given today.", "HPV #1 due."])
def test_a_numbered_dose_is_the_vaccine_and_not_the_disease(linker, sentence):
    assert {finding.concept.type for finding in linker.parser.parse(sentence).findings} == {"medicine"}


def test_a_modifier_names_its_cue(linker):
    note = linker.parser.parse("There is no evidence of pneumonia.")
    assert note.quote(note.findings[0].modifiers["denied"]) == "no evidence of"


def test_a_plan_by_problem_is_an_assessment_without_a_heading(linker):
    note = linker.parser.parse("Exam: comfortable\n#Heart failure\n- continue furosemide")
    assert [finding.sentence.section.name for finding in note.findings] == ["assessment", "assessment"]
