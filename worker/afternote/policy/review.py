"""Clinicians' decisions on links, as data that `plan_links` reads.

A decision is about one patient and one page, so it holds for all of that patient's notes. It changes no chart by
itself: the store queues those notes again, and their plans take it into account.
"""

from collections.abc import Collection, Iterable, Mapping
from enum import StrEnum

from msgspec import Struct
from msgspec.structs import replace

from afternote.digests import digest
from afternote.links import Analysis, Hold, Link
from afternote.notes import DocumentId, NoteEvent
from afternote.policy.holds import is_confidential

SAMPLED = Hold("the note was picked at random, to measure quality")
DOUBTED = Hold("clinicians here often decline this page as untrue")


class Verdict(StrEnum):
    RELEASED = "released"
    UNTRUE = "untrue"
    NOT_NEEDED = "not-needed"
    NOT_BY_PORTAL = "not-by-portal"
    SWAPPED = "swapped"
    EXPIRED = "expired"  # nobody decided in time, so another note may ask again


DECLINES = (Verdict.UNTRUE, Verdict.NOT_NEEDED, Verdict.NOT_BY_PORTAL)


class Decision(Struct, frozen=True, array_like=True, omit_defaults=True):
    """Stored by position, so a new field goes last."""

    verdict: Verdict
    day: int
    notes: tuple[str, ...]  # the keys of the notes that call for the page
    knew_embargo: bool = False  # the clinician saw that the note was restricted, or not to be released
    link: Link | None = None  # the page that takes a swapped one's place, or one that was added
    added_to: str = ""  # the key of the note that it was added to
    counted: tuple[str, ...] = ()  # the report's counts that it raised, so that an undo can lower them
    knew: tuple[str, ...] = ()  # `reason_marks` of the holds that the clinician saw


class Reviewed(Struct, frozen=True):
    """What review means for one note. Pages are named by their English URL."""

    key: str = ""  # the note's
    decisions: Mapping[str, Decision] = {}  # for its patient
    doubted: Collection[str] = ()  # pages that are held because clinicians often decline them as untrue
    sampled: bool = False
    drafted: Collection[str] = ()  # pages that the chart has in a draft, from when `fhir_drafts` was on

    def amend(self, analysis: Analysis, notes: Collection[str]) -> Analysis:
        """The analysis with the pages that clinicians swapped in, or added to the notes with these keys."""
        if not self.decisions:
            return analysis
        links = [self.swapped(link) for link in analysis.links]
        added = [each.link for each in self.decisions.values() if each.link and each.added_to in notes]
        return replace(analysis, links=(*links, *added))

    def holds(self, url: str) -> tuple[Hold, ...]:
        return (*([DOUBTED] if url in self.doubted else ()), *([SAMPLED] if self.sampled else ()))

    def releases(self, url: str, note: NoteEvent, analysis: Analysis) -> bool:
        """A release does not cover an embargo, or a reason from the rest of the note, that the clinician did not see.

        The antibiotic that was released for a sore throat is asked about again after a sexual assault.
        """
        decision = self.decisions.get(url)
        if decision is None or decision.verdict is not Verdict.RELEASED:
            return False
        context = reason_marks(hold.reason for link in analysis.links if link.page.url == url for hold in link.holds)
        return decision.knew_embargo >= is_embargoed(note, analysis) and set(context) <= set(decision.knew)

    def declines(self, url: str, *, held: bool) -> bool:
        decision = self.decisions.get(url)
        if decision and decision.verdict is Verdict.EXPIRED:
            return held and self.key in decision.notes
        return decision is not None and decision.verdict is not Verdict.RELEASED

    def swapped(self, link: Link) -> Link:
        seen = {link.page.url}
        while (each := self.decisions.get(link.page.url)) and each.verdict is Verdict.SWAPPED and each.link:
            if each.link.page.url in seen:
                break
            link = replace(each.link, holds=link.holds)
            seen.add(link.page.url)
        return link


NOT_REVIEWED = Reviewed()


def reason_marks(reasons: Iterable[str]) -> tuple[str, ...]:
    return tuple(digest(reason, size=3) for reason in reasons)


def is_embargoed(note: NoteEvent, analysis: Analysis) -> bool:
    """Whether the record system or the note itself says to keep it from the patient."""
    return is_confidential(note) or analysis.withheld


def is_sampled(document: DocumentId, share: float) -> bool:
    """By a digest of its id, so that every version of a note gets the same answer."""
    return share > 0 and int(digest("sample", document).encode().hex(), 16) % 1_000_003 < share * 1_000_003
