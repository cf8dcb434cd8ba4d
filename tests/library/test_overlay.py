"""A site's terms, preferred pages and blocks, through `afternote library`."""

import zipfile

import pytest
from click.testing import CliRunner

from afternote.cli import main
from afternote.errors import PermanentError
from afternote.language.builder import LexiconBuilder
from afternote.library import vocabulary
from afternote.library.progress import silent
from afternote.library.records import SITE
from afternote.library.sources.files import read_folder
from afternote.library.sources.sheets import read_sheet
from afternote.linking.linker import Linker
from afternote.linking.lookup import find_pages, link_to
from afternote.links import SemanticType
from afternote.settings import Settings

FILES = {
    "catalogue.csv": """url,title
https://example.org/gout,Gout: Care Instructions
https://example.org/gout2,Learning About Gout
https://example.org/toe,The Angry Toe
https://example.org/hf,Heart Failure
https://example.org/fat,Obesity and You
https://example.org/zed,Zedra Syndrome: Care Instructions
https://example.org/park,Parking
https://example.org/prevent,Preventing Pneumonia
""",
    "Terms.csv": """Our terms;;;;
Term;Concept;Type;Broader;Context
CAFL;atrial flutter;;;
DVT;diverticulitis;;;
PE;-;;;
MS;morphine;;;pain, mg
ZS;Zedra syndrome;;;
glassblower's lung;glassblower's lung;Condition;pneumonia;
""",
    "preferred.csv": f"concept,url\npodagra,https://example.org/toe\nCHF,{SITE}heartfailure.html\n",
    "blocked.csv": f"url,concept\n,obesity\n{SITE}kidneystones.html,\nhttps://example.org/gout,\n",
}


def run(home, *words):
    return CliRunner().invoke(main, ["library", *map(str, words)], env={"AFTERNOTE_HOME": str(home)})


def write(folder, files):
    folder.mkdir()
    for name, text in files.items():
        (folder / name).write_text(text, encoding="cp1252")
    return folder


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A linker that was running before the build, and the build's output."""
    home = tmp_path_factory.mktemp("overlay")
    running = Linker.open(Settings(home=home))
    result = run(home, "build", write(home / "files", FILES))
    assert result.exit_code == 0, result.output
    return running.current(), result.stdout


def links(site, diagnosis):
    return site[0].link(f"60M. Assessment: {diagnosis}.").links


@pytest.mark.parametrize(
    ("said", "concept"),
    [
        ("CAFL", "atrial flutter"),
        ("DVT", "diverticulitis"),
        ("PE", None),
        ("start MS 15 mg", "morphine"),
        ("ZS", "zedra syndrome"),
        ("glassblower's lung", "glassblower's lung"),
        ("obesity", None),
        ("morbid obesity", None),
    ],
)
def test_the_sites_terms_win_and_a_blocked_concept_gets_no_link(site, said, concept):
    assert [link.concept for link in links(site, said)] == [concept] * bool(concept)


def test_a_preferred_page_comes_first_whoever_wrote_it(site):
    assert links(site, "gout")[0].page.url == "https://example.org/toe"
    assert links(site, "heart failure")[0].page.url == SITE + "heartfailure.html"


def test_a_blocked_page_gives_way_to_the_next_and_cannot_be_searched_for(site):
    [link] = links(site, "kidney stones")
    assert (link.concept, link.page.url.startswith(SITE + "ency/")) == ("kidney stone", True)
    found = {link.page.url for link in find_pages(site[0].library, site[0].lexicon, "gout obesity kidney stones", 50)}
    assert "https://example.org/gout2" in found
    assert found.isdisjoint({"https://example.org/gout", "https://example.org/fat", SITE + "kidneystones.html"})


def test_the_build_reports_the_pages_that_no_concept_reaches(site):
    reported = [line.split("“")[1].split("”")[0] for line in site[1].splitlines() if line.startswith("No concept")]
    assert reported == ["Parking", "Preventing Pneumonia", "Zedra Syndrome: Care Instructions"]


def test_show_gives_a_terms_pages_and_why(site):
    home = site[0].settings.home
    shown = run(home, "show", "podagra").stdout
    reasons = ["the site prefers it", "its title names gout", "MedlinePlus, listed", "blocked by blocked.csv, line 4"]
    assert sorted(reasons, key=shown.index) == reasons
    assert "knows no term" in run(home, "show", "xyzzy").output


def test_each_row_that_cannot_be_applied_is_named_and_the_old_library_stays(tmp_path):
    files = {
        "terms.csv": "term,concept,type,broader\nXX,hart failure,,\nA1,aa,condition,bb\n"
        "B1,bb,condition,aa\nYY,gout\nYY,flu",
        "preferred.csv": "concept,url\ngout,https://example.org/missing\n",
    }
    result = run(tmp_path, "build", write(tmp_path / "files", files))
    for fault in (
        "terms.csv, line 2: the library knows no concept “hart failure”; did you mean “heart failure”?",
        "terms.csv, line 4: `broader` makes a circle",
        "terms.csv, line 6: “YY” has another meaning",
        "preferred.csv, line 2: the library has no page",
    ):
        assert fault in result.output
    assert (result.exit_code, (tmp_path / "library/current").exists()) == (1, False)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("terms.csv", "term,concept\nCAFL,", "line 2: the row needs a `concept`"),
        ("terms.csv", "term,concept,type\nA,b,illness", "line 2: `type` must be one of"),
        ("blocked.csv", "url\nwww.example.org", "line 2: `url` must begin with http"),
        ("blocked.csv", "url,why\n,too old", "line 2: the row needs a `url` or a `concept`"),
        ("blocked.csv", "https://example.org/a", "no header row with the columns `url` or `concept`"),
    ],
)
def test_a_bad_row_is_refused_with_its_line(name, text, cause):
    with pytest.raises(PermanentError, match=cause):
        list(read_sheet(name, text.encode()))


def test_a_circle_in_the_vocabulary_is_refused():
    circle = [vocabulary.Definition(one, SemanticType.CONDITION, (), (), other) for one, other in ("ab", "bc", "cb")]
    with pytest.raises(PermanentError, match="circle"):
        LexiconBuilder().add_vocabulary(vocabulary.Vocabulary(circle, []))


def test_a_block_finds_its_page_however_the_address_is_typed_or_says_that_it_found_none(tmp_path):
    rows = "url\nhttp://www.MedlinePlus.gov/gout.html#summary\nhttps://example.org/typo\n"
    result = run(tmp_path / "home", "build", write(tmp_path / "files", {"blocked.csv": rows}))
    assert [line[:34] for line in result.stdout.splitlines() if "nothing" in line] == [
        "blocked.csv, line 3 blocks nothing"
    ]
    assert SITE + "gout.html" not in Linker.open(Settings(home=tmp_path / "home")).lexicon.pages


@pytest.mark.parametrize(("words", "url"), [("podagra", "toe"), ("gout", "gout2"), ("ZS", "zed")])
def test_a_reviewer_finds_the_sites_pages_first_by_any_term(site, words, url):
    found = [link.page.url for link in find_pages(site[0].library, site[0].lexicon, words)]
    assert f"https://example.org/{url}" in found[:2]


def test_site_pages_only_allows_own_and_preferred_pages_on_every_path(site):
    only = {"site_pages_only": True, "strategy": "whole-note"}
    strict = Linker.open(site[0].settings.model_copy(update=only))
    assert link_to(strict.library, strict.lexicon, SITE + "asthma.html") is None
    searched = find_pages(strict.library, strict.lexicon, "heart failure")
    for found in (searched, strict.link("Heart failure, with heart valve disease.").links):
        assert {link.page.url for link in found} == {"https://example.org/hf", SITE + "heartfailure.html"}


def test_a_sheet_in_a_zip_is_read_or_refused_as_one_in_the_folder_is(tmp_path):
    def read(name):
        with zipfile.ZipFile(tmp_path / "ours.zip", "w") as archive:
            archive.writestr(name, "url\tconcept\n\tobesity\n")
        return read_folder(tmp_path, silent)

    assert len(read("blocked.txt").sources) == 1
    with pytest.raises(PermanentError, match=r"save it as blocked\.csv"):
        read("blocked.xlsx")
