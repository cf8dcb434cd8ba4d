"""One patient's waiting links and decisions: a single Redis value, so that any two changes to it take turns.

Delivery, clinicians' decisions and expiry all change it through `PatientReviews`, which keeps the queue's indexes in
step within the same transaction. Values are stored by position, so a new field goes last.
"""

import math
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Iterator
from datetime import date

import msgspec
from msgspec import Struct

from afternote.digests import digest
from afternote.links import Excerpt, Link, Page
from afternote.notes import DocumentId, Identity, PersonName, Signer
from afternote.policy.review import SAMPLED, Decision, Verdict
from afternote.settings import Settings
from afternote.store import keys
from afternote.store.clock import today
from afternote.store.ledger.packing import deflate, inflate
from afternote.store.transaction import Transaction

_PATIENT_DIGITS = 18
# Part of the stored format, like the ledger's.
_DICTIONARY = (
    b"a grave diagnosis: a sensitive topic: sexual and reproductive health, mental health, substance use"
    b"the patient's age is unknown, is aged 12 to 17\xa8language\xa9authority\xa6system\xafurn:oid:2.Encounter/"
    b"\x83\xa6source\xa4fhir\xa5value\xd9$\xa9namespace\xb1DocumentReference\x84\xa9reference\xd9,Patient/\xa9server_id"
    b"\x95\x82\xa3url\xd9/https://medlineplus.gov/ency/article/000.htm\xa5title/druginfo/meds/a6.html\xa5title"
)


class Request(Struct, frozen=True, array_like=True, omit_defaults=True):
    """One note's call for a held page."""

    document: DocumentId
    fingerprint: str  # of the text that the excerpt is from
    patient: Identity  # as sent
    reasons: tuple[str, ...]
    embargoed: bool
    mention: str
    day: date | None
    visit: str
    signer: Signer | None
    name: PersonName | None = None
    excerpt: Excerpt | None = None
    born: date | None = None
    language: str | None = None


class Answer(Struct, frozen=True, array_like=True, omit_defaults=True):
    verdict: Verdict
    who: str
    due: float = 0  # when it takes effect; until then it can be undone, and no chart has seen it
    instead: Link | None = None  # in a swap


class Question(Struct, frozen=True, array_like=True, omit_defaults=True):
    """A page that waits for a clinician. It is asked once for a patient, however many notes call for it."""

    page: Page  # in the patient's language
    asked: int
    requests: dict[str, Request]  # by the note's key
    answer: Answer | None = None
    seen: dict[str, str] = {}  # for each reviewer, the day and version that the audit record has them seeing

    @property
    def latest(self) -> Request:
        return list(self.requests.values())[-1]

    @property
    def reasons(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(reason for request in self.requests.values() for reason in request.reasons))

    @property
    def is_sample(self) -> bool:
        """Whether it would have gone out unreviewed, had its note not been picked at random."""
        return self.reasons == (SAMPLED.reason,)

    @property
    def signers(self) -> set[str]:
        return {each.signer.id for each in self.requests.values() if each.signer and each.signer.id}

    @property
    def version(self) -> str:
        """It changes when a clinician would have to look again before deciding."""
        return digest(sorted(self.reasons), self.latest.fingerprint, size=6)


class _Stored(Struct, frozen=True, array_like=True):
    questions: dict[str, Question] = {}
    decisions: dict[str, Decision] = {}


_decoder = msgspec.msgpack.Decoder(_Stored | bytes)


def _pack(stored: _Stored) -> bytes:
    """Questions repeat each other, so a value that has any is deflated."""
    if stored.questions:
        return msgspec.msgpack.encode(deflate(stored, _DICTIONARY))
    return msgspec.msgpack.encode(stored) if stored.decisions else b""


def _unpack(packed: bytes) -> _Stored:
    stored: _Stored | bytes = _decoder.decode(packed) if packed else _Stored()
    return _unpack(inflate(stored, _DICTIONARY)) if isinstance(stored, bytes) else stored


class PatientReviews:
    """Change `questions` and `decisions`, which are keyed by the page's English URL, and then call `save`."""

    def __init__(self, transaction: Transaction, settings: Settings, patient: str) -> None:
        self.transaction, self.settings, self.patient = transaction, settings, patient
        self.today = today(transaction.redis)
        self._stored = transaction.read_as(keys.REVIEWS + patient, _unpack)
        self.questions = dict(self._stored.questions)
        self.decisions = {url: each for url, each in self._stored.decisions.items() if self._days_left(each) > 0}

    def id_of(self, url: str) -> str:
        """The link's id. It is hexadecimal, so that a shell never takes it for an option."""
        return urlsafe_b64decode(self.patient + digest(url, size=3)).hex()

    def url_of(self, link_id: str) -> str | None:
        return next((url for url in (*self.questions, *self.decisions) if self.id_of(url) == link_id), None)

    def save(self) -> None:
        before, after = self._stored, _Stored(dict(self.questions), dict(self.decisions))
        if after == before:
            return
        for url in before.questions.keys() | after.questions.keys():
            old, new = dict(_indexed(before.questions.get(url))), dict(_indexed(after.questions.get(url)))
            for index in old.keys() - new.keys():
                self.transaction.run("ZREM", index, self.id_of(url))
            for index, score in new.items() - old.items():
                self.transaction.run("ZADD", index, score, self.id_of(url))
        days = None if after.questions else max(map(self._days_left, after.decisions.values()), default=None)
        self.transaction.write_as(keys.REVIEWS + self.patient, after, _pack, days)
        self._stored = after

    def _days_left(self, decision: Decision) -> int:
        # Until the ledger has dropped a note's links, its next plan needs the decisions on them.
        days = note_days(self.settings) + 1
        if decision.verdict is not Verdict.EXPIRED:
            days = max(days, self.settings.review_memory_days)
        return decision.day + days - self.today


def note_days(settings: Settings) -> int:
    """How long the ledger keeps the links of a note that has one waiting."""
    return max(settings.history_days, settings.repeat_days, math.ceil(settings.review_days) + 1)


def patient_of(link_id: str) -> str:
    """The patient's key, or nothing if this is no id of ours."""
    try:
        return urlsafe_b64encode(bytes.fromhex(link_id[:_PATIENT_DIGITS])).decode()
    except ValueError:
        return ""


def signer_index(signer: str) -> str:
    return keys.REVIEW_SIGNER + digest(signer.casefold(), size=9)


def _indexed(question: Question | None) -> Iterator[tuple[str, float]]:
    if question and question.answer:
        yield keys.REVIEW_ANSWERED, question.answer.due
    elif question:
        for index in (keys.REVIEW_WAITING, *map(signer_index, question.signers)):
            yield index, question.asked
