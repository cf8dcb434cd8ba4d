"""The analysis stage, which the Celery task `afternote.analysis` runs: read, link and record batches of inbox entries.

An entry leaves the inbox only in the transaction that records its result. One that cannot be read fails alone.
"""

import signal
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, wait
from contextlib import closing, contextmanager, suppress
from functools import partial
from typing import TypeVar

from msgspec.structs import replace

from afternote.errors import AfternoteError, TransientError
from afternote.intake.reader import read_message
from afternote.intake.screening import if_listed
from afternote.linking.linker import Case, Linker
from afternote.links import Analysis
from afternote.logs import cause_of, log
from afternote.notes import NoteEvent, Outcome
from afternote.runtime.backoff import retry_delay
from afternote.runtime.fetching import Fetched, Fetcher, Fetching
from afternote.runtime.linkers import LatestLinker
from afternote.runtime.loop import Liveness, TaskLoop
from afternote.salience.frequencies import Snapshot
from afternote.settings import Settings
from afternote.store.connection import connect
from afternote.store.failures import CRASHES
from afternote.store.frequencies.counters import AttributeNumbers, PublishedSnapshot
from afternote.store.frequencies.lines import LineSample
from afternote.store.history import HistoryEntry, log_event
from afternote.store.lease import Lease
from afternote.store.ledger.recording import AnalysedEntry, Recording
from afternote.store.queues.claims import Claims, InboxEntry
from afternote.store.queues.inbox import Lane
from afternote.store.transaction import DAY, Lost, Transaction, transact

T = TypeVar("T")
Read = tuple[InboxEntry, list[NoteEvent]]
Waiting = list[tuple[InboxEntry, float]]  # each with the seconds until its next try

NO_BODY = "the inbox entry has no `body` field"

_MOST_TRIES = 3  # once in a batch, and twice alone
_BATCH_SECONDS = {Lane.LIVE: 0.25, Lane.BACKFILL: 0.06}
_GROUP_CHARACTERS = 500_000  # of the notes that are linked in one call, which is faster
_FETCH_POLL_SECONDS = 0.02


class AnalysisStage:
    """One for each process, made after the fork."""

    def __init__(self, settings: Settings, linker: LatestLinker, liveness: Liveness) -> None:
        self._settings = settings
        self._latest = linker
        self._linker = linker.get()
        self._warmed: Linker | None = None
        self._liveness = liveness
        self._redis = connect(settings)
        self._numbers = AttributeNumbers(self._redis)
        self._lines = LineSample(self._redis)
        self._snapshots = PublishedSnapshot(self._redis)
        self._fetcher = Fetcher(self._redis, settings)

    def work(self) -> None:
        """Analyse batches until the inbox is idle."""
        loop = TaskLoop(self._redis, "analysis", self._liveness)
        with Lease(self._redis, self._settings.lease_seconds) as lease, closing(self._fetcher):
            claims = Claims(self._redis, lease)
            while loop.goes_on():
                with loop.outages():
                    self._warm_up()
                    fetches = self._fetcher.unanswered()
                    batch = claims.next_batch(fetches, self._fetcher.room_for_retries())
                    if batch is None:
                        break
                    if batch:
                        self.analyse(batch, claims, loop)
                        loop.worked()
                    elif fetches:
                        wait(fetches.values(), _FETCH_POLL_SECONDS, FIRST_COMPLETED)
                        loop.worked()
                    else:
                        claims.wait(0.25)
            claims.close()

    def analyse(self, batch: list[InboxEntry], claims: Claims, loop: TaskLoop) -> None:
        """Entries that there is no time for stay claimed, and come again after any live ones."""
        snapshot = self._snapshots.current()
        deadline = time.monotonic() + _BATCH_SECONDS[batch[0].lane]
        readings: list[AnalysedEntry] = []
        waiting: Waiting = []
        may_wait = partial(self._may_wait, waiting, loop)

        def read_in_time() -> Iterator[Read]:
            for entry in _in_time(batch, deadline):
                with may_wait(entry):
                    yield entry, self._read(entry)

        for read in _groups(read_in_time()):
            readings += (together := self._link_together(read, snapshot))
            for entry, events in () if together else _in_time(read, deadline):
                with may_wait(entry):
                    readings.append(AnalysedEntry(entry, [self._link(entry, event, snapshot) for event in events]))
        for entry in (*(entry for entry, _ in waiting), *(reading.entry for reading in readings)):
            self._fetcher.forget(entry)
        try:
            lines = transact(self._redis, partial(self._store, claims, readings, waiting))
        except Lost:
            self._numbers.forget()
            self._lines.forget()
            return
        for line in lines:
            log_event("analysed", line)

    @contextmanager
    def _may_wait(self, waiting: Waiting, loop: TaskLoop, entry: InboxEntry) -> Iterator[None]:
        try:
            yield
        except Fetching:
            pass
        except TransientError as error:
            loop.report(error, entry.name)
            waiting.append((entry, retry_delay(error, time.time() - entry.arrival[0] / 1000)))

    def _warm_up(self) -> None:
        """Open the search index between batches, so that it does not count towards a note's time limit."""
        self._linker = self._latest.get()
        if self._warmed is not self._linker:
            self._warmed = self._linker
            # Most notes need no search, and those that do will wait and say why.
            with suppress(AfternoteError):
                self._linker.library.ensure_index()

    def _store(
        self, claims: Claims, readings: list[AnalysedEntry], waiting: Waiting, transaction: Transaction
    ) -> list[HistoryEntry]:
        for reading in readings:
            claims.finish(transaction, reading.entry)
        for entry, delay in waiting:
            claims.hand_back(transaction, entry.lane, entry.id, delay)
        history = Recording(transaction, self._settings, self._numbers).record(readings)
        for reading in readings:
            day = reading.entry.arrival[0] // 1000 // DAY
            self._lines.add(transaction, day, (event for event, analysis in reading.events if analysis))
        return history

    def _read(self, entry: InboxEntry) -> list[NoteEvent]:
        if entry.tries > _MOST_TRIES or not entry.has_body:
            return [NoteEvent(outcome=Outcome.REJECTED, reason=CRASHES if entry.has_body else NO_BODY)]
        fetch = partial(self._fetch, entry) if self._settings.fhir_url else None
        try:
            with self._time_limit():
                events = read_message(entry.message.body, self._settings, source=entry.message.source, fetch=fetch)
            return [if_listed(event, self._settings) for event in events]
        except Exception as error:
            return [_rejected(entry, NoteEvent(outcome=Outcome.REJECTED), error)]

    def _link_together(self, read: list[Read], snapshot: Snapshot | None) -> list[AnalysedEntry]:
        """Link the notes in one call. Empty if they must be linked one by one: too few, too long, or one fails."""
        notes = [event for _, events in read for event in events if _is_analysed(event)]
        if len(notes) < 2 or sum(len(note.text) for note in notes) > _GROUP_CHARACTERS:
            return []
        try:
            with self._time_limit():
                analyses = (each.analysis for each in self._linker.explain_all(list(map(Case.of, notes)), snapshot))
        except Exception as error:
            log.warning("a group of notes could not be linked together, so each goes alone", exc_info=error)
            return []
        return [
            AnalysedEntry(entry, [(event, next(analyses) if _is_analysed(event) else None) for event in events])
            for entry, events in read
        ]

    def _link(
        self, entry: InboxEntry, event: NoteEvent, snapshot: Snapshot | None
    ) -> tuple[NoteEvent, Analysis | None]:
        if not _is_analysed(event):
            return event, None
        try:
            with self._time_limit():
                return event, self._linker.explain_all([Case.of(event)], snapshot)[0].analysis
        except Exception as error:
            return _rejected(entry, event, error), None

    @contextmanager
    def _time_limit(self) -> Iterator[None]:
        """SIGALRM's default action ends the process even inside C code, where no exception can reach."""
        self._liveness.beat()
        signal.setitimer(signal.ITIMER_REAL, self._settings.note_timeout_seconds)
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)

    def _fetch(self, entry: InboxEntry, url: str) -> Fetched:
        if fetched := self._fetcher.ahead(entry, url):
            return fetched
        # A slow server is not the note's fault.
        remaining, _ = signal.setitimer(signal.ITIMER_REAL, 0)
        try:
            return self._fetcher.now(entry, url)
        finally:
            self._liveness.beat()
            signal.setitimer(signal.ITIMER_REAL, remaining)


def _is_analysed(event: NoteEvent) -> bool:
    """Drafts are analysed too, so that a signature with no text finds links, and no text need be stored."""
    return bool(event.text) and event.outcome in (Outcome.PROCESSED, Outcome.UNSIGNED)


def _groups(entries: Iterable[Read]) -> Iterator[list[Read]]:
    """Runs of entries that are short enough to be linked together. A longer entry is a group by itself."""
    group: list[Read] = []
    room = _GROUP_CHARACTERS
    for entry, events in entries:
        size = sum(len(event.text) for event in events)
        if group and size > room:
            yield group
            group, room = [], _GROUP_CHARACTERS
        group.append((entry, events))
        room -= size
    yield group


def _in_time(items: Iterable[T], deadline: float) -> Iterator[T]:
    """The first, and then others for as long as there is time."""
    for item in items:
        yield item
        if time.monotonic() > deadline:
            return


def _rejected(entry: InboxEntry, event: NoteEvent, error: Exception) -> NoteEvent:
    if isinstance(error, TransientError):
        raise error
    if not isinstance(error, AfternoteError):
        log.error("a message could not be analysed", correlation_id=entry.name, exc_info=error)
    return replace(event, outcome=Outcome.REJECTED, reason=cause_of(error))
