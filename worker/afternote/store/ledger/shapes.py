"""Packing a record into little more than its digests and ids, for the archive.

A value is split into its shape, which holds all that records have in common and is stored once, and its own bytes.
A shape holds names of sources and systems, and never anything that names a patient or a note.
"""

import re
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Iterator
from io import BytesIO
from typing import Any, get_args
from uuid import UUID

from afternote.settings.delivery import Kind

Text = str | bytes

_SHARED_FIELDS = frozenset({"source", "namespace", "system", "authority"})
_SHARED_WORDS = frozenset({"", "MDM", *get_args(Kind)})
_SLOT = "\0"  # in a shape, before the letter and size of what the record's own bytes hold
_FORMS = re.compile(
    r"(?P<prefix>Patient/)?(?:(?P<u>[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})|(?P<h>(?:[0-9a-f]{2}){4,16})"
    r"|(?P<b>(?:[\w-]{4}){1,4})|(?P<t>.*))",
    re.ASCII | re.DOTALL,
)
_JOINED = f"{_SLOT}joined"  # first in a list of a text's parts
# An HL7 segment's delimiters, and the authority and type after an identifier.
_SEGMENT_FRAME = re.compile(r"(^(?:PID|PV1)\|\d?\|+|\|+|\^\^\^[^|~^\0]*(?:\^[A-Z]{0,5})?(?=[|~]|$)\|*)")


def split(value: Any, own: bytearray, texts: list[Text], *, shared: bool = False) -> Any:
    """The shape of a value of built-in types. The rest goes into `own` or, if it has no fixed size, into `texts`."""
    if isinstance(value, str) and value.startswith(("PID|", "PV1|")):
        parts = enumerate(_SEGMENT_FRAME.split(value))
        return [_JOINED, *(part if at % 2 or not part else _split_text(part, own, texts) for at, part in parts)]
    if isinstance(value, str):
        return value if value in _SHARED_WORDS or (shared and _SLOT not in value) else _split_text(value, own, texts)
    if isinstance(value, list | tuple):
        return [split(each, own, texts, shared=shared) for each in value]
    if isinstance(value, dict):
        return {name: split(each, own, texts, shared=name in _SHARED_FIELDS) for name, each in value.items()}
    if isinstance(value, bytes) and value:
        texts.append(value)
        return f"{_SLOT}t"
    if isinstance(value, int) and value >= 128:
        size = 4 if value < 2**32 else 7 if value < 2**56 else 8
        own += value.to_bytes(size)
        return f"{_SLOT}i{size}"
    return value


def join(shape: Any, own: BytesIO, texts: Iterator[Text]) -> Any:
    if isinstance(shape, list) and shape[:1] == [_JOINED]:
        return "".join(join(each, own, texts) for each in shape[1:])
    if isinstance(shape, list):
        return [join(each, own, texts) for each in shape]
    if isinstance(shape, dict):
        return {name: join(each, own, texts) for name, each in shape.items()}
    if not isinstance(shape, str) or _SLOT not in shape:
        return shape
    prefix, _, slot = shape.partition(_SLOT)
    if slot == "t":
        text = next(texts)
        return prefix + text if isinstance(text, str) else text
    form, raw = slot[0], own.read(int(slot[1:]))
    if form == "i":
        return int.from_bytes(raw)
    return prefix + (
        raw.hex() if form == "h" else urlsafe_b64encode(raw).decode() if form == "b" else str(UUID(bytes=raw))
    )


def raw_digest(digest: str) -> bytes:
    """A base 64 digest as `split` stores it, so that packed records can be searched for it."""
    own = bytearray()
    _split_text(digest, own, [])
    return bytes(own)


def _split_text(value: str, own: bytearray, texts: list[Text]) -> str:
    match = _FORMS.fullmatch(value)
    assert match
    prefix, form = match["prefix"] or "", match.lastgroup or "t"
    if form == "t":
        texts.append(match[form])
        return f"{prefix}{_SLOT}t"
    raw = urlsafe_b64decode(match[form]) if form == "b" else bytes.fromhex(match[form].replace("-", ""))
    own += raw
    return f"{prefix}{_SLOT}{form}{len(raw)}"
