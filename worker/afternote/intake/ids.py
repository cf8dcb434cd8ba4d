"""A message's own ids, found without reading its text, so that a look-up can find one that waits or was refused."""

import re
from collections.abc import Iterator
from typing import Any

from afternote.errors import PermanentError
from afternote.fhir.elements import parse
from afternote.hl7.er7 import header_of, read_segments, trimmed
from afternote.intake.fhir.note import NOTE_TYPES

_ID_FIELDS = {"MSH": (10,), "TXA": (12,), "OBR": (2, 3)}
_SEGMENT = re.compile(rb"(?:^|[\r\n])((?:MSH|TXA|OBR)[^\r\n]*)")


def bears_id(body: bytes, name: str) -> bool:
    """Whether `name` is its control id or the id of one of its notes. A patient's identifier never counts."""
    try:
        return name.encode() in body and name in _ids(trimmed(body))
    except (PermanentError, AttributeError, TypeError):  # it is neither HL7 nor FHIR, so it has none
        return False


def _ids(body: bytes) -> Iterator[str]:
    if header := header_of(body):
        # Only these segments are read, since a fault in its text may be why the message was refused.
        for segment in read_segments(b"\r".join(_SEGMENT.findall(body)), header, None):
            yield from map(segment.get, _ID_FIELDS.get(segment.name, ()))
    else:
        yield from _resource_ids(parse(body))


def _resource_ids(resource: Any) -> Iterator[str]:
    if resource.get("resourceType") in NOTE_TYPES:
        yield resource.get("id")
    for entry in resource.get("entry", ()):
        yield from _resource_ids(entry.get("resource", {}))
