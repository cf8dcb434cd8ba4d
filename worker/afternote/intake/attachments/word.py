"""A Word file (.docx) to the text that its reader sees, with text boxes, form fields and footnotes.

python-docx passes over text boxes, content controls and tracked insertions, and inflates every part without a limit.
"""

import zipfile
import zlib
from collections.abc import Callable, Iterator
from io import BytesIO

from lxml import etree

from afternote.errors import PermanentError
from afternote.intake.attachments.markup import BlockCollector
from afternote.intake.attachments.symbols import box, signs_of
from afternote.intake.attachments.values import TOO_LARGE, Content, NoText, Text, joined
from afternote.intake.attachments.xml_tree import Element, local_name, parse_xml
from afternote.settings.intake import IntakeSettings

_MOST_PARTS = 10_000
_BLOCKS = {"p": "div", "tbl": "table", "tr": "tr", "tc": "td", "br": "br", "cr": "br"}
_CHARACTERS = {"tab": "\t", "ptab": "\t", "noBreakHyphen": "-"}
# Properties, tracked deletions, and the copy of a drawing that is kept for older programs.
_UNSEEN = {"pPr", "rPr", "sdtPr", "tblPr", "sectPr", "del", "moveFrom", "Fallback"}
_HIDING = ("{*}strike", "{*}dstrike", "{*}vanish")


def word_text(data: bytes, settings: IntakeSettings, read_embedded: Callable[[Content], Text]) -> Text:
    """`read_embedded` reads an HTML or RTF part, in which some record systems put the whole note."""
    if data.count(b"PK\x01\x02") > _MOST_PARTS:
        raise PermanentError(f"the zip file has more than {_MOST_PARTS:,} parts")
    try:
        with zipfile.ZipFile(BytesIO(data)) as archive:
            return joined(_Package(archive, settings).parts(read_embedded), settings)
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, RuntimeError):
        raise PermanentError("the Word or zip file is damaged, or needs a password") from None


def word_xml_text(body: Element, max_characters: int) -> str:
    blocks = BlockCollector(max_characters)
    blocks.start("pre", {})
    walk = etree.iterwalk(body, events=("start", "end"))
    for action, element in walk:
        tag = local_name(element)
        if action == "end":
            if tag in _BLOCKS:
                blocks.end(_BLOCKS[tag])
        elif tag in _BLOCKS:
            blocks.start(_BLOCKS[tag], {})
            if tag == "p":
                blocks.data(_paragraph_start(element))
        elif tag in _UNSEEN or _is_hidden(tag, element):
            walk.skip_subtree()
        elif text := _shown(tag, element):
            blocks.data(text)
    return blocks.close()


class _Package:
    def __init__(self, archive: zipfile.ZipFile, settings: IntakeSettings) -> None:
        self._archive = archive
        self._room = settings.max_message_bytes  # for all the parts together
        self._max_characters = settings.max_text_characters

    def parts(self, read_embedded: Callable[[Content], Text]) -> Iterator[Text]:
        main = next(iter(self._related("_rels/.rels", "officeDocument")), "word/document.xml").lstrip("/")
        if not main.startswith("word/") or main not in self._archive.namelist():
            raise NoText("the attachment is a zip file, and not a Word document")
        relations = f"word/_rels/{main.removeprefix('word/')}.rels"
        yield self._xml_text(main)
        for name in self._related(relations, "aFChunk"):
            yield read_embedded(Content(self._read(_path(name)), ""))
        for name in self._related(relations, "footnotes", "endnotes"):
            yield self._xml_text(_path(name))

    def _xml_text(self, name: str) -> Text:
        return Text(word_xml_text(parse_xml(self._read(name)), self._max_characters).strip())

    def _related(self, name: str, *kinds: str) -> list[str]:
        relations = parse_xml(self._read(name)) if name in self._archive.namelist() else ()
        return [each.get("Target", "") for each in relations if each.get("Type", "").rpartition("/")[2] in kinds]

    def _read(self, name: str) -> bytes:
        # Only these two methods are read a piece at a time, and Word writes no other.
        if self._archive.getinfo(name).compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise zipfile.BadZipFile
        with self._archive.open(name) as part:
            data = part.read(self._room + 1)
        self._room -= len(data)
        if self._room < 0:
            raise PermanentError(TOO_LARGE)
        return data


def _path(target: str) -> str:
    return target[1:] if target.startswith("/") else f"word/{target}"


def _paragraph_start(paragraph: Element) -> str:
    return "- " if paragraph.find("{*}pPr/{*}numPr") is not None else ""


def _is_hidden(tag: str, element: Element) -> bool:
    if tag == "sdt":  # a content control that still shows its prompt
        return element.find("{*}sdtPr/{*}showingPlcHdr") is not None
    properties = element.find("{*}rPr") if tag == "r" else None
    return properties is not None and any(map(_is_on, properties.iterchildren(*_HIDING)))


def _shown(tag: str, element: Element) -> str:
    if tag == "t":
        run = element.getparent()
        font = None if run is None else run.find("{*}rPr/{*}rFonts")
        signs = None if font is None else signs_of(_value(font, "ascii") or _value(font, "hAnsi"))
        return (element.text or "").translate(signs) if signs else element.text or ""
    if tag == "sym":
        return chr(int(_value(element, "char")[-4:] or "20", 16)).translate(signs_of(_value(element, "font")) or {})
    if tag == "checkBox":
        states = [*element.iterchildren("{*}checked"), *element.iterchildren("{*}default")]
        return box(bool(states) and _is_on(states[0]))
    if tag == "ddList":
        chosen = next((int(_value(result)) for result in element.iterchildren("{*}result")), 0)
        return "".join(_value(entry) for entry in element.findall("{*}listEntry")[chosen : chosen + 1])
    return _CHARACTERS.get(tag, "")


def _value(element: Element, name: str = "val") -> str:
    return next((str(value) for key, value in element.items() if str(key).rpartition("}")[2] == name), "")


def _is_on(element: Element) -> bool:
    return _value(element) not in ("0", "false", "off")
