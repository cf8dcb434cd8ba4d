"""Records the most live notes that waited in each minute. The server does it, so it works with no worker running."""

import asyncio
import time
from contextlib import suppress

from afternote.errors import TransientError
from afternote.logs import log
from afternote.store.connection import Redis
from afternote.store.status import read_status, record_depth

_SAMPLE_SECONDS = 2


class DepthSampler:
    def __init__(self, redis: Redis) -> None:
        self._redis = redis
        self._deepest = (0, 0)  # minute, notes
        self._tried = time.monotonic()

    @property
    def silence(self) -> float:
        """Seconds since a sample last succeeded or failed. It grows only if the server's threads are stuck."""
        return time.monotonic() - self._tried

    async def run(self) -> None:
        while True:
            try:
                await asyncio.to_thread(self._sample)
            except Exception:  # a chart is no reason to fail the health check, and so to restart the listener
                log.exception("cannot sample the lanes")
            self._tried = time.monotonic()
            await asyncio.sleep(_SAMPLE_SECONDS)

    def _sample(self) -> None:
        with suppress(TransientError):
            lanes = read_status(self._redis).lanes
            sample = (int(time.time()) // 60, lanes["live"].waiting + lanes["delivery"].waiting)
            if sample > self._deepest:
                record_depth(self._redis, *sample)
                self._deepest = sample
