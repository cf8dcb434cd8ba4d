"""Connections to Redis, for every process, and the checks that it is set up not to lose notes.

`redis_errors` turns the driver's errors into ours, which never quote a command's arguments.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import urlsplit

import hiredis
import redis
from redis.backoff import ExponentialWithJitterBackoff, NoBackoff
from redis.connection import parse_url
from redis.retry import Retry
from redis.sentinel import MasterNotFoundError

from afternote.errors import PermanentError, TransientError
from afternote.settings import Settings
from afternote.store import keys

# redis-py types every reply as "awaitable or anything", which no caller can use.
Redis = Any

FORMAT_VERSION = 2
FULL = "Redis is full: raise its maxmemory, or let the workers and the outbox's consumer catch up"
LOADING = "Redis is still loading its data"
NO_DISK = (
    "Redis keeps no append-only file, so a restart would lose notes: set `appendonly yes`, `appendfsync always`, "
    "or where a managed Redis has replicas instead, set `redis_replicas = 1`"
)
NO_REPLICA = "fewer replicas are up to date than `redis_replicas`, so a failover would lose notes: start a replica"
CONFIRM_MILLISECONDS = 5000

_TIMEOUTS: dict[str, Any] = {"socket_timeout": 10, "socket_connect_timeout": 3, "socket_keepalive": True}


class _Packer:
    """redis-py encodes each argument in Python before hiredis sees it, and one commit has thousands."""

    def pack(self, command: Any, *arguments: Any) -> list[bytes]:
        return [hiredis.pack_command((*command.split(), *arguments))]


def connect(settings: Settings) -> Redis:
    """A thread-safe, fork-safe client of the primary. It connects on first use, and tries a dropped one twice more."""
    url = settings.redis_url.get_secret_value()
    retry = Retry(ExponentialWithJitterBackoff(cap=0.2, base=0.02), 2, (redis.ConnectionError,))
    options = _TIMEOUTS | _tls(settings) | {"protocol": 2, "max_connections": 1024, "retry": retry}
    options["command_packer"] = _Packer()
    try:
        given = parse_url(url)  # type: ignore[no-untyped-call]
    except ValueError:
        raise PermanentError("redis_url is not valid: percent-encode any / ? # or @ in its password") from None
    if not settings.redis_sentinels:
        options.pop("ssl", None)
        return redis.Redis.from_url(url, **options)
    addresses = [
        (host.strip("[]"), int(port)) for host, _, port in (each.rpartition(":") for each in settings.redis_sentinels)
    ]
    options |= {name: given[name] for name in ("username", "password", "db") if name in given}
    sentinels: Any = redis.Sentinel
    return sentinels(addresses, sentinel_kwargs=sentinel_options(settings)).master_for(
        primary_name(settings), **options
    )


def primary_name(settings: Settings) -> str:
    """The host in `redis_url`, in its own letter case, which matters to a Sentinel."""
    return urlsplit(settings.redis_url.get_secret_value()).netloc.rpartition("@")[2].partition(":")[0]


def sentinel_options(settings: Settings) -> dict[str, Any]:
    """The timeout is short, so that a Sentinel which does not answer is soon passed over for the next."""
    password = settings.redis_sentinel_password and settings.redis_sentinel_password.get_secret_value()
    return _tls(settings) | {"password": password, "socket_timeout": 1, "retry": Retry(NoBackoff(), 0)}


def _tls(settings: Settings) -> dict[str, Any]:
    if not settings.redis_url.get_secret_value().startswith("rediss:"):
        return {}
    return {"ssl": True} | ({"ssl_ca_certs": str(settings.redis_ca_file)} if settings.redis_ca_file else {})


def answers(url: str) -> bool:
    """Whether a Redis is up at this URL and has loaded its data."""
    try:
        with redis.Redis.from_url(url, socket_timeout=2, retry=Retry(NoBackoff(), 0)) as client:
            return bool(client.ping())
    except (redis.ConnectionError, redis.TimeoutError):
        return False


@contextmanager
def redis_errors() -> Iterator[None]:
    """Turn the driver's errors, which may quote a command's arguments, into ours. Also a decorator."""
    try:
        yield
    except redis.AuthenticationError:
        raise TransientError("Redis refused the login: check the user and password in redis_url") from None
    except redis.BusyLoadingError:
        raise TransientError(LOADING) from None
    except MasterNotFoundError:
        raise TransientError(
            "no Sentinel names a live primary: check redis_sentinels and the name in redis_url"
        ) from None
    except redis.ReadOnlyError:
        raise TransientError("Redis is a replica: point redis_url at the primary, or set redis_sentinels") from None
    except (redis.ConnectionError, redis.TimeoutError):
        raise TransientError("cannot reach Redis: check that it is running, redis_url, and its certificate") from None
    except redis.OutOfMemoryError:
        raise TransientError(FULL) from None
    except redis.RedisError as error:
        raise TransientError(f"Redis refused a command ({type(error).__name__}): see its log and its ACL") from error


def compact_disk(client: Redis) -> None:
    """Have Redis rewrite its append-only file, which holds deleted data until then. A hosted one may refuse."""
    with suppress(redis.RedisError):
        if client.info("persistence").get("aof_enabled"):
            client.bgrewriteaof()


@redis_errors()
def check_redis(client: Redis, replicas: int = 0) -> list[str]:
    """Raise if this Redis could lose or misread our data. Return warnings about lesser faults."""
    info = client.info()
    if int(str(info["redis_version"]).partition(".")[0]) < 7:
        raise PermanentError(f"Redis {info['redis_version']} is too old: use 7 or later")
    # The volatile policies are no better: ledger records have expiry times.
    if (policy := info.get("maxmemory_policy", "noeviction")) != "noeviction":
        raise PermanentError(
            f"Redis may evict our keys (maxmemory-policy is {policy}): "
            "run `CONFIG SET maxmemory-policy noeviction`, and put that in redis.conf or your provider's settings"
        )
    if (stored := int(client.get(keys.FORMAT) or FORMAT_VERSION)) > FORMAT_VERSION:
        raise PermanentError(f"Redis holds data of format {stored}, and this release reads {FORMAT_VERSION}: upgrade")
    return [] if info.get("aof_enabled") or replicas else [NO_DISK]


def scan_stream(client: Redis, stream: str) -> Iterator[tuple[bytes, dict[bytes, bytes]]]:
    """Every entry, read a few at a time."""
    start = b"-"
    with redis_errors():
        while rows := client.xrange(stream, start, "+", 200):
            yield from rows
            start = b"(" + rows[-1][0]
