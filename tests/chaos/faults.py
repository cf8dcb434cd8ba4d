"""The faults. Each is given the hospital, its own share of the notes to send, and how long an outage lasts.

Each returns once the fault is over, with what shows that it was felt.
"""

import os
import signal
import time

from afternote.store import keys
from afternote.store.status import pause, resume
from afternote.store.workers import STAGES
from tests.chaos.notes import SEARCHED
from tests.runtime.saboteur import CRASH, HANG
from tests.runtime.site import descendants, until


def _busy(hospital, feed):
    """Return while notes are in hand, and say how many."""
    feed.start()
    until(lambda: feed.is_done() or hospital.status().lanes["delivery"].in_progress)
    return f"{hospital.status().in_progress} notes in hand"


def _for(seconds, action):
    deadline, total = time.monotonic() + seconds, 0
    while time.monotonic() < deadline:
        total += action()
        time.sleep(0.1)
    return total


def _obstacle(hospital, stage, feed, seconds):
    hospital.site.redis.delete(keys.OBSTACLE + stage)
    feed.start()
    until(lambda: stage in hospital.status().obstacles or (feed.is_done() and hospital.site.is_idle()))
    cause = hospital.status().obstacles.get(stage, "no note met it")
    time.sleep(seconds)
    return cause


def kill_pool_children(hospital, feed, _seconds):
    trees = [(worker.pid, descendants(worker.pid)) for worker in hospital.workers]
    pool = [pid for worker, tree in trees for pid, parent in tree.items() if parent != worker]
    feed.start()
    until(lambda: feed.is_done() or hospital.status().lanes["live"].in_progress)
    for pid in pool:
        os.kill(pid, signal.SIGKILL)
    return f"{len(pool)} killed, holding {hospital.status().lanes['live'].in_progress} messages"


def kill_the_workers(hospital, feed, _seconds):
    """Both, with writes on their way, so that work in hand is surely lost. One is started again at once."""
    hospital.fhir.configure(latency=0.1)
    _busy(hospital, feed)
    for worker in hospital.workers:
        worker.kill()
    felt = f"{hospital.status().in_progress} notes in hand"
    hospital.fhir.configure(latency=0)
    hospital.workers = [hospital.site.start_worker(2, sabotaged=True)]
    feed.afterwards(lambda: hospital.workers.append(hospital.site.start_worker(1, sabotaged=True)))
    return felt


def kill_the_listener(hospital, feed, _seconds):
    felt = _busy(hospital, feed)
    hospital.listener.kill()
    hospital.listener.wait()
    hospital.listener = hospital.site.start("serve")
    return felt


def kill_redis(hospital, feed, seconds):
    felt = _busy(hospital, feed)
    hospital.site.server.kill()
    time.sleep(seconds)
    hospital.site.server.start()
    return felt


def fill_redis(hospital, feed, seconds):
    _busy(hospital, feed)
    refusals = hospital.sender.refusals
    hospital.site.redis.config_set("maxmemory", 1)
    time.sleep(seconds)
    hospital.site.redis.config_set("maxmemory", 0)
    return f"{hospital.sender.refusals - refusals} refusals"


def delete_celery_messages(hospital, feed, seconds):
    feed.start()
    queues = [keys.CELERY + stage for stage in STAGES]
    return f"{_for(seconds, lambda: hospital.site.redis.delete(*queues))} queues deleted"


def reset_redis_connections(hospital, feed, seconds):
    _busy(hospital, feed)
    return f"{_for(seconds, lambda: hospital.site.redis.client_kill_filter(_type='normal'))} connections reset"


def stop_opensearch(hospital, feed, seconds):
    hospital.opensearch.stop()
    try:
        return _obstacle(hospital, "analysis", feed, seconds)
    finally:
        hospital.opensearch.start()


def stop_the_fhir_server(hospital, feed, seconds):
    _busy(hospital, feed)
    hospital.fhir.down()
    felt = _obstacle(hospital, "delivery", feed, seconds)
    hospital.fhir.heal()
    return felt


def throttle(hospital, feed, seconds):
    hospital.fhir.throttle(retry_after=1, times=None, every=7)
    felt = _obstacle(hospital, "delivery", feed, seconds)
    hospital.fhir.heal()
    return felt


def time_out_after_committing(hospital, feed, seconds):
    hospital.fhir.lose_response(hospital.site.settings.fhir_timeout_seconds + 1, times=None, every=5)
    felt = _obstacle(hospital, "delivery", feed, seconds / 2)
    hospital.fhir.heal()
    return felt


def send_duplicates_at_once(_hospital, feed, _seconds):
    feed.start(copies=3)
    until(feed.is_done, 600)
    return "each message sent three times"


def crash_and_hang(hospital, feed, _seconds):
    """Paused first, so that the two notes share a batch with sound ones."""
    pause(hospital.site.redis)
    feed.start()
    until(lambda: feed.is_done() or hospital.status().waiting > 20)
    resume(hospital.site.redis)
    return "one note crashes its process and one hangs it"


def everything_at_once(hospital, feed, seconds):
    hospital.fhir.throttle(retry_after=1, times=3, every=20)
    hospital.fhir.lose_response(1, times=10, every=5)
    feed.start(copies=2)
    for fault in (kill_pool_children, reset_redis_connections, kill_the_listener, kill_redis, kill_the_workers):
        fault(hospital, feed, seconds / 3)
    hospital.fhir.heal()
    return "duplicates, throttling, lost answers and five of the faults above"


FAULTS = [
    kill_pool_children,
    kill_the_workers,
    kill_the_listener,
    kill_redis,
    fill_redis,
    delete_celery_messages,
    reset_redis_connections,
    stop_opensearch,
    stop_the_fhir_server,
    throttle,
    time_out_after_committing,
    send_duplicates_at_once,
    crash_and_hang,
]

# Words for the notes of a fault, by their place in its share.
WORDS = {stop_opensearch: dict.fromkeys((0, 5, 10), SEARCHED), crash_and_hang: {2: CRASH, 4: HANG}}
POISONS = (CRASH, HANG)
