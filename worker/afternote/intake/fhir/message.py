"""FHIR JSON to note events: single resources, Bundles and Subscription notifications. Called by `reader`."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from afternote.charsets import decode
from afternote.errors import PermanentError
from afternote.fhir.elements import Bundle, BundleEntry, Element, Json, Meta, Reference, lenient, parse, typed
from afternote.fhir.errors import Deleted
from afternote.intake.fhir.adt import patient_in
from afternote.intake.fhir.note import NOTE_TYPES, document_at, document_bearing, read_note
from afternote.intake.fhir.origin import confirmed, confirmed_events
from afternote.intake.fhir.references import Fetch, ReferenceScope, Target, search_of, target_of
from afternote.intake.screening import TOO_MANY, ignored, rejected, with_patient_events
from afternote.notes import DocumentId, NoteEvent, Outcome
from afternote.settings import Settings
from afternote.times import fhir_time

MAX_BUNDLE_NESTING = 5
_ENTRIES_A_NOTE = 5  # room for its Patient, Encounter, Binary and author
_UNREADABLE = {
    "Composition": "a Composition is not read; send a DocumentReference",
    "Binary": "a Binary alone names no patient; send its DocumentReference",
}
_NO_META = Meta()


class _Parameter(Element, frozen=True):
    name: str = ""
    value_code: str = ""
    value_reference: Reference = Reference()
    part: tuple["_Parameter", ...] = ()


class _Event(Element, frozen=True):
    focus: Reference = Reference()


class _Status(Element, frozen=True):
    """The Subscriptions backport sends Parameters in R4, and a SubscriptionStatus in R4B."""

    parameter: tuple[_Parameter, ...] = ()
    type: str = ""
    notification_event: tuple[_Event, ...] = ()


class Notification(Struct, frozen=True):
    type: str  # handshake, heartbeat, event-notification, query-status or query-event
    focus: tuple[str, ...]


def read_fhir(body: bytes, settings: Settings, given_source: str | None, fetch: Fetch | None) -> Iterator[NoteEvent]:
    name = settings.source_name(given_source)
    scope = ReferenceScope(name, settings.source(name), (settings.fhir_url or "").rstrip("/"), fetch, {})
    scope = replace(scope, unconfirmed=not given_source)
    parsed = parse(body if body.isascii() else decode(body, None).encode())
    for resource in parsed if isinstance(parsed, list) else [parsed]:
        yield from _read(resource, scope, _NO_META, settings, 0)


def notification_of(bundle: Bundle) -> Notification | None:
    first = bundle.entry[0].resource if bundle.entry else None
    if not first or first.get("resourceType") not in ("Parameters", "SubscriptionStatus"):
        return None
    status = typed(first, _Status)
    kind = status.type or next((each.value_code for each in status.parameter if each.name == "type"), "")
    focus = [part.value_reference for each in status.parameter for part in each.part if part.name == "focus"]
    focus += [event.focus for event in status.notification_event]
    return Notification(kind, tuple(each.reference for each in focus if each.reference))


def _read(resource: Any, scope: ReferenceScope, meta: Meta, settings: Settings, depth: int) -> Iterator[NoteEvent]:
    kind = resource.get("resourceType") if isinstance(resource, dict) else None
    if not isinstance(kind, str):
        yield rejected("the JSON is not a FHIR resource: it has no resourceType")
        return
    message_id = found if isinstance(found := resource.get("id"), str) else ""
    try:
        if kind in NOTE_TYPES:
            event = read_note(resource, scope, meta, settings)
            yield confirmed(event, resource, scope) if scope.unconfirmed else event
        elif kind == "Bundle":
            yield from _bundle_events(resource, scope, meta, settings, depth + 1)
        elif kind in _UNREADABLE:
            yield rejected(_UNREADABLE[kind], message_id)
        else:
            event = ignored("not a DocumentReference or DiagnosticReport", message_id)
            yield replace(
                event, patient_events=confirmed_events(resource, scope), ignored_patient=patient_in(resource, scope)
            )
    except PermanentError as error:
        yield rejected(str(error), message_id)


def _bundle_events(
    resource: Json, scope: ReferenceScope, meta: Meta, settings: Settings, depth: int
) -> Iterator[NoteEvent]:
    if depth > MAX_BUNDLE_NESTING:
        raise PermanentError(f"Bundles are nested more than {MAX_BUNDLE_NESTING} deep")
    if isinstance(entries := resource.get("entry"), list) and len(entries) > settings.max_documents * _ENTRIES_A_NOTE:
        raise PermanentError(TOO_MANY)
    try:
        bundle = typed(resource, Bundle)
    except PermanentError as error:  # its sound entries still cancel, but a confidentiality label may be lost
        bundle, scope = lenient(resource, Bundle), replace(scope, fault=str(error))
        yield rejected(str(error), bundle.id)
    scope = replace(scope, bundled=_index(bundle))
    happened = tuple(
        event
        for entry in bundle.entry
        if entry.resource and entry.request.method != "DELETE"
        for event in confirmed_events(entry.resource, _scope_of(entry, scope))
    )
    events = _read_bundle(bundle, scope, meta, settings, depth)
    first = next(events, None) or ignored("the Bundle holds no DocumentReference or DiagnosticReport", bundle.id)
    yield from with_patient_events(chain([first], events), happened)


def _scope_of(entry: BundleEntry, scope: ReferenceScope) -> ReferenceScope:
    target = target_of(_name(entry))
    return replace(scope, base=target.base if target else "")


def _read_bundle(
    bundle: Bundle, scope: ReferenceScope, outer: Meta, settings: Settings, depth: int
) -> Iterator[NoteEvent]:
    meta = Meta(security=outer.security + bundle.meta.security)
    seen: set[tuple[str, str]] = set()
    for entry in bundle.entry:
        target, within = target_of(_name(entry)), _scope_of(entry, scope)
        kind = entry.resource.get("resourceType") if entry.resource else None
        if entry.request.method == "DELETE":  # first, as some servers send the deleted resource along
            if target:
                seen.add((target.type, target.id))
            if document := _document_of(entry, target, within):
                yield _deleted(document, entry.response.last_modified or bundle.timestamp, within)
        elif kind in (*NOTE_TYPES, "Bundle", "Composition"):
            seen.add((str(kind), str(entry.resource and entry.resource.get("id"))))
            yield from _read(entry.resource, within, meta, settings, depth)
    for target in _named_only(bundle, seen):
        yield from _fetched(target, replace(scope, bundled={}, base=target.base, unconfirmed=False), meta, settings)


def _index(bundle: Bundle) -> dict[str, Json]:
    """Entries by fullUrl, and by type and id for references that have no base to be read against."""
    resources = [(entry.full_url, entry.resource) for entry in bundle.entry if entry.resource]
    index = {f"{resource.get('resourceType')}/{resource.get('id')}": resource for _, resource in resources}
    return index | {url: resource for url, resource in resources if url}


def _named_only(bundle: Bundle, seen: set[tuple[str, str]]) -> list[Target]:
    """The notes that an id-only notification names but does not hold."""
    notification = notification_of(bundle)
    if not notification:
        return []
    names = [_name(entry) for entry in bundle.entry if not entry.resource] + list(notification.focus)
    targets: dict[tuple[str, str], Target] = {}
    for target in filter(None, map(target_of, names)):
        if target.type in NOTE_TYPES and (target.type, target.id) not in seen:
            targets.setdefault((target.type, target.id), replace(target, history=""))
    return list(targets.values())


def _name(entry: BundleEntry) -> str:
    return entry.full_url if target_of(entry.full_url) else entry.request.url


def _fetched(target: Target, scope: ReferenceScope, meta: Meta, settings: Settings) -> list[NoteEvent]:
    url = scope.url_on_server(target)
    try:
        if not url or not scope.fetch:
            raise PermanentError("the notification names a note that is not on the configured FHIR server")
        resource = parse(scope.fetch(url)[0])
        named = isinstance(resource, dict) and (resource.get("resourceType"), resource.get("id"))
        if named != (target.type, target.id):
            raise PermanentError("the FHIR server did not answer with the note that the notification names")
    except Deleted:
        return [_deleted(document_at(target, scope), "", scope)]
    except PermanentError as error:
        return [rejected(str(error), target.id)]
    return list(_read(resource, scope, meta, settings, MAX_BUNDLE_NESTING))


def _document_of(entry: BundleEntry, target: Target | None, scope: ReferenceScope) -> DocumentId | None:
    """The note that a DELETE names, by id or by identifier."""
    if target:
        return document_at(target, scope) if target.type in NOTE_TYPES else None
    search = search_of(entry.request.url)
    return document_bearing(search.identifier, scope) if search and search.type in NOTE_TYPES else None


def _deleted(document: DocumentId, when: str, scope: ReferenceScope) -> NoteEvent:
    return NoteEvent(
        outcome=Outcome.RETRACTED,
        reason="the resource was deleted",
        message_id=document.value,
        document=document,
        version=fhir_time(when, scope.source.time_zone),
        retracts=(document,),
        retraction="cancelled",
    )
