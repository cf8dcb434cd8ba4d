"""One PDF page as text: PDFium's lines, with form fields put in their places and side-by-side columns read in turn."""

import ctypes
import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import pypdfium2
import pypdfium2.raw as pdfium
from msgspec.structs import replace

from afternote.intake.attachments.pdf_forms import PlacedText, form_marks
from afternote.intake.attachments.symbols import signs_of
from afternote.intake.attachments.tables import Row, are_sections, by_column

Line = list[PlacedText]

_CELL_GAP, _WORD_GAP = 1.2, 0.1  # in line heights
_SAMPLE_LINES = 10
_LINE_END_HYPHENS = "\x02\ufffe"  # PDFium's marks, each in place of a hyphen and a line break
_WORD = re.compile(rf"[^\s{_LINE_END_HYPHENS}]+[{_LINE_END_HYPHENS}]?")
_LEADS_ON = re.compile(r".*:|\W|\(?\w{1,2}[.)]")  # a label, a bullet or a number, which belongs with what follows


def page_text(page: pypdfium2.PdfPage, layer: pypdfium2.PdfTextPage) -> str:
    lines = _lines(layer)
    for mark in form_marks(page, [word for line in lines for word in line]):
        _place(mark, lines)
    return "\n".join(_blocks([_cells(line) for line in lines]))


def has_picture(page: pypdfium2.PdfPage) -> bool:
    """Whether a picture covers a good part of the page, as a logo does not."""
    width, height = page.get_size()
    bounds = (picture.get_bounds() for picture in page.get_objects([pdfium.FPDF_PAGEOBJ_IMAGE], max_depth=1))
    return any((right - left) * (top - bottom) > width * height / 4 for left, bottom, right, top in bounds)


def _lines(layer: pypdfium2.PdfTextPage) -> list[Line]:
    """In the order drawn. PDFium takes some sparse pages for vertical writing, and breaks lines at each letter."""
    lines: list[Line] = []
    for word, begins_line in _words(layer):
        last = lines[-1][-1] if lines else None
        if last is None or (begins_line and not (word.is_beside(last) and word.left > last.left)):
            lines.append([word])
        elif begins_line and word.left - last.right < _WORD_GAP * word.height:
            lines[-1][-1] = replace(last, right=word.right, text=last.text + word.text)
        else:
            lines[-1].append(word)
    return lines


def _words(layer: pypdfium2.PdfTextPage) -> Iterator[tuple[PlacedText, bool]]:
    text, handle, edges = layer.get_text_range(), layer.raw, pdfium.FS_RECTF()
    if len(text) != (count := layer.count_chars()):  # the places of characters are found by their index
        text = "".join(chr(min(pdfium.FPDFText_GetUnicode(handle, at), 0x10FFFF) or 32) for at in range(count))
    after = 0
    for word in _WORD.finditer(text):
        start, end = word.span()
        pdfium.FPDFText_GetLooseCharBox(handle, start, edges)
        left = edges.left
        pdfium.FPDFText_GetLooseCharBox(handle, end - 1, edges)
        letters = word[0][:-1] + "-" if word[0][-1] in _LINE_END_HYPHENS else word[0]
        if len(letters) == 1 or not letters[0].isascii():
            letters = letters[0].translate(signs_of(_font(handle, start)) or {}) + letters[1:]
        yield (
            PlacedText(left, edges.bottom, edges.right, edges.top, letters),
            start == after or "\n" in text[after:start],
        )
        after = end


def _font(handle: Any, index: int) -> str:
    name = ctypes.create_string_buffer(128)
    pdfium.FPDFText_GetFontInfo(handle, index, name, len(name), None)
    return name.value.decode("latin-1")


def _place(mark: PlacedText, lines: list[Line]) -> None:
    """Put a field or box on the nearest line that it stands beside, or else under the line above it."""
    if beside := [line for line in lines if mark.is_beside(line[0])]:
        line = min(beside, key=lambda line: abs(line[0].top - mark.top) * 10 + abs(line[0].left - mark.left))
        line.insert(sum(word.left <= mark.left for word in line), replace(mark, bottom=line[0].bottom, top=line[0].top))
    else:
        above = [at for at, line in enumerate(lines) if line[0].top > mark.top]
        nearest = min(above, key=lambda at: lines[at][0].top * 10 + abs(lines[at][0].left - mark.left), default=-1)
        lines.insert(nearest + 1, [mark])


def _cells(words: Line) -> Line:
    cells = [words[0]]
    for before, word in pairwise(words):
        if word.left - before.right > _CELL_GAP * word.height:
            cells.append(word)
        else:
            cells[-1] = replace(cells[-1], right=word.right, text=f"{cells[-1].text} {word.text}")
    return cells


def _blocks(lines: list[Line]) -> Iterator[str]:
    at = 0
    while at < len(lines):
        cells = [cell.text for cell in lines[at]]
        if len(cells) > 1 and _are_columns(list(_columns(lines[at : at + _SAMPLE_LINES]))):
            rows = list(_columns(lines[at:]))
            yield by_column(rows)
            at += len(rows)
        else:
            yield "".join(cell + (" " if _LEADS_ON.fullmatch(cell) else " | ") for cell in cells[:-1]) + cells[-1]
            at += 1


def _columns(lines: list[Line]) -> Iterator[Row]:
    """The lines in the columns that the first one begins, until one runs across two columns or follows a wide gap."""
    columns = [(cell.left, cell.right) for cell in lines[0]]
    yield [cell.text for cell in lines[0]]
    for above, line in pairwise(lines):
        if len(line) == 1 and above[0].bottom - line[0].top > 2 * line[0].height:
            return
        row = [""] * len(columns)
        for index, cell in enumerate(line):
            distances = [max(left - cell.right, cell.left - right) for left, right in columns]
            if sum(distance < 0 for distance in distances) > 1:
                return
            nearest = distances.index(min(distances))
            at = index if len(line) == len(columns) and min(distances) >= 0 else nearest
            columns[at] = min(columns[at][0], cell.left), max(columns[at][1], cell.right)
            row[at] = f"{row[at]} {cell.text}".lstrip()
        yield row


def _are_columns(rows: list[Row]) -> bool:
    return are_sections(rows) or _is_prose(rows)


def _is_prose(rows: list[Row]) -> bool:
    """Whether each column is wrapped text, where a table's cells are short and begin anew."""
    full = [row for row in rows if all(len(cell.split()) >= 4 for cell in row)]
    carried_on = sum(cell[0].islower() for row in full for cell in row)
    return len(full) >= 2 and full[0] is rows[0] and carried_on >= len(full)
