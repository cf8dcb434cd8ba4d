"""Runs independent fits on several cores, for `Trainer`. The processes are forked, so they share the training data."""

import os
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any, TypeVar

Result = TypeVar("Result")

MOST_PROCESSES = 3  # each takes a gigabyte or more
_fits: list[Callable[[int], Any]] = []  # in a forked process, the one that it runs


def in_parallel(fit: Callable[[int], Result], count: int) -> list[Result]:
    """`fit(0)`, `fit(1)` and so on."""
    processes = min(count, os.cpu_count() or 1, MOST_PROCESSES)
    if processes == 1:
        return list(map(fit, range(count)))
    with ProcessPoolExecutor(processes, get_context("fork"), _fits.append, (fit,)) as pool:
        return list(pool.map(_run, range(count)))


def _run(number: int) -> Any:
    return _fits[-1](number)
