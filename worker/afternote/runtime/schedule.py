"""The periodic jobs, which Celery beat starts every few seconds. Each checks whether it is due, so none is missed."""

import fcntl
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

from afternote.errors import AfternoteError
from afternote.logs import log
from afternote.runtime.reminders import send_reminders
from afternote.settings import Settings
from afternote.store.clock import expiry_now, redis_now
from afternote.store.connection import Redis, compact_disk
from afternote.store.failures import expire_failures
from afternote.store.frequencies.refresh import AlreadyRunning, last_refresh, refresh
from afternote.store.history import trim_history
from afternote.store.ledger.archiving import archive_old_records
from afternote.store.queues.outbox import trim_outbox
from afternote.store.reviews.audit_storage import compress_audit
from afternote.store.reviews.deciding import settle_due
from afternote.store.reviews.doubted import hold_doubted_pages
from afternote.store.transaction import DAY
from afternote.store.visits.members import settle_discharges
from afternote.store.workers import first_start

_SYNC_RETRY_SECONDS = 3600
_SYNC_TRIED, _SYNC_DONE = "sync-tried", "sync-done"


def keep_schedule(redis: Redis, settings: Settings) -> None:
    trim_outbox(redis)
    trim_history(redis, settings, expiry_now(redis))
    settle_discharges(redis, settings)
    if expired := settle_due(redis, settings):
        log.warning("links expired unreviewed", count=expired, days=settings.review_days)
    send_reminders(redis, settings, now := datetime.fromtimestamp(redis_now(redis), UTC))
    if refresh_is_due(redis, settings, now):
        _nightly(redis, settings, now)
    if library_sync_is_due(settings):
        sync_library(settings)


def latest_night(settings: Settings, now: datetime) -> datetime:
    """The last time that the nightly jobs were due."""
    at = settings.refresh_at
    zone = at.tzinfo or UTC
    today = datetime.combine(now.astimezone(zone).date(), at, zone)
    return today if today <= now else today - timedelta(days=1)


def refresh_is_due(redis: Redis, settings: Settings, now: datetime) -> bool:
    """A new site's first refresh is on its first night."""
    last = last_refresh(redis)
    since = last.started.timestamp() if last else first_start(redis) or now.timestamp()
    return not latest_night(settings, now).timestamp() <= since <= now.timestamp() + DAY  # a clock may have jumped


def _nightly(redis: Redis, settings: Settings, now: datetime) -> None:
    # Failures hold note text, so they expire first, whether or not the recount works.
    if expired := expire_failures(redis, settings):
        log.warning("dropped failures that nobody replayed", count=expired, days=settings.failure_days)
    for doubt in hold_doubted_pages(redis):
        log.warning("a page that clinicians keep declining as untrue is now held", page=doubt.title)
    try:
        report = refresh(redis, settings, unless_since=latest_night(settings, now))
    except AlreadyRunning:
        return
    drifted = report.drift_documents or report.drift_attributes
    (log.warning if drifted else log.info)(
        "refreshed the document frequencies",
        snapshot=report.snapshot,
        documents=report.documents,
        expired=report.expired,
        drift_documents=report.drift_documents,
        drift_attributes=report.drift_attributes,
    )
    log.info("archived old records", count=archive_old_records(redis, settings))
    expiring = expiry_now(redis)
    compress_audit(redis, expiring - settings.history_days * DAY, expiring - settings.ledger_days * DAY)
    compact_disk(redis)


def library_sync_is_due(settings: Settings) -> bool:
    """Timed by files in the home folder, since machines that do not share one each need their own library."""
    if not settings.library_sync_days:
        return False
    due = latest_night(settings, datetime.now(UTC)) - timedelta(days=settings.library_sync_days - 1)
    tried, done = (_touched(settings.home / name) for name in (_SYNC_TRIED, _SYNC_DONE))
    return done < due.timestamp() and time.time() - tried >= _SYNC_RETRY_SECONDS


def sync_library(settings: Settings) -> None:
    """Unless another process with this home has taken it on. `serve` calls it too."""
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
