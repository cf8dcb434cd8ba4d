"""Parses a sender's XML within limits, for the C-CDA and Word readers."""

from typing import Any

from lxml import etree

from afternote.errors import PermanentError

Element = Any  # lxml ships no types

MAX_NODES = 750_000  # tags and attributes: with its text, a parsed one takes about 350 bytes


def parse_xml(data: bytes, encoding: str | None = None) -> Element:
    """`encoding` overrules the declaration. No entity is expanded, and nothing is fetched."""
    parser = etree.XMLParser(
        encoding=encoding,
        resolve_entities=False,
        no_network=True,
        huge_tree=True,
        remove_comments=True,
        remove_pis=True,
    )
    if b"<!ENTITY" in data:
        raise PermanentError("the XML declares entities, which are never expanded")
    try:
        document = etree.fromstring(within_node_limit(data).lstrip(), parser)
    except etree.LxmlError:
        raise PermanentError("the XML is not well formed, or is nested too deeply") from None
    if document.getroottree().docinfo.doctype:
        raise PermanentError("the XML has a DOCTYPE, which neither C-CDA nor Word allows")
    return document


def local_name(element: Element) -> str:
    return str(element.tag).rpartition("}")[2]


def within_node_limit(data: bytes) -> bytes:
    if len(data) > MAX_NODES and data.count(b"<") + data.count(b"=") > MAX_NODES:
        raise PermanentError(f"the markup has more than {MAX_NODES:,} tags and attributes")
    return data
