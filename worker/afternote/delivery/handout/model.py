"""A handout as a value: every word that it shows, in the patient's language, with no layout.

Destinations, the review page and `afternote handout` compose one here and pass it to `render`. It depends only on its
arguments, so equal handouts mean that there is nothing to write again. Each string is one line of plain text.
"""

import re
import tomllib
from collections.abc import Sequence
from datetime import date
from functools import cache, lru_cache
from importlib.resources import files

import msgspec
from msgspec import Struct

from afternote.delivery.handout.images import read_logo
from afternote.delivery.handout.terms import subject
from afternote.library.records import SITE, is_web_address
from afternote.links import Link, Page, Relation, SemanticType, Status
from afternote.notes import HANDOUT_HEADING, SPANISH_HANDOUT_HEADING
from afternote.policy.disclosure import gives_away
from afternote.policy.plan import DeliveryPlan, LinkStatus
from afternote.settings import Settings

# Control characters, marks that reverse the text after them, and code points that XML or UTF-8 cannot hold.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufeff\ufffe\uffff]")
# A summary such as "You're going to have a baby!" says something of the patient that the note did not.
_ABOUT_THE_READER = re.compile(r"You(?:['’]re|['’]ve| are| have)\b|¡?(?:Usted|Va a|Felici)")
_UNCERTAIN = (Status.POSSIBLE, Status.UNCLEAR)
_LONGEST_TITLE = 300
_CACHED_PHRASES = 10_000


class Item(Struct, frozen=True):
    """One page to read."""

    title: str
    url: str
    language: str  # of the page
    reason: str  # why the patient has it, and what the note's term means
    summary: str  # quoted, with its credit; often empty
    code_label: str  # what a screen reader says of its QR code


class Group(Struct, frozen=True):
    heading: str
    items: tuple[Item, ...]


class Handout(Struct, frozen=True, kw_only=True):
    """A part that does not apply is empty."""

    language: str  # "en" or "es"
    heading: str
    hospital: str
    logo: bytes  # JPEG
    visit: str
    introduction: str
    how_to_scan: str  # only for a form with QR codes
    notice: str  # that it is not in the patient's language
    groups: tuple[Group, ...]
    contact: str
    advice: str
    credit: str
    page_label: str


class _Words(Struct, frozen=True, forbid_unknown_fields=True):
    """One language of words.toml."""

    months: tuple[str, ...]
    visit: str
    introduction: str
    how_to_scan: str
    other_language: str
    in_english: str
    code: str
    call: str
    ask: str
    advice: str
    credit: str
    quote: str
    page: str
    groups: dict[SemanticType, str]
    sentences: dict[str, str]
    terms: dict[Relation, str]
    meanings: dict[str, str] = {}


def handout_of(plan: DeliveryPlan, settings: Settings, *, held: bool = False) -> Handout:
    """The handout of a plan's active links or, for a draft, of its held ones."""
    status = LinkStatus.HELD if held else LinkStatus.ACTIVE
    shown = [each.link for each in plan.links if each.status is status]
    withheld = [each.link for each in plan.links if each.holds and each.status is not status]
    return compose(shown, plan.language, plan.visit_date, settings, withheld)


def compose(
    links: Sequence[Link],
    language: str | None,
    visit_date: date | None,
    settings: Settings,
    withheld: Sequence[Link] = (),
) -> Handout:
    """`language` is the patient's. No sentence names the subject of a `withheld` link."""
    written_in = "es" if language == "es" else "en"
    words = _all_words()[written_in]
    groups: dict[SemanticType, list[Item]] = {kind: [] for kind in words.groups}
    urls: set[str] = set()
    for link in links:
        page = link.page_for(written_in)
        if page.url not in urls and is_web_address(page.url):
            urls.add(page.url)
            groups[_group_of(link)].append(_item(link, page, written_in, withheld, settings))
    phone = _one_line(settings.hospital_phone).rstrip(".")
    return Handout(
        language=written_in,
        heading=SPANISH_HANDOUT_HEADING if written_in == "es" else HANDOUT_HEADING,
        hospital=_one_line(settings.hospital_name),
        logo=read_logo(settings.hospital_logo_file),
        visit=_visit(visit_date, words) if visit_date else "",
        introduction=words.introduction,
        how_to_scan=words.how_to_scan,
        notice="" if language in (None, written_in) else words.other_language,
        groups=tuple(Group(words.groups[kind], tuple(items)) for kind, items in groups.items() if items),
        contact=words.call.format(phone=phone) if phone else words.ask,
        advice=words.advice,
        credit=words.credit if any(url.startswith(SITE) for url in urls) else "",
        page_label=words.page,
    )


def _visit(day: date, words: _Words) -> str:
    return words.visit.format(day=day.day, month=words.months[day.month - 1], year=day.year)


def _group_of(link: Link) -> SemanticType:
    if link.aftercare and link.semantic_type is not SemanticType.MEDICINE:
        return SemanticType.SELF_CARE
    return SemanticType.PROCEDURE if link.semantic_type is SemanticType.TEST else link.semantic_type


def _item(link: Link, page: Page, language: str, withheld: Sequence[Link], settings: Settings) -> Item:
    def safe(text: str) -> bool:
        return bool(text) and not gives_away(text, link, withheld, settings.held_terms)

    words, title = _all_words()[language], _one_line(page.title)[:_LONGEST_TITLE] or page.url
    sentences = [words.sentences[_sentence_name(link)]]
    concept = _one_line(link.concept)
    if safe(term := subject(_one_line(link.mention), concept, link.relation)) and safe(concept):
        meaning = words.meanings.get(concept, concept)
        sentences.append(words.terms[link.relation].format(term=term, concept=concept, meaning=meaning))
    elif language == "en" and _needs_naming(link) and safe(link.concept):
        sentences[0] = sentences[0].replace(".", f": {concept}.", 1)
    if page.language == "en" != language:
        sentences.append(words.in_english)
    # The held topics are listed in English, so a translation is judged by its original too.
    quote = _one_line(link.spanish_summary if language == "es" else link.summary)
    quotable = page.language == language and safe(quote) and safe(link.summary or quote)
    summary = words.quote.format(summary=quote) if quotable and not _ABOUT_THE_READER.match(quote) else ""
    return Item(title, page.url, page.language, " ".join(sentences), summary, words.code.format(title=title))


def _sentence_name(link: Link) -> str:
    if link.aftercare and link.status not in _UNCERTAIN and link.semantic_type is not SemanticType.MEDICINE:
        return "aftercare"
    return link.status or link.semantic_type


def _needs_naming(link: Link) -> bool:
    """Whether the sentence says something of "this", while the page's title names a wider or another subject."""
    about_the_page = _sentence_name(link) in ("aftercare", "procedure", "test", "self-care", "other")
    stems = [word[:5] for word in re.findall(r"\w+", link.concept.casefold())]
    in_title, in_note = (all(stem in text.casefold() for stem in stems) for text in (link.page.title, link.mention))
    return in_note and not in_title and not about_the_page  # a name that the note does not use may claim more than it


@lru_cache(_CACHED_PHRASES)
def _one_line(text: str) -> str:
    return " ".join(_UNPRINTABLE.sub(" ", text).split())


@cache
def _all_words() -> dict[str, _Words]:
    tables = tomllib.loads(files(__package__).joinpath("words.toml").read_text(encoding="utf-8"))
    return msgspec.convert(tables, dict[str, _Words])
