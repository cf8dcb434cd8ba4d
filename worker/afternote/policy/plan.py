"""What the chart should hold for a note."""

from collections.abc import Collection, Iterable
from datetime import datetime
from typing import Literal, Self

from msgspec import Struct

from afternote.links import Analysis, Link, Page, Versions
from afternote.notes import Coding, Demographics, DocumentId, Identity, NoteEvent
from afternote.policy.holds import FOR_REVIEW, RESTRICTED, exclusion, is_confidential, link_holds, note_holds, source_of
from afternote.settings import Settings

Retraction = Literal["replaced", "cancelled"]


class Subject(Struct, frozen=True):
    """The patient, the encounter and the note, as the destination knows them."""

    patient: Identity
    encounter: Identity | None = None
    demographics: Demographics | None = None  # from the Patient resource
    about: Identity | None = None

    @classmethod
    def as_sent(cls, note: NoteEvent) -> Self | None:
        """For the outbox, whose consumer does the looking up."""
        patient = _as_sent(note.patient)
        return cls(patient, _as_sent(note.encounter), about=_as_sent(note.about)) if patient else None


class DeliveryPlan(Struct, frozen=True, kw_only=True):
    document: DocumentId
    retraction: Retraction | None = None
    named: Identity | None = None  # the patient as the message has it
    subject: Subject | None = None
    active: tuple[Page, ...] = ()
    held: tuple[Page, ...] = ()
    reason: str = ""  # why there is nothing to write
    holds: tuple[str, ...] = ()  # why links are held, even ones that cannot be written
    active_urls: tuple[str, ...] = ()  # of the English pages, so that a translation counts as a repeat
    repeats: tuple[str, ...] = ()  # left out, because another note has them active
    called_for: tuple[str, ...] = ()  # the URL of every link in either language, written or not
    unheld: tuple[str, ...] = ()  # those of them that may be active
    confidential: bool = False
    note_labels: tuple[Coding, ...] = ()
    held_labels: tuple[Coding, ...] = ()
    spanish: bool = False
    written: datetime | None = None
    versions: Versions | None = None


def withdrawal(document: DocumentId, retraction: Retraction) -> DeliveryPlan:
    return DeliveryPlan(document=document, retraction=retraction, reason=f"the note was {retraction}")


def needs_subject(note: NoteEvent, analysis: Analysis, settings: Settings) -> bool:
    """Whether anything may be written, so that the patient is worth looking up."""
    return not _nothing_to_write(note, analysis, None, settings)


def decide(
    note: NoteEvent,
    analysis: Analysis,
    subject: Subject | None,
    already_active: Collection[str],
    settings: Settings,
    *,
    review: bool = False,
) -> DeliveryPlan:
    assert note.document
    patient = subject.demographics if subject else None
    reason = _nothing_to_write(note, analysis, patient, settings) or ("" if subject else "the note names no patient")
    if reason:
        return DeliveryPlan(document=note.document, named=note.patient, subject=subject, reason=reason)

    spanish = ((patient and patient.language) or note.demographics.language) == "es"
    on_all = note_holds(note, analysis, settings, patient) + ((FOR_REVIEW,) if review else ())
    judged = [(link, on_all + link_holds(link, settings.held_terms)) for link in analysis.links]
    fresh = [(link, holds) for link, holds in judged if link.page.url not in already_active]
    held = [link for link, holds in fresh if holds]
    # Two concepts may share a page, and then a hold on either keeps it out of the active resource.
    active = [link for link, _ in fresh if all(link.page.url != other.page.url for other in held)]
    holds = dict.fromkeys(hold for _, holds in fresh for hold in holds)
    if not settings.writes_drafts:
        held = []
    active_pages, held_pages = (
        tuple(dict.fromkeys((spanish and link.spanish) or link.page for link in links)) for links in (active, held)
    )
    if not active and not held:
        reason = "every link is held, and the server keeps no drafts" if fresh else "the patient has every page already"
    return DeliveryPlan(
        document=note.document,
        named=note.patient,
        subject=subject,
        active=active_pages,
        held=held_pages,
        reason=reason,
        holds=tuple(dict.fromkeys(hold.reason for hold in holds)),
        active_urls=tuple(link.page.url for link in active),
        repeats=tuple(link.page.url for link in analysis.links if link.page.url in already_active),
        called_for=_urls(analysis.links),
        unheld=_urls(link for link, holds in judged if not holds),
        confidential=is_confidential(note),
        note_labels=note.security_labels,
        held_labels=tuple(dict.fromkeys([RESTRICTED, *(hold.label for hold in holds if hold.label)])),
        spanish=spanish,
        written=note.written,
        versions=analysis.versions,
    )


def _urls(links: Iterable[Link]) -> tuple[str, ...]:
    return tuple(page.url for link in links for page in (link.page, link.spanish) if page)


def _nothing_to_write(note: NoteEvent, analysis: Analysis, patient: Demographics | None, settings: Settings) -> str:
    if reason := exclusion(note, analysis, settings, patient):
        return reason
    if source_of(note, settings).mode == "shadow":
        return "the source is in shadow"
    return "" if analysis.links else "the note calls for no links"


def _as_sent(identity: Identity | None) -> Identity | None:
    if identity is None:
        return None
    reference = identity.reference or ""
    # These two forms mean something only inside the message that carried them.
    local = reference.startswith("#") or (reference.startswith("urn:") and identity.value)
    if reference and not local:
        return Identity(reference=reference)
    return by_identifier(identity)


def by_identifier(identity: Identity | None) -> Identity | None:
    if not identity or not identity.value:
        return None
    return Identity(
        value=identity.value, system=identity.system, authority=None if identity.system else identity.authority
    )
