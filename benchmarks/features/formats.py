"""A note's text as each kind of file that `link` reads."""

import html
import re
import textwrap
from collections.abc import Callable

from benchmarks.workload import as_fhir, as_hl7
from tests.intake.documents import docx
from tests.messages import cda_sections, encapsulated, mdm, pdf


def _html(text: str) -> bytes:
    paragraphs = "".join(f"<div><p><span>{html.escape(line)}</span></p></div>" for line in text.splitlines())
    return f"<html><body>{paragraphs}</body></html>".encode()


def _rtf(text: str) -> bytes:
    escaped = re.sub(r"[\\{}]|[^\0-\x7f]", lambda character: f"\\u{ord(character[0])}?", text)
    return (r"{\rtf1\ansi " + "".join(rf"{{\f0 {line}}}\par " for line in escaped.splitlines()) + "}").encode()


def _pdf(text: str) -> bytes:
    lines = [part for line in text.splitlines() for part in textwrap.wrap(line, 100)]
    return pdf(*("\n".join(lines[first : first + 60]) for first in range(0, len(lines), 60)))


def _cda(text: str) -> bytes:
    return cda_sections(("Note", "".join(f"<paragraph>{html.escape(line)}</paragraph>" for line in text.splitlines())))


def _word(text: str) -> bytes:
    return docx("".join(f"<w:p><w:r><w:t>{html.escape(line)}</w:t></w:r></w:p>" for line in text.splitlines()))


def _table(text: str) -> bytes:
    """Four words to a cell, and four cells to a row."""
    cells = [f"<td>{html.escape(words)}</td>" for words in re.findall(r"(?:\S+\s*){1,4}", text)]
    rows = ("".join(["<tr>", *cells[first : first + 4], "</tr>"]) for first in range(0, len(cells), 4))
    return f"<html><body><table>{''.join(rows)}</table></body></html>".encode()


FORMATS: dict[str, tuple[str, Callable[[str], bytes]]] = {
    "plain text": ("txt", str.encode),
    "HTML": ("html", _html),
    "an HTML table": ("html", _table),
    "RTF": ("rtf", _rtf),
    "Word": ("docx", _word),
    "PDF": ("pdf", _pdf),
    "C-CDA": ("xml", _cda),
    "HL7": ("hl7", lambda text: as_hl7(text, 0)),
    "Word in HL7": ("hl7", lambda text: mdm(None, segments=[encapsulated(_word(text), "application^octet-stream")])),
    "FHIR": ("json", lambda text: as_fhir(text, 0)),
}
