"""Searches the FHIR server for changed notes and stores them, when the hook gets a notification with no payload."""

import asyncio
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import islice
from urllib.parse import parse_qsl

import msgspec

from afternote.errors import TransientError
from afternote.fhir.client import FhirClient
from afternote.logs import log
from afternote.settings import Settings
from afternote.store.connection import connect
from afternote.store.queues.inbox import AsyncInbox
from afternote.store.subscription import move_cursor, read_poll_state, record_followed, record_notification
from afternote.times import fhir_time

_FIRST_LOOK_BACK = timedelta(minutes=10)  # the first notification may itself have been delayed
_BATCH = 100
_PAUSE_SECONDS = 0.5  # between searches, so that a burst of notifications shares one
_SETTLE_SECONDS = 10  # a server may notify before its search index has the note, so each burst ends in one more
_LONGEST_BACK_OFF = 60


class Poller:
    """A cursor moves only after its notes are stored, and a pending search survives a restart."""

    def __init__(self, settings: Settings, inbox: AsyncInbox) -> None:
        self._settings = settings
        self._inbox = inbox
        self._server = FhirClient(settings)
        self._redis = connect(settings)
        self._notified = asyncio.Event()
        self._task: asyncio.Task[None] | None = None
        self._stored: dict[str, set[tuple[str, str, str]]] = {}  # by search: what the overlap will find again

    def start(self) -> None:
        self._task = asyncio.create_task(self._run())

    async def close(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.gather(self._task, return_exceptions=True)
        self._redis.close()

    async def request(self) -> None:
        start = datetime.now(UTC) - _FIRST_LOOK_BACK
        await asyncio.to_thread(record_notification, self._redis, self._settings.hook_poll_searches, start)
        self._notified.set()

    async def _run(self) -> None:
        back_off = _PAUSE_SECONDS
        while True:
            try:
                await self._follow_up()
                back_off = _PAUSE_SECONDS
                await self._notified.wait()
            except Exception as error:
                log.exception("cannot search the FHIR server for changed notes; see hook_poll_searches")
                back_off = min(back_off * 2, _LONGEST_BACK_OFF)
                told = error.retry_after if isinstance(error, TransientError) else None
                await (asyncio.sleep(told) if told else self._pause(back_off))

    async def _follow_up(self) -> None:
        """Search until no notification has come for a while."""
        settled = None
        while True:
            self._notified.clear()
            state = await asyncio.to_thread(read_poll_state, self._redis)
            if state.received == state.followed:
                return
            await self._search_all(state.cursors)
            if state.received == settled:
                await asyncio.to_thread(record_followed, self._redis, state.received)
            else:
                settled = state.received
                await self._pause(_SETTLE_SECONDS)

    async def _pause(self, seconds: float) -> None:
        """A notification cuts it short."""
        await asyncio.sleep(_PAUSE_SECONDS)
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._notified.wait()

    async def _search_all(self, cursors: dict[str, datetime]) -> None:
        """A search that the server refuses does not hold up the others."""
        searches = [search for search in self._settings.hook_poll_searches if search in cursors]
        runs = (self._search(search, cursors[search]) for search in searches)
        for result in await asyncio.gather(*runs, return_exceptions=True):
            if result is not None:
                raise result

    async def _search(self, search: str, cursor: datetime) -> None:
        started = datetime.now(UTC)
        since = cursor - timedelta(seconds=self._settings.hook_poll_overlap_seconds)
        kind, _, criteria = search.partition("?")
        parameters = [*parse_qsl(criteria), ("_lastUpdated", f"ge{since.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}")]
        source = self._settings.source_name(self._settings.hook_source)
        matches = self._server.search(kind, parameters, long=True)
        known, found = self._stored.get(search, set()), set()
        while batch := await asyncio.to_thread(lambda: list(islice(matches, _BATCH))):
            puts = []
            for resource in batch:
                meta = resource.get("meta") or {}
                version = (resource.get("id", ""), meta.get("versionId", ""), meta.get("lastUpdated", ""))
                if version not in known or not any(version[1:]):
                    puts.append(self._inbox.put(msgspec.json.encode(resource), source))
                found.add(version)
                cursor = max(cursor, fhir_time(version[2], None) or started)
            await asyncio.gather(*puts)
        self._stored[search] = found
        # By the server's clock where it is behind ours, and never past the moment when this search began.
        await asyncio.to_thread(move_cursor, self._redis, search, min(cursor, started))
