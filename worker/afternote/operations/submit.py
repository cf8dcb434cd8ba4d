"""Puts many messages in the inbox for `afternote submit`, and waits whenever Redis or the workers are behind."""

import time
from collections.abc import Callable, Iterable, Iterator

from afternote.errors import TransientError
from afternote.settings import Settings
from afternote.store.connection import FULL, connect
from afternote.store.queues.inbox import Inbox, Lane, Message
from afternote.store.status import is_paused
from afternote.store.workers import live_workers

_GROUP_MESSAGES = 200
_GROUP_BYTES = 2**20
_MOST_WAITING = 50_000  # so that a year of notes is never in Redis at once
_OUTAGE_SECONDS = 60


class Submission:
    """`on_wait` is told why nothing is moving. The files stay on disk, so Redis need not be durable."""

    def __init__(self, settings: Settings, lane: Lane, on_wait: Callable[[str], None]) -> None:
        self.stored = 0
        self._redis = connect(settings)
        self._inbox = Inbox(settings, lane, volatile=True)
        self._on_wait = on_wait

    def send(self, messages: Iterable[Message]) -> Iterator[list[Message]]:
        """Yield each group of messages once it is stored."""
        for group in _groups(messages):
            self._put(group)
            self.stored += len(group)
            yield group

    def _put(self, group: list[Message]) -> None:
        deadline = time.monotonic() + _OUTAGE_SECONDS
        while True:
            try:
                if not self._is_far_ahead():
                    self._inbox.put_many(group)
                    return
                self._on_wait("the workers to catch up")
            except TransientError as error:
                draining = str(error) == FULL and self._is_draining()
                if not draining and (not self.stored or time.monotonic() > deadline):
                    raise
                self._on_wait(f"Redis ({error})")
            time.sleep(0.5)

    def _is_far_ahead(self) -> bool:
        return self._inbox.length() > _MOST_WAITING and self._is_draining()

    def _is_draining(self) -> bool:
        return bool(self._inbox.length() and live_workers(self._redis)) and not is_paused(self._redis)


def _groups(messages: Iterable[Message]) -> Iterator[list[Message]]:
    group: list[Message] = []
    size = 0
    for message in messages:
        group.append(message)
        size += len(message.body)
        if len(group) >= _GROUP_MESSAGES or size >= _GROUP_BYTES:
            yield group
            group, size = [], 0
    if group:
        yield group
