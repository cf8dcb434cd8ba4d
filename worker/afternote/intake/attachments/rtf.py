"""RTF to the text that its reader sees.

striprtf supplies the tables of control words and character sets. Its own conversion keeps struck-out text, and loses
check boxes, text boxes and all that follows a first document, so the tokens are walked here.
"""

import re
from copy import copy
from typing import Literal

from msgspec import Struct
from striprtf.striprtf import charset_map, destinations, specialchars

from afternote.errors import PermanentError
from afternote.intake.attachments.symbols import box, signs_of
from afternote.intake.attachments.tables import Row, table_text
from afternote.intake.attachments.values import TOO_LONG, Text
from afternote.settings.intake import MAX_NESTING

MAX_TOKENS = 3_000_000
Mode = Literal["text", "skip", "fonts", "frame", "instruction", "form", "choice"]

_TOKEN = re.compile(
    r"\\([a-zA-Z]{1,32})(-?\d{1,10})? ?|((?:\\'[0-9a-fA-F]{2}[\r\n]*+)++)|\\(.)|([{}])|([^\\{}]+)", re.DOTALL
)
_BINARY = re.compile(rb"\\\\|\\bin(\d{1,10}) ?")
_SYMBOL_FIELD = re.compile(r'\s*SYMBOL\s+(\d{1,3})\s.*?\\f\s*"([^"]*)"')
_MODES: dict[str, Mode] = {
    **dict.fromkeys(destinations, "skip"),
    **dict.fromkeys(("shp", "shpinst", "shpgrp", "do", "object", "nesttableprops"), "frame"),  # text lies deeper
    **dict.fromkeys(("shptxt", "dptxbxtext", "result", "footnote", "pntext", "upr"), "text"),
    "fonttbl": "fonts",
    "fldinst": "instruction",
    "formfield": "form",
    "ffl": "choice",
}
_SET_APART = {"shptxt", "dptxbxtext", "footnote"}
_CHARACTERS: dict[str, str] = {**specialchars, "nestcell": " | ", "\r": "\n", "-": "", "_": "-", "column": "\n"}
_STRIKING = {"strike", "striked", "deleted", "v"}
_FORM_WORDS = {"fftype", "ffres", "ffdefres"}
_UNSET = 25  # \ffres: the field has its default


class _Group(Struct):
    mode: Mode = "text"
    struck: frozenset[str] = frozenset()
    font: int = 0
    fallback: int = 1  # the characters that follow each \u, for readers without Unicode
    set_apart: bool = False


def without_binary(rtf: bytes) -> bytes:
    """Without \\bin data, which may hold any byte, and so must go before the rest is decoded."""
    kept, start, at = bytearray(), 0, 0
    while found := _BINARY.search(rtf, at):
        at = found.end()
        if found[1]:
            kept += rtf[start : found.start()]
            start = at = at + int(found[1])
    return bytes(kept) + rtf[start:]


def rtf_text(rtf: str, max_characters: int) -> Text:
    if len(rtf) > MAX_TOKENS and sum(map(rtf.count, "\\{}")) > MAX_TOKENS:
        raise PermanentError(f"the RTF has more than {MAX_TOKENS:,} control words and braces")
    reader = _Reader(max_characters)
    try:
        reader.read(rtf)
        words = reader.text().encode("utf-16", "surrogatepass").decode("utf-16", "replace")  # joins surrogate pairs
    except (ValueError, LookupError):
        raise PermanentError("the RTF is damaged, or not in the code page that it names") from None
    return Text(words, "the RTF is cut off before its end" if reader.is_open else "")


class _Reader:
    def __init__(self, max_characters: int) -> None:
        self._room = 2 * max_characters
        self._group = _Group()
        self._outer: list[_Group] = []
        self._page = _Page()
        self._codec = "cp1252"
        self._default_font = 0
        self._font_codecs: dict[int, str] = {}
        self._font_signs: dict[int, dict[int, str] | None] = {}
        self._optional = False  # after \*, a word that is not known skips its group
        self._to_skip = 0
        self._instruction = ""
        self._form: dict[str, int] = {}
        self._choices: list[str] = []

    @property
    def is_open(self) -> bool:
        return bool(self._outer)

    def text(self) -> str:
        return self._page.text()

    def read(self, rtf: str) -> None:
        for token in _TOKEN.finditer(rtf):
            word, number, hexadecimal, symbol, brace, characters = token.groups()
            if brace:
                self._open() if brace == "{" else self._close()
            elif self._group.mode == "skip":
                continue
            elif word:
                self._control(word, None if number is None else int(number))
            elif characters:
                self._write(self._unskipped(characters.replace("\r", "").replace("\n", "")))
            elif hexadecimal:
                self._write(self._decoded(bytes.fromhex(hexadecimal.replace("\\'", ""))))
            elif symbol == "*":
                self._optional = True
            else:
                self._write(_CHARACTERS.get(symbol, ""))

    def _open(self) -> None:
        if len(self._outer) >= MAX_NESTING:
            raise PermanentError(f"the RTF is nested more than {MAX_NESTING} deep")
        self._outer.append(self._group)
        self._group = copy(self._group)
        self._group.set_apart, self._to_skip = False, 0

    def _close(self) -> None:
        closed, self._group = self._group, self._outer.pop() if self._outer else _Group()
        self._optional, self._to_skip = False, 0
        if closed.set_apart:
            self._page.write("\n")
        if closed.mode != self._group.mode and not closed.struck:
            if closed.mode == "form":
                self._page.write(self._form_value())
            elif closed.mode == "instruction" and (symbol := _SYMBOL_FIELD.match(self._instruction)):
                self._page.write(chr(int(symbol[1])).translate(signs_of(symbol[2]) or {}))

    def _control(self, word: str, number: int | None) -> None:
        group, optional = self._group, self._optional
        self._optional, self._to_skip = False, 0
        if optional or word in _MODES:
            self._begin(word)
        elif word in ("par", "cell", "row", "trowd", "intbl", "pard", "nestrow"):
            if group.mode == "text" or word == "nestrow":
                self._page.mark(word)
        elif word in _CHARACTERS:
            self._write(_CHARACTERS[word])
        elif word in _STRIKING:
            group.struck = group.struck - {word} if number == 0 else group.struck | {word}
        elif word == "plain":
            group.struck, group.font = frozenset(), self._default_font
        elif number is not None:
            self._set(word, number)

    def _set(self, word: str, number: int) -> None:
        if word == "f":
            self._group.font = number
        elif word == "u":
            self._write(chr(number % 0x10000))
            self._to_skip = self._group.fallback
        elif word == "uc":
            self._group.fallback = number
        elif word == "deff":
            self._default_font = self._group.font = number
        elif word == "ansicpg":
            self._codec = {0: "cp1252", 10000: "mac_roman"}.get(number, f"cp{number}")
        elif word == "fcharset" and number and number in charset_map:
            self._font_codecs[self._group.font] = charset_map[number]
        elif word in _FORM_WORDS:
            self._form[word] = number

    def _begin(self, destination: str) -> None:
        self._group.mode = mode = _MODES.get(destination, "skip")
        if mode == "instruction":
            self._instruction = ""
        elif mode == "form":
            self._form, self._choices = {}, []
        elif mode == "choice":
            self._choices.append("")
        elif destination in _SET_APART:
            self._group.set_apart = True
            self._page.write("\n")

    def _form_value(self) -> str:
        value = self._form.get("ffres", _UNSET)
        value = self._form.get("ffdefres", 0) if value == _UNSET else value
        return box(bool(value)) if self._form.get("fftype") == 1 else "".join(self._choices[value : value + 1])

    def _unskipped(self, characters: str) -> str:
        skipped = min(max(self._to_skip, 0), len(characters))
        self._to_skip -= skipped
        return characters[skipped:]

    def _decoded(self, data: bytes) -> str:
        characters, font = self._unskipped(data.decode("latin-1")), self._group.font
        if self._font_signs.get(font) or self._group.mode != "text":
            return characters
        return characters.encode("latin-1").decode(self._font_codecs.get(font, self._codec), "replace")

    def _write(self, text: str) -> None:
        group = self._group
        if not text or (group.struck and text != "\n"):
            return
        self._room -= len(text)
        if self._room < 0:
            raise PermanentError(TOO_LONG)
        if group.mode == "text":
            signs = self._font_signs.get(group.font)
            self._page.write(text.translate(signs) if signs else text)
        elif group.mode == "fonts":
            self._font_signs[group.font] = self._font_signs.get(group.font) or signs_of(text)
        elif group.mode == "instruction":
            self._instruction = (self._instruction + text)[:200]
        elif group.mode == "choice":
            self._choices[-1] = (self._choices[-1] + text)[:200]


class _Page:
    """The text so far. RTF marks only the end of a cell, so a paragraph is open until it is known not to be in one."""

    def __init__(self) -> None:
        self._done: list[str] = []
        self._open: list[str] = []
        self._rows: list[Row] = []
        self._cells: Row = []
        self._in_table = False

    def write(self, text: str) -> None:
        self._open.append(text)

    def mark(self, word: str) -> None:
        if word == "cell":
            self._cells.append("".join(self._open).strip())
            self._open = []
        elif word == "row":
            self._rows.append(self._cells)
            self._cells, self._in_table = [], False
        elif word in ("trowd", "intbl", "pard"):
            self._in_table = word != "pard"
        elif word == "nestrow" or self._in_table or self._cells:
            self._open.append("\n")
        else:
            self._end_paragraph()

    def text(self) -> str:
        if self._cells:
            self.mark("row")
        self._end_paragraph()
        return "\n".join(self._done)

    def _end_paragraph(self) -> None:
        if self._rows:
            self._done.append(table_text(self._rows))
        self._done.append("".join(self._open))
        self._rows, self._open = [], []
