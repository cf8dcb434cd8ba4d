"""Tells HL7 from JSON, and cuts a run of either into single messages, for the reader, the listener and files.

Input comes as blocks of whole lines. A message that passes `limit` is cut just past it, so memory stays bounded.
"""

import re
import sys
from collections.abc import Iterable, Iterator
from itertools import chain, islice, pairwise

from afternote.errors import PermanentError
from afternote.hl7.er7 import PADDING, trimmed

TOO_LARGE = "the message is larger than max_message_bytes"
GIVEN_UP = "a message is far larger than max_message_bytes, and the rest of the file was not read"
PATIENCE = 4  # times the limit: how far a message that is too large is passed over in search of the next

_HEADER = rb"(?:MSH|FHS|BHS)([^\w\s])(?!\1)[^\w\s]"
_HL7 = re.compile(_HEADER)
_TRAILER = rb"(?:BTS|FTS)(?:\|\d*+(?:\|[^\r\n]*+)?)?[ \t\x1c]*+(?![^\r\n])"
_BOUNDARY = re.compile(rb"[\r\n](?:[\x0b\x1c\t ]|\xef\xbb\xbf)*+(?:%b|%b)[^\r\n]*+" % (_HEADER, _TRAILER))
_JSON = re.compile(rb"""(\[\s*)?\{\s*["}]""")
_FILLED_LINE = re.compile(rb"\S[^\r\n]*+")


def is_hl7(start: bytes) -> bool:
    return _HL7.match(start) is not None


def is_json(start: bytes) -> bool:
    return _JSON.match(start) is not None


def hl7_messages(blocks: Iterable[bytes], limit: int = sys.maxsize) -> Iterator[bytes]:
    """Each message of a file or batch, without the envelope. Stray lines come as a message, to be rejected."""
    message, size = bytearray(), 0
    for block in chain(blocks, [b"FTS"]):
        at = 0
        for boundary in _BOUNDARY.finditer(b"\n" + block):
            message += block[at : boundary.start()]
            if len(message) > limit:
                yield bytes(message[: limit + 1])
            elif body := bytes(message).strip(PADDING):
                yield body + b"\r"
            line, at = trimmed(boundary[0]), boundary.end() - 1
            message, size = bytearray(line if line.startswith(b"MSH") else b""), 0
        size += len(block) - at
        if len(message) <= limit:
            message += block[at:]
        elif size > PATIENCE * limit:
            raise PermanentError(GIVEN_UP)


def json_messages(blocks: Iterable[bytes], by_line: bool = False, limit: int = sys.maxsize) -> Iterator[bytes]:
    """Each line of NDJSON, or the whole of one document."""
    rest = iter(blocks)
    head = opening(rest, limit)
    starts = [trimmed(line[0]).rstrip() for line in islice(_FILLED_LINE.finditer(trimmed(head)), 3)]
    if (by_line and starts[:1] not in ([b"{"], [b"["])) or _is_ndjson(starts):
        lines = (line[0] for block in chain([head], rest) for line in _FILLED_LINE.finditer(block))
        yield from filter(None, (trimmed(line).rstrip(PADDING) for line in lines))
    else:
        document = whole(chain([head], rest), limit)
        yield document if len(document) > limit else trimmed(document).rstrip(PADDING)


def opening(blocks: Iterator[bytes], limit: int) -> bytes:
    """Enough blocks to hold three lines that are not blank, from which a format can be told."""
    head, lines = bytearray(), 0
    for block in blocks:
        head += block
        lines += sum(1 for _ in islice(_FILLED_LINE.finditer(block), 4))
        if lines > 3 or len(head) > limit:
            break
    return bytes(head)


def whole(blocks: Iterable[bytes], limit: int) -> bytes:
    joined = bytearray()
    for block in blocks:
        joined += block
        if len(joined) > limit:
            break
    return bytes(joined)


def _is_ndjson(lines: list[bytes]) -> bool:
    """In one document, a comma or bracket stands between objects. Three lines allow for a damaged one."""
    if not lines or (not lines[0].startswith(b'{"') and not lines[0].endswith(b"}")):
        return False
    pairs = pairwise(lines)
    return any(later.startswith(b"{") and not earlier.endswith((b",", b"[", b":")) for earlier, later in pairs)
