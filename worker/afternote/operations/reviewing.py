"""What a reviewer can do, from the review page or the shell. Whatever they see or decide goes on the audit record."""

from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import TypeVar

from afternote.delivery.fhir.other_names import other_names
from afternote.delivery.handout.model import Handout, compose
from afternote.errors import AfternoteError, PermanentError
from afternote.fhir.client import FhirClient
from afternote.links import Link
from afternote.operations.page_search import PageSearch
from afternote.policy.review import Verdict
from afternote.settings import Settings
from afternote.store.clock import redis_now
from afternote.store.connection import Redis
from afternote.store.ledger.documents import Ledger, change_ledger, patient_key
from afternote.store.reviews import audit, deciding, sent
from afternote.store.reviews.doubted import Doubt, lift_doubt
from afternote.store.reviews.patients import Answer, Question, patient_of
from afternote.store.reviews.queue import WaitingLink, waiting_ids, waiting_links
from afternote.store.transaction import chunks

T = TypeVar("T")


class Reviewer:
    """A decision that can no longer be made raises a PermanentError that says why."""

    def __init__(
        self, redis: Redis, settings: Settings, who: str, undo_seconds: float = 0, pages: PageSearch | None = None
    ) -> None:
        self._pages = pages or PageSearch(settings)
        self.redis = redis
        self.settings = settings
        self.who = who
        self._undo_seconds = undo_seconds

    def queue(self, signers: Collection[str], most: int, first: Iterable[str] = ()) -> list[WaitingLink]:
        """The oldest links of these signers and then of anyone, with the others that their patients have."""
        ids = dict.fromkeys([*first, *waiting_ids(self.redis, most, signers), *waiting_ids(self.redis, most)])
        links = list(waiting_links(self.redis, self.settings, map(patient_of, list(ids)[:most])))
        self.saw(links)
        return links

    def saw(self, links: Sequence[WaitingLink]) -> None:
        """Call it before showing them, so that nothing is shown unrecorded."""
        for some in chunks(links, 100):
            seen: dict[str, list[str]] = {}
            for link in some:
                seen.setdefault(link.key, []).append(link.url)
            self._change(partial(deciding.record_seen, seen=seen, who=self.who))

    def decide(
        self, link_id: str, verdict: Verdict, *, version: str | None = None, instead: Link | None = None
    ) -> Question:
        given = Answer(verdict, self.who, self._undo_seconds and redis_now(self.redis) + self._undo_seconds, instead)

        def answer(ledger: Ledger) -> Question:
            question = deciding.answer(ledger, link_id, given, version)
            if verdict is Verdict.RELEASED:
                self._pages.check_still_allowed(question.page.url)
            return question

        return self._change(answer)

    def undo(self, link_id: str) -> bool:
        """Returns whether the decision had already taken effect."""
        return self._change(lambda ledger: deciding.undo(ledger, link_id, self.who))

    def withdraw(self, note: str, url: str, verdict: Verdict) -> Link:
        return self._change(lambda ledger: sent.withdraw(ledger, note, url, verdict, self.who))

    def add(self, note: str, link: Link) -> str:
        return self._change(lambda ledger: sent.add(ledger, note, link, self.who))

    def find(self, number: str) -> list[str]:
        """The indexes to give to `patient`. A FHIR note names its patient by reference, so the server is asked."""
        names = list(dict.fromkeys((number, number.upper())))  # a phone's keyboard types lower case
        if self.settings.finds_patients_on_server and number and not number.startswith("Patient/"):
            with suppress(AfternoteError):
                names += sorted(
                    name for name, system in other_names(FhirClient(self.settings), number, "") if not system
                )
        return list(map(patient_key, names))

    def patient(self, *indexes: str) -> list[sent.NoteLinks]:
        return self._change(lambda ledger: self._record_seen(ledger, sent.patient_notes(ledger, indexes)))

    def note(self, key: str) -> sent.NoteLinks:
        found = self._change(lambda ledger: self._record_seen(ledger, filter(None, [sent.note_links(ledger, key)])))
        if not found:
            raise PermanentError(sent.GONE)
        return found[0]

    def preview(self, key: str, link_id: str = "") -> Handout:
        """The note's handout as it will be once this link, and those just released, are in it."""
        found = self.note(key)
        reviews, note = found.reviews, found.note
        asked = {url: question for url, question in reviews.questions.items() if key in question.requests}
        shown: list[Link] = []
        withheld: list[Link] = []
        for link in found.links:
            question = asked.get(link.page.url)
            answer = question.answer if question else None
            if answer and answer.instead:
                shown.append(answer.instead)
            chosen = answer.verdict is Verdict.RELEASED if answer else reviews.id_of(link.page.url) == link_id
            (shown if link in found.sent or (question and chosen) else withheld).append(link)
        language = next((each.requests[key].language for each in asked.values()), note.demographics.language)
        held = [link for link in withheld if link.page.url in asked or link.page.url in reviews.decisions]
        return compose(shown, language, note.visit_date, self.settings, held)

    def lift_hold(self, url: str) -> Doubt:
        def lift(ledger: Ledger) -> Doubt:
            doubt = lift_doubt(ledger.transaction, url)
            audit.record(ledger.transaction, self.who, "lifted hold", url)
            return doubt

        return self._change(lift)

    def exported(self, what: str) -> None:
        self._change(lambda ledger: audit.record(ledger.transaction, self.who, "exported", detail=what))

    def _record_seen(self, ledger: Ledger, notes: Iterable[sent.NoteLinks]) -> list[sent.NoteLinks]:
        found = list(notes)
        for key, each in {each.reviews.patient: each for each in found}.items():
            urls = {link.page.url: None for one in found if one.reviews.patient == key for link in one.links}
            audit.record(ledger.transaction, self.who, "saw", *urls, key=key, patient=each.note.patient)
        return found

    def _change(self, change: Callable[[Ledger], T]) -> T:
        return change_ledger(self.redis, self.settings, change)
