"""A message as the ledger keeps it: with no text, and with a fingerprint by which it is known when sent again."""

from datetime import datetime

from msgspec.structs import fields, replace

from afternote.digests import digest
from afternote.lifecycle import UNDATED
from afternote.links import Analysis
from afternote.names import name_keys
from afternote.notes import NoteEvent
from afternote.policy.visits import has_assessment, may_be_of_stay

_DEFAULTS = {field.name: field.default for field in fields(NoteEvent)}
_NOT_FINGERPRINTED = {name: _DEFAULTS[name] for name in list(_DEFAULTS)[list(_DEFAULTS).index("aliases") + 1 :]}
_READ_ONCE = ("unknown_status", "coded", "patient_events", "change", "ignored_patient", "of_ignored_type")
_NOT_STORED = {name: _DEFAULTS[name] for name in (*_READ_ONCE, "sender", "patient_name", "segments")}


def stored_note(event: NoteEvent, *, for_hl7: bool) -> NoteEvent:
    """Without the text, names and coded facts, which the ledger has no need to keep."""
    stored = replace(event, text="", aliases=(), local_date=event.local_date_to_keep, **_NOT_STORED)
    if event.patient and event.patient_name and not event.patient.server_id:
        stored = replace(stored, name_keys=name_keys(event.patient_name.family))
    if not for_hl7:
        return stored
    # An MDM message goes back to the note's sender, with its PID and PV1 or ones built from the patient's name.
    name = None if event.segments else event.patient_name
    return replace(stored, sender=event.sender, segments=event.segments, patient_name=name)


def stored_analysis(event: NoteEvent, analysis: Analysis, *, shadow: bool, corrects: bool) -> Analysis:
    """Without scores or excerpts. `shadow` keeps each link's `why`, and `corrects` keeps what the note denies."""
    links = tuple(replace(link, score=0, why=link.why if shadow else "", excerpt=None) for link in analysis.links)
    return replace(
        analysis,
        links=links,
        attributes=(),
        unmet=(),
        ruled_out=analysis.ruled_out if corrects else (),
        assessment=may_be_of_stay(event) and has_assessment(event.text),
    )


def fingerprint(event: NoteEvent) -> str:
    """A digest of only the fields that release 0.1.0 had, so that a note which it stored is known when resent."""
    if event.patient:  # msgspec omits a default by identity, and that release always encoded this one
        language = event.demographics.language or ""  # and it kept only two-letter codes
        event = replace(
            event, demographics=replace(event.demographics, language=language if len(language) == 2 else None)
        )
    return digest(replace(event, message_id="", **_NOT_FINGERPRINTED), size=9)


def withdrawal_fingerprint(event: NoteEvent) -> str:
    """Empty for a withdrawal with no date, whose copy cannot be told from a second withdrawal."""
    return digest(event.message_id, version_of(event.version), size=3) if event.version else ""


def version_of(moment: datetime | None) -> int:
    return max(UNDATED, round(moment.timestamp() * 1e6)) if moment else UNDATED
