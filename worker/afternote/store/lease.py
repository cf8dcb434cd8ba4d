"""A lease: a key that a process keeps renewing, so that its claims and locks are freed if it dies.

The analysis and delivery stages, the refresh and archiving each hold one while they work.
"""

import secrets
import threading
from contextlib import suppress
from typing import Self

from afternote.errors import TransientError
from afternote.store import keys
from afternote.store.connection import Redis
from afternote.store.transaction import write


class Lease:
    def __init__(self, redis: Redis, seconds: float) -> None:
        self.name = secrets.token_hex(6)
        self.milliseconds = int(seconds * 1000)
        self._redis = redis
        self._ended = threading.Event()
        self._renewer = threading.Thread(target=self._keep_renewing, daemon=True)

    def __enter__(self) -> Self:
        self._renew()
        self._renewer.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        self._renewer.join()
        with suppress(TransientError):
            write(self._redis, "DEL", keys.LEASE + self.name)

    def _renew(self) -> None:
        write(self._redis, "SET", keys.LEASE + self.name, 1, "PX", self.milliseconds)

    def _keep_renewing(self) -> None:
        while not self._ended.wait(self.milliseconds / 8000):
            with suppress(TransientError):
                self._renew()
