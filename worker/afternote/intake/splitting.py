"""Tells HL7 from JSON, and cuts a run of either into single messages."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice, pairwise

from afternote.hl7.er7 import PADDING, trimmed

_LEAD = rb"(?:[\x0b\x1c\t ]|\xef\xbb\xbf)*+"
_HEADER = rb"(?:MSH|FHS|BHS)([^\w\s])(?!\1)[^\w\s]"
_HL7 = re.compile(_HEADER)
_BOUNDARY = re.compile(_LEAD + rb"(?:" + _HEADER + rb"|(?:BTS|FTS)(?:\|\d*+(?:\|.*)?)?\s*$)")
_JSON = re.compile(rb"""(\[\s*)?\{\s*["}]""")


def is_hl7(start: bytes) -> bool:
    return _HL7.match(start) is not None


def is_json(start: bytes) -> bool:
    return _JSON.match(start) is not None


def hl7_messages(lines: Iterable[bytes]) -> Iterator[bytes]:
    """Each message of a file or batch, without the envelope. Stray lines come as a message, to be rejected."""
    message: list[bytes] = []
    for line in lines:
        if _BOUNDARY.match(line):
            if body := b"".join(message).strip(PADDING):
                yield body + b"\r"
            line = trimmed(line)
            message = [line] if line.startswith(b"MSH") else []
        else:
            message.append(line)
    if body := b"".join(message).strip(PADDING):
        yield body + b"\r"


def json_messages(lines: Iterable[bytes], by_line: bool = False) -> Iterator[bytes]:
    """Each line of NDJSON, or the whole of one document."""
    filled = (line for line in lines if not line.isspace())
    first = list(islice(filled, 3))
    starts = [trimmed(line).rstrip() for line in first]
    if (by_line and starts[:1] not in ([b"{"], [b"["])) or _is_ndjson(starts):
        yield from filter(None, (trimmed(line).rstrip(PADDING) for line in chain(first, filled)))
    else:
        yield trimmed(b"".join(chain(first, filled))).rstrip(PADDING)


def _is_ndjson(lines: list[bytes]) -> bool:
    """In one document, a comma or bracket stands between objects. Three lines allow for a damaged one."""
    if not lines or (not lines[0].startswith(b'{"') and not lines[0].endswith(b"}")):
        return False
    pairs = pairwise(lines)
    return any(later.startswith(b"{") and not earlier.endswith((b",", b"[", b":")) for earlier, later in pairs)
