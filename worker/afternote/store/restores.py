"""Whether Redis was lately restored from a backup, so that charts may hold links which the ledger has forgotten.

A worker notices by itself, or an operator says so. Recording and `status` read the answer for `history_days`.
"""

from contextlib import suppress
from secrets import token_hex
from urllib.parse import urlsplit

from afternote.digests import digest
from afternote.logs import log
from afternote.settings import Settings
from afternote.store import keys
from afternote.store.clock import redis_now
from afternote.store.connection import Redis, redis_errors
from afternote.store.transaction import DAY, Transaction, write

_WAIT_MILLISECONDS = 200


def record_restore(redis: Redis, settings: Settings) -> None:
    write(redis, "SET", keys.RESTORED, int(redis_now(redis) * 1000), "EX", settings.history_days * DAY)


def restored_at(transaction: Transaction) -> int:
    """In milliseconds, or 0 if there was no restore."""
    return int(transaction.peek(keys.RESTORED) or 0)


class RestoreWatch:
    """Keeps Redis's count of messages in the worker's home. Only a restore makes that count fall.

    A home may also be used with another Redis. It is the same one if it has the same address, which an empty Redis or
    a backup of release 0.1.0 does, or holds the same random name, which a backup restored elsewhere does.
    """

    def __init__(self, redis: Redis, settings: Settings) -> None:
        self._redis, self._settings = redis, settings
        self._file = settings.home / "messages-read"
        url = urlsplit(settings.redis_url.get_secret_value())
        self._address = digest(url.hostname, url.port, url.path.strip("/") or "0", size=6)

    @redis_errors()
    def check(self) -> None:
        kept = []
        with suppress(OSError):  # before Redis is asked, since workers may share the file
            kept = self._file.read_text(errors="replace").split()
        pipeline = self._redis.pipeline(transaction=False)  # a full Redis 7 refuses MULTI
        name, messages = pipeline.get(keys.SITE).hget(keys.TOTALS, "messages").execute()
        if not name:
            write(self._redis, "SET", keys.SITE, token_hex(8), "NX")
            name = self._redis.get(keys.SITE) or b""
        names, count = [self._address, name.decode()], int(messages or 0)
        is_same_redis = not set(names).isdisjoint(kept[:-1]) and kept[-1].isdecimal()
        lost = max(int(kept[-1]) - count, 0) if is_same_redis else 0
        if lost:
            record_restore(self._redis, self._settings)
            log.error("Redis was restored from a backup: have senders resend", lost_messages=lost)
        if (now := [*names, str(count)]) != kept and (lost or self._is_replicated()):
            with suppress(OSError):  # a home may be read-only
                self._file.parent.mkdir(parents=True, exist_ok=True)
                self._file.write_text(" ".join(now))

    def _is_replicated(self) -> bool:
        """Whether a failover would keep all that has been read. What it undoes is done again, and is no restore."""
        if not (replicas := self._settings.replicas):
            return True
        # WAIT needs a write on its own connection, and a full Redis takes these two.
        pipeline = self._redis.pipeline(transaction=False).expire(keys.SITE, DAY).persist(keys.SITE)
        return bool(pipeline.wait(replicas, _WAIT_MILLISECONDS).execute()[-1] >= replicas)
