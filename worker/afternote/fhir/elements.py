"""Typed views of the FHIR elements that intake and delivery read, in STU3, R4 and R5.

All other elements are ignored, valid or not. Bad JSON, or a wrong type in one that is read, is a PermanentError.
"""

import re
from contextlib import suppress
from typing import Any, TypeVar

import msgspec
from msgspec import Struct, field

from afternote.errors import PermanentError

Json = dict[str, Any]
T = TypeVar("T", bound=Struct)
MAX_VALUES = 3_000_000  # with objects and arrays counted twice; each takes up to 100 bytes once parsed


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
    content: str = ""  # a Binary's data in STU3
    url: str = ""


class Rendition(Element, frozen=True):
    attachment: Attachment = Attachment()


class RelatesTo(Element, frozen=True):
    code: str | CodeableConcept = ""  # a concept since R5
    target: Reference = Reference()

    def is_a(self, kind: str) -> bool:
        return self.code == kind if isinstance(self.code, str) else any(c.code == kind for c in self.code.coding)


class Context(Reference, frozen=True):
    """In an STU3 DiagnosticReport, it is itself the reference to the Encounter."""

    encounter: tuple[Reference, ...] | Reference = ()  # only one in STU3


class Note(Element, frozen=True):
    """A DocumentReference or a DiagnosticReport."""

    resource_type: str = ""
    id: str = ""
    meta: Meta = Meta()
    contained: tuple[Json, ...] = ()
    identifier: tuple[Identifier, ...] = ()
    status: str = ""
    category: tuple[CodeableConcept, ...] | CodeableConcept = ()  # only one in STU3
    subject: Reference = Reference()

    master_identifier: Identifier = Identifier()
    doc_status: str = ""
    type: CodeableConcept = CodeableConcept()
    date: str = ""
    description: str = ""
    relates_to: tuple[RelatesTo, ...] = ()
    security_label: tuple[CodeableConcept, ...] = ()
    content: tuple[Rendition, ...] = ()
    context: Context | tuple[Reference, ...] = ()  # references since R5
    stu3_class: CodeableConcept = field(default=CodeableConcept(), name="class")
    indexed: str = ""  # STU3's `date`

    code: CodeableConcept = CodeableConcept()
    encounter: Reference = Reference()
    issued: str = ""
    effective_date_time: str = ""
    presented_form: tuple[Attachment, ...] = ()
    conclusion: str = ""

    @property
    def is_report(self) -> bool:
        return self.resource_type == "DiagnosticReport"

    @property
    def categories(self) -> tuple[CodeableConcept, ...]:
        listed = self.category if isinstance(self.category, tuple) else (self.category,)
        return (*listed, self.stu3_class) if self.stu3_class.coding or self.stu3_class.text else listed

    @property
    def visit(self) -> Reference:
        """The reference to its Encounter."""
        context = self.context
        listed = context if isinstance(context, tuple) else context.encounter or context
        references = (*(listed if isinstance(listed, tuple) else (listed,)), self.encounter)
        named = (each for each in references if each.reference or each.identifier.value)
        return min(named, key=lambda each: "Encounter" not in each.reference, default=self.encounter)

    def targets(self, kind: str) -> list[Reference]:
        return [relation.target for relation in self.relates_to if relation.is_a(kind)]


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
    if len(body) > MAX_VALUES and body.count(b",") + 2 * (body.count(b"{") + body.count(b"[")) > MAX_VALUES:
        raise PermanentError("the JSON has too many values: send it in smaller pieces")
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
        raise PermanentError(f"not valid FHIR: {path} has the wrong type") from None


def lenient(resource: Json, kind: type[T]) -> T:
    """As `typed`, but an element of the wrong type reads as absent. For details that must never cost a note."""
    with suppress(PermanentError):
        return typed(resource, kind)
    kept: Json = {}
    for name in (each.encode_name for each in msgspec.structs.fields(kind) if each.encode_name in resource):
        for value in (resource[name], _valid_items(name, resource[name], kind)):
            if _fits({name: value}, kind):
                kept[name] = value
                break
    return typed(kept, kind)


def _valid_items(name: str, value: Any, kind: type[Struct]) -> list[Any]:
    """Of a list, the items that fit. A lone item, where a list belongs, counts as one."""
    return [item for item in (value if isinstance(value, list) else [value]) if _fits({name: [item]}, kind)]


def _fits(elements: Json, kind: type[Struct]) -> bool:
    try:
        typed(elements, kind)
    except PermanentError:
        return False
    return True


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return [_without_nulls(item) for item in value if item is not None] if isinstance(value, list) else value
