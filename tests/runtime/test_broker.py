import pytest
import redis
from kombu import Connection
from kombu.exceptions import OperationalError


def round_trip_on_a_full_redis(url, transport):
    redis.Redis.from_url(url).config_set("maxmemory", 1)
    with Connection(url, transport=transport) as connection, connection.SimpleQueue("tasks") as queue:
        connection.Producer().publish("wake", routing_key="tasks")  # straight to the queue, as Celery sends
        return queue.get(timeout=10).payload


def test_our_transport_carries_a_task_on_a_full_redis(own_redis):
    assert round_trip_on_a_full_redis(own_redis.url, "afternote.runtime.broker:Transport") == "wake"


def test_kombus_own_does_not_so_the_override_is_still_needed(own_redis):
    with pytest.raises((OperationalError, redis.ResponseError), match="maxmemory"):
        round_trip_on_a_full_redis(own_redis.url, "redis")
