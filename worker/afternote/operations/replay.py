"""Replays failures for `Operator`, and waits a few seconds so as to report how many failed again."""

import time
from collections.abc import Sequence

from afternote.operations.words import count
from afternote.settings import Settings
from afternote.store import failures
from afternote.store.clock import redis_now
from afternote.store.connection import Redis
from afternote.store.status import read_status

_TIMEOUT_SECONDS = 8


def replay(redis: Redis, settings: Settings, chosen: Sequence[failures.Failure]) -> str:
    """A phrase that says what became of them."""
    started = redis_now(redis)
    replayed = failures.replay(redis, settings, chosen)
    said = f"replayed {count(replayed, 'failure')}"
    if not replayed:
        return said
    finished = _wait_for_workers(redis)
    # A message that is read this time may go on to fail in delivery, under its document's id.
    ids, documents = {each.id for each in chosen}, {(each.source, each.document) for each in chosen}
    again = sum(
        each.id in ids or ((each.source, each.document) in documents and each.at.timestamp() >= started)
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
