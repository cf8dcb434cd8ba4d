"""Fetching text that a message only points to. Threads wait for the FHIR server, so that other notes need not."""

import time
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property

from msgspec import Struct

from afternote.errors import TransientError
from afternote.fhir.client import FhirClient
from afternote.runtime.backoff import Backoff
from afternote.settings import Settings
from afternote.store.connection import Redis
from afternote.store.queues.claims import InboxEntry
from afternote.store.queues.deliveries import hold_off, is_held_off
from afternote.store.queues.inbox import Lane

Fetched = tuple[bytes, str]  # the body and its content type

_THREADS = {Lane.LIVE: 12, Lane.BACKFILL: 4}
_MOST_AHEAD = 4  # for one message, which is read again after each
_REST_SECONDS = 30


class Fetching(TransientError):
    """The entry stays claimed, and is read again once the answer is here."""


class _Rest(Struct, frozen=True):
    until: float = 0
    cause: str = ""

    def check(self) -> None:
        if time.monotonic() < self.until:
            raise TransientError(self.cause)


class Fetcher:
    def __init__(self, redis: Redis, settings: Settings) -> None:
        self._redis = redis
        self._settings = settings
        self._pools = {lane: ThreadPoolExecutor(threads) for lane, threads in _THREADS.items()}
        # By entry, since a later notification of the same address must see the later version.
        self._asked: dict[tuple[Lane, str], dict[str, Future[Fetched]]] = {}
        self._backoff = Backoff()
        self._outage = self._impatience = _Rest()

    def ahead(self, entry: InboxEntry, url: str) -> Fetched | None:
        """The answer, or else raise Fetching. None if the caller must wait for it, as a suspect entry goes alone."""
        asked = self._asked.setdefault((entry.lane, entry.id), {})
        if url in asked:
            return asked[url].result()
        if entry.tries > 1 or len(asked) >= _MOST_AHEAD:
            return None
        asked[url] = self._pools[entry.lane].submit(self._get, url)
        raise Fetching("its text is being fetched")

    def now(self, url: str) -> Fetched:
        """Other notes wait meanwhile, so after one failure this is not tried again for a while."""
        self._impatience.check()
        try:
            return self._get(url)
        except TransientError as error:
            self._impatience = _Rest(time.monotonic() + (0 if error.retry_after else _REST_SECONDS), str(error))
            raise

    def unanswered(self) -> dict[tuple[Lane, str], Future[Fetched]]:
        return {key: each for key, asked in self._asked.items() for each in asked.values() if not each.done()}

    def forget(self, entry: InboxEntry) -> None:
        self._asked.pop((entry.lane, entry.id), None)

    def close(self) -> None:
        """Drop what was asked for entries that are no longer in hand. It can still be used."""
        for future in self.unanswered().values():
            future.cancel()
        self._asked.clear()

    def _get(self, url: str) -> Fetched:
        self._outage.check()
        if is_held_off(self._redis):
            raise TransientError("the FHIR server is being left alone for a moment")
        try:
            reply = self._server.fetch(url, limit=self._settings.max_message_bytes)
        except TransientError as error:
            if error.retry_after:
                hold_off(self._redis, error.retry_after)
            else:
                self._outage = _Rest(time.monotonic() + self._backoff.failed(error), str(error))
            raise
        self._backoff.succeeded()
        return reply.body, reply.content_type

    @cached_property
    def _server(self) -> FhirClient:
        return FhirClient(self._settings)
