"""Reads MedlinePlus's health-topics XML for a build: the topics, their Spanish versions and the pages they link to."""

import re
from collections.abc import Iterator
from typing import IO

from lxml import etree
from msgspec.structs import replace

from afternote.errors import PermanentError
from afternote.library.records import SITE, PageRecord, canonical, is_web_address, merge
from afternote.library.sources.markup import Element, parse_html, records, text_of, texts, tidy
from afternote.library.summaries import first_sentence
from afternote.links import Page

ROOT = "health-topics"
_SPANISH = SITE + "spanish/"
_OTHER_LANGUAGES = SITE + "languages/"


def read_topics(stream: IO[bytes]) -> tuple[list[PageRecord], list[PageRecord]]:
    """The English topics, and the other English pages of MedlinePlus that they link to."""
    topics: list[PageRecord] = []
    links: list[PageRecord] = []
    spanish_titles: dict[str, str] = {}
    spanish_summaries: dict[str, str] = {}
    for topic in records(stream, "health-topic"):
        sites = list(_sites(topic))
        spanish_titles.update((site.url, site.title) for site in sites if site.url.startswith(_SPANISH))
        if topic.get("language", "English") == "English":
            topics.append(_topic(topic))
            links.extend(site for site in sites if not site.url.startswith((_SPANISH, _OTHER_LANGUAGES)))
        else:
            spanish_summaries[canonical(topic.get("url", ""))] = first_sentence(_summary(topic.find("full-summary")))
    topics = [
        replace(topic, spanish_summary=spanish_summaries.get(topic.spanish.url, "")) if topic.spanish else topic
        for topic in topics
    ]
    return topics, [_with_spanish_title(link, spanish_titles) for link in merge(links)]


def _topic(topic: Element) -> PageRecord:
    url, title = canonical(topic.get("url", "")), tidy(topic.get("title", ""))
    if not (title and is_web_address(url)):
        raise PermanentError(f"line {topic.sourceline}: a health topic needs a title and an http(s) url")
    mapped = topic.find("language-mapped-topic[@language='Spanish']")
    return PageRecord(
        url,
        title,
        synonyms=texts(topic, "also-called") + texts(topic, "see-reference"),
        summary=_summary(topic.find("full-summary")),
        groups=texts(topic, "group"),
        mesh=tuple(descriptor.get("id") for descriptor in topic.iterfind("mesh-heading/descriptor[@id]")),
        spanish=None if mapped is None else _spanish_page(mapped.get("url", ""), text_of(mapped) or title),
    )


def _sites(topic: Element) -> Iterator[PageRecord]:
    for site in topic.iterfind("site"):
        url, title = canonical(site.get("url", "")), tidy(site.get("title", ""))
        if title and url.startswith(SITE) and is_web_address(url):
            yield PageRecord(url, title, spanish=_spanish_page(site.get("language-mapped-url", ""), title))


def _spanish_page(url: str, title: str) -> Page | None:
    url = canonical(url)
    return Page(url, title, "es") if is_web_address(url) else None


def _with_spanish_title(record: PageRecord, titles: dict[str, str]) -> PageRecord:
    """A link names only the address of its Spanish page. The title is on a Spanish topic's link, if any has one."""
    if record.spanish is None or record.spanish.url not in titles:
        return record
    return replace(record, spanish=replace(record.spanish, title=titles[record.spanish.url]))


def _summary(summary: Element | None) -> str:
    if summary is None:
        return ""
    # The HTML is escaped in NLM's files, and inline in some copies of them.
    html = (summary.text or "") + "".join(etree.tostring(child, encoding="unicode") for child in summary)
    root = parse_html(re.sub(r"(?i)</?(?:p|li|br|h\d|td|th|div)\b", r" \g<0>", html))
    for link in root.iter("topic"):
        link.text = link.get("linktext", "") + (link.text or "")
    # Headings, and notices set wholly in italics, are not part of the summary's prose.
    for aside in root.xpath("//h2 | //h3 | //h4 | //p[em and normalize-space() = normalize-space(em)]"):
        aside.clear(keep_tail=True)
    return text_of(root)
