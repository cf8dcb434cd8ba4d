import pytest

from afternote.library.records import SITE
from afternote.library.summaries import first_sentence
from afternote.linking.linker import Linker
from afternote.linking.lookup import find_pages, link_to
from afternote.settings import Settings

TOPICS = """<health-topics>
<health-topic title="Gout" url="https://medlineplus.gov/gout.html" language="English">
<full-summary><p><em>A notice. Not prose.</em></p><h3>About gout</h3><p>Gout hurts. It comes back.</p></full-summary>
<language-mapped-topic url="https://medlineplus.gov/spanish/gout.html" language="Spanish">Gota</language-mapped-topic>
</health-topic>
<health-topic title="Gota" url="https://medlineplus.gov/spanish/gout.html" language="Spanish">
<full-summary><p>¿Qué es la gota? La gota duele. Vuelve.</p></full-summary>
</health-topic></health-topics>"""


@pytest.mark.parametrize(
    ("summary", "sentence"),
    [
        ("What is quillpox? Quillpox is a rash , or worse . It itches.", "Quillpox is a rash, or worse."),
        ("In the U.S. Army, E. coli is rare. Wash.", "In the U.S. Army, E. coli is rare."),
        ("Signs include: Fever Rash. Rest.", ""),
        ("Living with quillpox Quillpox is common.", ""),
        ("No full stop", ""),
    ],
)
def test_the_first_sentence_is_one_whole_statement_or_nothing(summary, sentence):
    assert first_sentence(summary) == sentence


def test_links_and_searches_carry_the_first_sentence_in_both_languages(settings, build_from, tmp_path):
    (folder := tmp_path / "topics").mkdir()
    (folder / "topics.xml").write_text(TOPICS)
    build_from(folder)
    linker = Linker.open(Settings(home=settings.home))
    [link] = linker.link("Assessment: acute gout flare.", age=50).links
    [found] = find_pages(linker.library, linker.lexicon, "podagra")
    for each in (link, found):
        assert each.page.url == SITE + "gout.html"
        assert (each.summary, each.spanish_summary) == ("Gout hurts.", "La gota duele.")
    assert link_to(linker.library, linker.lexicon, "https://example.org/unknown") is None
