"""Turns the system's status into alerts. `status`, the console and the health checks all use these rules."""

from collections.abc import Iterator, Sequence
from enum import IntEnum

from msgspec import Struct

from afternote.errors import AfternoteError
from afternote.operations.words import ago, count, duration, sentence
from afternote.settings import Settings
from afternote.settings.comparison import differing
from afternote.settings.intake import DEFAULT_SOURCE
from afternote.store.connection import NO_DISK
from afternote.store.reviews.queue import expiring_after
from afternote.store.status import SystemStatus
from afternote.store.transaction import DAY
from afternote.store.workers import Heartbeat

ALL_FEEDS = "*"
STALL_SECONDS = 60
REFRESH_SECONDS = 26 * 3600
REDIS_SHARE = 0.8
BRIEF_WAIT_SECONDS = 5
BAD_IN_A_ROW = 5
POOR_MATCH_RATE = 0.9
FEWEST_MISMATCHES = 3


class Level(IntEnum):
    """Also the exit code of `status`, as monitoring plug-ins have it."""

    OK = 0
    WARNING = 1
    CRITICAL = 2


class Alert(Struct, frozen=True):
    name: str
    level: Level
    what: str
    advice: str


def alerts(status: SystemStatus, settings: Settings, refusal: str = "", *, listening: bool = True) -> list[Alert]:
    """Most severe first."""
    found = [
        *_of_intake(refusal, listening),
        *_of_progress(status, settings),
        *_of_results(status),
        *stale_settings(status, settings),
        *_of_manual_tasks(status),
        *_of_unlisted_senders(status, settings),
        *_of_review(status, settings),
        *_of_upkeep(status, settings),
    ]
    return sorted(found, key=lambda alert: -alert.level)


def level_of(found: Sequence[Alert]) -> Level:
    return max((alert.level for alert in found), default=Level.OK)


def unreadable(error: AfternoteError) -> Alert:
    return Alert("unreadable", Level.CRITICAL, "The status cannot be read", sentence(str(error)))


def is_stalled(worker: Heartbeat, settings: Settings) -> bool:
    """Whether a process has been silent for longer than the worker takes to restart it."""
    limit = settings.note_timeout_seconds + settings.lease_seconds + STALL_SECONDS
    return max(worker.silence.values(), default=0) > limit


def feed_silences(status: SystemStatus, settings: Settings) -> dict[str, float]:
    """Seconds since a message came from any source, and from each that the settings name."""
    named = {name.lower() for name in settings.sources if not settings.source(name).excluded} - {DEFAULT_SOURCE}
    start = status.first_start or status.at
    latest = {ALL_FEEDS: max(status.sources.values(), default=start)}
    latest |= {name: status.sources.get(name, start) for name in sorted(named)}
    return {name: max(0, (status.at - moment).total_seconds()) for name, moment in latest.items()}


def refresh_age(status: SystemStatus) -> float:
    """Seconds since the last refresh, or on a new site since the first worker started."""
    since = status.last_refresh.started if status.last_refresh else status.first_start or status.at
    return (status.at - since).total_seconds()


def stale_settings(status: SystemStatus, settings: Settings) -> Iterator[Alert]:
    for worker in status.workers:
        if worker.settings is not None and (names := differing(worker.settings, settings)):
            what = f"Worker {worker.name} runs with other settings than are read here: {', '.join(names)}"
            advice = "Restart it if they have changed. If not, run this with its file and environment."
            yield Alert("settings-differ", Level.WARNING, what, advice)


def _of_intake(refusal: str, listening: bool) -> Iterator[Alert]:
    # `submit` and XADD work without Redis's append-only file, so only a listener would refuse.
    if refusal == NO_DISK and not listening:
        yield Alert("volatile", Level.WARNING, "`afternote serve` would refuse senders", sentence(refusal))
    elif refusal:
        yield Alert("refusing", Level.CRITICAL, "Senders are being refused", sentence(refusal))


def _of_progress(status: SystemStatus, settings: Settings) -> Iterator[Alert]:
    if not status.workers:
        yield Alert("no-workers", Level.CRITICAL, "No worker is running", "Start one with `afternote worker`.")
    for worker in status.workers:
        if is_stalled(worker, settings):
            yield Alert("stalled", Level.CRITICAL, f"Worker {worker.name} takes no tasks", "Restart it.")
    oldest = max(status.lanes["live"].oldest_seconds, status.lanes["delivery"].oldest_seconds)
    if status.paused:
        by = f"{status.pause.who} paused it {ago(status.pause.since)}. " if status.pause and status.pause.who else ""
        advice = f"{by}Messages are still accepted, and wait until you resume."
        yield Alert("paused", Level.WARNING, "Work is paused", advice)
    elif oldest > settings.backlog_alert_seconds:
        advice = "Nothing is lost. If no cause is shown here, add workers."
        yield Alert("backlog", Level.CRITICAL, f"A live note has waited {duration(oldest)}", advice)
    if (wait := status.retry_after_seconds) > BRIEF_WAIT_SECONDS:
        level = Level.CRITICAL if wait > settings.backlog_alert_seconds else Level.WARNING
        what = f"The FHIR server has asked us to wait {duration(wait)} more"
        yield Alert("retry-after", level, what, "It sent Retry-After. Nothing is written until then, or lost.")
    for stage, cause in status.obstacles.items():
        yield Alert("obstacle", Level.WARNING, f"{stage.capitalize()} has had to wait", sentence(cause))


def _of_results(status: SystemStatus) -> Iterator[Alert]:
    for step, by_source in status.results.items():
        for source, latest in by_source.items():
            if latest.bad_in_a_row < BAD_IN_A_ROW:
                continue
            notes, cause = count(latest.bad_in_a_row, "note"), sentence(latest.cause)
            if step == "signature":
                what = f"The last {notes} from {source} count as unsigned, by a code that is not known"
                yield Alert("unknown-status", Level.CRITICAL, what, cause)
            elif step == "text":  # a batch of scanned pages does this too
                yield Alert("no-text", Level.WARNING, f"The last {notes} had no text that could be read", cause)
            elif status.failed:
                yield Alert("all-failing", Level.CRITICAL, f"The last {notes} all failed in {step}", cause)
    for source, latest in status.patient_matches.items():
        if latest.rate < POOR_MATCH_RATE and (latest.notes - latest.good >= FEWEST_MISMATCHES or not latest.good):
            what = f"Only {latest.good} of the last {count(latest.notes, 'note')} from {source} matched a patient"
            yield Alert("poor-match-rate", Level.WARNING, what, sentence(latest.cause))


def _of_manual_tasks(status: SystemStatus) -> Iterator[Alert]:
    if status.restored and (status.at - status.restored).total_seconds() < DAY:
        advice = "Have each sender resend everything since just before the backup, cancellations included."
        yield Alert("restored", Level.WARNING, f"Redis was restored from a backup {ago(status.restored)}", advice)
    if status.remove_by_hand:
        what = f"{count(status.remove_by_hand, 'resource')} must be removed by hand"
        advice = "A patient may still see links of a note that was withdrawn or changed. See `afternote removals list`."
        yield Alert("remove-by-hand", Level.WARNING, what, advice)
    if status.failed:
        what = f"{count(status.failed, 'message')} failed"
        yield Alert("failures", Level.WARNING, what, "Fix the cause, then replay. See `afternote failed list`.")


def _of_unlisted_senders(status: SystemStatus, settings: Settings) -> Iterator[Alert]:
    unlisted = sorted(name for name in status.sources if not settings.is_listed(settings.source_name(name)))
    if unlisted and status.failed:
        what = f"Notes from an unlisted sender are not written: {', '.join(unlisted[:3])}"
        advice = "Add it to a source's `senders`, or add a `[sources.default]` table. Then replay its failures."
        yield Alert("unlisted-sender", Level.WARNING, what, advice)


def _of_review(status: SystemStatus, settings: Settings) -> Iterator[Alert]:
    if status.review_oldest_seconds > expiring_after(settings):
        left = duration(max(0, settings.review_days * DAY - status.review_oldest_seconds))
        advice = f"Ask the reviewers to open `/review`. Waiting now: {count(status.review_waiting, 'link')}."
        yield Alert("review-expiring", Level.WARNING, f"A held link expires unsent in {left}", advice)


def _of_upkeep(status: SystemStatus, settings: Settings) -> Iterator[Alert]:
    silent = {name: s for name, s in feed_silences(status, settings).items() if s > settings.silent_feed_hours * 3600}
    for name in [ALL_FEEDS] if ALL_FEEDS in silent else silent:
        what = f"No message from {'any source' if name == ALL_FEEDS else name} for {duration(silent[name])}"
        yield Alert("silent-feed", Level.WARNING, what, "Check the interface engine or the Subscription.")
    if (age := refresh_age(status)) > REFRESH_SECONDS:
        what = f"No refresh for {duration(age)}"
        yield Alert("missed-refresh", Level.WARNING, what, "Run `afternote stats refresh` and read its error.")
    if status.redis_limit_bytes and (share := status.redis_bytes / status.redis_limit_bytes) > REDIS_SHARE:
        advice = "Senders are refused at 90%. Raise `maxmemory`."
        yield Alert("redis-memory", Level.WARNING, f"Redis is {share:.0%} full", advice)
