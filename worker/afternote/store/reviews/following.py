"""Keeps a patient's waiting links in step with one note. `DeliveryAttempt` calls it around each plan.

The queue holds whatever the note's latest plan holds, so it follows edits, moves, cancellations and deaths as the
chart does.
"""

from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from afternote.delivery.journal import DeliveryState, ResourceRecord, page_marks
from afternote.lifecycle import Event
from afternote.links import Link, Page
from afternote.notes import Identity
from afternote.policy.plan import DeliveryPlan, LinkStatus
from afternote.policy.review import DECLINES, Reviewed, Verdict, is_embargoed, is_sampled
from afternote.store.clock import redis_now
from afternote.store.ledger.documents import Ledger
from afternote.store.reviews.doubted import doubted_pages
from afternote.store.reviews.evidence import ReviewEvidence
from afternote.store.reviews.patients import PatientReviews, Question, Request


class NoteReviews:
    def __init__(self, ledger: Ledger, key: str, patient: str, written: DeliveryState) -> None:
        self._ledger, self._key, self._written = ledger, key, written
        self._patient = PatientReviews(ledger.transaction, ledger.settings, patient)

    def reviewed(self, text: Event, patient: Identity, merged: Iterable[str]) -> Reviewed:
        """`merged` has the keys of the patient's other records, whose decisions count too."""
        assert text.note.document
        assert text.analysis
        drafts = [record for record in self._written.records if record.held and record.patient == patient]
        sampled = is_sampled(text.note.document, self._ledger.settings.review_sample)
        doubted = doubted_pages(self._ledger.transaction)
        drafted = links_among(text.analysis.links, drafts)
        decisions = dict(self._patient.decisions)
        for other in merged:
            for url, theirs in PatientReviews(self._ledger.transaction, self._ledger.settings, other).decisions.items():
                if url not in decisions or (theirs.verdict in DECLINES and theirs.day >= decisions[url].day):
                    decisions[url] = theirs
        return Reviewed(self._key, decisions, doubted, sampled, {link.page.url for link in drafted})

    def follow(
        self, text: Event, plan: DeliveryPlan, evidence: ReviewEvidence, released_from: Mapping[str, str]
    ) -> bool:
        """Ask for the plan's held links and no others. Says whether the note has a part in any question or decision."""
        assert text.analysis
        ledger, note, questions = self._ledger, text.note, self._patient.questions
        self._stop_asking(questions.keys() - {each.link.page.url for each in plan.waiting})
        for each in plan.waiting:
            url = each.link.page.url
            if url not in questions:
                questions[url] = Question(each.page, int(redis_now(ledger.transaction.redis)), {})
                ledger.tally.page("held", each.link.page)
            old = questions[url].requests.get(self._key)
            request = Request(
                document=plan.document,
                fingerprint=text.fingerprint,
                patient=note.patient or Identity(),
                reasons=each.reasons,
                embargoed=is_embargoed(note, text.analysis),
                mention=each.link.mention,
                day=note.visit_date,
                visit=note.encounter.as_sent if note.encounter else "",
                signer=note.signer,
                name=evidence.name or (plan.subject and plan.subject.name) or (old.name if old else None),
                excerpt=evidence.excerpts.get(url)
                or (old.excerpt if old and old.fingerprint == text.fingerprint else None),
                born=((plan.subject and plan.subject.demographics) or note.demographics).birth_date,
                language=plan.language,
            )
            self._ask(url, request)
        self._record_sent(newly_sent(plan, self._written), released_from)
        self._patient.save()
        return bool(plan.waiting) or any(self._key in each.notes for each in self._patient.decisions.values())

    def leave(self, *, mistaken: bool) -> None:
        """The note is no longer this patient's. If it never should have been, a release that rests on it lapses."""
        self._stop_asking(list(self._patient.questions))
        decisions = self._patient.decisions
        for url, decision in list(decisions.items()):
            if mistaken and self._key in decision.notes:
                decisions[url] = replace(decision, notes=tuple(key for key in decision.notes if key != self._key))
                if not decisions[url].notes and decision.verdict in (Verdict.RELEASED, Verdict.EXPIRED):
                    del decisions[url]
        self._patient.save()

    def _ask(self, url: str, request: Request) -> None:
        question = self._patient.questions[url]
        answer = question.answer
        # A release that has not taken effect yet was given without sight of a new reason.
        if answer and answer.verdict not in DECLINES and not set(request.reasons) <= set(question.reasons):
            answer = None
        self._patient.questions[url] = replace(
            question, requests=question.requests | {self._key: request}, answer=answer
        )

    def _stop_asking(self, urls: Iterable[str]) -> None:
        questions = self._patient.questions
        for url in urls:
            if others := {key: each for key, each in questions[url].requests.items() if key != self._key}:
                questions[url] = replace(questions[url], requests=others)
            else:
                del questions[url]

    def _record_sent(self, pages: Iterable[Page], released_from: Mapping[str, str]) -> None:
        decisions = self._patient.decisions
        for url in (page.url for page in pages):
            caller = released_from.get(url, self._key)
            if (decision := decisions.get(url)) and caller not in decision.notes:
                decisions[url] = replace(decision, notes=(*decision.notes, caller))
            # The patient is getting the page from this note, so those that ask for it may have become repeats.
            if question := self._patient.questions.get(url):
                for key in question.requests:
                    self._ledger.transaction.schedule_delivery(key)


def newly_sent(plan: DeliveryPlan, written: DeliveryState) -> list[Page]:
    """The English pages that a plan gives the patient, and that no confirmed write has given."""
    sent = [each.link for each in plan.links if each.status is LinkStatus.ACTIVE]
    known = links_among(sent, (record for record in written.records if not (record.held or record.sent)))
    return list(dict.fromkeys(link.page for link in sent if link not in known))


def links_among(links: Iterable[Link], records: Iterable[ResourceRecord]) -> list[Link]:
    """Those of the links that were written in these resources, in either language."""
    marks = {mark for record in records for mark in record.pages}
    if not marks:
        return []
    return [link for link in links if marks.intersection(page_marks(p.url for p in (link.page, link.spanish) if p))]
