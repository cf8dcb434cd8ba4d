"""A real Redis, with its append-only file on."""

import pytest
import redis

from afternote.demo.private_redis import PrivateRedis


@pytest.fixture(scope="session")
def redis_server(tmp_path_factory):
    with PrivateRedis(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture
def redis_url(redis_server, monkeypatch):
    """The shared Redis, emptied, and named in AFTERNOTE_REDIS_URL."""
    with redis.Redis.from_url(redis_server.url) as client:
        client.flushall()
    monkeypatch.setenv("AFTERNOTE_REDIS_URL", redis_server.url)
    return redis_server.url


@pytest.fixture
def redis_client(redis_url):
    with redis.Redis.from_url(redis_url, protocol=2) as client:
        yield client


@pytest.fixture
def own_redis(tmp_path, monkeypatch):
    """A Redis for one test, which may kill or reconfigure it. It is named in AFTERNOTE_REDIS_URL."""
    with PrivateRedis(tmp_path / "redis") as server:
        monkeypatch.setenv("AFTERNOTE_REDIS_URL", server.url)
        yield server
