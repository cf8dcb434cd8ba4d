"""Decides why a link waits for a clinician, and when nothing at all is written.

The delivery plan and the commands call it. Each reason is a fixed phrase that quotes nothing of the note.
"""

from datetime import UTC, datetime
from itertools import compress

from afternote.links import Analysis, Hold, Link
from afternote.notes import (
    ADOLESCENCE,
    CONFIDENTIALITY,
    PSYCHOTHERAPY_LABEL,
    SENSITIVITY,
    Coding,
    Demographics,
    NoteEvent,
    Visit,
)
from afternote.policy.topics import held_labels, topics
from afternote.settings import Settings
from afternote.settings.intake import DEFAULT_SOURCE, Source
from afternote.settings.linking import LinkingSettings

RESTRICTED = Coding(CONFIDENTIALITY, "R")

_DEFAULT_STRATEGY = LinkingSettings().strategy
_ADOLESCENT = Hold("the patient is aged 12 to 17", Coding(SENSITIVITY, "ADOL"))
FOR_REVIEW = Hold("the note came in a backfill, or while its source was under review")


def source_of(note: NoteEvent, settings: Settings) -> Source:
    return settings.source(note.document.source if note.document else DEFAULT_SOURCE)


def exclusion(note: NoteEvent, analysis: Analysis, settings: Settings, patient: Demographics | None = None) -> str:
    """Why not even a draft may be written, or nothing. `patient` is from the Patient resource."""
    if source_of(note, settings).excluded:
        return "the source is excluded"
    if note.visit and _is_excluded(note.visit, source_of(note, settings)):
        return "the patient's class or unit is excluded"
    if note.psychotherapy or analysis.psychotherapy or PSYCHOTHERAPY_LABEL in _label_codes(note):
        return "a psychotherapy note"
    if note.demographics.deceased or analysis.deceased or (patient and patient.deceased):
        return "the patient has died"
    return ""


def note_holds(
    note: NoteEvent, analysis: Analysis, settings: Settings, patient: Demographics | None = None
) -> tuple[Hold, ...]:
    """The holds on all of a note's links."""
    ages = _ages(note, analysis, patient)
    reasons = {
        "the source is under review": source_of(note, settings).mode == "review",
        "the query strategy is for comparison only": settings.strategy != _DEFAULT_STRATEGY,
        "the note is not known to be signed": not note.signed,
        "the note is not available for patient care": note.unavailable,
        "the note says that the patient has not been told, or not to release it": analysis.withheld,
        "a part of the note could not be read, and may change what the rest means": note.partly_read,
        "the note is restricted": note.restricted,
        "the note has a security label": _has_held_label(note),
        "the patient may not have been told the report's result": note.report and not note.discharge_summary,
        "the patient's age is unknown": not ages,
    }
    adolescent = any(ADOLESCENCE[0] <= age < ADOLESCENCE[1] for age in ages)
    return (*map(Hold, compress(reasons, reasons.values())), *([_ADOLESCENT] if adolescent else ()))


def link_holds(link: Link, site_terms: tuple[str, ...] = ()) -> tuple[Hold, ...]:
    """The holds that a link's subject and its context call for. `site_terms` is the `held_terms` setting."""
    found = topics(site_terms).matching(link.page, (link.concept, link.mention, *link.broader), link.trees)
    if not (found or link.holds):
        return ()
    # The site's own topic has no name, and no exemption applies to it.
    own = (one.hold for one in found if not (one.grave and link.long_known) and not (one.name and link.everyday_use))
    return tuple(dict.fromkeys((*own, *link.holds)))


def is_confidential(note: NoteEvent) -> bool:
    """Whether the record system itself has marked the note as one to keep back."""
    return note.restricted or note.unavailable or _has_held_label(note)


def _is_excluded(visit: Visit, source: Source) -> bool:
    classes = (visit.class_code, (visit.patient_class or "").upper())
    return not source.excluded_classes.isdisjoint(classes) or visit.unit.strip().upper() in source.excluded_units


def _has_held_label(note: NoteEvent) -> bool:
    return not held_labels().isdisjoint(_label_codes(note))


def _label_codes(note: NoteEvent) -> set[str]:
    # Senders give these codes under old OIDs, local systems or none, so the system is not compared.
    return {label.code.strip().upper() for label in note.security_labels}


def _ages(note: NoteEvent, analysis: Analysis, patient: Demographics | None) -> list[float]:
    """The patient's age when the note was written, and today, when the portal is read. Empty if it is unknown."""
    today = datetime.now(UTC).date()
    then = min(note.written.date(), today) if note.written else today
    for known in (patient, note.demographics):
        if known and (ages := [age for day in (then, today) if (age := known.age_on(day)) is not None]):
            return ages
    return [] if analysis.age is None else [analysis.age, analysis.age + (today - then).days / 365.25]
