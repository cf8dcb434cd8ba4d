"""The periodic jobs, which Celery beat starts every few seconds. Each checks whether it is due, so none is missed."""

from datetime import UTC, datetime

from afternote.logs import log
from afternote.runtime.library_sync import library_sync_is_due, sync_library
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


def refresh_is_due(redis: Redis, settings: Settings, now: datetime) -> bool:
    """A new site's first refresh is on its first night."""
    last = last_refresh(redis)
    since = last.started.timestamp() if last else first_start(redis) or now.timestamp()
    return not settings.latest_night(now).timestamp() <= since <= now.timestamp() + DAY  # a clock may have jumped


def _nightly(redis: Redis, settings: Settings, now: datetime) -> None:
    # Failures hold note text, so they expire first, whether or not the recount works.
    if expired := expire_failures(redis, settings):
        log.warning("dropped failures that nobody replayed", count=expired, days=settings.failure_days)
    for doubt in hold_doubted_pages(redis):
        log.warning("a page that clinicians keep declining as untrue is now held", page=doubt.title)
    try:
        report = refresh(redis, settings, unless_since=settings.latest_night(now))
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
