"""Runs the store's scripts in lua/. Each can use the constants of `keys`, by the same names, and `now_ms()`."""

from collections.abc import Sequence
from functools import cache
from hashlib import sha1
from importlib.resources import files
from typing import Any

from redis.exceptions import NoScriptError

from afternote.errors import TransientError
from afternote.store import keys
from afternote.store.connection import CONFIRM_MILLISECONDS, NO_REPLICA, Redis, redis_errors

Word = bytes | str | int | float

_CLOCK = "local function now_ms() local now = redis.call('TIME') return now[1] * 1000 + math.floor(now[2] / 1000) end"


def run_script(redis: Redis, name: str, arguments: Sequence[Word], on: Sequence[str] = ()) -> Any:
    source, sha = _script(name)
    with redis_errors():
        try:
            return redis.evalsha(sha, len(on), *on, *arguments)
        except NoScriptError:
            return redis.eval(source, len(on), *on, *arguments)


@redis_errors()
def run_replicated(redis: Redis, name: str, arguments: Sequence[Word], replicas: int) -> Any:
    """Return only once that many replicas have what the script wrote. WAIT must follow it on the same connection."""
    pipeline = redis.pipeline(transaction=False)
    answer, confirmed = pipeline.eval(_script(name)[0], 0, *arguments).wait(replicas, CONFIRM_MILLISECONDS).execute()
    if confirmed < replicas:
        raise TransientError(NO_REPLICA)
    return answer


@cache
def _script(name: str) -> tuple[str, str]:
    shebang, _, body = files(__package__).joinpath("lua", f"{name}.lua").read_text("utf-8").partition("\n")
    constants = [f"local {key} = '{value}'" for key, value in vars(keys).items() if key.isupper() and key in body]
    # All on the first line, so that Redis's errors give the file's own line numbers.
    source = f"{shebang}\n{' '.join(constants)} {_CLOCK} {body}"
    return source, sha1(source.encode(), usedforsecurity=False).hexdigest()
