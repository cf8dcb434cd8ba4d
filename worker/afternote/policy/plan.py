"""What a patient is shown of a note.

`plan_links` gives each link its page, status and holds. Delivery, `link`, `explain` and the shadow sheet all call it,
so they cannot disagree. `plan_delivery` turns that into what the chart should hold.
"""

from collections.abc import Collection, Iterable
from datetime import date, datetime
from enum import StrEnum
from typing import Literal, Self

from msgspec import Struct

from afternote.links import Analysis, Hold, Link, Page, Versions
from afternote.notes import Coding, Demographics, DocumentId, Hl7Segments, Identity, NoteEvent, PersonName, Visit
from afternote.policy.holds import (
    FOR_REVIEW,
    RESTRICTED,
    exclusion,
    is_confidential,
    link_holds,
    note_holds,
    source_of,
)
from afternote.policy.review import NOT_REVIEWED, Reviewed
from afternote.policy.visits import ELSEWHERE, waits_for_discharge
from afternote.settings import Settings

Retraction = Literal["replaced", "cancelled"]

NO_LINKS = "the note calls for no links"
ALL_HELD = "its links wait for a clinician's review"
ALL_DECLINED = "its links were declined, or expired unreviewed"


class LinkStatus(StrEnum):
    ACTIVE = "active"
    HELD = "held"  # it waits for a clinician
    REPEAT = "repeat"  # left out, because another note has its page active
    DECLINED = "declined"  # by a clinician, or it expired unreviewed


class PlannedLink(Struct, frozen=True):
    link: Link
    page: Page  # in the patient's language, where the library has it
    status: LinkStatus
    holds: tuple[Hold, ...]
    released: bool = False  # by a clinician, so it has no holds left

    @property
    def reasons(self) -> tuple[str, ...]:
        return tuple(hold.reason for hold in self.holds)


class LinkPlan(Struct, frozen=True):
    links: tuple[PlannedLink, ...] = ()
    exclusion: str = ""  # why nothing at all may be written
    language: str | None = None

    def with_status(self, status: LinkStatus) -> list[PlannedLink]:
        return [each for each in self.links if each.status is status]


class Subject(Struct, frozen=True):
    """The patient, the encounter and the note, as the destination knows them."""

    patient: Identity
    encounter: Identity | None = None
    demographics: Demographics | None = None  # from the Patient resource
    about: Identity | None = None
    segments: Hl7Segments | None = None  # this and `sender` are for an HL7 receiver
    sender: str = ""
    visit: Visit | None = None  # from the Encounter
    priors: tuple[Identity, ...] = ()  # the records that were merged into the patient's
    name: PersonName | None = None  # from the Patient resource, for a reviewer

    @classmethod
    def as_sent(cls, note: NoteEvent) -> Self | None:
        """For the outbox, whose consumer does the looking up."""
        patient = _as_sent(note.patient)
        return cls(patient, _as_sent(note.encounter), about=_as_sent(note.about)) if patient else None


class DeliveryPlan(Struct, frozen=True, kw_only=True):
    """What the chart should hold for one document."""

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
    links: tuple[PlannedLink, ...] = ()  # all of them, whatever their status, for the handout
    language: str | None = None  # the patient's
    visit_date: date | None = None
    written: datetime | None = None
    versions: Versions | None = None
    waiting: tuple[PlannedLink, ...] = ()  # held links that wait for review in Afternote


def withdrawal(document: DocumentId, retraction: Retraction) -> DeliveryPlan:
    return DeliveryPlan(document=document, retraction=retraction, reason=f"the note was {retraction}")


def plan_links(
    note: NoteEvent,
    analysis: Analysis,
    settings: Settings,
    patient: Demographics | None = None,
    already_active: Collection[str] = (),
    *,
    review: bool = False,
    reviewed: Reviewed = NOT_REVIEWED,
) -> LinkPlan:
    """`patient` is from the Patient resource, and `already_active` has the URLs that other notes have given."""
    if reason := exclusion(note, analysis, settings, patient):
        return LinkPlan(exclusion=reason)
    language = (patient and patient.language) or note.demographics.language
    on_all = note_holds(note, analysis, settings, patient) + ((FOR_REVIEW,) if review else ())
    # Two concepts may share a page, and then a hold on either holds both.
    holds = dict.fromkeys((link.page.url for link in analysis.links), on_all)
    for link in analysis.links:
        holds[link.page.url] += link_holds(link, settings.held_terms)

    def planned(link: Link) -> PlannedLink:
        url = link.page.url
        own = tuple(dict.fromkeys((*holds[url], *reviewed.holds(url))))
        if released := reviewed.releases(url, note, analysis):
            own = ()
        status = LinkStatus.REPEAT if url in already_active else LinkStatus.HELD if own else LinkStatus.ACTIVE
        if reviewed.declines(url, held=bool(own)):
            status = LinkStatus.DECLINED
        return PlannedLink(link, link.page_for(language), status, own, released)

    return LinkPlan(tuple(map(planned, analysis.links)), language=language)


def needs_subject(note: NoteEvent, analysis: Analysis, settings: Settings) -> bool:
    """Whether anything may be written, so that the patient is worth looking up."""
    return not (exclusion(note, analysis, settings) or _nothing_to_write(note, analysis, settings))


def plan_delivery(
    note: NoteEvent,
    analysis: Analysis,
    subject: Subject | None,
    already_active: Collection[str],
    settings: Settings,
    *,
    review: bool = False,
    reviewed: Reviewed = NOT_REVIEWED,
) -> DeliveryPlan:
    assert note.document
    patient = subject.demographics if subject else None
    planned = plan_links(note, analysis, settings, patient, already_active, review=review, reviewed=reviewed)
    # Logs and history give this reason beside the note's id, so it must not tell of a death, a therapy or a unit.
    reason = NO_LINKS if planned.exclusion else _nothing_to_write(note, analysis, settings)
    if reason or not subject:
        reason = reason or "the note names no patient"
        return DeliveryPlan(document=note.document, named=note.patient, subject=subject, reason=reason)

    active, held = planned.with_status(LinkStatus.ACTIVE), planned.with_status(LinkStatus.HELD)
    holds = dict.fromkeys(hold for each in held for hold in each.holds)
    drafts = [each for each in held if settings.writes_drafts or each.link.page.url in reviewed.drafted]
    allowed = [each for each in planned.links if each.status is not LinkStatus.DECLINED]
    if not active and not drafts:
        reason = _why_nothing_is_sent(allowed)
    return DeliveryPlan(
        document=note.document,
        named=note.patient,
        subject=subject,
        active=tuple(dict.fromkeys(each.page for each in active)),
        held=tuple(dict.fromkeys(each.page for each in drafts)),
        reason=reason,
        holds=tuple(dict.fromkeys(hold.reason for hold in holds)),
        active_urls=tuple(each.link.page.url for each in active),
        repeats=tuple(each.link.page.url for each in planned.with_status(LinkStatus.REPEAT)),
        called_for=_urls(each.link for each in allowed),
        unheld=_urls(each.link for each in allowed if not each.holds),
        confidential=is_confidential(note),
        note_labels=note.security_labels,
        held_labels=tuple(dict.fromkeys([RESTRICTED, *(hold.label for hold in holds if hold.label)])),
        links=planned.links,
        language=planned.language,
        visit_date=note.visit_date,
        written=note.written,
        versions=analysis.versions,
        waiting=() if settings.writes_drafts else tuple(held),
    )


def _why_nothing_is_sent(allowed: list[PlannedLink]) -> str:
    if any(each.status is LinkStatus.HELD for each in allowed):
        return ALL_HELD
    return "the patient has every page already" if allowed else ALL_DECLINED


def _urls(links: Iterable[Link]) -> tuple[str, ...]:
    return tuple(page.url for link in links for page in (link.page, link.spanish) if page)


def _nothing_to_write(note: NoteEvent, analysis: Analysis, settings: Settings) -> str:
    if source_of(note, settings).mode == "shadow":
        return "the source is in shadow"
    if waits_for_discharge(note, settings):
        return ELSEWHERE
    return "" if analysis.links else NO_LINKS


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
