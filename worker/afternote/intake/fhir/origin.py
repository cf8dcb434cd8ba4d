"""Checks FHIR that came with no source against the server that we write to.

Its `Patient/123` may be another server's, as in that server's export. `message.read_fhir` therefore trusts its ids only
if our server has the same note, visit or patient under them.
"""

from msgspec.structs import replace

from afternote.errors import PermanentError
from afternote.fhir.elements import Identified, Json, Note, parse, typed
from afternote.fhir.errors import Refused
from afternote.intake.fhir.adt import patient_events
from afternote.intake.fhir.references import ReferenceScope, identity_of, target_of
from afternote.notes import Identity, NoteEvent, Outcome, PatientEvent

_ADVICE = "submit it again with --source: `fhir` if it is from fhir_url, or else a name for its own server"
_ANOTHER_NOTE = f"the message has no source, and the FHIR server has another note or patient under its id: {_ADVICE}"
_UNKNOWN = f"the message has no source, and the FHIR server does not have its note: {_ADVICE}"


def confirmed(event: NoteEvent, resource: Json, scope: ReferenceScope) -> NoteEvent:
    """The event, without its server ids if they cannot be confirmed. Raises if it must not touch the ledger at all."""
    if not (event.patient and scope.fetch and scope.server):
        return event
    sent = typed(resource, Note)
    if ours := _on_our_server(event.about.reference if event.about and event.about.server_id else None, scope):
        if _is_another(sent, event.patient, typed(ours, Note), scope):
            raise PermanentError(_ANOTHER_NOTE)
        return event
    if event.outcome is Outcome.RETRACTED:  # our server may have deleted it
        return event
    if not event.patient.value and event.patient.server_id:
        raise PermanentError(_UNKNOWN)
    return replace(
        event, patient=_untrusted(event.patient), encounter=_untrusted(event.encounter), about=_untrusted(event.about)
    )


def confirmed_events(resource: Json, scope: ReferenceScope) -> tuple[PatientEvent, ...]:
    """The deaths, merges and discharges that a resource tells of: by identifier alone, unless it is our server's."""
    events = tuple(patient_events(resource, scope))
    if not (events and scope.unconfirmed and scope.fetch and scope.server):
        return events
    ours = _on_our_server(f"{resource['resourceType']}/{resource.get('id')}", scope)
    if ours and _is_same(resource, ours):
        return events
    return tuple(
        replace(event, patient=patient, prior=_by_number(event.prior), encounter=_by_number(event.encounter))
        for event in events
        if (patient := _by_number(event.patient)) and (not event.prior or event.prior.value)
    )


def _is_same(sent: Json, ours: Json) -> bool:
    """Of two Patients or two Encounters under one id."""
    names = [{(one.system, one.value) for one in typed(each, Identified).identifier} for each in (sent, ours)]
    if all(names):
        return not names[0].isdisjoint(names[1])
    return all(sent.get(element) == ours.get(element) for element in ("subject", "birthDate"))


def _by_number(identity: Identity | None) -> Identity | None:
    return Identity(value=identity.value, system=identity.system) if identity and identity.value else None


def _on_our_server(reference: str | None, scope: ReferenceScope) -> Json | None:
    target = target_of(reference or "")
    if not (target and scope.fetch and (url := scope.url_on_server(target))):
        return None
    try:
        found = parse(scope.fetch(url)[0])
    except Refused as error:
        if error.status in (404, 410):
            return None
        raise
    return found if isinstance(found, dict) and found.get("resourceType") == target.type else None


def _is_another(sent: Note, patient: Identity, ours: Note, scope: ReferenceScope) -> bool:
    theirs = identity_of(ours.subject, "Patient", replace(scope, base="", bundled={})) or Identity()
    if patient.server_id and patient.server_id != theirs.server_id:
        return True
    if patient.value and theirs.value and patient.system == theirs.system and patient.value != theirs.value:
        return True
    # Two servers that count from one may agree on both ids by chance.
    names = [
        {(one.system, one.value) for one in (n.master_identifier, *n.identifier) if one.value} for n in (sent, ours)
    ]
    return all(names) and names[0].isdisjoint(names[1])


def _untrusted(identity: Identity | None) -> Identity | None:
    return identity and replace(identity, server_id=None)
