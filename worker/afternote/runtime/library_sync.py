"""Runs `library sync` every `library_sync_days`, for the workers' schedule and for the server.

Of the processes that share a home only one syncs, and a failure leaves the old library in use.
"""

import fcntl
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

from afternote.errors import AfternoteError
from afternote.logs import log
from afternote.settings import Settings

_SYNC_RETRY_SECONDS = 3600
_SYNC_TRIED, _SYNC_DONE = "sync-tried", "sync-done"


def library_sync_is_due(settings: Settings) -> bool:
    """Timed by files in the home folder, since machines that do not share one each need their own library."""
    if not settings.library_sync_days:
        return False
    due = settings.latest_night(datetime.now(UTC)) - timedelta(days=settings.library_sync_days - 1)
    tried, done = (_touched(settings.home / name) for name in (_SYNC_TRIED, _SYNC_DONE))
    return done < due.timestamp() and time.time() - tried >= _SYNC_RETRY_SECONDS


def sync_library(settings: Settings) -> None:
    """Unless another process with this home has taken it on."""
    from afternote.library.sync import sync
    from afternote.linking.linker import prepare

    settings.home.mkdir(parents=True, exist_ok=True)
    with (settings.home / "sync.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return
        if not library_sync_is_due(settings):
            return
        (settings.home / _SYNC_TRIED).touch()
        try:
            built = sync(settings, prepare)
        except AfternoteError as error:
            log.error("the library sync failed, so the old library stays in use", exc_info=error)
        else:
            (settings.home / _SYNC_DONE).touch()
            log.info("synchronised the library", version=built.version)


def _touched(file: Path) -> float:
    return file.stat().st_mtime if file.exists() else 0
