"""Celery's Redis transport, made to work on a full Redis: draining it is the only way to make room.

Kombu sends a task with a plain LPUSH, which a full Redis refuses, and has no public way to send it otherwise. So two
private methods are overridden, pyproject.toml bounds Kombu's version, and tests/runtime/test_broker.py tests both.
"""

import ssl
from typing import Any
from urllib.parse import urlsplit

from kombu.transport import redis
from kombu.utils import json

from afternote.settings import Settings
from afternote.store.connection import primary_name, sentinel_options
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


class SentinelChannel(Channel, redis.SentinelChannel):
    pass


class SentinelTransport(redis.SentinelTransport):
    Channel = SentinelChannel


def broker_configuration(settings: Settings) -> dict[str, Any]:
    """Celery's settings for the Redis that `store.connection.connect` reaches."""
    url = settings.redis_url.get_secret_value()
    authority = str(settings.redis_ca_file) if settings.redis_ca_file else None
    tls = {"ssl_cert_reqs": ssl.CERT_REQUIRED, "ssl_ca_certs": authority} if url.startswith("rediss:") else None
    options: dict[str, Any] = {"socket_timeout": 10, "socket_connect_timeout": 3, "priority_steps": [0]}
    if settings.redis_sentinels:
        parts = urlsplit(url)
        login = "".join(parts.netloc.rpartition("@")[:2])
        url = ";".join(f"sentinel://{login}{address}{parts.path}" for address in settings.redis_sentinels)
        options |= {"master_name": primary_name(settings), "sentinel_kwargs": sentinel_options(settings)}
    return {
        "broker_url": url,
        "broker_transport": f"{__name__}:{'SentinelTransport' if settings.redis_sentinels else 'Transport'}",
        "broker_use_ssl": tls,
        "broker_transport_options": options,
    }
