"""MLLP, from senders that wait for each acknowledgement before they send again."""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from hl7.client import MLLPClient

from afternote.store.queues.inbox import Lane
from benchmarks.bench import Bench
from benchmarks.figures import Figure
from benchmarks.workload import as_hl7


def mllp(bench: Bench) -> Iterator[Figure]:
    with bench.site() as site:
        site.serve()
        for connections, count, at_least in ((1, 3000, 300), (16, 8000, 1000)):
            messages = list(bench.workload.messages(as_hl7, range(bench.scaled(count))))
            shares = [messages[first::connections] for first in range(connections)]
            site.redis.delete(Lane.LIVE.value)
            started = time.perf_counter()
            with ThreadPoolExecutor(connections) as senders:
                list(senders.map(partial(_send, site.settings.mllp_port), shares))
            rate = len(messages) / (time.perf_counter() - started)
            assert site.redis.xlen(Lane.LIVE.value) == len(messages)
            path = f"MLLP, acknowledged once on disk, {connections} connection{'s' * (connections > 1)}"
            yield Figure(path, rate, " messages/s", at_least)


def _send(port: int, messages: Sequence[bytes]) -> None:
    with MLLPClient("127.0.0.1", port) as client:
        for message in messages:
            assert b"\rMSA|AA|" in client.send_message(message)
