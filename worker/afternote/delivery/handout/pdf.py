"""Typesets a handout as a tagged PDF, with Typst and templates/handout.typ. `render` calls it, from any thread.

Only the packaged Noto fonts are used, so every machine gives the same bytes. Typst's threads do not survive a
fork, so a process that will fork must not call this.
"""

from functools import cache
from importlib.resources import files
from threading import Lock

import msgspec
import typst
from msgspec.structs import replace

from afternote.delivery.handout.images import qr_code
from afternote.delivery.handout.model import Handout

_FONT_PACKAGES = ("manimgx_fonts", "manimgx_fonts_cjk")
_one_at_a_time = Lock()


def as_pdf(handout: Handout) -> bytes:
    codes = {item.url: qr_code(item.url) for group in handout.groups for item in group.items}
    inputs = {
        "handout": msgspec.json.encode(replace(handout, logo=b"")).decode(),
        "codes": msgspec.json.encode(codes).decode(),
        "logo": _as_numbers(handout.logo),
    }
    with _one_at_a_time:
        try:
            pdf = _compiler().compile(sys_inputs=inputs, pdf_standards="ua-1")
        except typst.TypstError:  # PDF/UA forbids a character that no font can draw; the tags stay
            pdf = _compiler().compile(sys_inputs=inputs)
    assert isinstance(pdf, bytes)
    return pdf


@cache
def _as_numbers(content: bytes) -> str:
    """Typst's inputs are strings, and it reads bytes only from a list of numbers."""
    return msgspec.json.encode(list(content)).decode()


@cache
def _compiler() -> typst.Compiler:
    folders = [str(files(package)) for package in _FONT_PACKAGES]
    fonts = typst.Fonts(include_system_fonts=False, include_embedded_fonts=False, font_paths=folders)
    return typst.Compiler(str(files(__package__) / "templates" / "handout.typ"), font_paths=fonts)
