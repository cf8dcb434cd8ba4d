"""`afternote worker`: it forks Celery's workers and beat, wakes them, and restarts any that stall."""

import gc
import os
import signal
import socket
import tempfile
import time
from contextlib import nullcontext, suppress
from datetime import UTC, datetime
from functools import partial

from celery import signals
from kombu.exceptions import KombuError
from msgspec.structs import replace

from afternote.delivery.destinations import open_destination
from afternote.errors import TransientError
from afternote.linking.linker import Linker
from afternote.logs import log
from afternote.parallel import cores
from afternote.policy.topics import topics
from afternote.runtime.children import ChildProcess
from afternote.runtime.linkers import LatestLinker
from afternote.runtime.loop import Liveness
from afternote.runtime.tasks import TICK_SECONDS, make_app, send
from afternote.settings import Settings
from afternote.settings.comparison import settings_digests
from afternote.store.connection import check_redis, connect, redis_errors
from afternote.store.migration import migrate
from afternote.store.queues.tasks import pending_work, queue_of, wait_for_work
from afternote.store.restores import RestoreWatch
from afternote.store.workers import STAGES, Heartbeat, Stage, record_heartbeat, remove_worker

_BUSY_SECONDS = 0.03
_IDLE_SECONDS = 0.5
_HEARTBEAT_SECONDS = 2
_RESTART_SECONDS = 1
_REDIS_WAIT_SECONDS = 30
_STOP_SECONDS = 25
_MOST_PROCESSES = 8


class Supervisor:
    """It runs no thread of its own, so that it can fork safely."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._redis = connect(settings)
        open_destination(settings)  # so that a bad key or certificate file stops the worker now
        self._prepare_redis()
        self._restores = RestoreWatch(self._redis, settings)
        self._restores.check()
        self._linker = LatestLinker(Linker.open(settings))
        topics(settings.held_terms)  # now, or else each delivery thread would compile them for its first note
        self._name = f"{socket.gethostname()}:{os.getpid()}"
        self._started = datetime.now(UTC)
        self._processes = settings.analysis_processes or min(cores(), _MOST_PROCESSES)
        self._liveness = {stage: Liveness() for stage in STAGES}
        self._app = make_app(settings, self._linker, self._liveness)
        self._children = {stage: ChildProcess(stage, partial(self._run_celery, stage)) for stage in STAGES}
        self._ticks = Liveness()
        self._beat = ChildProcess("beat", self._run_beat)
        self._untaken_since: dict[Stage, float] = {}
        self._restarts = 0
        self._reported = 0.0
        self._reachable = True
        self._stopping = False

    def run(self) -> None:
        """Work until SIGTERM or Ctrl-C, then finish the notes in hand."""
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, self._stop_soon)
        # What is loaded by now stays shared with the children, since their collectors will not touch it.
        gc.freeze()
        log.info("worker started", worker=self._name, analysis_processes=self._processes)
        try:
            while not self._stopping:
                self._keep_children_running()
                self._dispatch()
        finally:
            self._stop()

    def _prepare_redis(self) -> None:
        deadline = time.monotonic() + _REDIS_WAIT_SECONDS
        while True:
            try:
                warnings = check_redis(self._redis, self._settings.replicas)
                break
            except TransientError as error:
                if time.monotonic() > deadline:
                    raise
                log.warning("waiting for Redis", cause=str(error))
                time.sleep(2)
        for warning in warnings:
            log.warning(warning)
        if migrate(self._redis):
            log.info("upgraded the format of Redis's data")

    def _keep_children_running(self) -> None:
        for child in (*self._children.values(), self._beat):
            if not child.is_running() and time.monotonic() - child.started > _RESTART_SECONDS:
                if child.started:
                    self._restarts += 1
                    log.warning("restarting a process", process=child.name)
                child.start()

    def _dispatch(self) -> None:
        try:
            has_work, queued = pending_work(self._redis)
            for stage in STAGES:
                self._watch(stage, queued[stage])
                if has_work.get(stage) and not queued[stage]:
                    with redis_errors():
                        send(self._app, stage)
            _kill_if_stalled(self._beat, self._ticks.silence, self._settings.lease_seconds)
            if time.monotonic() - self._reported > _HEARTBEAT_SECONDS:
                self._report()
            self._reachable = True
            self._wait(has_work)
        except (TransientError, KombuError, OSError) as error:
            if self._reachable:
                log.warning("cannot dispatch", exc_info=error)
            self._reachable = False
            self._untaken_since.clear()
            self._ticks.beat()
            time.sleep(_IDLE_SECONDS)

    def _wait(self, has_work: dict[Stage, bool]) -> None:
        if not has_work:  # paused
            time.sleep(_IDLE_SECONDS / 2)
        elif any(has_work.values()):
            time.sleep(_BUSY_SECONDS)
        else:
            wait_for_work(self._redis, _IDLE_SECONDS)

    def _watch(self, stage: Stage, queued: int) -> None:
        """Kill a stage that has stalled. Celery can stay alive and yet take no tasks, as after a reconnection."""
        if not queued:
            self._untaken_since.pop(stage, None)
        self._untaken_since.setdefault(stage, time.monotonic())
        # Until a note's time is up, a process that is silent may only be busy with it.
        limit = self._settings.lease_seconds + (self._settings.note_timeout_seconds if stage == "analysis" else 0)
        _kill_if_stalled(self._children[stage], self._silence(stage), limit)

    def _silence(self, stage: Stage) -> float:
        """How long tasks have waited with no sign of work from this stage."""
        now = time.monotonic()
        return min(self._liveness[stage].silence, now - self._untaken_since.get(stage, now))

    def _report(self) -> None:
        self._reported = time.monotonic()
        silence = {stage: round(self._silence(stage), 1) for stage in STAGES}
        versions = self._linker.get().versions()
        beat = Heartbeat(
            self._name, self._started, datetime.now(UTC), self._processes, silence, self._restarts, versions
        )
        record_heartbeat(self._redis, replace(beat, settings=settings_digests(self._settings)))
        self._restores.check()

    def _run_celery(self, stage: Stage) -> None:
        # Analysis has a pool, so that a note which crashes takes only one process with it.
        worker = partial(
            self._app.Worker,
            hostname=f"{stage}@{self._name}",
            queues=[queue_of(stage)],
            pool_cls="prefork" if stage == "analysis" else "solo",
            concurrency=self._processes if stage == "analysis" else 1,
            without_gossip=True,
            without_mingle=True,
            without_heartbeat=True,
            quiet=True,
        )
        # The pool leaves a temporary folder behind.
        with tempfile.TemporaryDirectory(prefix="afternote-") if stage == "analysis" else nullcontext() as folder:
            tempfile.tempdir = folder or tempfile.tempdir
            worker().start()

    def _run_beat(self) -> None:
        signals.before_task_publish.connect(lambda **_: self._ticks.beat(), weak=False)
        self._app.Beat(scheduler="celery.beat:Scheduler", quiet=True).run()

    def _stop_soon(self, *_: object) -> None:
        self._stopping = True

    def _stop(self) -> None:
        # A refresh or a sync that is cut short leaves the old counts or library in use.
        self._beat.kill()
        self._children["schedule"].kill()
        for stage, child in self._children.items():
            self._liveness[stage].stop()
            child.ask_to_stop()
        deadline = time.monotonic() + _STOP_SECONDS
        while any(child.is_running() for child in self._children.values()) and time.monotonic() < deadline:
            time.sleep(0.02)
        for child in self._children.values():
            child.kill()
        with suppress(TransientError):
            remove_worker(self._redis, self._name)
            self._restores.check()
        log.info("worker stopped", worker=self._name)


def _kill_if_stalled(child: ChildProcess, silence: float, limit: float) -> None:
    if child.pid and min(silence, time.monotonic() - child.started) > max(limit, 2.5 * TICK_SECONDS):
        log.warning("a process has stalled", process=child.name)
        child.kill()
