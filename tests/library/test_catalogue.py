"""A site's own pages, from a list of bare titles to the links of a note."""

import csv
import json
import re
from pathlib import Path

import pytest

from afternote.language.builder import LexiconBuilder
from afternote.language.catalogue.marks import listed
from afternote.language.catalogue.names import lay_names
from afternote.library.build import build
from afternote.library.records import SITE
from afternote.library.sources.lists import read_json_lines
from afternote.library.vocabulary import Vocabulary, definitions, senses
from afternote.linking.linker import Linker, prepare
from afternote.linking.lookup import find_pages, link_to
from afternote.policy.holds import link_holds
from afternote.settings import Settings
from tests.library.test_search import indexes, on

CATALOGUES = Path(__file__).with_name("catalogues")
TITLES = """
Gout: Care Instructions | Preventing Cellulitis | Caring for Someone With Pneumonia | Broken Collarbone
Elbow Dislocation | The Flu Shot and You
Asthma in Children | Asthma, Adult | Asthma During Pregnancy | Fever in Children 3 Months to 3 Years | Gota (Spanish)
Hip Replacement: Before Your Surgery | Hip Replacement, Care After | Ciprofloxacin Eye Drops | Chronic Sinusitis
Cuts Closed With Stitches | Cuts Closed With Staples | Diabetes and Kidney Disease | Quorvane Fever | Gallstones
Gallbladder Removal: What to Expect at Home | Insomnia - Riverside Wellness Shelf | Acne - Riverside Wellness Shelf
Type 1 Diabetes | COPD (Chronic Obstructive Pulmonary Disease) | Ofloxacin | Erythromycin Tablets | Migraine (13-17 yrs)
Child's Well Visit, 4 Years | Preventing Type 2 Diabetes
Open-Angle Glaucoma | Closed-Angle Glaucoma | Wet Macular Degeneration | Metronidazole Vaginal Gel | Metronidazole Cream
Dementia - A Guide for Family Caregivers | Constipation (Female Adult) | Constipation in Pregnancy
Bipolar II Disorder | Low Back Strain | Diclofenac (Pennsaid) | Second-Degree Burns
Plaque Psoriasis | Plaque in the Arteries
Using CPAP | Using BiPAP | Mesalamine, Enema | Lungs > Bronchiectasis | Lungs > Cancer | Lungs > Pleurisy
Nosebleeds, Adult [2022-08] | KidneyStone_v3.pdf | <b>Nausea &amp; Vomiting</b>&nbsp;(Adult) | Hives, Adult: Days 2-3
When Your Child Has Been Diagnosed With Impetigo | Croup in Babies and Children | What Can I Expect After My Vasectomy?
Sciatica: Symptoms, Tests and Treatment | Anemia - for Patients, Relatives and Carers | Osteoporosis: Diet and Exercise
Lupus: Causes, Treatment & Prevention | Malaria: Signs and Prevention | Having a Cystoscopy | CKD Stage 3-4, Adult
Scabies - Riverside Wellness Shelf | Rosacea - Riverside Wellness Shelf
"""
DESCRIBED = [
    {"title": "Your Tired Pump", "synonyms": "heart failure; CAFL"},
    {"title": "Staying Undetectable", "synonyms": "HIV"},
    {"title": "That Burning Band", "icd10": "B02.9"},
    {"title": "Feeling Wobbly", "summary": "Vertigo is a feeling that the room spins."},
    {"title": "Apixaban Tablets", "rxnorm": "1364430"},
    {"title": "Clotgard in Children", "rxnorm": "1364430"},
]


def linker_with(folder, rows, **settings):
    (folder / "pages").mkdir()
    with (folder / "pages/catalogue.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, ["url", "title", "synonyms", "summary", "icd10", "rxnorm"])
        writer.writeheader()
        writer.writerows({"url": f"https://example.org/{number}", **row} for number, row in enumerate(rows))
    settings = Settings(home=folder / "home", **settings)
    build(settings, folder / "pages", prepare)
    return Linker.open(settings)


def rows_of(lines):
    return [{"title": title.strip()} for line in lines for title in line.split(" | ") if title.strip()]


def own_titles(linker, text):
    return [link.page.title for link in linker.link(text).links if not link.page.url.startswith(SITE)]


@pytest.fixture(scope="module")
def linker(tmp_path_factory):
    return linker_with(tmp_path_factory.mktemp("catalogue"), rows_of(TITLES.splitlines()) + DESCRIBED)


@pytest.mark.parametrize(
    ("text", "title"),
    [
        ("50M. Assessment: podagra.", "Gout: Care Instructions"),
        ("30M. Assessment: left clavicle fracture.", "Broken Collarbone"),
        ("7yo M. Assessment: asthma.", "Asthma in Children"),
        ("40F. Assessment: asthma.", "Asthma, Adult"),
        ("28F at 24w3d. Assessment: asthma.", "Asthma During Pregnancy"),
        ("2yo F. Assessment: fever.", "Fever in Children 3 Months to 3 Years"),
        ("9yo F. Assessment: fever.", None),
        ("70F. Plan: left THA, scheduled next month.", "Hip Replacement: Before Your Surgery"),
        ("70F POD1 s/p left THA.", "Hip Replacement, Care After"),
        ("44F POD0 s/p lap chole for gallstones.", "Gallbladder Removal: What to Expect at Home"),
        ("30M. Plan: start ciprofloxacin ophthalmic drops.", "Ciprofloxacin Eye Drops"),
        ("30M. Plan: start ciprofloxacin 500 mg BID.", None),
        ("30M. Assessment: scalp laceration, closed with 4 staples.", "Cuts Closed With Staples"),
        ("30M. Assessment: elbow dislocation, reduced.", "Elbow Dislocation"),
        ("30M. Assessment: toe dislocation, reduced.", None),
        ("30M. Assessment: acute sinusitis.", None),
        ("60M. Assessment: cellulitis.", None),
        ("60M. Assessment: influenza.", None),
        ("60M. Assessment: pneumonia.", None),
        ("60M. Assessment: type 2 diabetes.", None),
        ("60M. Assessment: COPD.", "COPD (Chronic Obstructive Pulmonary Disease)"),
        ("30M. Plan: start ofloxacin otic drops.", None),
        ("30M. Plan: start erythromycin ophthalmic ointment.", None),
        ("15yo F. Assessment: migraine.", "Migraine (13-17 yrs)"),
        ("40F. Assessment: migraine.", None),
        ("4yo F. Assessment: well-child visit.", "Child's Well Visit, 4 Years"),
        ("9yo F. Assessment: well-child visit.", None),
        ("50M. Assessment: prediabetes for 4 years.", "Preventing Type 2 Diabetes"),
        ("20F. Assessment: acne.", "Acne - Riverside Wellness Shelf"),
        ("50M. Assessment: Quorvane fever.", "Quorvane Fever"),
        ("74M. Assessment: HFrEF.", "Your Tired Pump"),
        ("74M. Assessment: fatigue.", None),
        ("74M. Assessment: CAFL.", "Your Tired Pump"),
        ("74M. Assessment: herpes zoster.", "That Burning Band"),
        ("67M. Assessment: POAG.", "Open-Angle Glaucoma"),
        ("67M. Assessment: angle-closure glaucoma.", "Closed-Angle Glaucoma"),
        ("67M. Assessment: glaucoma.", None),
        ("81F. Assessment: neovascular AMD.", "Wet Macular Degeneration"),
        ("81F. Assessment: dry macular degeneration.", None),
        ("60M. Plan: start BiPAP at night.", "Using BiPAP"),
        ("60M. Plan: start CPAP at night.", "Using CPAP"),
        ("31F. Plan: start metronidazole 0.75% gel intravaginally.", "Metronidazole Vaginal Gel"),
        ("31F. Assessment: BV. Plan: start metronidazole gel for 5 nights.", "Metronidazole Vaginal Gel"),
        ("31F. Assessment: BV. Plan: start metronidazole gel to the face.", "Metronidazole Cream"),
        ("26F at 18w2d. Assessment: constipation.", "Constipation in Pregnancy"),
        ("84F. Assessment: Alzheimer disease. Respite discussed.", "Dementia - A Guide for Family Caregivers"),
        ("40F. Plan: start mesalamine 1.2 g tablets.", None),
        ("40F. Plan: start mesalamine enemas.", "Mesalamine, Enema"),
        ("60F. Assessment: bronchiectasis.", "Lungs > Bronchiectasis"),
        ("60F. Assessment: colon cancer.", None),
        ("60F. Plan: start diclofenac 50 mg PO BID.", None),
        ("30F. Assessment: partial-thickness burn.", "Second-Degree Burns"),
        ("30F. Assessment: first-degree burn.", None),
        ("30F. Assessment: bipolar I disorder.", None),
        ("30F. Assessment: lumbar strain.", "Low Back Strain"),
        ("50M. Assessment: epistaxis.", "Nosebleeds, Adult [2022-08]"),
        ("50M. Assessment: inverse psoriasis.", None),
        ("50M. Assessment: plaque psoriasis.", "Plaque Psoriasis"),
        ("70M. Assessment: atherosclerosis.", "Plaque in the Arteries"),
        ("50M. Assessment: hives.", "Hives, Adult: Days 2-3"),
        ("50M. Assessment: CKD stage 3.", "CKD Stage 3-4, Adult"),
        ("50M. Assessment: kidney stone.", "KidneyStone_v3.pdf"),
        ("50M. Assessment: nausea and vomiting.", "Nausea & Vomiting (Adult)"),
        ("5yo M. Assessment: impetigo.", "When Your Child Has Been Diagnosed With Impetigo"),
        ("5yo M. Assessment: croup.", "Croup in Babies and Children"),
        ("40M POD0 s/p vasectomy.", "What Can I Expect After My Vasectomy?"),
        ("50M. Assessment: sciatica.", "Sciatica: Symptoms, Tests and Treatment"),
        ("50M. Assessment: anemia.", "Anemia - for Patients, Relatives and Carers"),
        ("70F. Assessment: osteoporosis.", None),
        ("40F. Assessment: lupus.", "Lupus: Causes, Treatment & Prevention"),
        ("40F. Assessment: malaria.", None),
        ("60M. Plan: cystoscopy, scheduled next week.", "Having a Cystoscopy"),
        ("60M POD0 s/p cystoscopy.", None),
        ("74M. Assessment: vertigo.", "Feeling Wobbly"),
        ("9yo M. Plan: start apixaban.", "Clotgard in Children"),
    ],
)
def test_the_page_that_fits_is_sent_and_a_near_miss_is_not(linker, text, title):
    assert own_titles(linker, text) == [title] * bool(title)
    assert linker.link(text).links


@pytest.mark.parametrize(
    ("cell", "title"),
    [
        ("Crohn&#39;s &amp;amp; Colitis<br/>Adult", "Crohn's & Colitis Adult"),
        ('<span class="t">HbA<sub>1c</sub></span>', "HbA1c"),
        ("Fever <3 Months <Infant> Q&A&not", "Fever <3 Months <Infant> Q&A&not"),
    ],
)
def test_a_title_is_shown_as_a_browser_would_show_it(cell, title):
    [record] = read_json_lines(json.dumps({"url": "https://example.org/1", "title": cell}).encode())
    assert record.title == title


def test_an_unmarked_page_is_for_adults_if_childrens_pages_mostly_have_such_twins(tmp_path):
    twins = [f"{name} | {name} (Child)" for name in ("Asthma", "Eczema", "Migraine", "Constipation", "Cellulitis")]
    linker = linker_with(tmp_path, rows_of([*twins, "Gout (Adult) | Angina (Adult) | Diarrhea"]))
    assert [own_titles(linker, f"{who}. Assessment: diarrhea.") for who in ("4yo M", "40M")] == [[], ["Diarrhea"]]


def test_every_term_in_the_rules_for_titles_is_a_concept():
    builder = LexiconBuilder()
    builder.add_vocabulary(Vocabulary(definitions(), senses()))
    lists = ("childhood", "recurring", "covering", "distinct", "serving", "at_risk")
    terms = {term.strip() for name in lists for item in listed(name) for term in re.split("[>=]", item)}
    assert [term for term in terms.union(term for _, term in lay_names()) if not builder.names_of([term])] == []


def test_a_catalogue_leaves_the_order_of_needs_alone(linker):
    text = "68M. Assessment: HFrEF, worse. Gout flare. Hypertension. Plan: start colchicine, increase furosemide."
    plain, own = (each.link(text).links for each in (Linker.open(Settings()), linker))
    assert [link.concept for link in own] == [link.concept for link in plain]
    assert [link.page for link in own] != [link.page for link in plain]


def test_a_page_takes_the_holds_of_its_concepts(linker):
    [link] = linker.link("34M. Assessment: HIV infection.").links
    assert link.page.title == "Staying Undetectable"
    for each in (link, link_to(linker.library, linker.lexicon, link.page.url)):
        assert any("HIV" in hold.reason for hold in link_holds(each))


def test_a_site_may_allow_only_its_own_pages(linker):
    strict = Linker.open(linker.settings.model_copy(update={"site_pages_only": True}))
    text = "50M. Assessment: gout flare. Cellulitis of the left leg."
    assert len(linker.link(text).links) == 2
    assert [link.page.title for link in strict.link(text).links] == ["Gout: Care Instructions"]
    assert [link.page.title for link in find_pages(strict.library, strict.lexicon, "gout")] == [
        "Gout: Care Instructions"
    ]


def test_opensearch_finds_the_same_pages_and_drops_both_indexes(linker, opensearch, tmp_path):
    settings = on(opensearch.url, Settings(home=tmp_path))
    served = linker_with(tmp_path, rows_of(TITLES.splitlines()), **settings.model_dump(exclude={"home"}))
    for text in ("7yo M. Assessment: asthma.", "70F POD1 s/p left THA.", "60M. Assessment: gout and cellulitis."):
        assert own_titles(served, text) == own_titles(linker, text) != []
    before, settings = indexes(settings), served.settings
    del served
    (tmp_path / "pages/catalogue.csv").write_text("url,title\nhttps://example.org/1,Gout\n")
    build(settings, tmp_path / "pages", lambda library: None)
    assert len(before) == 2
    assert set(before).isdisjoint(indexes(settings))


@pytest.mark.parametrize("name", sorted(file.stem for file in CATALOGUES.iterdir()))
def test_catalogues_in_other_styles_give_the_right_pages(name, tmp_path):
    lines = [line for line in (CATALOGUES / f"{name}.txt").read_text().splitlines() if not line.startswith("#")]
    linker = linker_with(tmp_path, rows_of(line for line in lines if "=>" not in line))
    notes = [line.split("=>") for line in lines if "=>" in line]
    results = [(set(own_titles(linker, text)), {row["title"] for row in rows_of([right])}) for text, right in notes]
    assert sum(bool(sent & right) for sent, right in results) >= 0.88 * sum(bool(right) for _, right in results)
    assert sum(bool(sent - right) for sent, right in results) <= 2


def test_the_shared_catalogue_gives_the_right_pages(shared, tmp_path):
    with (shared / "data/handouts/catalogue.csv").open() as file:
        linker = linker_with(tmp_path, list(csv.DictReader(file)))
    notes = list(map(json.loads, (shared / "data/notes/handouts.jsonl").read_text().splitlines()))
    sent = [({link.page.url for link in linker.link(note["text"]).links}, note) for note in notes]
    assert sum(not urls.isdisjoint(note["right"]) for urls, note in sent) >= 68
    assert sum(not urls.isdisjoint(note["wrong"]) for urls, note in sent) <= 2
