"""Files a test handout for one patient and withdraws it, for `afternote check --write`.

It goes through the destination as a note's links do, but uses no ledger, so it needs no Redis and no worker.
"""

import time
import uuid
from datetime import UTC, datetime
from itertools import islice

from afternote import __version__
from afternote.delivery.destination import Destination
from afternote.delivery.destinations import open_destination
from afternote.delivery.fhir.subjects import bearing
from afternote.delivery.journal import DeliveryResult, DeliveryState
from afternote.errors import AfternoteError, PermanentError, TransientError
from afternote.fhir.client import FhirClient, id_in
from afternote.library.records import SITE
from afternote.links import Link, Page, SemanticType, Versions
from afternote.notes import DocumentId, Identity, NoteEvent, Outcome, PersonName
from afternote.operations.checks import Results
from afternote.policy.plan import DeliveryPlan, LinkStatus, PlannedLink, Subject, withdrawal
from afternote.settings import Settings

_PAGE = Page(f"{SITE.rstrip('/')}/healthtopics.html", "A test by your hospital: please ignore it")
_LINK = Link(page=_PAGE, concept="test", mention="", semantic_type=SemanticType.SELF_CARE, why="", score=0)
_EXTRA_WAIT_SECONDS = 5  # beyond the time for which an unanswered write may still land


def write_and_withdraw(settings: Settings, patient: str, visit: str | None) -> Results:
    """`patient` and `visit` are a number, `SYSTEM|NUMBER` or, on a FHIR server, a reference."""
    if settings.destination == "outbox":
        raise PermanentError("there is no record system to write to: set fhir_url or hl7_destination")
    trial, note = _Trial(open_destination(settings), settings), _note(settings, patient, visit)
    subject = trial.destination.find_subject(note)
    assert subject
    assert note.document
    try:
        trial.write(_plan(note, subject))
        filed = ", ".join(record.reference for record in trial.state.records)
        yield "ok", f"filed {filed} for {subject.patient.as_sent}"
    except AfternoteError as error:
        yield "FIX", f"the test handout was not filed: {error}"
    if trial.state.records:
        yield from trial.withdraw(note.document)


class _Trial:
    def __init__(self, destination: Destination, settings: Settings) -> None:
        self.destination = destination
        self.state = DeliveryState()
        self._timeout = settings.fhir_settle_seconds + _EXTRA_WAIT_SECONDS

    def write(self, plan: DeliveryPlan) -> DeliveryResult:
        result = self.destination.write(plan, self.state, self._save)
        self.state = result.written
        if result.refusal:
            raise PermanentError(result.refusal)
        return result

    def withdraw(self, document: DocumentId) -> Results:
        references, deadline = [record.reference for record in self.state.records], time.monotonic() + self._timeout
        while True:
            try:
                result = self.write(withdrawal(document, "cancelled"))
                break
            except AfternoteError as error:
                if not isinstance(error, TransientError) or time.monotonic() > deadline:
                    yield "FIX", f"remove {', '.join(references)} by hand, if it was filed: {error}"
                    return
                time.sleep(1)
        for resource in result.by_hand:
            yield "warn", f"the record system did not take it back: remove {resource} by hand"
        if result.changed:
            yield "ok", "withdrew it"

    def _save(self, state: DeliveryState) -> None:
        self.state = state


def _note(settings: Settings, patient: str, visit: str | None) -> NoteEvent:
    # The first source that can turn an assigning authority into a system, or back.
    source = next((name.lower() for name, table in settings.sources.items() if table.identifier_systems), "default")
    systems = settings.source(source)
    named = _identity(patient, "Patient", systems.identifier_systems)
    encounter = _identity(visit, "Encounter", systems.visit_systems) if visit else None
    if settings.destination == "fhir":
        client = FhirClient(settings)
        named = named if named.server_id else _only_match(client, named)
        encounter = encounter or (_latest_visit(client, named) if settings.fhir_encounters == "required" else None)
    return NoteEvent(
        outcome=Outcome.PROCESSED,
        document=DocumentId(source, f"afternote-check-{uuid.uuid4().hex[:12]}"),
        written=datetime.now(UTC),
        patient=named,
        encounter=encounter,
        patient_name=PersonName(),
        signed=True,
    )


def _identity(given: str, kind: str, systems: dict[str, str]) -> Identity:
    if given.startswith(f"{kind}/") and (server_id := id_in(given, kind)):
        return Identity(reference=given, server_id=server_id)
    issuer, _, value = given.strip().rpartition("|")
    if ":" in issuer:
        return Identity(value=value, system=issuer)
    authority = issuer or next(iter(systems), "")
    return Identity(value=value, system=systems.get(authority.upper()), authority=authority or None)


def _only_match(client: FhirClient, named: Identity) -> Identity:
    """There is no birth date to confirm a bare number by, but the operator has chosen it."""
    found = bearing(client, "Patient", named)
    if len(found) != 1:
        cause = f"{len(found) or 'no'} patients on the FHIR server have that identifier"
        raise PermanentError(f"{cause}: give SYSTEM|NUMBER or Patient/ID, and see identifier_systems")
    return Identity(server_id=found[0]["id"])


def _latest_visit(client: FhirClient, patient: Identity) -> Identity | None:
    visits = islice(client.search("Encounter", {"patient": patient.server_id or ""}), 200)
    begun = [visit for visit in visits if visit.get("status") in ("in-progress", "arrived", "finished")]
    latest = max(begun, key=lambda visit: visit.get("period", {}).get("start", ""), default=None)
    return Identity(server_id=latest["id"]) if latest else None


def _plan(note: NoteEvent, subject: Subject) -> DeliveryPlan:
    """Not by `plan_delivery`, since a test patient may be a minor or dead, and the source in shadow."""
    assert note.document
    return DeliveryPlan(
        document=note.document,
        named=note.patient,
        subject=subject,
        active=(_PAGE,),
        links=(PlannedLink(_LINK, _PAGE, LinkStatus.ACTIVE, ()),),
        written=note.written,
        versions=Versions(__version__, "none", "none", "none"),
    )
