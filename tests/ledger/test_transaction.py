"""What a transaction stores when it writes a key more than once, against a real Redis."""

import json

import pytest

from afternote.store.transaction import DAY, Transaction, TransactionConflict, transact, writing
from tests.runtime.site import Site


@pytest.fixture(scope="module")
def redis(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("transaction")) as site:
        yield site.redis


def test_only_the_last_write_of_a_key_is_packed(redis):
    packed = []

    def pack(value):
        packed.append(value)
        return json.dumps(value).encode()

    with writing(redis) as transaction:
        transaction.write_as("packed", [1], pack, 1)
        transaction.write_as("packed", [*transaction.read_as("packed", json.loads), 2], pack, None)
    assert packed == [[1, 2]]
    assert (redis.get("packed"), redis.ttl("packed")) == (b"[1, 2]", -1)


def test_a_write_keeps_its_place_among_other_commands(redis):
    with writing(redis) as transaction:
        transaction.write("expires", b"1", None)
        transaction.write("stays", b"1", None)
        transaction.run("EXPIRE", "expires", DAY)
        transaction.run("EXPIRE", "stays", DAY)
        transaction.write("stays", b"2", None)
    assert redis.ttl("expires") > 0
    assert redis.ttl("stays") == -1


def test_an_empty_last_write_deletes_and_the_next_transaction_knows_it(redis):
    def change(transaction):
        transaction.write("deleted", b"2", None)
        assert transaction.read_as("deleted", int) == 2
        transaction.write("deleted", b"", None)

    redis.set("deleted", 1)
    known = {}
    transact(redis, change, known)
    assert known == {"deleted": b""}
    assert not redis.exists("deleted")


def test_a_value_that_changed_after_it_was_unpacked_is_a_conflict(redis):
    redis.set("raced", 1)
    transaction = Transaction(redis)
    transaction.write("raced", b"%d" % (transaction.read_as("raced", int) + 1), None)
    redis.set("raced", 5)
    with pytest.raises(TransactionConflict):
        transaction.commit()
    assert redis.get("raced") == b"5"
