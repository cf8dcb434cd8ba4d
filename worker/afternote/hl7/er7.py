"""Splits an HL7 v2 message in the pipe encoding (ER7) into segments and fields, for intake and the listener.

hl7apy is a thousand times slower at this, and drops text and segments.
"""

import codecs
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import repeat

from msgspec import Struct

from afternote.charsets import decode
from afternote.errors import PermanentError

PADDING = b"\x0b\x1c\r\n\t \x00\x1a"  # MLLP's framing bytes, blank lines and DOS's end of file
HEADER_BYTES = 4096
MAX_SEGMENTS = 200_000
MAX_DELIMITERS = 3_000_000  # a part that is split off takes about 60 bytes
_LONGEST_PREAMBLE = 2**16
_PADDING = PADDING.decode()
_FIRST_OBX = re.compile(rb"[\r\n](?:OBX|(?!TXA)\w{0,4}\|\d*\|(?:TX|FT|ED)\|)")  # or one whose name is damaged
_HEADER = re.compile(rb"MSH([^\w\s])([^\r\n]*)")

# HL7 table 0211. Windows senders label their curly quotes 8859/1, where those bytes are never text.
_CHARACTER_SETS = {
    "8859/1": "cp1252",
    "UNICODE UTF-8": "utf-8",
    "UNICODE": "utf-8",
    "GB 18030-2000": "gb18030",
    "KS X 1001": "euc_kr",
    "BIG-5": "big5",
    **{f"8859/{part}": f"iso8859-{part}" for part in (2, 3, 4, 5, 6, 7, 8, 9, 15)},
}

# After an OBX, a line that is none of these nor a Z segment is the rest of its text, cut by a raw line break.
_SEGMENT_NAMES = (
    "AL1 ARV CON CTD CTI DEV DG1 DSC EVN FT1 GT1 IAM IN1 IN2 IN3 MRG MSH NK1 NTE OBR OBX OH1 OH2 OH3 OH4 ORC PD1 PID "
    "PR1 PRT PV1 PV2 ROL SAC SFT SGH SGT SPM TQ1 TQ2 TXA UAC"
)
_SEGMENTS = frozenset(_SEGMENT_NAMES.split())
_STATUSES = frozenset("CDFPRUWX")  # of OBX-11
_STANDARD = "|^~\\&"
STANDARD_ESCAPES = str.maketrans({"|": "\\F\\", "^": "\\S\\", "~": "\\R\\", "\\": "\\E\\", "&": "\\T\\", "\n": " "})
_FORMATTING = {".br": "\n", ".sp": "\n\n", ".ce": "\n", ".sk": " "}


class Syntax(Struct, frozen=True):
    """One message's delimiters (MSH-1 and MSH-2) and character set."""

    field: str
    component: str
    repeat: str
    escape: str
    subcomponent: str
    truncation: str
    codec: str | None

    def unescape(self, value: str) -> str:
        if self.escape not in value:
            return value
        return _escapes(self.escape).sub(self._meaning, value)

    def _meaning(self, match: re.Match[str]) -> str:
        delimiter, hexadecimal, command = match.groups()
        if delimiter:
            marks = (self.field, self.component, self.repeat, self.escape, self.subcomponent, self.truncation)
            return marks["FSRETP".index(delimiter)]
        if hexadecimal:
            data = bytes.fromhex(hexadecimal.replace(self.escape, "").upper().replace("X", ""))
            try:
                text = decode(data, self.codec)
            except PermanentError:  # senders write a Latin-1 code here, whatever the message's character set
                text = decode(data, None)
            text = text.replace("\0", "")  # HAPI writes a carriage return as X000d
            return text.replace("\r\n", "\n").replace("\r", "\n")
        return _FORMATTING.get(command, "")


@lru_cache(maxsize=8)
def _escapes(character: str) -> re.Pattern[str]:
    """Only the standard's sequences, so that a bare backslash in prose loses no words."""
    mark = re.escape(character)
    digits = "[Xx](?:[0-9A-Fa-f]{2})++"
    hexadecimal = f"{digits}(?:{mark}{mark}{digits}(?={mark}))*"  # one character's bytes may be in several sequences
    command = r"\.(?:br|sp|ce|sk|fi|nf|in|ti)"
    unseen = "[HN]|C[0-9A-Fa-f]{4}|M(?:[0-9A-Fa-f]{2}){2,3}"  # highlighting, and switches of character set
    return re.compile(rf"{mark}(?:([FSRETP])|({hexadecimal})|({command}) ?[+-]?\d*|{unseen}){mark}")


class Segment(Struct, eq=False, gc=False):
    """Positions count from 1, as the standard's do. What is absent, or the null `""`, reads as empty."""

    name: str
    fields: list[str]  # the first is the name
    syntax: Syntax

    def raw(self, field: int) -> str:
        fields = self.fields
        return fields[field] if field < len(fields) and fields[field] != '""' else ""

    def get(self, field: int) -> str:
        """The first component of the first repeat."""
        value = self.raw(field)
        if not value or value.isalnum():
            return value
        return self._leaf(value.partition(self.syntax.repeat)[0].partition(self.syntax.component)[0])

    def code(self, field: int) -> str:
        return self.get(field).upper()

    def components(self, field: int, count: int) -> list[str]:
        """The first `count` components of the first repeat."""
        first = self.raw(field).partition(self.syntax.repeat)[0]
        return self.split(first, self.syntax.component, count)

    def split(self, value: str, delimiter: str, count: int) -> list[str]:
        parts = [part if not part or part.isalnum() else self._leaf(part) for part in value.split(delimiter, count)]
        return (parts + [""] * count)[:count]

    def repeats(self, field: int) -> list[str]:
        return self.raw(field).split(self.syntax.repeat)

    def in_standard_delimiters(self) -> str:
        """The whole segment, other than an MSH, as it would stand in a message that uses `|^~\\&`."""
        syntax = self.syntax
        line = syntax.field.join(self.fields).replace("\n", " ")
        own = syntax.field + syntax.component + syntax.repeat + syntax.escape + syntax.subcomponent
        if own == _STANDARD:
            return line
        pieces = re.split(f"([{re.escape(own.replace(syntax.escape, ''))}])", line)
        pieces[::2] = [syntax.unescape(text).translate(STANDARD_ESCAPES) for text in pieces[::2]]
        pieces[1::2] = [_STANDARD[own.index(mark)] for mark in pieces[1::2]]
        return "".join(pieces)

    def _leaf(self, value: str) -> str:
        return "" if value == '""' else self.syntax.unescape(value).strip()


def column(segments: list[Segment], field: int) -> list[str]:
    """A field of each segment, as `raw` gives it. A note may have an OBX a line, so it is read in one pass."""
    with suppress(IndexError):
        if '""' not in (values := [segment.fields[field] for segment in segments]):
            return values
    return [segment.raw(field) for segment in segments]


def codes(segments: list[Segment], field: int) -> set[str]:
    """The distinct codes in a field. Each distinct value is parsed once."""
    distinct = dict(zip(column(segments, field), segments, strict=True))
    return {segment.code(field) for segment in distinct.values()}


def trimmed(body: bytes) -> bytes:
    return body.lstrip(PADDING).removeprefix(codecs.BOM_UTF8).lstrip(PADDING)


def read_header(body: bytes) -> Segment:
    """The MSH alone, as Latin-1: it must be read before the character set is known."""
    match = _HEADER.match(trimmed(body))
    if not match:
        raise PermanentError("the HL7 message does not begin with an MSH segment")
    separator = match[1].decode("latin-1")
    fields = match[2].decode("latin-1").split(separator, 30)
    return Segment("MSH", ["MSH", separator, *fields], _syntax(separator, fields[0], "latin-1"))


def header_of(message: bytes) -> Segment | None:
    try:
        return read_header(message[:HEADER_BYTES])
    except PermanentError:
        return None


@lru_cache(maxsize=32)
def _syntax(field: str, marks: str, codec: str | None) -> Syntax:
    every = field + marks
    if len(marks) not in (4, 5) or not re.fullmatch(r"[!-/:-@\[-`{-~]+", every) or len(set(every)) < len(every):
        raise PermanentError("MSH-2 does not hold four or five distinct encoding characters")
    return Syntax(field, marks[0], marks[1], marks[2], marks[3], marks[4:] or "#", codec)


def codec_of(header: Segment, default: str | None) -> str | None:
    named = header.code(18)
    if named in ("", "ASCII", "ISO IR6"):  # the default extends ASCII
        return default
    if named.startswith("UNICODE UTF-") and named not in _CHARACTER_SETS:
        raise PermanentError("MSH-18 names UTF-16 or UTF-32; send UTF-8")
    return _CHARACTER_SETS.get(named, named)


def before_text(message: bytes) -> bytes:
    """The whole segments that stand before any OBX: enough to tell which document is meant, and its status."""
    start = trimmed(message[:_LONGEST_PREAMBLE])
    obx = _FIRST_OBX.search(start)
    return start[: obx.start() if obx else max(start.rfind(b"\r"), start.rfind(b"\n"), 0)]


def read_segments(body: bytes, header: Segment, codec: str | None) -> list[Segment]:
    syntax = _syntax(header.raw(1), header.raw(2), codec)
    if len(body) > MAX_SEGMENTS:
        _check_size(body, header)
    text = decode(trimmed(body), codec).rstrip(_PADDING)
    lines = (text.replace("\r\n", "\r").replace("\n", "\r") if "\n" in text else text).split("\r")
    separator = syntax.field
    if not all(start[3:] == separator and start[:3] in _SEGMENTS for start in {line[:4] for line in lines}):
        lines = list(_whole_segments(lines, separator))
    segments = [Segment(fields[0], fields, syntax) for fields in map(str.split, lines, repeat(separator))]
    segments[0].fields.insert(1, syntax.field)
    for segment in segments:
        if len(segment.fields) > 12 and segment.name == "OBX" and len(segment.fields[11]) != 1:
            _rejoin_text(segment.fields, separator)
    return segments


def _check_size(body: bytes, header: Segment) -> None:
    """Before anything is split, since tiny parts take many times their size."""
    if body.count(b"\r") + body.count(b"\n") - body.count(b"\r\n") > MAX_SEGMENTS:
        raise PermanentError(f"the message has more than {MAX_SEGMENTS:,} segments")
    if sum(map(body.count, (header.raw(1) + header.raw(2)).encode())) > MAX_DELIMITERS:
        raise PermanentError(f"the message has more than {MAX_DELIMITERS:,} delimiters")


def _rejoin_text(obx: list[str], separator: str) -> None:
    """An unescaped separator, as in "pneumonia | ruled out", pushes the text's end and OBX-11 to later fields."""
    if obx[2] in ("TX", "FT"):
        status = next((at for at in range(12, len(obx)) if obx[at] in _STATUSES and not any(obx[at - 5 : at])), None)
        if status:
            obx[5 : status - 5] = [separator.join(obx[5 : status - 5]).rstrip(separator)]


def hides_header(segment: Segment) -> bool:
    """Whether an MSH or a PID lies within this segment, for want of a line end or of capitals."""
    if len(segment.fields) < 7 or segment.name == "MSH":
        return False
    syntax = segment.syntax
    bar, caret = re.escape(syntax.field), re.escape(syntax.component)
    field = rf"[^{bar}]{{0,1000}}"
    # A PID is told by its identifier and name, since "PID" also ends lines of prose.
    pattern = rf"(?i:PID){bar}\d*{bar}{field}{bar}(?!{bar}){field}{bar}{field}{bar}{field}{caret}|MSH{bar}{caret}"
    return bool(re.compile(pattern).search(syntax.field.join(segment.fields), 3 if segment.name == "PID" else 0))


def _whole_segments(lines: list[str], separator: str) -> Iterator[str]:
    pieces: list[str] = []
    blank = 0
    for line in lines:
        start = line.lstrip(_PADDING)
        if not start:
            blank += 1
            continue
        if _is_damaged_obx(start, separator):
            raise PermanentError("a segment has the fields of an OBX but not its name, so its text would be lost")
        if start[:4] == "ADD" + separator and pieces:
            pieces.append(start[4:])
        elif pieces and not _begins_segment(start, separator, pieces[0]):
            pieces.append("\n" * (blank + 1) + line)
        else:
            if pieces:
                yield "".join(pieces)
            pieces = [start]
        blank = 0
    yield "".join(pieces)


def _is_damaged_obx(line: str, separator: str) -> bool:
    name, number, kind, *rest = (*line.split(separator, 5), "", "")
    unknown = len(name) <= 4 and name not in _SEGMENTS and not name.startswith("Z")
    return unknown and (not number or number.isdigit()) and kind in ("TX", "FT", "ED") and len(rest) > 4


def _begins_segment(line: str, separator: str, previous: str) -> bool:
    name = line[:3]
    if line[3:4] != separator:
        return len(line) == 3 and name in ("PID", "OBR")  # empty, yet what follows belongs to it
    return name.isupper() and (name in _SEGMENTS or name[0] == "Z" or not previous.startswith("OBX"))
