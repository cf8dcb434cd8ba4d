"""A hospital's year of notes, stored by the worker's own code in one process.

Two months are recorded, delivered and reviewed, with analyses from a pool. The first is then archived, and its records
are packed again under new keys for the ten months before it.
"""

import random
from collections.abc import Iterator
from functools import partial
from itertools import count, islice
from pathlib import Path

from msgspec.structs import replace

from afternote.delivery.destinations import open_destination
from afternote.digests import digest
from afternote.intake.reader import read_message
from afternote.linking.linker import Case, Linker
from afternote.links import Analysis
from afternote.notes import Visit
from afternote.operations.reviewing import Reviewer
from afternote.policy.review import Verdict
from afternote.runtime.delivery import deliver_batch
from afternote.store import keys
from afternote.store.clock import redis_now
from afternote.store.frequencies.counters import AttributeNumbers, PublishedSnapshot
from afternote.store.frequencies.refresh import refresh
from afternote.store.lease import Lease
from afternote.store.ledger import archive
from afternote.store.ledger.archiving import archive_old_records
from afternote.store.ledger.documents import Ledger, change_ledger
from afternote.store.ledger.recording import AnalysedEntry, Recording
from afternote.store.queues.claims import InboxEntry
from afternote.store.queues.deliveries import claim_documents
from afternote.store.queues.inbox import Lane, Message
from afternote.store.reviews.audit_storage import compress_audit
from afternote.store.reviews.deciding import answer
from afternote.store.reviews.patients import Answer
from afternote.store.reviews.queue import all_waiting
from afternote.store.transaction import DAY, Transaction, chunks, transact, writing
from benchmarks.bench import BenchSite
from benchmarks.workload import as_fhir, as_hl7, fhir_id, record_number, visit_number
from corpus import hospitals
from corpus.hospitals.hospital import Hospital
from tests.messages import MRN_SYSTEM

MONTHS = 12
_POOL = 1000
_BATCH = 200
_STAY_NOTES = 12  # with its summary
_VISITS_A_STAY = 20  # of which four have a second note, so that a third of all notes are of a stay
_REVIEW_MONTHS = 6  # `review_memory_days`
_FOR_A_MONTH = (keys.CONTENTS, keys.ACTIVE_PAGES, keys.VISITS, keys.HISTORY, keys.REVIEW_EVIDENCE)


class Year:
    """Half of the visits come as HL7 and half as FHIR. Each has a patient of its own, which takes the most room."""

    def __init__(self, site: BenchSite) -> None:
        self._site, self._redis, self._settings = site, site.redis, site.settings
        self._numbers = AttributeNumbers(site.redis)
        self._destination = open_destination(site.settings)
        self._dice = random.Random(1)
        self._notes = self._visits()
        self._sequence = count()
        hospital = Hospital(Path(hospitals.__file__).parent / "epic-county")
        texts = [note["text"] for note in hospital.unlabelled(_POOL, seed=1)]
        self._pool = self._analyses(texts)

    def live_through(self, notes: int) -> None:
        self._month(notes // MONTHS, months_ago=1)
        self._repeat_for_earlier_months(self._age())
        self._month(notes - (MONTHS - 1) * (notes // MONTHS), months_ago=0)
        refresh(self._redis, self._settings)

    def _month(self, notes: int, months_ago: int) -> None:
        arrival = int(redis_now(self._redis) - months_ago * 30 * DAY) * 1000
        batches = list(chunks(list(islice(self._notes, notes)), _BATCH))
        with Lease(self._redis, 600) as lease:
            for at, batch in enumerate(batches):
                transact(self._redis, partial(self._record, [self._reading(arrival, *each) for each in batch]))
                self._deliver(lease)
                if months_ago or at < 0.9 * len(batches):  # the last three days' held links still wait
                    self._review()
                    self._deliver(lease)

    def _analyses(self, texts: list[str]) -> dict[bool, list[Analysis]]:
        """As a site's, which knows its templates, for ordinary notes and for discharge summaries."""
        worker = self._site.start_worker(1)
        self._site.load(map(as_hl7, texts, count(10**8)), Lane.BACKFILL)
        self._site.drain()
        self._site.stop(worker)
        refresh(self._redis, self._settings)
        linker, snapshot = Linker.open(self._settings), PublishedSnapshot(self._redis).current()
        return {
            discharge: [
                each.analysis
                for some in chunks(texts, 64)
                for each in linker.explain_all([Case(text, 56, discharge=discharge) for text in some], snapshot)
            ]
            for discharge in (False, True)
        }

    def _visits(self) -> Iterator[tuple[int, int, bool, bool]]:
        """Each note's number, its visit's, and whether it is of a stay and is that stay's summary."""
        numbers = count()
        for visit in count():
            turn = visit % (_VISITS_A_STAY + 1)
            notes = _STAY_NOTES if turn == 0 else 2 if turn % 5 == 0 else 1
            yield from ((next(numbers), visit, turn == 0, at == _STAY_NOTES - 1) for at in range(notes))

    def _reading(self, arrival: int, number: int, visit: int, stay: bool, summary: bool) -> AnalysedEntry:
        body = _fhir(number, visit, summary) if visit % 2 else _hl7(number, visit, stay, summary)
        [note] = read_message(body, self._settings, source="fhir" if visit % 2 else None)
        note = replace(note, visit=note.visit or Visit("inpatient" if stay else "outpatient"))  # as from the Encounter
        entry = InboxEntry(Lane.LIVE, f"{arrival}-{next(self._sequence)}", 1, Message(b""))
        return AnalysedEntry(entry, [(note, replace(self._dice.choice(self._pool[summary]), age=56))])

    def _record(self, readings: list[AnalysedEntry], transaction: Transaction) -> None:
        Recording(transaction, self._settings, self._numbers).record(readings)

    def _deliver(self, lease: Lease) -> None:
        while documents := claim_documents(self._redis, lease, _BATCH, 0, sweep=False):
            change_ledger(
                self._redis, self._settings, partial(deliver_batch, self._destination, documents, lease.name, tuple)
            )
        self._redis.delete(keys.OUTBOX)

    def _review(self) -> None:
        """A clinician sees each held link, and releases four in five."""
        links = list(all_waiting(self._redis, self._settings))
        Reviewer(self._redis, self._settings, "a.clinician@hospital.example").saw(links)

        def decide(ledger: Ledger) -> None:
            for at, link in enumerate(links):
                answer(ledger, link.id, Answer(Verdict.RELEASED if at % 5 else Verdict.NOT_NEEDED, "a.clinician"))

        change_ledger(self._redis, self._settings, decide)

    def _age(self) -> list[str]:
        """Delete what Redis would let expire in a month, run the nightly passes, and return the archived documents."""
        for prefix in _FOR_A_MONTH:
            for names in chunks(self._named(prefix), 1000):
                self._redis.delete(*names)
        documents = [name.removeprefix(keys.RECORD) for name in self._named(keys.RECORD)]
        archive_old_records(self._redis, self._settings)
        compress_audit(self._redis, redis_now(self._redis), 0)
        return documents

    def _repeat_for_earlier_months(self, documents: list[str]) -> None:
        """No record or block is packed together with another, so a copy takes as much room as a new one."""
        earlier = range(2, MONTHS)
        for some in chunks(documents, _BATCH):
            with writing(self._redis) as transaction:
                found = archive.look_up(transaction, some)
                copies = {digest(key, month): each for key, each in found.items() for month in earlier}
                archive.fetch_buckets(transaction, list(copies))
                for key, each in copies.items():
                    archive.put(transaction, key, each, 30_000)
        blocks, decisions = self._redis.hgetall(keys.REVIEW_AUDIT_BLOCKS), self._named(keys.REVIEWS)
        period = max(map(int, self._redis.smembers(keys.FOLDED_PERIODS)), key=self._folded_size)
        for month in earlier:
            pipeline = self._redis.pipeline(transaction=False)
            for at, block in enumerate(blocks.values()):
                pipeline.hset(keys.REVIEW_AUDIT_BLOCKS, f"{month}-{at}", block)
            for name in decisions if month < _REVIEW_MONTHS else ():
                pipeline.copy(name, keys.REVIEWS + digest(name, month, size=9))
            pipeline.copy(f"{keys.FOLDED}{period}", f"{keys.FOLDED}{period - 30 * month}").execute()

    def _folded_size(self, period: int) -> int:
        return int(self._redis.memory_usage(f"{keys.FOLDED}{period}"))

    def _named(self, prefix: str) -> list[str]:
        return list({name.decode() for name in self._redis.scan_iter(prefix + "*", 5000)})


def _hl7(number: int, visit: int, stay: bool, summary: bool) -> bytes:
    kind = {"patient_class": "I" if stay else "O", "note_type": "DS" if summary else "PN"}
    return as_hl7("Assessment:", number, patient=record_number(visit), visit=visit_number(visit), **kind)


def _fhir(number: int, visit: int, summary: bool) -> bytes:
    patient = {"system": MRN_SYSTEM, "value": record_number(visit)}
    encounter = fhir_id("encounter", visit)
    return as_fhir(
        "Assessment:",
        number,
        subject={"reference": f"Patient/{fhir_id('patient', visit)}", "identifier": patient},
        context={"encounter": [{"reference": f"Encounter/{encounter}"}]},
        type={"coding": [{"system": "http://loinc.org", "code": "18842-5" if summary else "11506-3"}]},
    )
