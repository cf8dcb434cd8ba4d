"""Recognises our FHIR resources, and tells our version of one from a clinician's, for the writers and the outbox.

A key names a resource, and a mark is a digest of what it shows. Both are in the ledger and on the resource, so it is
recognised even by a ledger restored from an older backup. Stored data depends on every digest here: change none.
"""

import re
from base64 import b64decode, b64encode
from hashlib import sha1

from afternote.delivery.journal import digest
from afternote.fhir.client import Resource
from afternote.notes import OUTPUT_TAG, DocumentId, Identity

LINKS_SYSTEM = "urn:afternote:links"  # one resource: document, patient, and active or held
NOTE_SYSTEM = "urn:afternote:note"  # all the resources of one document, in whichever chart
MARK_SYSTEM = "urn:afternote:mark"  # the resource's mark when we last wrote it

SHORT_KEY = 10  # characters
_IN_TITLE = re.compile(rf"Afternote \(([0-9a-f]{{{SHORT_KEY}}})\)")


def note_key(document: DocumentId) -> str:
    return digest(document.source, document.namespace, document.value, size=16)


def links_key(document: DocumentId, patient: Identity, kind: str, held: bool) -> str:
    return digest(note_key(document), patient.reference or (patient.system, patient.value), kind, held, size=16)


def identifiers(key: str, document: DocumentId) -> list[Resource]:
    return [{"system": LINKS_SYSTEM, "value": key}, {"system": NOTE_SYSTEM, "value": note_key(document)}]


def identifier_of(resource: Resource, system: str) -> str:
    return next((one.get("value", "") for one in resource.get("identifier", ()) if one.get("system") == system), "")


def key_of(resource: Resource) -> str:
    return identifier_of(resource, LINKS_SYSTEM)


def with_key(resource: Resource, key: str, document: DocumentId) -> Resource:
    """A handout also gets the key in its title, which a record system that drops identifiers still keeps."""
    keyed = resource | {"identifier": identifiers(key, document)}
    if "content" not in resource:
        return keyed
    title = f"{resource['description']} ({key[:SHORT_KEY]})"
    return keyed | {"description": title, "content": [{"attachment": attachments_of(resource)[0] | {"title": title}}]}


def short_key_of(resource: Resource) -> str:
    titles = [resource.get("description"), *(each.get("title") for each in attachments_of(resource))]
    found = _IN_TITLE.search(" ".join(map(str, titles)))
    return key_of(resource)[:SHORT_KEY] or (found[1] if found else "")


def is_tagged(resource: Resource) -> bool:
    tags = resource.get("meta", {}).get("tag", ())
    return any((tag.get("system"), tag.get("code")) == (OUTPUT_TAG.system, OUTPUT_TAG.code) for tag in tags)


def mark(resource: Resource) -> str:
    """A digest of the parts that we update, blind to the ways in which servers tidy a resource."""
    parts = resource.get("payload") or resource.get("content") or ()
    visits = resource.get("context", {}).get("encounter") or [resource.get("encounter", {})]
    visit_ids = [visit.get("reference", "").partition("/_history")[0].rpartition("/")[2] for visit in visits]
    return digest(resource.get("status"), resource.get("docStatus"), [_part(part) for part in parts], visit_ids, size=4)


def with_mark(resource: Resource) -> Resource:
    bare = without_mark(resource)
    return bare | {"identifier": [*bare.get("identifier", ()), {"system": MARK_SYSTEM, "value": mark(resource)}]}


def without_mark(resource: Resource) -> Resource:
    others = [one for one in resource.get("identifier", ()) if one.get("system") != MARK_SYSTEM]
    bare = {name: value for name, value in resource.items() if name != "identifier"}
    return bare | {"identifier": others} if others else bare


def hides_content(resource: Resource) -> bool:
    """Whether the server has filed the handout behind a URL and kept no hash, so that it has no mark to compare."""
    return any("data" not in each and "hash" not in each for each in attachments_of(resource))


def attachments_of(resource: Resource) -> list[Resource]:
    return [content.get("attachment", {}) for content in resource.get("content", ())]


def attachment_hash(data: bytes) -> str:
    return b64encode(sha1(data, usedforsecurity=False).digest()).decode()


def _part(part: Resource) -> object:
    if "attachment" not in part:
        page = part.get("contentAttachment")
        return (page.get("url"), page.get("title")) if page else part
    text = part["attachment"]
    try:
        return attachment_hash(b64decode(text["data"])) if "data" in text else text.get("hash")
    except ValueError:
        return text
