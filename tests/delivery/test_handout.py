import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from io import BytesIO

import msgspec
import pypdfium2
import pytest
import zxingcpp
from lxml import etree
from msgspec.structs import replace
from PIL import Image

from afternote.delivery.handout.model import compose
from afternote.delivery.handout.render import as_html, as_text, render
from afternote.errors import PermanentError
from afternote.intake.reader import read_message
from afternote.links import Page, Relation, SemanticType, Status
from afternote.notes import NoteEvent
from afternote.settings import Settings
from tests.delivery.support import ASTHMA, link
from tests.messages import msh, obx_lines, pid, segment

DAY = date(2026, 3, 2)
FORMS = ("text/plain", "text/html", "application/pdf")
SUMMARY = "This condition happens when one of the organs of the body stops working as well as it should, " * 2
# One link of each group, and each as long as a real one gets.
FIVE = [
    link(f"Topic {number}", semantic_type=kind, summary=SUMMARY, mention="XYZ", relation=Relation.KIND)
    for number, kind in enumerate(SemanticType)
    if kind not in (SemanticType.TEST, SemanticType.OTHER)
]


@pytest.fixture
def settings(tmp_path):
    Image.new("RGBA", (3000, 500), (0, 90, 120, 128)).save(tmp_path / "logo.png")
    return Settings(hospital_name="General", hospital_phone=5550100, hospital_logo_file=tmp_path / "logo.png")


def only_item(one, language="en", withheld=(), **settings):
    return compose([one], language, DAY, Settings(**settings), withheld).groups[0].items[0]


def pdf_text(pdf):
    return " ".join(" ".join(page.get_textpage().get_text_range().split()) for page in pypdfium2.PdfDocument(pdf))


def scanned(pdf):
    pages = [page.render(scale=2).to_pil() for page in pypdfium2.PdfDocument(pdf)]
    return [sorted(code.text for code in zxingcpp.read_barcodes(page)) for page in pages]


def test_links_are_grouped_under_the_letterhead(settings):
    medicine = link("Apixaban", semantic_type=SemanticType.MEDICINE, status=Status.STARTED)
    text = as_text(compose([link("Stent - discharge", aftercare=True), medicine, ASTHMA, ASTHMA], "en", DAY, settings))
    parts = ["General", "March 2, 2026", "CONDITIONS", "Asthma", "MEDICINES", "Apixaban", "AT HOME", "Stent", "5550100"]
    assert re.findall("|".join(parts), text) == parts
    assert "You started this medicine at this visit." in text


@pytest.mark.parametrize(
    ("mention", "relation", "sentence"),
    [
        ("NSTEMI", Relation.KIND, " NSTEMI is a kind of heart attack."),
        ("MYOCARDIAL INFARCTION", Relation.SYNONYM, " Myocardial infarction means heart attack."),
        ("cTn leak", Relation.SYNONYM, " cTn leak means heart attack."),
        ("troponin leak", Relation.NONE, ""),
        ("Heart Attack", Relation.SYNONYM, ""),
        ("cocaine infarct", Relation.KIND, ""),
    ],
)
def test_only_a_term_that_is_true_and_safe_to_explain_is_explained(mention, relation, sentence):
    item = only_item(link("Heart Attack", mention=mention, relation=relation))
    assert item.reason == f"Your care team noted this health problem.{sentence}"


@pytest.mark.parametrize(
    ("note", "sentence"),
    [
        ("Assessment: Nevus.", "Nevus means a mole."),
        ("Assessment: UTIs.", "UTI means urinary tract infection."),
        ("Assessment: Multiple lacerations.", "Laceration means a cut in the skin."),
        ("Assessment: Cholelithiasis.", "Cholelithiasis means gallstones."),
        ("Assessment: Dental caries.", "Dental caries means tooth decay."),
        ("Plan: start Lantus.", "Lantus is a brand name for insulin glargine."),
        ("Plan: start Ultracet.", "Ultracet has tramadol and other medicine in it."),
    ],
)
def test_an_explanation_is_true_and_good_english(linker, note, sentence):
    assert only_item(linker.link(note).links[0]).reason.endswith(f". {sentence}")


def test_a_page_on_a_wider_subject_says_what_is_meant():
    one = link("Steroids", concept="dexamethasone", semantic_type=SemanticType.MEDICINE, status=Status.STARTED)
    assert only_item(one).reason == "You started this medicine at this visit."
    assert only_item(replace(one, mention="Dexamethasone")).reason.endswith("at this visit: dexamethasone.")


@pytest.mark.parametrize("language", ["en", "es"])
def test_every_status_and_type_has_a_sentence_of_its_own(language):
    links = [link("A", status=status) for status in Status if status] + [
        link("A", semantic_type=kind) for kind in SemanticType
    ]
    assert len({only_item(each, language).reason for each in links}) == len(links)


@pytest.mark.parametrize(
    ("summary", "is_quoted"),
    [
        ("Thrush is a yeast infection.", True),
        ("Thrush is common in people with HIV.", False),
        ("Thrush is common on dialysis.", False),
        ("Thrush is common in zebra keepers.", False),
        ("You're going to get better!", False),
    ],
)
def test_a_summary_is_quoted_with_credit_unless_it_says_more_than_the_link(summary, is_quoted):
    item = only_item(link("Thrush", summary=summary), withheld=[link("Dialysis")], held_terms=["zebra"])
    assert item.summary == (f"“{summary}” (MedlinePlus)" if is_quoted else "")


def test_spanish_has_no_english_but_the_title_of_an_english_page():
    asthma = replace(ASTHMA, summary="Asthma is chronic.", spanish_summary="El asma es crónica.")
    gout = link("Gout", summary="Gout is painful.", mention="podagra", relation=Relation.SYNONYM)
    text = as_text(compose([asthma, gout], "es", DAY, Settings()))
    assert "2 de marzo de 2026" in text
    assert "El asma es crónica." in text
    assert text.count("Esta página está en inglés.") == 1
    assert not re.search(r"\b(is|the|your?|this|and|of)\b", text, re.IGNORECASE)


def test_it_says_so_when_it_is_not_in_the_patients_language():
    notices = [compose([ASTHMA], language, DAY, Settings()).notice for language in ("vi", "en", "es", None)]
    assert ["interpreter" in notice for notice in notices] == [True, False, False, False]


def test_our_own_english_is_at_sixth_grade_or_below():
    """By the Flesch-Kincaid formula, counting groups of vowels as syllables."""
    links = [link(f"A{status}", status=status) for status in Status] + [link(t, semantic_type=t) for t in SemanticType]
    handout = compose(links, "vi", DAY, Settings())
    reasons = (item.reason for group in handout.groups for item in group.items)
    text = " ".join([handout.introduction, handout.how_to_scan, handout.notice, *reasons, handout.advice])
    words = re.findall(r"[a-z']+", text.lower())
    syllables = sum(max(len(re.findall("[aeiouy]+", word.removesuffix("e"))), 1) for word in words)
    assert 0.39 * len(words) / text.count(".") + 11.8 * syllables / len(words) - 15.59 <= 6


@pytest.mark.parametrize("language", ["en", "es", "vi"])
def test_five_links_print_on_one_sheet_with_codes_that_scan(settings, language, page):
    handout = compose(FIVE, language, DAY, settings)
    urls = [sorted(each.page.url for each in FIVE)]
    assert scanned(render(handout, "application/pdf")) == urls
    page.set_content(as_html(handout))
    assert not page.locator("svg").first.is_visible()
    if page.context.browser.browser_type.name == "chromium":  # only it can print
        assert scanned(page.pdf(format="Letter")) == urls


def test_a_pdf_is_tagged_for_screen_readers(settings):
    pdf = render(compose(FIVE, "es", DAY, settings), "application/pdf")
    assert all(mark in pdf for mark in (b"/StructTreeRoot", b"pdfuaid:part"))
    assert re.search(rb"/Lang ?\(es\)", pdf)


@pytest.mark.parametrize(
    "words", ["Νοσοκομείο", "Больница Bệnh viện", '#panic("x") $a$ *b* \\ <b>&amp; {{ 7*7 }} {phone}', "x" * 140]
)
def test_any_name_or_title_stays_text(words):
    titled = replace(ASTHMA, page=Page(ASTHMA.page.url, f"T{words}\x00\u202e"))
    handout = compose([titled], "en", DAY, Settings(hospital_name=words))
    html = etree.fromstring(render(handout, "text/html"))
    for text in (as_text(handout), "".join(html.itertext()), pdf_text(render(handout, "application/pdf"))):
        assert "".join(text.split()).count("".join(words.split())) >= 2


@pytest.mark.parametrize("words", ["東華醫院 병원", "अस्पताल", "مستشفى", "🏥", "\U00013000", "\U0010fffd"])
def test_a_script_that_the_font_lacks_does_not_cost_the_handout(words):
    titled = replace(ASTHMA, page=Page(ASTHMA.page.url, f"Asthma {words}"))
    pdf = render(compose([titled], "en", DAY, Settings(hospital_name=words)), "application/pdf")
    assert "Asthma" in pdf_text(pdf)
    assert scanned(pdf) == [[ASTHMA.page.url]]


def test_the_same_handout_gives_the_same_bytes_in_any_thread_or_process(settings):
    handout = compose(FIVE, "en", DAY, settings)
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(lambda form: render(handout, form), FORMS * 4))) == len(FORMS)
    script = (
        "import sys, msgspec; from afternote.delivery.handout.render import *;"
        "sys.stdout.buffer.write(render(msgspec.json.decode(sys.stdin.read(), type=Handout), 'application/pdf'))"
    )
    other = subprocess.run([sys.executable, "-c", script], input=msgspec.json.encode(handout), capture_output=True)
    assert other.stdout == render(handout, "application/pdf")


def test_a_logo_is_made_small_and_a_bad_one_names_its_setting(settings, tmp_path):
    assert Image.open(BytesIO(compose([], "en", DAY, settings).logo)).size == (720, 120)
    for name in ("bad.png", "bad.svg"):
        (tmp_path / name).write_text("not a picture")
        with pytest.raises(PermanentError, match="cannot read hospital_logo_file: it is not a PNG, JPEG or SVG"):
            compose([], "en", DAY, Settings(hospital_logo_file=tmp_path / name))


@pytest.mark.parametrize(
    ("visit", "day"),
    [
        ({2: "O"}, 10),
        ({2: "E", 44: "20260308233000-0800"}, 8),
        ({2: "O", 44: "20260101"}, 10),
        ({2: "I", 44: "20260308"}, 10),
        ({2: "I", 44: "20260301", 45: "20260309200000-0800"}, 9),
    ],
)
def test_the_visits_date_is_the_local_one_even_from_the_ledger(visit, day):
    txa = segment("TXA", {4: "20260310220000-0800", 12: "D1", 17: "AU"})
    body = "\r".join([msh("MDM^T02"), pid(), segment("PV1", visit), txa, *obx_lines("Asthma.")])
    [note] = read_message(body.encode(), Settings())
    packed = msgspec.msgpack.encode(replace(note, local_date=note.local_date_to_keep))
    assert note.visit_date == msgspec.msgpack.decode(packed, type=NoteEvent).visit_date == date(2026, 3, day)
