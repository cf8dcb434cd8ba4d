"""Operating figures. They are stored with the work that they count, so they are right across any number of workers."""

import time
from bisect import bisect_left
from collections import Counter

from afternote.store import keys
from afternote.store.transaction import DAY, Transaction

LATENCY_BOUNDS = (0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 1800, float("inf"))


class Tally:
    def __init__(self) -> None:
        self._amounts = Counter[str]()

    def add(self, name: str, amount: int = 1) -> None:
        if amount:
            self._amounts[name] += amount

    def latency(self, seconds: float) -> None:
        self.add(f"latency:{LATENCY_BOUNDS[bisect_left(LATENCY_BOUNDS, seconds)]}")
        self.add("latency_ms", max(0, round(seconds * 1000)))

    def store(self, transaction: Transaction) -> None:
        if not self._amounts:
            return
        minute = f"{keys.MINUTE}{int(time.time()) // 60}"
        for name, amount in self._amounts.items():
            transaction.run("HINCRBY", keys.TOTALS, name, amount)
            transaction.run("HINCRBY", minute, name, amount)
        transaction.run("EXPIRE", minute, DAY + 60)
