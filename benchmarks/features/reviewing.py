"""Review by its commands and its pages, with a queue in which every link of every note waits."""

import html
import json
import re
from contextlib import closing
from statistics import median

import httpx

from benchmarks.bench import Bench, BenchSite
from benchmarks.features.timing import Timings, command, longest_in_redis, page
from benchmarks.workload import as_hl7, record_number
from tests.runtime.site import ASTHMA
from tests.server.served import PASSWORD

REVIEWED = {"sources": {"default": {"mode": "review"}}, "reviewers": {"carol": {"password": PASSWORD}}}


def reviewing(bench: Bench, notes: int) -> Timings:
    """One note in twenty is of the same patient, whose links come first."""
    patients = [record_number(number if number % 20 else 0) for number in range(notes)]
    with bench.site(**REVIEWED) as site:
        worker = site.start_worker(2)
        site.load(as_hl7(bench.workload.text(number), number, patient=patients[number]) for number in range(notes))
        site.drain()
        site.stop(worker)
        site.serve()
        client, token = site.log_in("carol")
        with closing(client):
            yield "Review page, the queue", page(client, "/review")
            found = client.post("/review-find", data={"csrf_token": token, "number": record_number(0)})
            yield "Review page, a patient", page(client, "/" + found.headers["Location"])
            yield "Review page, the handout", page(client, _address(client, "review-handout"))
            ids = [json.loads(line)["id"] for line in site.run("review", "list", "--json").stdout.splitlines()]
            for name, path in (("a release", "/review-decide"), ("undo", "/review-undo")):
                forms = ({"csrf_token": token, "id": each, "verdict": "released"} for each in ids[:5])
                yield f"Review page, {name}", median(_post(client, path, form) for form in forms)
        yield command(site, "review list", expect=ids[-1])
        yield command(site, "review list --patient", record_number(0), expect=record_number(0))
        for verb, some in (("release", ids[::10]), ("decline", ids[1::10])):
            yield f"`review {verb}`, a tenth of the links", command(site, f"review {verb}", *some)[1]
        yield command(site, "review undo", ids[0])
        for words in ("review audit", "review export"):
            yield command(site, words, f"{words}.csv")
        yield "`evaluate`, of that export", command(site, "evaluate", "review export.csv")[1]
        yield longest_in_redis(site, "reviewing")


def searching(site: BenchSite, expect: str) -> Timings:
    worker = site.start_worker(1)
    site.send(as_hl7(ASTHMA, 0))
    site.stop(worker)
    site.serve()
    with closing(site.log_in("carol")[0]) as client:
        path = _address(client, "review-search").partition("&")[0] + "&q=asthma"  # to add a page, not swap one
        yield "Review page, the first search", page(client, path, loads=1)
        yield "Review page, a search", page(client, path)
        assert expect in client.get(path).text


def _address(client: httpx.Client, route: str) -> str:
    """The queue's first link to that route."""
    return "/" + html.unescape(re.search(rf'href="({route}\?[^"]+)"', client.get("/review").text)[1])


def _post(client: httpx.Client, path: str, form: dict[str, str]) -> float:
    version = re.search(
        rf'value="{form["id"]}">\s*<input type="hidden" name="version" value="([^"]+)"',
        client.get("/review", params={"id": form["id"]}).text,
    )
    form |= {"version": version[1]} if version else {}
    return (
        client.post(path, data=form, headers={"Accept": "application/json"}).raise_for_status().elapsed.total_seconds()
    )
