"""The records that a library holds, pages and MeSH descriptors, and how pages from several sources are merged."""

import re
from collections import defaultdict
from collections.abc import Iterable

from msgspec import Struct

from afternote.links import Page

SITE = "https://medlineplus.gov/"
_SITE_ALIASES = re.compile(r"^https?://(?:(?:www\.)?medlineplus\.gov|www\.nlm\.nih\.gov/medlineplus)/", re.IGNORECASE)
# No login before the host, and no space, control character, quote or angle bracket anywhere.
WEB_ADDRESS = r'^[Hh][Tt][Tt][Pp][Ss]?://[\w\[][\w.:\[\]-]*(?:[/?#][^\s\x00-\x1f\x7f"<>\\]*)?$'


class PageRecord(Struct, frozen=True, omit_defaults=True):
    """A page, with all that is known of it."""

    url: str
    title: str
    language: str = "en"
    synonyms: tuple[str, ...] = ()
    summary: str = ""
    groups: tuple[str, ...] = ()  # MedlinePlus's own, such as "Symptoms"
    mesh: tuple[str, ...] = ()  # descriptor ids
    spanish: Page | None = None
    spanish_summary: str = ""  # only its first sentence, since Spanish pages are not searched
    coded_names: tuple[str, ...] = ()  # what its ICD-10 codes stand for
    rxnorm: tuple[str, ...] = ()

    @property
    def is_topic(self) -> bool:
        return self.url.startswith(SITE) and "/" not in self.url.removeprefix(SITE)

    @property
    def page(self) -> Page:
        return Page(self.url, self.title, self.language)


class Descriptor(Struct, frozen=True, omit_defaults=True):
    """A MeSH descriptor."""

    id: str
    name: str
    terms: tuple[str, ...] = ()  # of the preferred concept, without permuted forms
    related_terms: tuple[str, ...] = ()  # of its other concepts, mostly narrower ones and brands
    trees: tuple[str, ...] = ()
    actions: tuple[str, ...] = ()  # descriptor ids of its drug classes


def canonical(url: str) -> str:
    """One address for a MedlinePlus page, which has had several hosts. Other addresses stay as they are."""
    url, is_medlineplus = _SITE_ALIASES.subn(SITE, url.strip())
    return url.partition("#")[0] if is_medlineplus else url


def is_web_address(url: str) -> bool:
    return re.fullmatch(WEB_ADDRESS, url) is not None


def merge(records: Iterable[PageRecord]) -> list[PageRecord]:
    """One record a URL, in order of URL. The first gives the title, and later titles become synonyms."""
    by_url: defaultdict[str, list[PageRecord]] = defaultdict(list)
    for record in records:
        by_url[record.url].append(record)
    return [_combine(by_url[url]) for url in sorted(by_url)]


def _combine(records: list[PageRecord]) -> PageRecord:
    names: dict[str, str] = {}
    for record in records:
        for name in (record.title, *record.synonyms):
            names.setdefault(name.casefold(), name)
    title, *synonyms = names.values()
    return PageRecord(
        url=records[0].url,
        title=title,
        language=records[0].language,
        synonyms=tuple(filter(None, synonyms)),
        summary=next((record.summary for record in records if record.summary), ""),
        groups=tuple(dict.fromkeys(group for record in records for group in record.groups)),
        mesh=tuple(dict.fromkeys(descriptor for record in records for descriptor in record.mesh)),
        spanish=next((record.spanish for record in records if record.spanish), None),
        spanish_summary=records[0].spanish_summary,
        coded_names=tuple(dict.fromkeys(name for record in records for name in record.coded_names)),
        rxnorm=tuple(dict.fromkeys(code for record in records for code in record.rxnorm)),
    )
