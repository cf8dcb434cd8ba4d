"""Replays failures for `Operator`, and waits a few seconds so as to report how many failed again."""

import time
from collections.abc import Collection

from afternote.operations.words import count
from afternote.settings import Settings
from afternote.store import failures
from afternote.store.connection import Redis
from afternote.store.status import read_status

_TIMEOUT_SECONDS = 8


def replay(redis: Redis, settings: Settings, ids: Collection[str] | None, cause: str | None) -> str:
    """Replay all failures, those of one cause, or those with these ids."""
    before = {each.id: each for each in failures.list_failures(redis)}
    replayed = failures.replay(redis, settings, ids=ids, cause=cause)
    said = f"replayed {count(replayed, 'failure')}"
    if not replayed:
        return said
    finished = _wait_for_workers(redis)
    # A message that is read this time may go on to fail in delivery, under its document's id.
    documents = {(each.source, each.document) for each in before.values()}
    again = sum(
        each != before.get(each.id) and (each.id in before or (each.source, each.document) in documents)
        for each in failures.list_failures(redis)
    )
    if finished:
        return f"{said}: {max(replayed - again, 0):,} went through and {again:,} failed again"
    return f"{said}: {again:,} failed again so far, and the workers have not finished with the rest"


def _wait_for_workers(redis: Redis) -> bool:
    """Whether they have, in time, read and then delivered all that was waiting."""
    deadline = time.monotonic() + _TIMEOUT_SECONDS
    for lanes in (("live", "backfill"), ("delivery",)):
        since = time.monotonic()
        while True:
            waited = time.monotonic() - since  # before the read, or a slow one makes a replayed note look newer
            status = read_status(redis)
            waiting = (lane for name in lanes if (lane := status.lanes[name]).waiting or lane.in_progress)
            if all(0 < lane.oldest_seconds < waited for lane in waiting):
                break
            if status.paused or not status.workers or time.monotonic() > deadline:
                return False
            time.sleep(0.05)
    return True
