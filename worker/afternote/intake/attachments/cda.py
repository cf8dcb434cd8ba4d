"""A C-CDA document: each section's heading and narrative, and what its header says of the patient.

The narrative is the text. Coded entries repeat it without its negations, so they only add statuses and coded facts.
"""

import re
import tomllib
from importlib.resources import files

from lxml import etree
from msgspec import Struct

from afternote.intake.attachments.cda_entries import Entries, attribute
from afternote.intake.attachments.markup import BlockCollector
from afternote.intake.attachments.values import Text
from afternote.intake.attachments.xml_tree import Element, local_name
from afternote.intake.codes import DISCHARGE_SUMMARIES, SEXES
from afternote.intake.labels import restriction
from afternote.notes import Demographics, language_code
from afternote.times import birth_date

_TEMPLATES = "2.16.840.1.113883.10.20.22.2."
_SECTIONS = tomllib.loads(files(__package__).joinpath("cda_sections.toml").read_text("utf-8"))
_RULING_OUT: dict[str, str] = _SECTIONS["ruling_out"]
_HEADINGS: dict[str, str] = {
    code: heading for heading, codes in (_RULING_OUT | _SECTIONS["ordinary"]).items() for code in codes.split()
}
_TITLE_WORDS: dict[str, re.Pattern[str]] = {
    heading: re.compile(words, re.IGNORECASE) for heading, words in _SECTIONS["titles"].items()
}
_LABEL_END = re.compile(r":(?= |$)")


class EncodedBody(Struct, frozen=True):
    """A `nonXMLBody`."""

    text: str
    media_type: str
    is_base64: bool
    compression: str


def cda_header(document: Element) -> Text:
    """All but the words."""
    levels = (level.get("code", "") for level in document.iter("{*}confidentialityCode"))
    patient = document.find("{*}recordTarget/{*}patientRole/{*}patient")
    return Text(
        "",
        labels=tuple(label for level in levels for label in restriction(level)),
        demographics=None if patient is None else _demographics(patient),
        discharge_summary=attribute(document, "code", "code") in DISCHARGE_SUMMARIES,
    )


def cda_body(document: Element, max_characters: int) -> Text | EncodedBody:
    body = document.find("{*}component/{*}nonXMLBody/{*}text")
    if body is not None:
        text = "".join(map(str, body.itertext()))
        return EncodedBody(
            text, body.get("mediaType", ""), body.get("representation") == "B64", body.get("compression", "")
        )
    blocks, entries = BlockCollector(max_characters), Entries(document)
    for section in document.iter("{*}section"):
        heading = _heading(section)
        unwritten = entries.read(section, heading)
        blocks.start("section", {})
        for line in _titles(section, heading):
            _write("title" if line != heading else "div", line, blocks)
        for narrative in section.iterchildren("{*}text"):
            if heading in _RULING_OUT:
                _write_as_list(narrative, blocks, entries.statuses, max_characters)
            else:
                _replay(narrative, blocks, entries.statuses)
        for line in unwritten:
            _write("item", line, blocks)
        blocks.end("section")
    return Text(blocks.close(), coded=entries.facts())


def _demographics(patient: Element) -> Demographics:
    spoken = [
        attribute(each, "languageCode", "code")
        for each in patient.iterchildren("{*}languageCommunication")
        if attribute(each, "preferenceInd", "value") != "false"
    ]
    return Demographics(
        birth_date=birth_date(attribute(patient, "birthTime", "value")),
        sex=SEXES.get(attribute(patient, "administrativeGenderCode", "code").upper()),
        language=language_code(spoken) if len(spoken) == 1 else None,
        deceased=attribute(patient, "deceasedInd", "value") == "true",
    )


def _coded_heading(section: Element) -> str:
    codes = (attribute(section, path, "code") for path in ("code", "code/{*}translation"))
    roots = (each.get("root", "") for each in section.iterchildren("{*}templateId"))
    names = [*(code for code in codes if "-" in code), *(root.removeprefix(_TEMPLATES) for root in roots)]
    return next((_HEADINGS[name] for name in names if name in _HEADINGS), "")


def _heading(section: Element) -> str:
    if coded := _coded_heading(section):
        return coded
    if (parent := next(section.iterancestors("{*}section"), None)) is not None:  # its title may name one problem
        return inherited if (inherited := _coded_heading(parent)) in _RULING_OUT else ""
    return next((heading for heading, words in _TITLE_WORDS.items() if words.search(_title(section))), "")


def _title(section: Element) -> str:
    return " ".join("".join(str(text) for each in section.iterchildren("{*}title") for text in each.itertext()).split())


def _titles(section: Element, heading: str) -> list[str]:
    title = _title(section)
    if not heading:  # a colon shows that an unknown title ends the section before, as a subsection's must not
        is_inner = next(section.iterancestors("{*}section"), None) is not None
        return [title if is_inner or not title or title.endswith(":") else f"{title}:"]
    return [heading] if heading in _RULING_OUT or title.lower().rstrip(":") == heading.lower() else [heading, title]


def _write(tag: str, line: str, blocks: BlockCollector) -> None:
    if line:
        blocks.start(tag, {})
        blocks.data(line)
        blocks.end(tag)


def _write_as_list(
    narrative: Element, blocks: BlockCollector, statuses: dict[Element, str], max_characters: int
) -> None:
    """With no blank line or label such as "Diagnosis:", which would be read as the end of the section."""
    own = BlockCollector(max_characters)
    _replay(narrative, own, statuses)
    for line in own.close().splitlines():
        is_listed = line.startswith("- ") or " | " in line
        _write("div" if is_listed else "item", _LABEL_END.sub(" |", line), blocks)


def _replay(narrative: Element, blocks: BlockCollector, statuses: dict[Element, str]) -> None:
    if len(narrative) == 0:  # bare text, whose line breaks are its only layout
        narrative.set("style", "white-space: pre")
    for action, element in etree.iterwalk(narrative, events=("start", "end")):
        tag = local_name(element)
        if action == "start":
            blocks.start(tag, dict(element.items()))
            text = element.text
        else:
            if (status := statuses.get(element)) and tag == "tr":
                _write("td", status, blocks)
            elif status:
                blocks.data(f" | {status}")
            blocks.end(tag)
            text = element.tail if element is not narrative else None
        if text:
            blocks.data(text)
