"""A user's file to messages, a line at a time, so that a year's export does not fill memory."""

import gzip
import re
import zlib
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from afternote.errors import PermanentError
from afternote.hl7.er7 import trimmed
from afternote.intake.attachments.text import Content, text_of
from afternote.intake.reader import read_message
from afternote.intake.screening import ignored, rejected, with_text
from afternote.intake.splitting import hl7_messages, is_hl7, is_json, json_messages
from afternote.notes import NoteEvent, Outcome
from afternote.settings import Settings
from afternote.settings.intake import DEFAULT_SOURCE

_MESSAGE_SUFFIXES = {".hl7", ".er7", ".json", ".ndjson", ".jsonl"}
_SEGMENT = re.compile(rb"(?:^|[\r\n])(?:MSH|EVN|PID|TXA|OBR|OBX)\|")
_SNIFF = 4096
_HEAD_LINES = 3


def split_file(path: Path) -> Iterator[bytes]:
    """Each HL7 or FHIR message in the file, which may be gzipped. Any other file comes whole."""
    yield from _split(path)[0]


def read_file(path: Path, settings: Settings, source: str | None = None) -> Iterator[NoteEvent]:
    """At least one event. Test messages are read, and a text, HTML, RTF, PDF or C-CDA file is a signed note."""
    try:
        bodies, are_messages = _split(path)
        first = next(bodies, None)
        if first is None:
            yield ignored("the batch holds no message")
        elif not are_messages:
            yield _signed_note(first, path, settings, source)
        else:
            for body in chain([first], bodies):
                yield from read_message(body, settings, source=source, allow_test=True)
    except PermanentError as error:
        yield rejected(str(error))


def _split(path: Path) -> tuple[Iterator[bytes], bool]:
    """The parts, and whether they are messages. A damaged one counts: read as prose, its drafts would get links."""
    rest = _lines(path)
    head = _head(rest)
    lines = chain(head, rest)
    start = trimmed(b"".join(head))[:_SNIFF]
    suffix = _suffix(path)
    by_line = suffix in (".ndjson", ".jsonl")
    if is_json(start) or (by_line and start):
        return json_messages(lines, by_line), True
    if is_hl7(start) or _SEGMENT.search(start) or (suffix in (".hl7", ".er7") and start):
        return hl7_messages(lines), True
    return iter([b"".join(lines)]), suffix in _MESSAGE_SUFFIXES or b'resourceType"' in start


def _signed_note(body: bytes, path: Path, settings: Settings, source: str | None) -> NoteEvent:
    media_type = {".htm": "text/html", ".html": "text/html", ".pdf": "application/pdf"}.get(_suffix(path), "")
    content = Content(body, media_type, settings.source(source or DEFAULT_SOURCE).character_set)
    return with_text(NoteEvent(outcome=Outcome.PROCESSED, signed=True), lambda: text_of(content, settings), settings)


def _suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _lines(path: Path) -> Iterator[bytes]:
    """Latin-1 maps each byte to itself, and text mode also ends a line at HL7's bare carriage return."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="latin-1", newline="") as file:
            for line in file:
                yield line.encode("latin-1")
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or "it is not a whole gzip file"
        raise PermanentError(f"cannot read the file: {cause}") from None


def _head(lines: Iterator[bytes]) -> list[bytes]:
    head = []
    filled = 0
    for line in lines:
        head.append(line)
        filled += bool(trimmed(line))
        if filled == _HEAD_LINES:
            break
    return head
