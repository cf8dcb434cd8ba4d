"""One PDF page as text: PDFium's lines, with form fields put in their places and side-by-side columns read in turn."""

import ctypes
import re
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

import pypdfium2
import pypdfium2.raw as pdfium
from msgspec import Struct

from afternote.intake.attachments.symbols import box, signs_of
from afternote.intake.attachments.tables import by_column, is_row_of_headings

_GAP = 1.2  # line heights: a wider space parts two cells
_LINE_END_HYPHENS = "\x02\ufffe"  # PDFium's marks, each in place of a hyphen and a line break
_LINE = re.compile(rf"[^\r\n{_LINE_END_HYPHENS}]+[{_LINE_END_HYPHENS}]?")
_WORD = re.compile(r"\S+")
_LEADS_ON = re.compile(r".*:|\W|\(?\w{1,2}[.)]")  # a label, a bullet or a number, which belongs with what follows
_BOXES = (pdfium.FPDF_FORMFIELD_CHECKBOX, pdfium.FPDF_FORMFIELD_RADIOBUTTON)
_NO_VALUE = (pdfium.FPDF_FORMFIELD_PUSHBUTTON, pdfium.FPDF_FORMFIELD_SIGNATURE)


class _Span(Struct):
    left: float
    right: float
    text: str


class _Line(Struct):
    bottom: float
    top: float
    spans: list[_Span]

    @property
    def height(self) -> float:
        return max(self.top - self.bottom, 1)


def page_text(page: pypdfium2.PdfPage, layer: pypdfium2.PdfTextPage) -> str:
    lines = list(_lines(layer))
    for field in _annotations(page):
        _place(field, lines)
    for line in lines:
        line.spans = _cells(line)
    return "\n".join(_blocks(lines))


def has_picture(page: pypdfium2.PdfPage) -> bool:
    """Whether a picture covers a good part of the page, as a logo does not."""
    width, height = page.get_size()
    bounds = (picture.get_bounds() for picture in page.get_objects([pdfium.FPDF_PAGEOBJ_IMAGE], max_depth=1))
    return any((right - left) * (top - bottom) > width * height / 4 for left, bottom, right, top in bounds)


def _lines(layer: pypdfium2.PdfTextPage) -> Iterator[_Line]:
    text, handle, edges = layer.get_text_range(), layer.raw, pdfium.FS_RECTF()
    if len(text) != (count := layer.count_chars()):  # the places of characters are found by their index
        text = "".join(chr(min(pdfium.FPDFText_GetUnicode(handle, at), 0x10FFFF) or 32) for at in range(count))
    for line in _LINE.finditer(text):
        spans = []
        for word in _WORD.finditer(text, line.start(), line.end()):
            pdfium.FPDFText_GetLooseCharBox(handle, word.start(), edges)
            left = edges.left
            pdfium.FPDFText_GetLooseCharBox(handle, word.end() - 1, edges)
            letters = word[0][:-1] + "-" if word[0][-1] in _LINE_END_HYPHENS else word[0]
            if len(letters) == 1 or not letters[0].isascii():
                letters = letters[0].translate(signs_of(_font(handle, word.start())) or {}) + letters[1:]
            spans.append(_Span(left, edges.right, letters))
        if spans:
            yield _Line(edges.bottom, edges.top, spans)


def _font(handle: Any, index: int) -> str:
    name = ctypes.create_string_buffer(128)
    pdfium.FPDFText_GetFontInfo(handle, index, name, len(name), None)
    return name.value.decode("latin-1")


def _annotations(page: pypdfium2.PdfPage) -> Iterator[_Line]:
    """Form fields and typed-on text, which are no part of the page's own text."""
    edges = pdfium.FS_RECTF()
    for index in range(pdfium.FPDFPage_GetAnnotCount(page)):
        annotation = pdfium.FPDFPage_GetAnnot(page, index)
        hidden = pdfium.FPDFAnnot_GetFlags(annotation) & pdfium.FPDF_ANNOT_FLAG_HIDDEN
        if not hidden and (text := _annotation_text(annotation, page.formenv).strip()):
            pdfium.FPDFAnnot_GetRect(annotation, edges)
            yield _Line(edges.bottom, edges.top, [_Span(edges.left, edges.right, text)])
        pdfium.FPDFPage_CloseAnnot(annotation)


def _annotation_text(annotation: Any, form: Any) -> str:
    subtype = pdfium.FPDFAnnot_GetSubtype(annotation)
    if subtype == pdfium.FPDF_ANNOT_FREETEXT:
        return _string(pdfium.FPDFAnnot_GetStringValue, annotation, b"Contents")
    if subtype != pdfium.FPDF_ANNOT_WIDGET:
        return ""
    kind = pdfium.FPDFAnnot_GetFormFieldType(form, annotation) if form else -1
    if kind in _BOXES:
        return box(bool(pdfium.FPDFAnnot_IsChecked(form, annotation)))
    if kind >= 0:
        return "" if kind in _NO_VALUE else _string(pdfium.FPDFAnnot_GetFormFieldValue, form, annotation)
    # Merging PDFs often loses the form and keeps its fields.
    state = _string(pdfium.FPDFAnnot_GetStringValue, annotation, b"AS")
    return box(state != "Off") if state else _string(pdfium.FPDFAnnot_GetStringValue, annotation, b"V")


def _string(getter: Callable[..., int], *arguments: object) -> str:
    size = getter(*arguments, None, 0)
    buffer = ctypes.create_string_buffer(size)
    getter(*arguments, ctypes.cast(buffer, ctypes.POINTER(pdfium.FPDF_WCHAR)), size)
    return buffer.raw.decode("utf-16-le", "replace").rstrip("\0")


def _place(field: _Line, lines: list[_Line]) -> None:
    """Put a field on the nearest line that it stands beside, or else under the line above it."""
    span = field.spans[0]
    beside = [line for line in lines if min(line.top, field.top) - max(line.bottom, field.bottom) > line.height / 3]
    if beside:
        line = min(beside, key=lambda line: (round(abs(line.top - field.top)), abs(line.spans[0].left - span.left)))
        line.spans.insert(sum(other.left <= span.left for other in line.spans), span)
    else:
        above = [at for at, line in enumerate(lines) if line.top > field.top]
        nearest = min(above, key=lambda at: (lines[at].top, abs(lines[at].spans[0].left - span.left)), default=-1)
        lines.insert(nearest + 1, _Line(max(field.bottom, field.top - 12), field.top, field.spans))


def _cells(line: _Line) -> list[_Span]:
    cells = [line.spans[0]]
    for before, span in pairwise(line.spans):
        if span.left - before.right > _GAP * line.height:
            cells.append(span)
        else:
            cells[-1] = _Span(cells[-1].left, span.right, f"{cells[-1].text} {span.text}")
    return cells


def _blocks(lines: list[_Line]) -> Iterator[str]:
    at = 0
    while at < len(lines):
        rows = _columns(lines, at) if len(lines[at].spans) > 1 else []
        if rows and (is_row_of_headings(rows[0]) or _is_prose(rows)):
            yield by_column(rows)
            at += len(rows)
        else:
            cells = [span.text for span in lines[at].spans]
            yield "".join(cell + (" " if _LEADS_ON.fullmatch(cell) else " | ") for cell in cells[:-1]) + cells[-1]
            at += 1


def _columns(lines: list[_Line], first: int) -> list[list[str]]:
    """The lines from `first` on, cut where its cells begin, for as long as no text runs across a cut."""
    head = lines[first]
    starts = [span.left for span in head.spans]
    rows: list[list[str]] = []
    for at in range(first, len(lines)):
        line, row = lines[at], [""] * len(starts)
        if at > first and len(line.spans) == 1 and lines[at - 1].bottom - line.top > 2 * line.height:
            break
        for span in line.spans:
            # Text may begin to the left of a heading that is centred over it.
            column = sum(span.left > before.right and span.right > after.left for before, after in pairwise(head.spans))
            if column + 1 < len(starts) and span.right > starts[column + 1]:
                return rows
            row[column] = f"{row[column]} {span.text}".lstrip()
        rows.append(row)
    return rows


def _is_prose(rows: list[list[str]]) -> bool:
    """Whether each column is wrapped text, where a table's cells are short and begin anew."""
    full = [row for row in rows[:8] if all(len(cell.split()) >= 4 for cell in row)]
    carried_on = sum(cell[0].islower() for row in full for cell in row)
    return len(full) >= 2 and full[0] is rows[0] and carried_on >= len(full)
