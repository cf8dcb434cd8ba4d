"""Which of a visit's notes give the patient links, and how several notes make one set.

A stay gives nothing until its discharge summary. The notes of a clinic or emergency visit give one set, written under
the first of them. A held link stays with its own note, where a reviewer can read the sentence behind it, and joins the
set on release.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, zip_longest

from msgspec import Struct
from msgspec.structs import replace

from afternote.links import Analysis, Hold, Link, SemanticType, Status
from afternote.notes import Demographics, NoteEvent, Visit
from afternote.policy.holds import exclusion, link_holds, note_holds, source_of
from afternote.policy.review import Reviewed, is_sampled
from afternote.settings import Settings

ELSEWHERE = "another note gives this visit's links"
NO_SUMMARY = Hold("the stay ended with no discharge summary")

_USUAL_SET, _LARGEST_SET = 5, 10
_ASSESSMENT = re.compile(
    r"\n\W{0,4}(?:(?:assessment|impression)s?\W+(?:and\W+)?(?:plan|recommendation)|a\s?[/&]\s?p\b|assessment\s*(?::|$))",
    re.IGNORECASE | re.MULTILINE,
)


class VisitNote(Struct, frozen=True):
    key: str
    note: NoteEvent
    analysis: Analysis
    arrival: tuple[int, int]


class Share(Struct, frozen=True):
    """One note's part in its visit's set."""

    links: tuple[Link, ...]
    carrier: str = ""  # the note under which its other links are written, if that is another
    carries: tuple[str, ...] = ()  # the notes whose place it takes
    released_from: Mapping[str, str] = {}  # for each page that was released from one of those, that note


def is_stay(visit: Visit | None) -> bool:
    return visit is not None and visit.patient_class in ("inpatient", "observation")


def has_class(visit: Visit | None) -> bool:
    return visit is not None and bool(visit.class_code or visit.patient_class)


def may_be_of_stay(note: NoteEvent) -> bool:
    """With no patient class, only its Encounter or the visit's other messages can tell."""
    return is_stay(note.visit) or bool(note.encounter and not has_class(note.visit))


def goes_by_visit(note: NoteEvent, settings: Settings) -> bool:
    return source_of(note, settings).links_per == "visit"


def waits_for_discharge(note: NoteEvent, settings: Settings) -> bool:
    return is_stay(note.visit) and not note.discharge_summary and goes_by_visit(note, settings)


def has_assessment(text: str) -> bool:
    """Whether a clinician's assessment heads a part of the note, which sets it apart from nursing and therapy notes."""
    return bool(_ASSESSMENT.search(f"\n{text}"))


def as_stand_in(note: NoteEvent, analysis: Analysis) -> tuple[NoteEvent, Analysis]:
    """A stay's last assessment in the place of its summary. Its medicines may since have changed, so all is held."""
    links = tuple(replace(link, holds=(*link.holds, NO_SUMMARY)) for link in analysis.links)
    return replace(note, discharge_summary=True), replace(analysis, links=links)


def as_addendum(note: NoteEvent, parent: NoteEvent) -> NoteEvent:
    """The note as part of its parent's visit, whatever the patient's class is by the time it is written."""
    if note.encounter and parent.encounter and note.encounter != parent.encounter:
        return note
    return replace(
        note,
        encounter=note.encounter or parent.encounter,
        visit=parent.visit if has_class(parent.visit) else note.visit,
        discharge_summary=note.discharge_summary or parent.discharge_summary,
    )


def corrected(analysis: Analysis, addenda: Sequence[Analysis]) -> Analysis:
    """Without the links whose subject an addendum denies or stops."""
    links = tuple(link for link in analysis.links if not any(addendum.withdraws(link) for addendum in addenda))
    return analysis if len(links) == len(analysis.links) else replace(analysis, links=links)


def share_of(
    own: VisitNote, others: Sequence[VisitNote], settings: Settings, patient: Demographics | None, reviewed: Reviewed
) -> Share:
    """`others` are the visit's other signed notes. The carrier is the same whichever note is `own`."""
    notes = sorted((each for each in (own, *others) if _may_join(each, own, settings, patient)), key=_written)
    summaries = [each for each in notes if each.note.discharge_summary]
    links = {each.key: _still_called_for(at, notes, summaries) for at, each in enumerate(notes)}
    # A note that is sampled for review is the last choice, since every link that it carried would be held.
    able = (each for each in summaries or notes if each.analysis.links)
    carrier = min(able, key=lambda each: (_is_sampled(each, settings), each.arrival, each.key), default=None)
    if own.key not in links or carrier is None:
        return Share(own.analysis.links)
    held = {each.key: [link for link in links[each.key] if _is_held(link, each, settings, reviewed)] for each in notes}
    if carrier is not own:
        return Share(tuple(link for link in held[own.key] if not _is_released(link, own, reviewed)), carrier.key)
    carried = [each for each in notes if each is not own]
    taken = {link.page.url for link in held[own.key]}
    released = {
        link.page.url: (link, each.key)
        for each in carried
        for link in held[each.key]
        if link.page.url not in taken and _is_released(link, each, reviewed)
    }
    taken |= released.keys()
    offers = [
        [link for link in links[each.key] if link.page.url not in taken and link not in held[each.key]]
        for each in reversed(notes)
    ]
    chosen = _one_set([offer for offer in offers if offer], _LARGEST_SET if summaries else _USUAL_SET)
    return Share(
        (*chosen, *held[own.key], *(link for link, _ in released.values())),
        carries=tuple(each.key for each in carried),
        released_from={reviewed.swapped(link).page.url: key for link, key in released.values()},
    )


def _may_join(each: VisitNote, own: VisitNote, settings: Settings, patient: Demographics | None) -> bool:
    note, ours = each.note, own.note.demographics
    same = (note.demographics.birth_date, note.demographics.sex) == (ours.birth_date, ours.sex)
    barred = exclusion(note, each.analysis, settings, patient) or note_holds(note, each.analysis, settings, patient)
    return same and not barred and not waits_for_discharge(note, settings) and source_of(note, settings).mode == "live"


def _is_held(link: Link, among: VisitNote, settings: Settings, reviewed: Reviewed) -> bool:
    """Two concepts may share a page, and then a hold on either holds both."""
    sharing = (each for each in among.analysis.links if each.page.url == link.page.url)
    for_quality = link.page.url in reviewed.doubted or _is_sampled(among, settings)
    return for_quality or any(link_holds(each, settings.held_terms) for each in sharing)


def _is_sampled(each: VisitNote, settings: Settings) -> bool:
    return each.note.document is not None and is_sampled(each.note.document, settings.review_sample)


def _is_released(link: Link, among: VisitNote, reviewed: Reviewed) -> bool:
    """Whether a clinician released the link, or the page that it was swapped for."""
    return reviewed.releases(reviewed.swapped(link).page.url, among.note, reviewed.amend(among.analysis, ()))


def _still_called_for(at: int, notes: list[VisitNote], summaries: list[VisitNote]) -> list[Link]:
    each = notes[at]
    links: Iterable[Link] = each.analysis.links
    if summaries and not each.note.discharge_summary:  # only later diagnoses and medicines add to a summary
        links = filter(_adds_to_summary, links) if _written(each) > _written(summaries[-1]) else ()
    later = [other.analysis for other in notes[at + 1 :]]
    addenda = [other.analysis for other in notes[at + 1 :] if other.note.appends]
    links = (link for link in links if not any(addendum.withdraws(link) for addendum in addenda))
    # Unlike an addendum, a nurse's "denies palpitations" does not overrule a diagnosis.
    firm = each.note.discharge_summary
    return [
        link
        for link in links
        if link.status is Status.DIAGNOSED
        or (firm and link.semantic_type is not SemanticType.MEDICINE)
        or not any(analysis.withdraws(link) for analysis in later)
    ]


def _one_set(offers: list[list[Link]], size: int) -> list[Link]:
    """Each note's best in turn, the latest note first. A new or changed medicine keeps its place in a full set."""
    if len(offers) < 2:
        return offers[0] if offers else []
    distinct: list[Link] = []
    for link in filter(None, chain.from_iterable(zip_longest(*offers))):
        if all(link.need != other.need and link.page.url != other.page.url for other in distinct):
            distinct.append(link)
    medicines = [link for link in distinct if _is_new_medicine(link)]
    size = max(size, *map(len, offers))
    rest = [link for link in distinct if link not in medicines][: max(size - len(medicines), 2)]
    kept = [*medicines, *rest][:_LARGEST_SET]
    return [link for link in distinct if link in kept]


def _is_new_medicine(link: Link) -> bool:
    return link.status in (Status.STARTED, Status.CHANGED)


def _adds_to_summary(link: Link) -> bool:
    return _is_new_medicine(link) or link.status is Status.DIAGNOSED


def _written(each: VisitNote) -> tuple[float, tuple[int, int]]:
    dated = each.note.written or each.note.version
    return min(dated.timestamp() if dated else float("inf"), each.arrival[0] / 1000), each.arrival
