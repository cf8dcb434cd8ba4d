"""What all workers have seen of a server lately, by which `runtime.backoff` tells one note's fault from an outage.

Times are Redis's. A note is singled out once another note's attempt, begun after its own first fault, has succeeded.
"""

from typing import Literal

from msgspec import Struct

from afternote.store import keys
from afternote.store.connection import Redis
from afternote.store.scripts import run_script
from afternote.store.transaction import write, writing

# A note is singled out only by another's success at the same action.
Action = Literal["fetch-note", "fetch-text", "look-up", "write"]

_MEMORY_SECONDS = 300


class Trouble(Struct, frozen=True):
    seconds: float  # since the note was singled out
    faults: int  # since then; 0 if it has not been
    others_succeed: bool  # since its last fault


def record_success(redis: Redis, action: Action, seconds_taken: float) -> None:
    with writing(redis) as transaction:
        transaction.stamp(keys.LAST_SUCCESS + action, seconds_taken)


def record_fault(redis: Redis, action: Action, note: str) -> Trouble:
    arguments = (keys.TROUBLE + note, keys.LAST_SUCCESS + action, _MEMORY_SECONDS)
    milliseconds, faults, others_succeed = run_script(redis, "record_fault", arguments)
    return Trouble(milliseconds / 1000, faults, bool(others_succeed))


def forget_faults(redis: Redis, note: str) -> None:
    write(redis, "DEL", keys.TROUBLE + note)
