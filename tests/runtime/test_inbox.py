import asyncio
from urllib.parse import urlsplit

import pytest

from afternote.demo.private_redis import PrivateRedis
from afternote.errors import PermanentError, TransientError
from afternote.settings import Settings
from afternote.store.connection import check_redis, connect
from afternote.store.queues.inbox import AsyncInbox, Inbox
from tests.runtime.site import until


def bodies(client):
    return [fields[b"body"] for _, fields in client.xrange("afternote:inbox")]


@pytest.mark.parametrize("appendfsync", ["always", "everysec"])
def test_a_stored_message_survives_the_death_of_redis(own_redis, appendfsync):
    client = connect(Settings())
    client.config_set("appendfsync", appendfsync)
    Inbox(Settings()).put(b"\xff note", "ward")
    own_redis.kill()
    own_redis.start()
    assert [fields for _, fields in client.xrange("afternote:inbox")] == [{b"body": b"\xff note", b"source": b"ward"}]


def test_concurrent_senders_share_a_write_and_each_gets_its_own_entry(redis_client):
    async def send():
        inbox = AsyncInbox(Settings())
        entries = await asyncio.gather(*(inbox.put(b"%d" % n) for n in range(200)))
        await inbox.close()
        return entries

    redis_client.config_resetstat()
    entries = asyncio.run(send())
    stored = {entry.decode(): fields[b"body"] for entry, fields in redis_client.xrange("afternote:inbox")}
    assert [stored[entry] for entry in entries] == [b"%d" % n for n in range(200)]
    assert redis_client.info("commandstats")["cmdstat_waitaof"]["calls"] == 1


def test_every_waiting_sender_is_refused_while_redis_is_down(own_redis):
    async def send():
        inbox = AsyncInbox(Settings())
        return await asyncio.gather(inbox.put(b"a"), inbox.put(b"b"), return_exceptions=True)

    own_redis.kill()
    assert [type(error) for error in asyncio.run(send())] == [TransientError, TransientError]


def test_a_full_redis_refuses_and_drops_nothing(own_redis):
    client = connect(Settings())
    client.config_set("maxmemory", client.info()["used_memory"] + 1_000_000)
    inbox, accepted = Inbox(Settings()), []
    with pytest.raises(TransientError, match="Redis is full"):  # noqa: PT012
        while True:
            accepted.append(inbox.put(b"x" * 20_000))
    assert len(bodies(client)) == len(accepted) > 0


def test_nothing_is_acknowledged_without_an_append_only_file(own_redis):
    client = connect(Settings())
    client.config_set("appendonly", "no")
    with pytest.raises(TransientError, match="appendonly yes"):
        Inbox(Settings()).put(b"refused")
    Inbox(Settings(allow_volatile_redis=True)).put(b"accepted")
    assert bodies(client) == [b"accepted"]


@pytest.mark.parametrize("policy", ["allkeys-lru", "volatile-ttl"])
def test_a_redis_that_can_evict_is_refused_with_the_remedy(own_redis, policy):
    client = connect(Settings())
    client.config_set("maxmemory-policy", policy)
    with pytest.raises(PermanentError, match="CONFIG SET maxmemory-policy noeviction"):
        check_redis(client)


def test_a_wrong_password_is_named_but_not_quoted(redis_server):
    with pytest.raises(TransientError, match="refused the login") as refusal:
        Inbox(Settings(redis_url=f"redis://:hunter2@127.0.0.1:{redis_server.port}")).put(b"note")
    assert "hunter2" not in str(refusal.value)


def test_a_managed_redis_with_no_disk_and_no_config_is_safe_by_its_replica(tmp_path):
    managed = ["appendonly no", 'rename-command CONFIG ""', "repl-diskless-sync-delay 0"]
    with PrivateRedis(tmp_path / "primary", managed) as primary:
        with pytest.raises(TransientError, match="redis_replicas = 1"):
            Inbox(Settings(redis_url=primary.url)).put(b"refused")
        settings = Settings(redis_url=primary.url, redis_replicas=1)
        with pytest.raises(TransientError, match="start a replica"):
            Inbox(settings).put(b"refused")
        follows = [f"replicaof 127.0.0.1 {primary.port}", f"masterauth {urlsplit(primary.url).password}"]
        with PrivateRedis(tmp_path / "replica", [*managed, *follows]) as replica:
            until(lambda: connect(settings).info().get("slave0", {}).get("state") == "online")
            assert check_redis(connect(settings), settings.replicas) == []
            Inbox(settings).put(b"safe")
            primary.kill()
            copied = connect(Settings(redis_url=replica.url)).xrange("afternote:inbox")
            assert [fields for _, fields in copied] == [{b"body": b"safe"}]


def test_a_replica_that_is_connected_but_has_no_copy_yet_does_not_count(tmp_path):
    with PrivateRedis(tmp_path / "primary", ["repl-diskless-sync-delay 60"]) as primary:
        settings = Settings(redis_url=primary.url, redis_replicas=1)
        follows = [f"replicaof 127.0.0.1 {primary.port}", f"masterauth {urlsplit(primary.url).password}"]
        with PrivateRedis(tmp_path / "replica", follows):
            until(lambda: connect(settings).info()["connected_slaves"])
            with pytest.raises(TransientError, match="start a replica"):
                Inbox(settings).put(b"refused")
            assert bodies(connect(settings)) == []
