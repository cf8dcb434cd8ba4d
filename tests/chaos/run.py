"""The run itself, and its verdict."""

import random
import threading
import time
from concurrent.futures import wait
from dataclasses import dataclass, field

from afternote.store import failures
from afternote.store.frequencies.refresh import refresh
from afternote.store.queues.inbox import Lane
from tests.chaos.faults import FAULTS, POISONS, WORDS, everything_at_once
from tests.chaos.hospital import Hospital
from tests.chaos.notes import PLANTED, build_library, make_note, make_unreadable
from tests.runtime.site import until

RECOVERY_SECONDS = 60
BURST = 30
MOST_WAITING = 300

# The short run waits less for everything. The full one has the settings that ship.
SHORT = {
    "lease_seconds": 2,
    "note_timeout_seconds": 4,
    "opensearch_timeout": 2,
    "fhir_timeout_seconds": 2,
    "fhir_settle_seconds": 3,
}


@dataclass
class Verdict:
    notes: int
    messages: int = 0
    resources: int = 0
    counted: int = 0
    recoveries: dict[str, float] = field(default_factory=dict)
    searched: dict[str, int] = field(default_factory=dict)
    faults: list[str] = field(default_factory=list)

    def expect(self, holds, fault):
        if not holds:
            self.faults.append(fault)


class Feed:
    """Sends notes in bursts, and keeps the backlog short, so that a recovery time is not the time to clear one."""

    def __init__(self, hospital, notes, pause=0.0):
        self.later = []
        self._hospital, self._notes, self._pause = hospital, notes, pause
        self._thread = None

    def start(self, copies=1):
        if not self._thread:
            self._thread = threading.Thread(target=self._send, args=(copies,), daemon=True)
            self._thread.start()

    def is_done(self):
        return not self._thread.is_alive()

    def afterwards(self, action):
        self.later.append(action)

    def _send(self, copies):
        for start in range(0, len(self._notes), BURST):
            while self._hospital.status().waiting > MOST_WAITING:
                time.sleep(0.1)
            messages = [message for note in self._notes[start : start + BURST] for message in note.messages]
            wait(self._hospital.sender.send([message for message in messages for _ in range(copies)]))
            time.sleep(self._pause)


def run(folder, fhir, opensearch, notes, seed, *, short=False, say=print):
    faults = [*random.Random(seed).sample(FAULTS, len(FAULTS)), everything_at_once]
    numbers = {
        fault: range(notes * at // len(faults), notes * (at + 1) // len(faults)) for at, fault in enumerate(faults)
    }
    words = {share[at]: word for fault, share in numbers.items() for at, word in WORDS.get(fault, {}).items()}
    made = [make_note(seed, number, words.get(number, "")) for number in range(notes)]
    sound = [note for number, note in enumerate(made) if words.get(number) not in POISONS]
    build_library(folder / "library", folder / "home")
    settings = {"home": folder / "home", "fhir_drafts": True, **(SHORT if short else {})}
    verdict = Verdict(notes, sum(len(note.messages) for note in made), counted=sum(note.counted for note in sound))

    with Hospital(folder / "undisturbed", fhir, opensearch, **settings) as calm:
        say(f"Undisturbed run of {notes:,} notes")
        _finish(calm.open(made), Feed(calm, sound))
        expected = calm.chart()[0], calm.site.counts()
        verdict.expect(calm.status().failed == 0, "notes failed in the undisturbed run")

    with Hospital(folder / "disturbed", fhir, opensearch, **settings) as hospital:
        wait(hospital.open(made).sender.send([make_unreadable()]))
        for fault, share in numbers.items():
            feed = Feed(hospital, made[share.start : share.stop], pause=0.3 if short else 0.05)
            felt = fault(hospital, feed, 1.5 if short else 15)
            seconds = verdict.recoveries[fault.__name__] = _recovery(
                hospital, sum(words.get(n) in POISONS for n in share)
            )
            say(f"{fault.__name__.replace('_', ' '):<27} recovered in {seconds:4.1f} s  ({felt})")
            _finish(hospital, feed)
        _judge(verdict, hospital, *expected)
    return verdict


def _recovery(hospital, spared):
    """Seconds from the end of a fault until a new message, and all but `spared` of those before it, are finished."""
    began = time.time()
    wait(hospital.sender.send([make_unreadable()]))
    sent = int(time.time() * 1000)
    until(lambda: len(hospital.site.redis.xrange(Lane.LIVE.value, "-", sent, spared + 1)) <= spared, 600)
    analysed = time.time()
    until(lambda: hospital.status().lanes["delivery"].oldest_seconds <= time.time() - analysed - 0.01, 600)
    return time.time() - began


def _finish(hospital, feed):
    feed.start()
    until(feed.is_done, 3600)
    hospital.site.settle(600)
    for action in feed.later:
        action()


def _judge(verdict, hospital, expected_chart, expected_counts):
    site, (chart, doubled) = hospital.site, hospital.chart()
    verdict.resources = len(chart)
    changed = [key for key in chart.keys() & expected_chart.keys() if chart[key] != expected_chart[key]]
    verdict.expect(len(expected_chart) >= verdict.counted, "the undisturbed run left notes without links")
    verdict.expect(not (lost := expected_chart.keys() - chart.keys()), f"{len(lost)} resources are missing")
    verdict.expect(not (extra := chart.keys() - expected_chart.keys()), f"{len(extra)} resources should not stand")
    fields = {name for key in changed for name in chart[key] if chart[key][name] != expected_chart[key].get(name)}
    verdict.expect(not changed, f"{len(changed)} resources differ, in {sorted(fields)}")
    verdict.expect(not doubled, f"{doubled} resources are doubled")
    verdict.expect(site.counts() == expected_counts, "the counters differ from the undisturbed run's")
    counted = hospital.status().documents_counted
    verdict.expect(counted == verdict.counted, f"{counted} notes are counted, not {verdict.counted}")
    drift = refresh(site.redis, site.settings)
    verdict.expect(drift.drift_documents == drift.drift_attributes == 0, f"the counters drifted: {drift}")
    causes = {cause.cause: cause.count for cause in failures.by_cause(site.redis)}
    verdict.expect((causes.get(failures.CRASHES), sum(causes.values())) == (2, 3), f"the failures are {causes}")
    for fault, seconds in verdict.recoveries.items():
        verdict.expect(seconds <= RECOVERY_SECONDS, f"recovery from {fault} took {seconds:.0f} s")
    for place, text in hospital.look_everywhere().items():
        verdict.searched[place] = len(text)
        verdict.expect(text, f"no {place} were seen")
        for word in PLANTED:
            verdict.expect(word.lower() not in text.lower(), f"{word} appears in the {place}")
