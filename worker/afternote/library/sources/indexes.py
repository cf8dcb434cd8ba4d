"""Reads MedlinePlus's A-to-Z lists of drug and encyclopedia pages, for `sync`: addresses, titles and other names."""

import re
from collections.abc import Iterator
from string import ascii_uppercase
from urllib.parse import urljoin

from afternote.errors import PermanentError
from afternote.library.records import SITE, PageRecord, canonical, is_web_address
from afternote.library.sources.markup import parse_html, text_of, tidy

PATHS = (
    *(f"druginfo/drug_{letter}a.html" for letter in ascii_uppercase),
    *(f"ency/encyclopedia_{letter}.htm" for letter in ascii_uppercase),
)
# For names that begin with a digit, of which there may be none.
OPTIONAL_PATHS = ("druginfo/drug_00.html", "ency/encyclopedia_0-9.htm")


def read_index(html: str, path: str) -> Iterator[PageRecord]:
    index = parse_html(html).find(".//ul[@id='index']")
    if index is None:
        raise PermanentError(f"{path} has no list of pages; MedlinePlus may have changed its layout")
    for item in index.iter("li"):
        link, other_name = item.find(".//a[@href]"), item.find("span")
        if link is None:
            continue
        url, title = canonical(urljoin(SITE + path, link.get("href").strip())), _unmarked(text_of(link))
        if title and url.startswith(SITE) and is_web_address(url):
            yield PageRecord(url, title, synonyms=() if other_name is None else _synonyms(text_of(other_name)))


def _synonyms(pointer: str) -> tuple[str, ...]:
    """The brand in "Brand® (generic) see"."""
    # A combination's brand is listed under each ingredient, and is a name for none of them.
    if re.search(r"\((?:as a combination|containing)", pointer):
        return ()
    name = _unmarked(re.sub(r"\(.*|\bsee$", "", pointer))
    return (name,) if name else ()


def _unmarked(name: str) -> str:
    return tidy(re.sub("[®™¶]", " ", name))
