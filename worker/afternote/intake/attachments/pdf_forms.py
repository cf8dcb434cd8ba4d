"""What a PDF form shows apart from the page's text: its fields, typed-on text, and check boxes that are only drawn."""

import ctypes
from collections.abc import Callable, Iterator
from typing import Any

import pypdfium2
import pypdfium2.raw as pdfium
from msgspec import Struct
from msgspec.structs import replace

from afternote.intake.attachments.symbols import box

_BOXES = (pdfium.FPDF_FORMFIELD_CHECKBOX, pdfium.FPDF_FORMFIELD_RADIOBUTTON)
_NO_VALUE = (pdfium.FPDF_FORMFIELD_PUSHBUTTON, pdfium.FPDF_FORMFIELD_SIGNATURE)
_SMALLEST_BOX, _LARGEST_BOX = 6, 17  # points; a bullet is smaller
_MOST_SHAPES = 1500  # a page with more small ones is a drawing


class PlacedText(Struct):
    """Text and its place on the page, in points from the bottom left."""

    left: float
    bottom: float
    right: float
    top: float
    text: str = ""

    @property
    def height(self) -> float:
        return max(self.top - self.bottom, 1)

    def is_beside(self, other: "PlacedText") -> bool:
        return min(self.top, other.top) - max(self.bottom, other.bottom) > min(self.height, other.height) / 2

    def holds_middle_of(self, other: "PlacedText") -> bool:
        return self.left < (other.left + other.right) / 2 < self.right and (
            self.bottom < (other.bottom + other.top) / 2 < self.top
        )


class _Shape(Struct):
    place: PlacedText
    is_dark: bool  # filled, and not with white
    is_stroke: bool  # too few points to close a square: a tick or a cross


def form_marks(page: pypdfium2.PdfPage, words: list[PlacedText]) -> list[PlacedText]:
    fields = list(_annotations(page))
    # A field, or a typed X, says more than the box that is drawn around it.
    return fields + [each for each in _drawn_boxes(page) if not any(map(each.holds_middle_of, fields + words))]


def _annotations(page: pypdfium2.PdfPage) -> Iterator[PlacedText]:
    edges = pdfium.FS_RECTF()
    for index in range(pdfium.FPDFPage_GetAnnotCount(page)):
        annotation = pdfium.FPDFPage_GetAnnot(page, index)
        hidden = pdfium.FPDFAnnot_GetFlags(annotation) & pdfium.FPDF_ANNOT_FLAG_HIDDEN
        if not hidden and (text := _annotation_text(annotation, page.formenv).strip()):
            pdfium.FPDFAnnot_GetRect(annotation, edges)
            yield PlacedText(edges.left, edges.bottom, edges.right, edges.top, text)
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


def _drawn_boxes(page: pypdfium2.PdfPage) -> Iterator[PlacedText]:
    """Each small square outline, which is ticked if a smaller shape lies within it."""
    shapes = list(_small_shapes(page))
    found: list[PlacedText] = []
    for shape in shapes if len(shapes) <= _MOST_SHAPES else ():
        place = shape.place
        is_square = place.height >= _SMALLEST_BOX and abs(place.right - place.left - place.height) < 1
        if is_square and not shape.is_stroke and not any(each.holds_middle_of(place) for each in found):
            found.append(place)
            within = [other for other in shapes if place.holds_middle_of(other.place)]
            ticked = any(other.is_stroke or other.place.height < place.height * 0.8 for other in within)
            if ticked or not all(other.is_dark for other in within):  # a solid square is a bullet
                yield replace(place, text=box(ticked).strip())


def _small_shapes(page: pypdfium2.PdfPage) -> Iterator[_Shape]:
    edges = [ctypes.c_float() for _ in range(4)]
    colour, fill, stroke = [ctypes.c_uint() for _ in range(4)], ctypes.c_int(), ctypes.c_int()
    for index in range(pdfium.FPDFPage_CountObjects(page)):
        drawn = pdfium.FPDFPage_GetObject(page.raw, index)
        if pdfium.FPDFPageObj_GetType(drawn) != pdfium.FPDF_PAGEOBJ_PATH:
            continue
        pdfium.FPDFPageObj_GetBounds(drawn, *edges)
        left, bottom, right, top = (edge.value for edge in edges)
        if 2 < right - left <= _LARGEST_BOX and 2 < top - bottom <= _LARGEST_BOX:
            pdfium.FPDFPath_GetDrawMode(drawn, fill, stroke)
            pdfium.FPDFPageObj_GetFillColor(drawn, *colour)
            is_dark = bool(fill.value) and min(each.value for each in colour[:3]) < 200
            yield _Shape(PlacedText(left, bottom, right, top), is_dark, pdfium.FPDFPath_CountSegments(drawn) < 5)
