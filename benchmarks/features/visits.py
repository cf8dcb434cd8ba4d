"""The worker on patients who have many notes: a stay with its ADT, a clinic day, a merge and a death."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import count, islice

from afternote.store import keys
from benchmarks.bench import Bench, BenchSite
from benchmarks.features.timing import Timings, command, cpu, longest_in_redis
from benchmarks.workload import as_hl7, record_number, visit_number
from tests.messages import adt

PATIENTS = 10


def visits(bench: Bench, notes: int) -> Timings:
    """Each turn has a message for every patient, and is finished before the next, as live notes come hours apart."""
    start = datetime.now(UTC) - timedelta(days=1)
    minutes = (f"{start + timedelta(minutes=minute):%Y%m%d%H%M%S}" for minute in count())
    numbers = count()
    stayers, visitors = range(PATIENTS), range(PATIENTS, 2 * PATIENTS)

    def note_turns(patients: range, turns: int, **fields: str) -> Iterator[list[bytes]]:
        for time in islice(minutes, turns):
            yield [note(each, next(numbers), time=time, **fields) for each in patients]

    def note(patient: int, number: int, **fields: str) -> bytes:
        names = {"patient": record_number(patient), "visit": visit_number(patient)}
        return as_hl7(bench.workload.text(number), number, **names, **fields)

    def adt_turn(event: str, **fields: object) -> list[bytes]:
        time = next(minutes)
        return [
            adt(event, record_number(each), time=time, pv1_fields={2: "I", 19: visit_number(each)}, **fields)
            for each in stayers
        ]

    steps = {
        "a stay, from A01 to its summary and A03": [
            adt_turn("A01"),
            *note_turns(stayers, notes - 1, patient_class="I"),
            *note_turns(stayers, 1, patient_class="I", note_type="DS"),
            adt_turn("A03"),
        ],
        "the notes of one clinic visit": list(note_turns(visitors, notes)),
        "a merge (A40)": [[adt("A40", record_number(each), prior=record_number(PATIENTS + each)) for each in stayers]],
        "a death (A08)": [adt_turn("A08", pid_fields={30: "Y"})],
    }
    with bench.site() as site:
        site.start_worker(1)
        _take(site, list(note_turns(range(2 * PATIENTS, 3 * PATIENTS), 1)))  # so that start-up is not timed
        for name, turns in steps.items():
            bundles = site.redis.xlen(keys.OUTBOX)
            yield f"Worker, {name}", cpu(partial(_take, site, turns))
            assert "merge" in name or site.redis.xlen(keys.OUTBOX) > bundles, name
        assert not site.status().failed
        yield "`erase`, a patient with that many", command(site, "erase --yes", record_number(0), expect="Erased")[1]
        yield longest_in_redis(site, "visits")


def _take(site: BenchSite, turns: list[list[bytes]]) -> None:
    for messages in turns:
        site.load(messages)
        site.settle(300)
