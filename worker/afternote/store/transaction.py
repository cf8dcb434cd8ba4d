"""Changes that are worked out in Python and take effect in Redis all at once, or not at all."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from afternote.errors import TransientError
from afternote.store.connection import Redis, redis_errors
from afternote.store.scripts import Word, run_script

T = TypeVar("T")

DAY = 86_400


class TransactionConflict(Exception):
    """Another process changed a value that the transaction read."""


class Lost(TransientError):
    """The entry or lock that the transaction relied on is no longer ours."""

    def __init__(self) -> None:
        super().__init__("another process took over the work")


class Transaction:
    """Reads see this transaction's own writes. The steps that `run` and `require` take are in lua/commit.lua."""

    def __init__(self, redis: Redis, known: dict[str, bytes] | None = None) -> None:
        self.redis = redis
        self.values = dict(known or {})
        self._guarded: set[str] = set()
        self._seen: set[tuple[Word, ...]] = set()
        self._guards: list[Word] = []
        self._steps: list[Word] = []

    def fetch(self, names: Sequence[str]) -> None:
        """Read several values at one instant and in one round trip."""
        if missing := [name for name in names if name not in self.values]:
            with redis_errors():
                self.values.update(zip(missing, (value or b"" for value in self.redis.mget(missing)), strict=True))

    def peek(self, name: str) -> bytes:
        self.fetch([name])
        return self.values[name]

    def read(self, name: str) -> bytes:
        """Like `peek`, but the transaction takes effect only if the value is still the same."""
        value = self.peek(name)
        if name not in self._guarded:
            self._guarded.add(name)
            self.require("unchanged", name, value)
        return value

    def write(self, name: str, value: bytes, days: int | None) -> None:
        """Keep `value` for `days`, or until further notice. An empty value deletes."""
        self.values[name] = value
        self._guarded.add(name)
        if not value:
            self.run("DEL", name)
        else:
            self.run("SET", name, value, *(("EX", days * DAY) if days else ()))

    def require(self, *guard: Word) -> None:
        if guard not in self._seen:
            self._seen.add(guard)
            self._guards += (len(guard), *guard)

    def run(self, *step: Word) -> None:
        self._steps += (len(step), *step)

    def run_once(self, *step: Word) -> None:
        if step not in self._seen:
            self._seen.add(step)
            self.run(*step)

    def commit(self) -> None:
        if not self._steps:
            return
        answer = run_script(self.redis, "commit", self._guards + self._steps)
        if answer == b"conflict":
            raise TransactionConflict
        if answer == b"lost":
            raise Lost


def transact(redis: Redis, change: Callable[[Transaction], T], known: dict[str, bytes] | None = None) -> T:
    """Run `change` and commit it, again and again until no other process gets in between.

    `known` carries values from one transaction to the next, which saves reading them. A stale one is a conflict.
    """
    known = {} if known is None else known
    while True:
        transaction = Transaction(redis, known)
        known.clear()
        result = change(transaction)
        try:
            transaction.commit()
        except TransactionConflict:
            continue
        known.update(transaction.values)
        return result


def write(redis: Redis, *steps: Sequence[Word]) -> None:
    """Run commands at once, even on a full Redis."""
    transaction = Transaction(redis)
    for step in steps:
        transaction.run(*step)
    transaction.commit()


def chunks(items: Sequence[T], size: int) -> Iterator[Sequence[T]]:
    """Long work goes to Redis in pieces, since it serves nobody else while it runs one."""
    return (items[start : start + size] for start in range(0, len(items), size))
