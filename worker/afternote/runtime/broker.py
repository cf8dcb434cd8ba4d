"""Celery's Redis transport, made to work on a full Redis: draining it is the only way to make room.

Kombu sends a task with a plain LPUSH, which a full Redis refuses, and has no public way to send it otherwise. So two
private methods are overridden, pyproject.toml bounds Kombu's version, and tests/runtime/test_broker.py tests both.
"""

from typing import Any

from kombu.transport import redis
from kombu.utils import json

from afternote.store.queues.tasks import push_task


class Channel(redis.Channel):
    # Kombu would copy each message in hand to Redis, to redeliver it in an hour. The inbox makes that needless.
    ack_emulation = False
    do_restore = False

    def _put(self, queue: str, message: dict[str, Any], **_: Any) -> None:
        with self.conn_or_acquire() as client:
            push_task(client, queue, json.dumps(message))  # type: ignore[no-untyped-call]

    def _queue_bind(self, *_: Any) -> None:
        """Tasks are sent straight to their queue, so no routing table is stored."""


class Transport(redis.Transport):
    Channel = Channel
