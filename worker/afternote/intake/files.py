"""Reads a user's file for the CLI, a block at a time, so that neither a year's export nor a gzip bomb fills memory."""

import codecs
import gzip
import re
import zlib
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import IO

from afternote.charsets import decode
from afternote.errors import PermanentError
from afternote.hl7.er7 import trimmed
from afternote.intake.attachments.text import begins_document, text_of
from afternote.intake.attachments.values import Content
from afternote.intake.reader import read_message, stand_in_for
from afternote.intake.screening import ignored, rejected, with_text
from afternote.intake.splitting import (
    GIVEN_UP,
    PATIENCE,
    TOO_LARGE,
    hl7_messages,
    is_hl7,
    is_json,
    json_messages,
    opening,
    whole,
)
from afternote.notes import NoteEvent, Outcome
from afternote.settings import Settings
from afternote.settings.intake import DEFAULT_SOURCE

_MESSAGE_SUFFIXES = {".hl7", ".er7", ".json", ".ndjson", ".jsonl"}
_SEGMENT = re.compile(rb"[\r\n](?:MSH|EVN|PID|TXA|OBR|OBX)\|")
_SNIFF = 4096
_BLOCK = 2**13
_LINE_ENDS = ("\r", "\n")


def split_file(path: Path, settings: Settings) -> Iterator[bytes]:
    """Each HL7 or FHIR message in the file, which may be gzipped. Any other file comes whole.

    Raises after the others if one is too large. Of an HL7 one, the segments before its text come in its place.
    """
    refused = 0
    for body in _split(path, settings.max_message_bytes)[0]:
        if len(body) <= settings.max_message_bytes:
            yield body
            continue
        refused += 1
        if is_hl7(body):
            yield stand_in_for(body)
    if refused:
        raise PermanentError(TOO_LARGE if refused == 1 else f"{refused} messages are larger than max_message_bytes")


def read_file(path: Path, settings: Settings, source: str | None = None) -> Iterator[NoteEvent]:
    """At least one event. Test messages are read, and a text, HTML, RTF, Word, PDF or C-CDA file is a signed note."""
    try:
        bodies, are_messages = _split(path, settings.max_message_bytes)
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


def _split(path: Path, limit: int) -> tuple[Iterator[bytes], bool]:
    """The parts, and whether they are messages. A damaged one counts: read as prose, its drafts would get links."""
    rest = _blocks(path, limit)
    head = opening(rest, limit)
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):  # as Notepad and PowerShell save "Unicode"
        head = whole(chain([head], rest), limit)
        head, rest = codecs.BOM_UTF8 + decode(head, None).encode(), iter(())
        if len(head) > limit // 2:
            raise PermanentError("a UTF-16 file is read whole, and this one is too large: save it as UTF-8")
    blocks = chain([head], rest)
    start = trimmed(head)[:_SNIFF]
    suffix = _suffix(path)
    by_line = suffix in (".ndjson", ".jsonl")
    if begins_document(start) and suffix not in _MESSAGE_SUFFIXES:
        return iter([whole(blocks, limit)]), False
    if is_json(start) or (by_line and start):
        return json_messages(blocks, by_line, limit), True
    if is_hl7(start) or _SEGMENT.search(b"\n" + start) or (suffix in (".hl7", ".er7") and start):
        return hl7_messages(blocks, limit), True
    return iter([whole(blocks, limit)]), suffix in _MESSAGE_SUFFIXES or b'resourceType"' in start


def _signed_note(body: bytes, path: Path, settings: Settings, source: str | None) -> NoteEvent:
    media_type = {".htm": "text/html", ".html": "text/html", ".pdf": "application/pdf"}.get(_suffix(path), "")
    content = Content(body, media_type, settings.source(source or DEFAULT_SOURCE).character_set)
    return with_text(NoteEvent(outcome=Outcome.PROCESSED, signed=True), lambda: text_of(content, settings), settings)


def _suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _blocks(path: Path, limit: int) -> Iterator[bytes]:
    """Runs of whole lines. A line that passes the limit is cut just past it."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        # Latin-1 maps each byte to itself, and text mode also ends a line at HL7's bare carriage return.
        with opener(path, "rt", encoding="latin-1", newline="") as file:
            while block := file.read(_BLOCK):
                end = file.readline(limit + 1)
                is_cut = len(end) > limit and not end.endswith(_LINE_ENDS)
                yield (block + end + "\n" * is_cut).encode("latin-1")
                if is_cut:
                    _pass_line(file, limit)
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or "it is not a whole gzip file"
        raise PermanentError(f"cannot read the file: {cause}") from None


def _pass_line(file: IO[str], limit: int) -> None:
    for _ in range(PATIENCE * limit // _BLOCK + 1):
        if not (piece := file.readline(_BLOCK)) or piece.endswith(_LINE_ENDS):
            return
    raise PermanentError(GIVEN_UP)
