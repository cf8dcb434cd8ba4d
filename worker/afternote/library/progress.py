"""The callback by which a build or a check reports its progress to the command that runs it."""

from collections.abc import Callable

# Called with a step's name, the work done and the work in all (None where that is not known).
Progress = Callable[[str, int, int | None], None]


def silent(step: str, done: int, total: int | None) -> None:
    pass
