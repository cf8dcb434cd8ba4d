"""The parts of FHIR R4 resources that are read. All else in them is passed over, valid or not."""

import re
from contextlib import suppress
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from afternote.errors import PermanentError

Json = dict[str, Any]
T = TypeVar("T")


class Element(Struct, frozen=True, rename="camel"):
    pass


class CodingElement(Element, frozen=True):
    system: str = ""
    code: str = ""
    display: str = ""


class CodeableConcept(Element, frozen=True):
    coding: tuple[CodingElement, ...] = ()
    text: str = ""


class Identifier(Element, frozen=True):
    system: str = ""
    value: str = ""
    use: str = ""
    type: CodeableConcept = CodeableConcept()


class Reference(Element, frozen=True):
    reference: str = ""
    type: str = ""
    identifier: Identifier = Identifier()
    display: str = ""


class Meta(Element, frozen=True):
    last_updated: str = ""
    security: tuple[CodingElement, ...] = ()
    tag: tuple[CodingElement, ...] = ()


class Attachment(Element, frozen=True):
    content_type: str = ""
    data: str = ""
    url: str = ""


class Rendition(Element, frozen=True):
    attachment: Attachment = Attachment()


class Relation(Element, frozen=True):
    code: str = ""
    target: Reference = Reference()


class Context(Element, frozen=True):
    encounter: tuple[Reference, ...] = ()


class Note(Element, frozen=True):
    """A DocumentReference or a DiagnosticReport."""

    resource_type: str
    id: str = ""
    meta: Meta = Meta()
    contained: tuple[Json, ...] = ()
    identifier: tuple[Identifier, ...] = ()
    status: str = ""
    category: tuple[CodeableConcept, ...] = ()
    subject: Reference = Reference()

    master_identifier: Identifier = Identifier()
    doc_status: str = ""
    type: CodeableConcept = CodeableConcept()
    date: str = ""
    description: str = ""
    relates_to: tuple[Relation, ...] = ()
    security_label: tuple[CodeableConcept, ...] = ()
    content: tuple[Rendition, ...] = ()
    context: Context = Context()

    code: CodeableConcept = CodeableConcept()
    encounter: Reference = Reference()
    issued: str = ""
    effective_date_time: str = ""
    presented_form: tuple[Attachment, ...] = ()
    conclusion: str = ""

    @property
    def is_report(self) -> bool:
        return self.resource_type == "DiagnosticReport"


class Identified(Element, frozen=True):
    """Any resource, for its business identifiers."""

    identifier: tuple[Identifier, ...] = ()


class BundleRequest(Element, frozen=True):
    method: str = ""
    url: str = ""


class BundleResponse(Element, frozen=True):
    last_modified: str = ""


class BundleEntry(Element, frozen=True):
    full_url: str = ""
    resource: Json | None = None
    request: BundleRequest = BundleRequest()
    response: BundleResponse = BundleResponse()


class Bundle(Element, frozen=True):
    id: str = ""
    type: str = ""
    timestamp: str = ""
    meta: Meta = Meta()
    entry: tuple[BundleEntry, ...] = ()


def parse(body: bytes) -> Any:
    try:
        return msgspec.json.decode(body)
    except RecursionError:
        raise PermanentError("the JSON is nested too deeply") from None
    except (msgspec.DecodeError, UnicodeError):
        raise PermanentError("not valid UTF-8 JSON") from None


def typed(resource: Json, kind: type[T]) -> T:
    try:
        return msgspec.convert(resource, kind)
    except msgspec.ValidationError:
        pass
    try:
        return msgspec.convert(_without_nulls(resource), kind)  # FHIR forbids null, but serialisers write it
    except RecursionError:
        raise PermanentError("the JSON is nested too deeply") from None
    except msgspec.ValidationError as error:
        path = re.sub(r"\[\d+\]", "", str(error).rpartition("`$.")[2].rstrip("`"))
        raise PermanentError(f"not FHIR R4: {path} has the wrong type") from None


def lenient(resource: Json, kind: type[T]) -> T:
    """As `typed`, but an element of the wrong type reads as absent. For details that must never cost a note."""
    with suppress(PermanentError):
        return typed(resource, kind)
    sound: Json = {}
    for name, value in resource.items():
        with suppress(PermanentError):
            typed({name: value}, kind)
            sound[name] = value
    return typed(sound, kind)


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return [_without_nulls(item) for item in value if item is not None] if isinstance(value, list) else value
