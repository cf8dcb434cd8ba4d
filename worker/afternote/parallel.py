"""How work uses the cores: training and `link` fork over several, and delivery's threads keep to one."""

import os
import random
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress
from multiprocessing import get_context
from typing import Any, TypeVar

Result = TypeVar("Result")

_MOST_PROCESSES = 3  # in training, each takes a gigabyte or more
_work: list[Callable[[int], Any]] = []  # in a forked process, the one that it runs


def cores() -> int:
    """How many cores this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def on_one_core() -> Iterator[None]:
    """Keep this thread, and those that it starts, on one core, where Linux allows it.

    Threads take turns at the interpreter anyway, and passing it between cores nearly doubles what many of them cost.
    """
    if not hasattr(os, "sched_setaffinity"):
        yield
        return
    allowed = os.sched_getaffinity(0)
    with suppress(OSError):
        os.sched_setaffinity(0, random.sample(sorted(allowed), 1))  # so that a machine's workers seldom share one
    try:
        yield
    finally:
        with suppress(OSError):
            os.sched_setaffinity(0, allowed)


def in_parallel(work: Callable[[int], Result], count: int) -> Iterator[Result]:
    """`work(0)`, `work(1)` and so on, in order. The forked processes share what is loaded."""
    processes = min(count, cores(), _MOST_PROCESSES)
    if processes <= 1:
        yield from map(work, range(count))
        return
    with ProcessPoolExecutor(processes, get_context("fork"), _work.append, (work,)) as pool:
        yield from pool.map(_run, range(count))


def _run(number: int) -> Any:
    return _work[-1](number)
