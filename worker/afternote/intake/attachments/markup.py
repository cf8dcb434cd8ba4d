"""HTML and C-CDA narrative to text, with a line for each block, list item and table row."""

import re
from collections.abc import Mapping

from lxml import etree
from msgspec import Struct

from afternote.errors import PermanentError
from afternote.settings.intake import MAX_NESTING

_LONGEST_ROW = 500  # characters; a longer row lays out a page, and keeps its lines

_PARAGRAPHS = {"p", "paragraph", "table", "section", "article", "blockquote", "hr", "pre"}
_HEADINGS = {"h1", "h2", "h3", "h4", "h5", "h6", "title"}
_LINES = {"div", "ul", "ol", "dl", "dt", "dd", "list", "caption", "text", "header", "footer", "address", "center"}
_ITEMS = {"li", "item"}
_UNSEEN = {"head", "script", "style", "template", "del", "s", "strike", "svg"}
_HIDING_STYLE = re.compile(r"display\s*:\s*none|line-through", re.IGNORECASE)
_CELL = "\x1f"
_TICK_OR_HEADING = re.compile(r"yes|x|\[x\]|\W", re.IGNORECASE)
_SPACE = re.compile(r"\s+")


class EncodedBody(Struct, frozen=True):
    """A C-CDA `nonXMLBody` in base64."""

    text: str
    media_type: str


class _Blocks:
    """An lxml parser target. It builds no tree, so its cost is linear however tags nest."""

    def __init__(self) -> None:
        self._pieces: list[str] = []
        self._length = 0
        self._open: list[tuple[bool, bool]] = []  # for each open element: is it unseen, and preformatted
        self._rows: list[tuple[int, int]] = []  # where each open row began, in pieces and in characters
        self._breaks = 0
        self._prefix = ""

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        if len(self._open) >= MAX_NESTING:
            raise PermanentError(f"the markup is nested more than {MAX_NESTING} deep")
        unseen, preformatted = self._open[-1] if self._open else (False, False)
        style = attributes.get("style", "")
        unseen = unseen or tag in _UNSEEN or "hidden" in attributes or attributes.get("revised") == "delete"
        unseen = unseen or bool(style and _HIDING_STYLE.search(style))
        self._open.append((unseen, preformatted or tag == "pre" or ("white-space" in style and "pre" in style)))
        if unseen:
            return
        if tag == "br":
            self._breaks = min(self._breaks + 1, 2)
        elif tag in ("td", "th"):
            self._pieces.append(_CELL)
        else:
            self._break(2 if tag in _HEADINGS else _breaks_around(tag))
        if tag == "tr":
            self._flush()
            self._rows.append((len(self._pieces), self._length))
        elif tag in _ITEMS:
            self._prefix = "- "

    def end(self, tag: str) -> None:
        if not self._open or self._open.pop()[0]:
            return
        if tag == "tr" and self._rows:
            self._end_row(*self._rows.pop())
        elif tag in _ITEMS:
            self._prefix = ""
        self._break(_breaks_around(tag))

    def data(self, text: str) -> None:
        unseen, preformatted = self._open[-1] if self._open else (False, False)
        if unseen:
            return
        if not preformatted:
            text = _SPACE.sub(" ", text)
        if text != " " or not (self._breaks or self._prefix):
            self._flush()
            self._pieces.append(self._prefix + text.lstrip() if self._prefix else text)
            self._length += len(text)
            self._prefix = ""

    def close(self) -> str:
        lines = "".join(self._pieces).replace(_CELL, "\n").split("\n")
        return re.sub(r"\n{3,}", "\n\n", "\n".join(line.strip() for line in lines))

    def _break(self, count: int) -> None:
        self._breaks = max(self._breaks, count)

    def _flush(self) -> None:
        if self._breaks:
            self._pieces.append("\n" * self._breaks)
            self._breaks = 0

    def _end_row(self, first_piece: int, length_before: int) -> None:
        if self._length - length_before > _LONGEST_ROW and _is_layout(self._pieces[first_piece:]):
            return
        cells = [cell.strip() for cell in "".join(self._pieces[first_piece:]).split(_CELL)]
        # A tick means what its column's heading says, so such rows keep their empty cells.
        has_columns = len(cells) > 3 and any(map(_TICK_OR_HEADING.fullmatch, cells))
        cells = cells[1:] if has_columns and not cells[0] else list(filter(None, cells))
        self._pieces[first_piece:] = cells if len(cells) == 1 else [" | ".join(" ".join(c.split()) for c in cells)]
        self._breaks = 0


def _is_layout(pieces: list[str]) -> bool:
    return any("\n" in piece for piece in pieces)


def _breaks_around(tag: str) -> int:
    if tag in _PARAGRAPHS:
        return 2
    return int(tag in _LINES or tag in _ITEMS or tag in _HEADINGS or tag == "tr")


def html_text(html: str) -> str:
    parser = etree.HTMLParser(target=_Blocks(), encoding="utf-8", no_network=True, huge_tree=True)
    try:
        text: str = etree.fromstring(html.encode(), parser)
    except etree.LxmlError:
        raise PermanentError("the HTML cannot be parsed") from None
    return text


def read_cda(data: bytes) -> tuple[str | EncodedBody, list[str]]:
    """The body, and the confidentiality codes of the document and its sections."""
    document = _parse_xml(data)
    if etree.QName(document).localname != "ClinicalDocument":
        raise PermanentError("the XML is not a C-CDA document")
    return _cda_body(document), [level.get("code", "") for level in document.iter("{*}confidentialityCode")]


def _cda_body(document: etree._Element) -> str | EncodedBody:
    """The sections' titles and narrative. Coded entries repeat the narrative, without its negations."""
    body = document.find("{*}component/{*}nonXMLBody/{*}text")
    if body is not None:
        text = "".join(body.itertext())
        return EncodedBody(text, body.get("mediaType", "")) if body.get("representation") == "B64" else text
    blocks = _Blocks()
    for section in document.iter("{*}section"):
        blocks.start("section", {})
        for part in section.iterchildren("{*}title", "{*}text"):
            _replay(part, blocks)
        blocks.end("section")
    return blocks.close()


def _parse_xml(data: bytes) -> etree._Element:
    parser = etree.XMLParser(
        resolve_entities=False, no_network=True, huge_tree=True, remove_comments=True, remove_pis=True
    )
    if b"<!ENTITY" in data:
        raise PermanentError("the XML declares entities, which are never expanded")
    try:
        document = etree.fromstring(data.lstrip(), parser)
    except etree.LxmlError:
        raise PermanentError("the XML is not well formed, or is nested too deeply") from None
    if document.getroottree().docinfo.doctype:
        raise PermanentError("the XML has a DOCTYPE, which C-CDA does not allow")
    return document


def _replay(part: etree._Element, blocks: _Blocks) -> None:
    if len(part) == 0 and etree.QName(part).localname == "text":  # bare text, whose line breaks are its only layout
        part.set("style", "white-space: pre")
    for action, element in etree.iterwalk(part, events=("start", "end")):
        tag = element.tag.rpartition("}")[2]
        if action == "start":
            blocks.start(tag, element.attrib)
            text = element.text
        else:
            blocks.end(tag)
            text = element.tail if element is not part else None
        if text:
            blocks.data(text)
