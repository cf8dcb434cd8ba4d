"""Says which pages a library has for a term, and which of the site's pages no note can reach.

`library show` and `library build` print what it returns.
"""

from collections.abc import Iterator

from msgspec import Struct

from afternote.language.lexicon import Concept, Lexicon, Use, unpack
from afternote.library.records import SITE
from afternote.linking.linker import Linker
from afternote.links import Page

_SOURCES = {
    "title": "its title names {}",
    "own title": "its title is the only source of the term {}",
    "synonym": "a synonym names {}",
    "code": "its code stands for {}",
    "summary": "its summary names {}",
    "at risk": "it is on preventing what {} may lead to",
    "alike": "its subject is much like {}",
    "preferred": "the site prefers it for {}",
}
_NEVER = {
    "reader:clinician": "it is for staff",
    "reader:foreign": "it is not in English",
    "purpose:prevention": "it is about prevention",
    "purpose:screening": "it is about screening",
    "aspect:hospital": "it is about the hospital stay",
}
_CONDITIONS = {
    "reader:carer": "if the note speaks of a carer",
    "time:before": "before the procedure",
    "time:after": "after the procedure",
    "time:home": "not before the procedure",
    "time:ahead": "not after the procedure",
    "aspect:again": "if no page on the subject itself fits",
}


class ShownPage(Struct, frozen=True):
    page: Page
    why: str


class ShownConcept(Struct, frozen=True):
    concept: Concept
    pages: list[ShownPage]  # the site's first


def unreached_pages(lexicon: Lexicon) -> list[ShownPage]:
    found = []
    for url, listing in lexicon.pages.items():
        if not url.startswith(SITE) and not any(use.source != "own title" and not _never(use) for use in listing.uses):
            why = "no known concept is in its title"
            if listing.uses:
                why = _never(listing.uses[0]) or f"{why}, so only a note that says “{listing.uses[0].concept}” gets it"
            found.append(ShownPage(Page(url, listing.title), why))
    return found


def pages_for_term(linker: Linker, term: str) -> list[ShownConcept]:
    """Each concept that `term` is read as in a note."""
    note = linker.parser.parse(term)
    concepts = {finding.concept.name: finding.concept for finding in note.findings}
    if len(keys := linker.parser.tokenizer.phrase(term)) == 1:
        for reading in linker.lexicon.abbreviations.get(keys[0], ()):
            if reading.meaning is not None:
                concept = linker.lexicon.concepts[unpack(reading.meaning)[0]]
                concepts.setdefault(concept.name, concept)
    return [ShownConcept(concept, list(_pages(linker, concept))) for concept in concepts.values()]


def _pages(linker: Linker, concept: Concept) -> Iterator[ShownPage]:
    pages = linker.lexicon.pages
    search = linker.site_pages.search
    ask = search.ask(concept)
    search.fetch([ask] if ask else [])
    for url, use, *_ in sorted(search.found[ask] if ask else (), key=lambda one: one.use.cost + one.distance):
        never = _never(use)
        fit = f"never sent, since {never}" if never else ", ".join(_conditions(use)) or "for any patient"
        yield ShownPage(Page(url, pages[url].title), f"{_SOURCES[use.source].format(use.concept)}; {fit}")
    choices, match = linker.pages.choices(concept)
    unsent = "; not sent, since site_pages_only is set" if linker.settings.site_pages_only else ""
    for choice in choices:
        if choice.url.startswith(SITE) and choice.url in pages:
            how = {"listed": "listed for it", "searched": "found by a query", "broader": "on a broader concept"}[match]
            yield ShownPage(
                Page(choice.url, pages[choice.url].title),
                f"MedlinePlus, {how}{f'; for {choice.tag}' * bool(choice.tag)}{unsent}",
            )
    for page, place in linker.lexicon.blocked.get(concept.name, ()):
        yield ShownPage(page, f"never sent, since it is blocked by {place}")


def _never(use: Use) -> str:
    return next((_NEVER[mark] for mark in use.marks if mark in _NEVER), "")


def _conditions(use: Use) -> Iterator[str]:
    if use.ages:
        low, high = use.ages
        yield f"from age {low:.2g}" if high >= 200 else f"from age {low:.2g} until {high:.2g}"
    yield from (_CONDITIONS.get(mark, mark.replace(":", ": ")) for mark in use.marks)
    yield from (f"with {name}" for name in use.others)
    yield from (f"if the note says “{word}…”" for word in use.words)
