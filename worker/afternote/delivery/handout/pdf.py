"""Typesets a handout as a tagged PDF, with Typst and templates/handout.typ. `render` calls it, from any thread.

The font is matplotlib's DejaVu Sans, so every machine gives the same bytes. A script that it lacks is set in the
system's fonts, or else as empty boxes. Typst's threads do not survive a fork, so a process that will fork must not
call this.
"""

from contextlib import suppress
from functools import cache
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from threading import Lock
from typing import Any

import msgspec
import typst
from msgspec.structs import replace

from afternote.delivery.handout.images import qr_code
from afternote.delivery.handout.model import Handout

_FONT = "DejaVu Sans"
_one_at_a_time = Lock()


def as_pdf(handout: Handout) -> bytes:
    codes = {item.url: qr_code(item.url) for group in handout.groups for item in group.items}
    inputs = {
        "handout": msgspec.json.encode(replace(handout, logo=b"")).decode(),
        "codes": msgspec.json.encode(codes).decode(),
        "logo": _as_numbers(handout.logo),
    }
    with _one_at_a_time:
        for system_fonts in (False, True):
            with suppress(typst.TypstError):  # PDF/UA forbids a character that no font can draw
                return _compile(inputs, ["ua-1"], system_fonts=system_fonts)
        return _compile(inputs, [], system_fonts=True)  # it still has its tags


def _compile(inputs: dict[str, str], standards: Any, *, system_fonts: bool) -> bytes:
    fonts = msgspec.json.encode([_FONT, *_system_families()] if system_fonts else [_FONT]).decode()
    pdf = _compiler(system_fonts).compile(sys_inputs=inputs | {"fonts": fonts}, pdf_standards=standards)
    assert isinstance(pdf, bytes)
    return pdf


@cache
def _system_families() -> list[str]:
    return sorted(typst.Fonts(include_embedded_fonts=False).families(), key=lambda name: ("Sans" not in name, name))


@cache
def _as_numbers(content: bytes) -> str:
    """Typst's inputs are strings, and it reads bytes only from a list of numbers."""
    return msgspec.json.encode(list(content)).decode()


@cache
def _compiler(system_fonts: bool) -> typst.Compiler:
    matplotlib = find_spec("matplotlib")  # importing it takes a second, and writes to the user's home
    assert matplotlib
    assert matplotlib.origin
    folder = Path(matplotlib.origin).parent / "mpl-data" / "fonts" / "ttf"
    fonts = typst.Fonts(include_system_fonts=system_fonts, include_embedded_fonts=False, font_paths=[folder])
    return typst.Compiler(str(files(__package__) / "templates" / "handout.typ"), font_paths=fonts)
