"""Whether Redis was lately restored from a backup, so that charts may hold links which the ledger has forgotten.

A worker notices by itself, or an operator says so. Recording and `status` read the answer for `history_days`.
"""

from contextlib import suppress
from secrets import token_hex

from afternote.logs import log
from afternote.settings import Settings
from afternote.store import keys
from afternote.store.clock import redis_now
from afternote.store.connection import Redis, redis_errors
from afternote.store.transaction import DAY, Transaction, write


def record_restore(redis: Redis, settings: Settings) -> None:
    write(redis, "SET", keys.RESTORED, int(redis_now(redis) * 1000), "EX", settings.history_days * DAY)


def restored_at(transaction: Transaction) -> int:
    """In milliseconds, or 0 if there was no restore."""
    return int(transaction.peek(keys.RESTORED) or 0)


class RestoreWatch:
    """Keeps Redis's count of messages in the worker's home. Only a restore makes that count fall."""

    def __init__(self, redis: Redis, settings: Settings) -> None:
        self._redis, self._settings = redis, settings
        self._file = settings.home / "messages-read"
        self._last_count = 0

    @redis_errors()
    def check(self) -> None:
        kept = ""
        with suppress(OSError):  # before Redis is asked, since workers may share the file
            kept = self._file.read_text(errors="replace")
        kept_site, _, kept_count = kept.partition(" ")
        name, messages = self._redis.pipeline().get(keys.SITE).hget(keys.TOTALS, "messages").execute()
        if not name:  # by which a home that is used with another Redis is told apart
            write(self._redis, "SET", keys.SITE, token_hex(8), "NX")
            return
        site, count = name.decode(), int(messages or 0)
        if kept_site == site and kept_count.isdecimal() and count < int(kept_count):
            record_restore(self._redis, self._settings)
            log.error("Redis was restored from a backup: have senders resend", lost_messages=int(kept_count) - count)
        # A failover may undo the last moment's work, which is then done again.
        safe_count = min(count, self._last_count) if self._settings.replicas else count
        self._last_count = count
        if (line := f"{site} {safe_count}") != kept:
            with suppress(OSError):  # a home may be read-only
                self._file.parent.mkdir(parents=True, exist_ok=True)
                self._file.write_text(line)
