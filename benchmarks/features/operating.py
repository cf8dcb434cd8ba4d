"""An operator's commands and the console, on a site with many notes and as many failures."""

from contextlib import closing

from afternote.notes import DocumentId
from benchmarks.bench import Bench
from benchmarks.features.files import write
from benchmarks.features.timing import Timings, command, longest_in_redis, page
from benchmarks.workload import as_hl7, record_number
from tests.runtime.site import ASTHMA
from tests.server.served import ask_to_remove

_PAGES = ("/", "/?span=24h", "/live", "/trace?id=DOC000000001", "/report?days=365", "/report.csv", "/metrics")


def operating(bench: Bench, count: int) -> Timings:
    """One note in twenty is of the patient who is erased, and as many need removing by hand. Half are in shadow."""
    text, patients = bench.workload.text, [record_number(at if at % 20 else 0) for at in range(count)]
    senders = ("EHR|GENERAL", "NEW|GENERAL")
    with bench.site(sources={"default": {}, senders[1]: {"mode": "shadow"}}) as site:
        site.load(as_hl7(text(at), at, processing="T") for at in range(count, 2 * count))
        notes = b"".join(as_hl7(text(at), at, patient=patients[at], sender=senders[at % 2]) for at in range(count))
        yield command(site, "submit", *write(site, [notes], "hl7"))
        worker = site.start_worker(2)
        site.drain()
        assert site.status().failed == count
        for at in range(count // 20):
            ask_to_remove(site, f"CommunicationRequest/{at}", DocumentId("ehr|general", f"OLD{at}"))
        site.serve()
        with closing(site.log_in()[0]) as client:
            for path in _PAGES:
                yield f"Console, `{path}`", page(client, path)
        yield command(site, "status", exit_code=1)  # it warns of the failures
        site.stop(worker)
        for words in (
            "check",
            "stats refresh",
            "stats show",
            "failed list",
            "failed list --all",
            "removals list",
            "report",
        ):
            yield command(site, words)
        yield command(site, "trace", "DOC000000001")
        yield command(site, "shadow export", "shadow.csv")
        for words in ("link --site", "handout --site --out out.txt"):
            yield command(site, words, *write(site, [as_hl7(ASTHMA, 0)], "hl7"))
        yield command(site, "erase --yes", record_number(0))
        assert site.status().documents_counted == count - patients.count(record_number(0))
        yield command(site, "failed replay --all")
        assert site.status().waiting == count
        yield longest_in_redis(site, "operating")
