"""A message's own ids, found without reading its text, so that a look-up can find one that waits or was refused."""

import re
from collections.abc import Iterator
from typing import Any

from afternote.errors import PermanentError
from afternote.fhir.elements import parse
from afternote.hl7.er7 import header_of, trimmed
from afternote.intake.fhir.note import NOTE_TYPES

_ID_FIELDS = {"MSH": (9,), "TXA": (12,), "OBR": (2, 3)}  # MSH-1 is the separator itself, so 9 is MSH-10
_SEGMENT = re.compile(rb"(?:^|[\r\n])((?:MSH|TXA|OBR)[^\r\n]*)")


def bears_id(body: bytes, name: str) -> bool:
    """Whether `name` is its control id or the id of one of its notes. A patient's identifier never counts."""
    return name.encode() in body and name in _ids(trimmed(body))


def _ids(body: bytes) -> Iterator[str]:
    if header := header_of(body):
        for segment in _SEGMENT.finditer(body):
            fields = segment[1].decode(errors="replace").split(header.raw(1))
            chosen = (fields[at] for at in _ID_FIELDS.get(fields[0], ()) if at < len(fields))
            yield from (field.partition(header.raw(2)[0])[0].strip() for field in chosen)
        return
    try:
        yield from _resource_ids(parse(body))
    except (PermanentError, AttributeError, TypeError):  # it is not FHIR, so it has none
        return


def _resource_ids(resource: Any) -> Iterator[str]:
    if resource.get("resourceType") in NOTE_TYPES:
        yield resource.get("id")
    for entry in resource.get("entry", ()):
        yield from _resource_ids(entry.get("resource", {}))
