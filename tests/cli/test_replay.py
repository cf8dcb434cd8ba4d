"""A replay waits for the workers before it says how it went."""

from types import SimpleNamespace

from afternote.operations import replay
from afternote.store.status import LaneStatus


def test_a_slow_status_read_does_not_end_the_wait_for_a_replayed_note(monkeypatch):
    clock = SimpleNamespace(now=0.0)

    def slow_status(redis):
        lanes = {"live": LaneStatus(1, 0, clock.now + 0.001)} | dict.fromkeys(
            ("backfill", "delivery"), LaneStatus(0, 0, 0)
        )
        clock.now += 1
        return SimpleNamespace(lanes=lanes, paused=False, workers=["one"])

    monkeypatch.setattr(replay, "read_status", slow_status)
    monkeypatch.setattr(replay, "time", SimpleNamespace(monotonic=lambda: clock.now, sleep=lambda seconds: None))
    assert not replay._wait_for_workers(None)
