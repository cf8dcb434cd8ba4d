from datetime import UTC, date, datetime, timedelta

import pytest

from afternote.library import vocabulary
from afternote.linking.linker import Linker
from afternote.notes import Coding, Demographics
from afternote.policy.holds import exclusion, link_holds, note_holds
from afternote.settings import Settings
from tests.delivery.support import analysis, link, note

NOW = datetime.now(UTC)
SETTINGS = Settings()


def cases(**titles):
    return [(label, title.strip()) for label, listed in titles.items() for title in listed.split(";")]


@pytest.mark.parametrize(
    ("label", "title"),
    cases(
        HIV="HIV/AIDS; Bictegravir, Emtricitabine, and Tenofovir; Ritonavir; Kaposi Sarcoma; T-cell count",
        STD="Genital Herpes; Chlamydia Infections; Gonorrhoea; Hepatitis C; Sofosbuvir; RPR test; HPV",
        SEX="Abortion - medical; Levonorgestrel; Sildenafil; Prenatal Care; Labour; Female Infertility; Vasectomy",
        PSY="Depression; Sertraline; Lithium; Quetiapine; Self-Harm; Phobias; Heart disease and depression",
        ETH="Alcohol; Alcoholic liver disease; Buprenorphine; Naloxone Nasal Spray; Opioid Overdose; Marijuana",
        SDV="Intimate Partner Violence; Child Abuse; Shaken baby syndrome; Sexual Assault",
        GDIS="BRCA1 and BRCA2 gene testing; Huntington’s Disease; Down Syndrome; Sickle Cell Disease; Ivacaftor",
    ),
)
def test_a_sensitive_page_is_held_by_its_title_alone_however_long_known(label, title):
    holds = link_holds(link(title, "page.html", concept="", mention="", long_known=True))
    assert label in {hold.label.code for hold in holds}


@pytest.mark.parametrize(
    "title",
    [
        *("Lung Cancer", "Glioblastoma", "Leukaemia", "Brain Tumours", "Mastectomy - discharge", "Chemotherapy"),
        *("Tamoxifen", "Imatinib", "Pembrolizumab Injection", "Alzheimer's Disease", "Donepezil", "Riluzole"),
        *("Amyotrophic Lateral Sclerosis", "Multiple Sclerosis", "Parkinson's Disease", "Hospice Care"),
    ],
)
def test_a_grave_page_is_held_unless_long_known(title):
    assert link_holds(link(title))
    assert not link_holds(link(title, long_known=True))


@pytest.mark.parametrize(
    "title",
    [
        *("Heart Failure", "Diabetes Type 2", "Hearing Aids", "First Aid", "Shingles", "Cold Sores", "Herpes - oral"),
        *("Nirmatrelvir and Ritonavir", "HPV vaccine", "Hepatitis B Vaccine", "Colon cancer screening", "Mammography"),
        *("Benign Tumors", "Malignant hypertension", "Wolff-Parkinson-White syndrome", "Cervical spondylosis"),
        *("Fatty liver - nonalcoholic", "Quitting Smoking", "Oxycodone", "Photophobia", "Drinking Water", "Adalimumab"),
        *("Tofacitinib", "Antithyroglobulin antibody test", "Enlarged Prostate (BPH)", "Exercise stress test"),
    ],
)
def test_an_everyday_page_is_not_held(title):
    assert link_holds(link(title)) == ()


@pytest.mark.parametrize(
    "fields",
    [
        {"concept": "end-stage kidney disease"},
        {"mention": "Truvada"},
        {"broader": ("antidepressants",)},
        {"trees": ("D27.505.954.122.388.077.088",)},
        {"path": "genetics/condition/rare/"},
    ],
)
def test_a_link_is_held_for_what_lies_behind_a_harmless_title(fields):
    assert link_holds(link("Kidney Failure", **fields))


def test_a_site_can_hold_more():
    terms = ("obes*", "weight loss surgery")
    assert [bool(link_holds(link(title), terms)) for title in ("Obesity", "Weight-Loss Surgery", "Gout")] == [1, 1, 0]
    assert not link_holds(link("Gout"), ("", "*", "-"))


def test_an_exception_excuses_only_its_own_words():
    assert link_holds(link("Hearing aids for people with AIDS"))


def test_a_misleading_mesh_tree_does_not_hold_an_everyday_page():
    assert not link_holds(link("Ciprofloxacin", trees=("D27.505.954.248.794.750",)))
    assert not link_holds(link("Quitting Smoking", trees=("C25.775.912", "F03.900.912")))


def test_every_cancer_in_the_vocabulary_is_held():
    kinds = {one.name: one.broader for one in vocabulary.definitions()}
    cancers = [name for name, broader in kinds.items() if "cancer" in broader and "screening" not in name]
    assert len(cancers) > 20
    assert [name for name in cancers if not link_holds(link(name, broader=(kinds[name],)))] == []


def test_a_concept_that_only_points_to_a_held_subject_is_held():
    names = (
        "opportunistic infection; lymphoproliferative disorder; stomach mass; pelvic mass; prostate nodule; "
        "radiation pneumonitis; dronabinol; rotigotine; vesicovaginal fistula; pessary; sweat test; gunshot wound"
    )
    assert [name for name in names.split("; ") if not link_holds(link("A general page", concept=name))] == []


def born(years, days=0):
    """Whose birthday was `days` ago."""
    day = (NOW - timedelta(days=days)).date()
    return Demographics(birth_date=date(day.year - years, day.month, min(day.day, 28) if day.month == 2 else day.day))


def reasons(event=None, found=None, patient=None, settings=SETTINGS):
    return [hold.reason for hold in note_holds(event or note(), found or analysis(age=50), settings, patient)]


@pytest.mark.parametrize(
    "fields",
    [
        {"signed": False},
        {"report": True},
        {"restricted": True},
        {"unavailable": True},
        {"partly_read": True},
        *(
            {"security_labels": (Coding("", code),)}
            for code in (
                "R",
                "V",
                "ETH",
                "SUD",
                "PSY",
                "HIV",
                "STD",
                "SDV",
                "SEX",
                "GDIS",
                "ADOL",
                "42CFRPart2",
                "nopat",
            )
        ),
    ],
)
def test_a_note_can_hold_all_its_links(fields):
    assert len(reasons(note(**fields))) == 1


def test_an_ordinary_note_holds_nothing():
    assert reasons(note(security_labels=(Coding("", "N"),))) == []


def test_links_of_another_strategy_are_held():
    assert reasons(settings=Settings(strategy="two-stage")) == ["the query strategy is for comparison only"]


@pytest.mark.parametrize(("years", "days", "held"), [(12, -2, False), (12, 0, True), (18, -2, True), (18, 0, False)])
def test_ages_12_to_17_are_held(years, days, held):
    assert bool(reasons(patient=born(years, days))) == held


def test_age_comes_from_the_patient_then_the_message_then_the_text():
    teen, event = ["the patient is aged 12 to 17"], note(demographics=born(15))
    assert reasons(event, patient=born(40)) == []
    assert reasons(event, patient=Demographics()) == teen
    assert reasons(found=analysis(age=17.9)) == teen
    assert reasons(found=analysis(age=0)) == []
    assert reasons(found=analysis()) == ["the patient's age is unknown"]


@pytest.mark.parametrize("years", [13, 19])
def test_adolescence_counts_when_the_note_was_written_and_now(years):
    assert reasons(note(written=NOW - timedelta(days=1000)), patient=born(years))


@pytest.mark.parametrize(
    ("event", "found", "reason"),
    [
        (note(), analysis(), ""),
        (note(), analysis(deceased=True), "the patient has died"),
        (note(demographics=Demographics(deceased=True)), analysis(), "the patient has died"),
        (note(), analysis(psychotherapy=True), "a psychotherapy note"),
        (note(security_labels=(Coding("", "PSYTHPN"),)), analysis(), "a psychotherapy note"),
    ],
)
def test_some_notes_get_not_even_a_draft(event, found, reason):
    assert exclusion(event, found, SETTINGS, Demographics()) == reason


def test_the_full_librarys_mesh_trees_hold_no_everyday_concept(full_library, monkeypatch):
    monkeypatch.setenv("AFTERNOTE_HOME", str(full_library))
    lexicon = Linker.open(Settings()).lexicon
    everyday = {"constipation", "gout", "prednisone", "ciprofloxacin", "gabapentin", "ondansetron", "methotrexate"}
    links = [
        link(lexicon.pages[concept.pages[0].url].title, concept=concept.name, trees=concept.trees)
        for concept in lexicon.concepts
        if concept.name in everyday
    ]
    assert len(links) == len(everyday)
    assert all(one.trees for one in links)
    assert [one.concept for one in links if link_holds(one)] == []


@pytest.mark.parametrize("term", ["zorbax", "zorb*", "zo*", "*orbax", "*ax", "*orba*", "z*x", "old zorb*", "* zorbax"])
def test_a_held_term_is_found_wherever_its_star_is(term):
    assert link_holds(link("an old zorbax"), (term,))
    assert not link_holds(link("an old sprain"), (term,))
