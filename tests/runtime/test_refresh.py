import json
import random
import time
from collections import Counter
from datetime import UTC, datetime

import pytest
from click.testing import CliRunner

from afternote.cli import main
from afternote.digests import digest
from afternote.errors import TransientError
from afternote.runtime.schedule import refresh_is_due
from afternote.salience.frequencies import ALL_NOTES, Counts
from afternote.settings import Settings
from afternote.store import keys
from afternote.store.frequencies.counters import AttributeNumbers, PublishedSnapshot, bucket_of, running_counts
from afternote.store.frequencies.refresh import AlreadyRunning, last_refresh, refresh
from afternote.store.transaction import Lost, Transaction

TODAY = int(time.time()) // 86_400
ATTRIBUTES = [f"finding {number}" for number in range(40)]


class Notes:
    """Counts notes as the ledger does, and remembers what it has counted."""

    def __init__(self, redis):
        self.redis, self.numbers, self.random = redis, AttributeNumbers(redis), random.Random(1)
        self.numbers.learn(ATTRIBUTES)
        self.standing = {}

    def change(self, count, among=400):
        """Add, edit or withdraw notes. A tenth are too old to be kept."""
        transaction = Transaction(self.redis)
        for _ in range(count):
            key = digest(self.random.randrange(among))
            day = TODAY - self.random.choice([0, 1, 30, 100, 200, 300, 364, 365, 365, 366])
            note = (day, self.random.choice(["PN", "DS", ""]), self.random.sample(ATTRIBUTES, 5))
            self.standing[key] = None if self.random.random() < 0.2 else note
            transaction.set_counted(bucket_of(key), key, self.numbers.counted(*note) if self.standing[key] else b"")
        transaction.commit()

    def expected(self, days=9999):
        kept = [note for note in self.standing.values() if note and note[0] >= TODAY - days]
        by_type = {
            name: [note for note in kept if name in (note[1], ALL_NOTES)] for name in ("PN", "DS", "", ALL_NOTES)
        }
        return {
            name: Counts(len(notes), dict(Counter(each for note in notes for each in note[2])))
            for name, notes in by_type.items()
        }


@pytest.fixture
def notes(redis_client):
    notes = Notes(redis_client)
    notes.change(300)
    return notes


def test_a_refresh_drops_expired_notes_and_publishes_the_rest(redis_client, notes):
    published = PublishedSnapshot(redis_client)
    assert (running_counts(redis_client).counts, published.current()) == (notes.expected(), None)
    report = refresh(redis_client, Settings())
    assert running_counts(redis_client).counts == published.current().counts == notes.expected(365)
    assert report.expired == notes.expected()[ALL_NOTES].documents - report.documents > 0
    assert sum(map(redis_client.hlen, redis_client.keys(keys.COUNTED + "*"))) == report.documents
    notes.change(50)
    assert published.current().name == report.snapshot
    assert published.current().counts != running_counts(redis_client).counts == notes.expected(365)


def test_notes_that_change_during_a_refresh_are_counted_exactly(redis_client, notes):
    for _ in range(2):
        report = refresh(redis_client, Settings(), progress=lambda _: notes.change(100))
        assert (report.drift_documents, report.drift_attributes) == (0, 0)
        assert running_counts(redis_client).counts == notes.expected(365)


def test_a_refresh_reports_drift_and_corrects_it(redis_client, notes):
    redis_client.hincrby(keys.COUNTS + "0", "PN", 3)
    redis_client.hincrby(keys.COUNTS + "0:PN", 1, -1)
    redis_client.hincrby(keys.COUNTS + "0:DS", 999, 1)
    report = refresh(redis_client, Settings())
    assert (report.drift_documents, report.drift_attributes) == (3, 2)
    assert running_counts(redis_client).counts == notes.expected(365)


@pytest.mark.parametrize("stop_at", [0.1, 0.95])
def test_an_interrupted_refresh_leaves_the_old_counts_in_use_and_no_litter(redis_client, notes, stop_at):
    def interrupt(share):
        notes.change(20)
        if share >= stop_at:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        refresh(redis_client, Settings(), interrupt)
    notes.change(20)
    assert (running_counts(redis_client).counts, last_refresh(redis_client)) == (notes.expected(), None)
    assert refresh(redis_client, Settings()).drift_attributes == 0
    assert {key.split(b":")[2] for key in redis_client.keys(keys.COUNTS + "*")} == {b"2"}


def test_a_refresh_whose_lease_lapsed_does_not_swap(redis_client, notes):
    def lapse(_share):
        redis_client.unlink("none", *redis_client.keys(keys.LEASE + "*"))
        notes.change(20)

    with pytest.raises(TransientError, match="old counts stay in use"):
        refresh(redis_client, Settings(), lapse)
    assert running_counts(redis_client).counts == notes.expected()


def test_only_one_refresh_runs_at_a_time_and_one_a_night(redis_client, notes):
    def second(share):
        if share < 1:
            with pytest.raises(AlreadyRunning):
                refresh(redis_client, Settings())

    first = refresh(redis_client, Settings(), second)
    with pytest.raises(AlreadyRunning):
        refresh(redis_client, Settings(), unless_since=first.started)


@pytest.mark.parametrize(
    ("first_start", "now", "due"),
    [
        ("03-01T09:00", "03-02T01:59", False),
        ("03-01T09:00", "03-02T02:00", True),
        ("03-01T09:00", "03-05T15:00", True),
        ("03-01T01:00", "03-01T02:30", True),
    ],
)
def test_a_refresh_is_due_once_a_night_has_passed_without_one(redis_client, first_start, now, due):
    redis_client.set(keys.FIRST_START, datetime.fromisoformat(f"2026-{first_start}Z").timestamp())
    assert refresh_is_due(redis_client, Settings(), datetime.fromisoformat(f"2026-{now}Z")) is due


def test_the_night_may_be_given_with_an_offset():
    night = Settings(refresh_at="02:00-06:00").latest_night(datetime(2026, 3, 2, 7, tzinfo=UTC))
    assert night == datetime(2026, 3, 1, 8, tzinfo=UTC)


def test_attribute_numbers_from_before_a_restore_are_refused(redis_client, notes):
    redis_client.flushall()
    transaction = Transaction(redis_client)
    notes.numbers.vouch(transaction)
    transaction.run("SET", "anything", 1)
    with pytest.raises(Lost):
        transaction.commit()


def test_stats_refreshes_and_shows_the_distribution(notes):
    assert "Drift: none" in CliRunner().invoke(main, ["stats", "refresh"]).output
    shown = json.loads(CliRunner().invoke(main, ["stats", "show", "--json", "--type", "PN"]).output)
    expected = notes.expected(365)["PN"]
    assert (shown["documents"], shown["commonest"][0][1]) == (expected.documents, max(expected.frequency.values()))
    assert "Rarest" in CliRunner().invoke(main, ["stats", "show"]).output
    assert "'DS', 'PN'" in CliRunner().invoke(main, ["stats", "show", "--type", "XX"]).output
