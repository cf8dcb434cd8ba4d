"""The review page with a long queue, and `report` over a year."""

import json
import random
import time
from collections.abc import Iterator
from contextlib import closing
from itertools import accumulate, count, islice
from statistics import median
from unittest import mock

from afternote.library.store import open_library
from afternote.links import Link, SemanticType
from afternote.policy.review import Verdict
from afternote.store.ledger.packing import keep_link
from afternote.store.tally import Tally
from afternote.store.transaction import DAY, writing
from benchmarks.bench import Bench
from benchmarks.figures import Figure
from benchmarks.workload import as_hl7
from tests.server.served import PASSWORD

_LOADS = 9
_DAYS = 365
_LINKS_A_NOTE = 4


def review_page(bench: Bench) -> Iterator[Figure]:
    """Each load is another reviewer's first, so it also writes all that it shows to the audit record."""
    reviewers = {f"reviewer{number}": {"password": PASSWORD} for number in range(_LOADS)}
    with bench.site(sources={"default": {"mode": "review"}}, reviewers=reviewers) as site:
        site.start_worker(2)
        notes = (as_hl7(bench.workload.text(number), number) for number in count())
        while (waiting := site.status().review_waiting) < bench.scaled(10_000):
            site.load(islice(notes, 200))
            site.drain()
        site.serve()
        seconds = []
        for name in reviewers:
            with closing(site.client()) as client:
                client.post("/login", data={"name": name, "password": PASSWORD})
                page = client.get("/review").raise_for_status()
                assert page.text.count('value="released"') >= 40
                seconds.append(page.elapsed.total_seconds())
    detail = f"{waiting:,} links; slowest of {_LOADS}, {max(seconds) * 1000:.0f} ms"
    yield Figure("The review page, with a long queue", median(seconds) * 1000, " ms", at_most=200, detail=detail)


def report(bench: Bench) -> Iterator[Figure]:
    """The notes are not analysed: their links, drawn from the whole library by Zipf's law, go straight to the tally."""
    daily, chance, now = bench.scaled(1_000_000) // _DAYS + 1, random.Random(0), int(time.time()) // DAY
    with bench.site() as site:
        pages = [entry.page for entry in open_library(site.settings).records()]
        weights = list(accumulate(1 / rank for rank in range(1, len(pages) + 1)))
        with writing(site.redis) as transaction:
            for page in pages:
                usual = {"concept": page.title, "semantic_type": SemanticType.OTHER, "mention": "", "why": ""}
                keep_link(transaction, Link(page=page, score=0, **usual))
        for day in range(_DAYS):
            tally = Tally()
            for number, page in enumerate(chance.choices(pages, cum_weights=weights, k=daily * _LINKS_A_NOTE)):
                for what in ("sent",) if number % 7 else ("held", chance.choice(list(Verdict))):
                    tally.page(what, page)
            with mock.patch("afternote.store.tally.today", return_value=now - day), writing(site.redis) as transaction:
                tally.store(transaction)
        totals = json.loads(site.run("report", "--days", _DAYS + 1, "--json").stdout)["totals"]
        assert totals["sent"] + totals["held"] == daily * _DAYS * _LINKS_A_NOTE
        seconds = site.seconds("report", "--days", _DAYS, "--csv", "report.csv")
        detail = f"{daily * _DAYS:,} notes; their counts take {site.lasting_bytes() / 2**20:.0f} MB"
    yield Figure("`report` over a year", seconds, " s", at_most=10, detail=detail)
