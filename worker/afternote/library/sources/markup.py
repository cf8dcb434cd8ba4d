"""Parses NLM's XML and HTML for the other readers. It never expands an entity or fetches a DTD."""

import html
import re
import unicodedata
from collections.abc import Iterator
from typing import IO, Any

from lxml import etree

from afternote.errors import PermanentError

Element = Any  # lxml ships no types

_CONTROLS = re.compile(r"\x1b\[[\d;]*m|[\x00-\x1f\x7f-\x9f]")
# Only these are taken for markup, so that "Cough <Adult>" and "Q&A" stay as they are.
_INLINE_TAG = re.compile(r"(?i)</?(?:a|b|i|u|em|strong|span|font|small|sup|sub)(?:\s+[\w-]+=[^<>]*)?>")
_BREAKING_TAG = re.compile(r"(?i)</?(?:br|p|div|ul|ol|li|h\d)(?:\s+[\w-]+=[^<>]*)?\s*/?>")
_ENTITY = re.compile(r"&(?:amp;)*(#?\w+;)")  # an export may have escaped it twice
_NOTHING_EXPANDED = {"resolve_entities": False, "load_dtd": False, "no_network": True}


def root_tag(stream: IO[bytes]) -> str:
    """The name of an XML file's outermost element. A file that declares entities is refused; NLM's declare none."""
    _, root = next(etree.iterparse(stream, events=("start",), **_NOTHING_EXPANDED))
    declarations = root.getroottree().docinfo.internalDTD
    if declarations is not None and declarations.entities():
        raise PermanentError("it declares XML entities, which are never expanded")
    return str(root.tag)


def records(stream: IO[bytes], tag: str) -> Iterator[Element]:
    """Each `tag` element in turn, with only one in memory."""
    for _, element in etree.iterparse(stream, tag=tag, **_NOTHING_EXPANDED):
        yield element
        element.clear()
        while element.getprevious() is not None:
            del element.getparent()[0]


def parse_html(source: str) -> Element:
    # Given as bytes, since lxml refuses a string that declares an encoding.
    root = etree.fromstring(source.encode(errors="replace"), etree.HTMLParser(encoding="utf-8", huge_tree=True))
    return etree.Element("html") if root is None else root


def text_of(element: Element) -> str:
    return tidy("".join(element.itertext()))


def texts(element: Element, path: str) -> tuple[str, ...]:
    return tuple(filter(None, map(text_of, element.iterfind(path))))


def without_html(text: str) -> str:
    """A cell as a browser would show it. A web site's export leaves tags and entities in its titles."""
    decoded = _ENTITY.sub(lambda entity: html.unescape(f"&{entity[1]}"), text)
    return _BREAKING_TAG.sub(" ", _INLINE_TAG.sub("", decoded))


def tidy(text: str) -> str:
    """One line, without the control characters that FHIR forbids in a title."""
    return " ".join(_CONTROLS.sub(" ", unicodedata.normalize("NFC", text)).split())
