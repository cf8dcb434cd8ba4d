"""`afternote check FILE`: how the worker will read a sample message, and what in it breaks the standard."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import click

from afternote.cli.terminal import printable
from afternote.errors import PermanentError
from afternote.hl7.acknowledgements import AckKind, acknowledgement
from afternote.intake.conformance import faults_of
from afternote.intake.files import split_file
from afternote.intake.reader import read_message
from afternote.intake.screening import if_listed
from afternote.notes import Demographics, DocumentId, Identity, NoteEvent, Outcome
from afternote.settings import Settings

_TEXT_LINES = 6
_WIDTH = 100
_NO_REPLY = "it asks for no acknowledgement, so its sender cannot know if a note is lost; send AL in MSH-15"
_COLOURS = {Outcome.PROCESSED: "green", Outcome.REJECTED: "red"}

Row = tuple[str, str]


def check_messages(files: Sequence[Path], settings: Settings, source: str | None = None) -> bool:
    """Print a report on each message. False if the worker would reject any. Nothing is fetched or stored."""
    all_valid = True
    for file in files:
        try:
            for number, message in enumerate(split_file(file, settings), 1):
                click.secho(printable(f"{file}, message {number}"), bold=True)
                all_valid &= _report(message, settings, source)
        except PermanentError as error:
            click.secho(printable(f"{file}: {error}"), fg="red")
            all_valid = False
    return all_valid


def _report(message: bytes, settings: Settings, source: str | None) -> bool:
    as_worker = [if_listed(event, settings) for event in read_message(message, settings, source=source)]
    events = read_message(message, settings, source=source, allow_test=True)
    if events != as_worker:
        reason = next((event for event in as_worker if event not in events), as_worker[0]).reason
        _print("worker", f"rejected: {reason}. Otherwise it would be read as:", "red")
    for event in events:
        _print("outcome", ": ".join(filter(None, (event.outcome, event.reason))), _COLOURS.get(event.outcome, "yellow"))
        for name, value in _rows(event, settings):
            _print(name, value)
        click.echo()
    if not acknowledgement(message, AckKind.STORED):
        _print("MLLP", _NO_REPLY, "yellow")
    for at, fault in enumerate(faults_of(message, settings, source) or ["no faults found"]):
        _print("" if at else "standard", fault)
    click.echo()
    return all(event.outcome is not Outcome.REJECTED for event in as_worker)


def _rows(event: NoteEvent, settings: Settings) -> Iterator[Row]:
    if event.document:
        name = event.document.source
        table = "" if name in map(str.lower, settings.sources) else "; it has no table of its own in [sources]"
        yield "source", f"{name} ({settings.source(name).mode}{table})"
        yield "document", _document(event.document)
        yield "version", event.version.isoformat() if event.version else "none sent, so the order of arrival decides"
    for document in event.retracts:
        yield "retracts", _document(document)
    if event.patient:
        to_hl7 = settings.destination == "hl7" and not (event.patient.server_id and settings.fhir_url)
        yield "patient", _patient_by_hl7(event.patient) if to_hl7 else _patient(event.patient, event.demographics)
        yield "details", _details(event.demographics)
        yield "note type", event.note_type or "none"
    if event.encounter:
        yield "encounter", " ".join(filter(None, (event.encounter.as_sent, event.encounter.system)))
    if event.visit and event.visit.class_code:
        yield "class", f"{event.visit.class_code}: {event.visit.patient_class or 'a local code'}"
    if event.discharge_summary:
        yield "kind", "a discharge summary"
    for name, facts in (("diagnoses", event.coded.diagnoses), ("allergens", event.coded.allergens)):
        if facts:
            yield name, "; ".join(dict.fromkeys(fact.text or fact.code for fact in facts))
    for happened in event.patient_events:
        yield (
            happened.kind.replace("_", " "),
            " into ".join(each.as_sent for each in (happened.prior, happened.patient) if each),
        )
    if marks := _marks(event):
        yield "marked", ", ".join(marks)
    if event.text:
        lines = [line for line in event.text.splitlines() if line.strip()]
        yield "text", f"{len(event.text.split())} words, beginning:"
        yield from (("", f"> {line[:_WIDTH]}") for line in lines[:_TEXT_LINES])


def _document(document: DocumentId) -> str:
    return f"{document.value} ({document.namespace})" if document.namespace else document.value


def _patient_by_hl7(patient: Identity) -> str:
    if not patient.value:
        return f"{patient.reference}, with NO IDENTIFIER for PID-3; send one, or see fhir_url and is_fhir_server"
    return f"{patient.value}, whom the HL7 receiver finds by the PID"


def _patient(patient: Identity, demographics: Demographics) -> str:
    if patient.server_id:
        return f"Patient/{patient.server_id} on the FHIR server"
    if not patient.value:
        return f"{patient.reference}, which is NOT TRUSTED on the FHIR server; see is_fhir_server and base_urls"
    if patient.system:
        return f"the one Patient with identifier {patient.system}|{patient.value}"
    fix = f'set identifier_systems for the authority "{patient.authority or ""}"'
    if demographics.birth_date:
        return f"the one Patient with {patient.value} in any system, if the birth date agrees; better, {fix}"
    return f"{patient.value}, which CANNOT BE MATCHED with no system and no birth date; {fix}"


def _details(person: Demographics) -> str:
    known = (
        person.birth_date and f"born {person.birth_date}",
        person.sex,
        person.language and f"language {person.language}",
        person.deceased and "deceased, so nothing is written",
    )
    return ", ".join(str(each) for each in known if each) or "none in the message"


def _marks(event: NoteEvent) -> list[str]:
    marks = {
        "a status change for the text sent before": event.status_only,
        "not known to be signed (held; see trust_missing_doc_status)": event.outcome is Outcome.PROCESSED
        and not event.signed,
        "a diagnostic report (held)": event.report,
        "read only in part (held)": event.partly_read,
        "restricted (held)": event.restricted,
        "unavailable (held)": event.unavailable,
        "a psychotherapy note (nothing is written)": event.psychotherapy,
    }
    labels = [f"security label {label.code}" for label in event.security_labels]
    return [mark for mark, applies in marks.items() if applies] + labels


def _print(name: str, value: str, colour: str | None = None) -> None:
    click.echo(f"  {name:<10} {click.style(printable(value), fg=colour)}")
