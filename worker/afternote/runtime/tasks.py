"""The Celery app. A task carries nothing: it claims its work from Redis, so losing or repeating one is harmless."""

import os
import threading
import time
import warnings
from collections.abc import Callable
from functools import cache
from typing import Any

from celery import Celery, signals
from celery.exceptions import CPendingDeprecationWarning, SecurityWarning
from celery.utils.log import get_multiprocessing_logger

from afternote.errors import TransientError
from afternote.logs import log
from afternote.runtime.analysis import AnalysisStage
from afternote.runtime.broker import broker_configuration
from afternote.runtime.delivery import DeliveryStage
from afternote.runtime.linkers import LatestLinker
from afternote.runtime.loop import Liveness
from afternote.runtime.schedule import keep_schedule
from afternote.settings import Settings
from afternote.store.connection import connect
from afternote.store.queues.tasks import queue_of
from afternote.store.workers import Stage

TICK_SECONDS = 2


def _leave_logging_alone(**_: Any) -> None:
    """Celery sets up logging of its own unless this signal has a receiver."""
    get_multiprocessing_logger().propagate = True


def _ignore_needless_warnings(**_: Any) -> None:
    """They are about pickled tasks, which we have none of, and about the default of a setting that we set."""
    warnings.simplefilter("ignore", SecurityWarning)
    warnings.simplefilter("ignore", CPendingDeprecationWarning)


def make_app(settings: Settings, linker: LatestLinker, liveness: dict[Stage, Liveness]) -> Celery:
    signals.setup_logging.connect(_leave_logging_alone)
    # Celery lets these override its configuration, and they would be some other application's.
    for name in [name for name in os.environ if name.startswith("CELERY_")]:
        del os.environ[name]
    # Twice, since Celery sets filters of its own as it starts.
    _ignore_needless_warnings()
    signals.worker_ready.connect(_ignore_needless_warnings)
    app = Celery("afternote", set_as_current=True)
    app.conf.update(_configuration(settings))
    # Each is made on first use, and so in the process that runs the task.
    analysis = cache(lambda: AnalysisStage(settings, linker, liveness["analysis"]))
    delivery = cache(lambda: DeliveryStage(settings, linker, liveness["delivery"]))
    redis = cache(lambda: connect(settings))
    _register(app, "analysis", lambda: analysis().work())
    _register(app, "delivery", lambda: delivery().work())
    _register(app, "schedule", lambda: _with_heartbeat(liveness["schedule"], lambda: keep_schedule(redis(), settings)))
    return app


def send(app: Celery, stage: Stage) -> None:
    app.send_task(f"afternote.{stage}", queue=queue_of(stage), retry=False)


def _register(app: Celery, stage: Stage, work: Callable[[], None]) -> None:
    def run() -> None:
        try:
            work()
        except Exception as error:
            write = log.warning if isinstance(error, TransientError) else log.error
            write("a task stopped early", stage=stage, exc_info=error)
            # The next task is already waiting, and may meet the same fault.
            time.sleep(0.5)

    app.task(run, name=f"afternote.{stage}", shared=False, lazy=False)


def _with_heartbeat(liveness: Liveness, job: Callable[[], None]) -> None:
    """Report liveness while the job runs, since a refresh or a download may take minutes."""
    done = threading.Event()

    def beat() -> None:
        while not done.wait(1):
            liveness.beat()

    liveness.beat()
    threading.Thread(target=beat, daemon=True).start()
    try:
        job()
    finally:
        done.set()


def _configuration(settings: Settings) -> dict[str, Any]:
    tick = {"queue": queue_of("schedule"), "expires": 30, "retry": False}
    return {
        **broker_configuration(settings),
        "broker_connection_retry_on_startup": True,
        "broker_connection_max_retries": None,
        "task_ignore_result": True,
        # Late, so that a busy process takes no task that an idle one could run.
        "task_acks_late": True,
        "worker_prefetch_multiplier": 1,
        "worker_cancel_long_running_tasks_on_connection_loss": False,
        "worker_enable_prefetch_count_reduction": False,
        "worker_enable_remote_control": False,
        "worker_redirect_stdouts": False,
        "worker_lost_wait": 1,
        "beat_schedule": {"tick": {"task": "afternote.schedule", "schedule": TICK_SECONDS, "options": tick}},
    }
