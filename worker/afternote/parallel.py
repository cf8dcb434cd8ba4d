"""Runs independent pieces of work on several cores, for training and `link`. Forked processes share what is loaded."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any, TypeVar

Result = TypeVar("Result")

_MOST_PROCESSES = 3  # in training, each takes a gigabyte or more
_work: list[Callable[[int], Any]] = []  # in a forked process, the one that it runs


def cores() -> int:
    """How many cores this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_parallel(work: Callable[[int], Result], count: int) -> Iterator[Result]:
    """`work(0)`, `work(1)` and so on, in order."""
    processes = min(count, cores(), _MOST_PROCESSES)
    if processes <= 1:
        yield from map(work, range(count))
        return
    with ProcessPoolExecutor(processes, get_context("fork"), _work.append, (work,)) as pool:
        yield from pool.map(_run, range(count))


def _run(number: int) -> Any:
    return _work[-1](number)
