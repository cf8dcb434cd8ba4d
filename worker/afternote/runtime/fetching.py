"""Fetches what a message only points to, for the analysis stage.

Threads wait for the FHIR server, so that other notes need not, and retries never take all of them.
"""

import time
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property

from afternote.delivery.fhir.server import FhirServer
from afternote.errors import PermanentError, TransientError, Unanswered
from afternote.runtime.backoff import Backoff
from afternote.settings import Settings
from afternote.store.connection import Redis
from afternote.store.faults import Action
from afternote.store.queues.claims import InboxEntry
from afternote.store.queues.deliveries import is_held_off
from afternote.store.queues.inbox import Lane

Fetched = tuple[bytes, str]  # the body and its content type

_THREADS = {Lane.LIVE: 32, Lane.BACKFILL: 8}
_THREADS_FOR_RETRIES = 24
_MOST_AHEAD = 4  # for one message, which is read again after each
_COOLDOWN_SECONDS = 30


class Fetching(TransientError):
    """The entry stays claimed, and is read again once the answer is here."""


class Fetcher:
    def __init__(self, redis: Redis, settings: Settings) -> None:
        self._redis = redis
        self._settings = settings
        self._pools = {lane: ThreadPoolExecutor(threads) for lane, threads in _THREADS.items()}
        # By entry, since a later notification of the same address must see the later version.
        self._asked: dict[tuple[Lane, str], dict[str, Future[Fetched]]] = {}
        self._backoff = Backoff(redis, settings, lambda: self._server.check())
        self._cooldown = (0.0, "")  # until when, and why, `now` refuses to fetch

    def room_for_retries(self) -> int:
        return self._backoff.room_for_retries(max(_THREADS_FOR_RETRIES - len(self.unanswered()), 0))

    def ahead(self, entry: InboxEntry, url: str) -> Fetched | None:
        """The answer if it has come, else start a fetch and raise Fetching. None if the caller must use `now`."""
        asked = self._asked.setdefault((entry.lane, entry.id), {})
        if url in asked:
            return asked[url].result()
        # An entry that may have crashed a process must be read alone.
        if entry.tries > 1 or len(asked) >= _MOST_AHEAD:
            return None
        asked[url] = self._pools[entry.lane].submit(self._get, entry, url)
        raise Fetching("its text is being fetched")

    def now(self, entry: InboxEntry, url: str) -> Fetched:
        """Fetch in this thread. That blocks other notes, so a fetch with no answer starts a cooldown."""
        until, cause = self._cooldown
        if time.monotonic() < until:
            raise TransientError(cause)
        try:
            return self._get(entry, url)
        except Unanswered as error:
            self._cooldown = (time.monotonic() + _COOLDOWN_SECONDS, str(error))
            raise

    def unanswered(self) -> dict[tuple[Lane, str], Future[Fetched]]:
        return {key: each for key, asked in self._asked.items() for each in asked.values() if not each.done()}

    def forget(self, entry: InboxEntry) -> None:
        self._asked.pop((entry.lane, entry.id), None)

    def close(self) -> None:
        """Cancel pending fetches and forget all answers. The fetcher can still be used."""
        for future in self.unanswered().values():
            future.cancel()
        self._asked.clear()

    def _get(self, entry: InboxEntry, url: str) -> Fetched:
        if is_held_off(self._redis):
            raise TransientError("the FHIR server has asked us to wait")
        # A note's record and its text are different requests, and one may be down while the other is not.
        action: Action = "fetch-text" if "/Binary/" in url else "fetch-note"
        began = time.monotonic()
        try:
            reply = self._server.client.fetch(url, self._settings.max_message_bytes)
        except TransientError as error:
            if self._backoff.gives_up(action, entry.name, error):
                raise PermanentError(str(error)) from None
            raise
        self._backoff.succeeded(action, began)
        return reply.body, reply.content_type

    @cached_property
    def _server(self) -> FhirServer:
        return FhirServer(self._settings)
