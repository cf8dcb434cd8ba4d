"""A few patients' notes are edited, moved and cancelled again and again, with bad dates, while workers freeze and die.

The server always refuses one patient. The right chart is worked out from the messages alone. The full run covers both
ways of writing that can withdraw.
"""

import random
import time
from collections import defaultdict

from afternote.store import failures
from afternote.store.removals import list_removals
from tests.chaos.run import SHORT
from tests.messages import mdm
from tests.runtime.site import Site, charts, frozen, until
from tests.servers.fhir import patient

SIZES = (30, 400)  # notes that stand at a time

_PATIENTS = ["P1", "P2", "P3", "P4", "P5", "REFUSED"]
_TOPICS = {"Asthma": "asthma", "Gout": "gout", "Migraine": "migraine", "Psoriasis": "psoriasis", "Anemia": "anemia"}
_BAD_DATES = ["20720301120000", "19000101000000", "20260301"]
_WRITTEN = "20260301000000"


def run(trial):
    modes = ["transaction", *["create-and-update"] * (trial.size != SIZES[0])]
    return [f"{writes}: {fault}" for writes in modes for fault in _run(trial, writes)]


def _run(trial, writes):
    fhir, story = trial.fhir, _Story(trial.size, random.Random(trial.seed))
    fhir.reset()
    fhir.put_all([patient(name, name) for name in _PATIENTS])
    fhir.configure(writes=writes, latency=0.02)
    fhir.fail(403, on="^GET Patient.*REFUSED", times=None)
    (folder := trial.folder / writes).mkdir()
    with Site(folder, fhir_url=fhir.url, fhir_writes=writes, retry_limit_seconds=1, **SHORT) as site:
        workers = [site.start_worker(1), site.start_worker(1)]
        until(lambda: len(site.status().workers) == 2, 120)
        for fault in (None, _lose_answers, None, _freeze_worker, None, _kill_worker):
            site.put(*story.next_round())
            until(lambda: site.status().lanes["delivery"].in_progress or site.is_idle())
            if fault:
                fault(site, fhir, workers)
            until(lambda: site.status().lanes["live"].waiting == 0)
        # Refused notes fail only while others succeed.
        while not site.is_idle():
            site.put(story.edit_one())
            time.sleep(0.5)
        found = {name: sorted(t for _, topics in chart for t in topics) for name, chart in charts(fhir).items()}
        right, refused = story.outcome()
        failed = {each.document for each in failures.list_failures(site.redis)}
        trial.say(f"Busy charts, {writes}: {story.messages:,} messages, and {len(refused)} notes always refused")
        checks = {
            f"the charts are {found}, not {right}": found != right,
            f"these notes failed, or did not, wrongly: {sorted(failed ^ refused)}": failed != refused,
            "resources were left for removal by hand": list_removals(site.redis),
        }
        return [fault for fault, is_so in checks.items() if is_so]


class _Story:
    def __init__(self, notes, chance):
        self.messages = 0
        self._size, self._chance = notes, chance
        self._notes = {}  # the patient and condition of each that stands

    def next_round(self):
        changes = [self._change(document) for document in self._chance.sample(list(self._notes), len(self._notes))]
        new = [self._sign(f"B{self.messages}", "T02") for _ in range(self._size - len(self._notes))]
        return changes + new

    def edit_one(self):
        return self._sign("steady", "T08", "P1")

    def outcome(self):
        """Each patient has the page of every condition in their notes, once."""
        topics = defaultdict(set)
        for name, condition in self._notes.values():
            topics[name].add(_TOPICS[condition])
        refused = {document for document, (name, _) in self._notes.items() if name == "REFUSED"}
        return {name: sorted(pages) for name, pages in topics.items() if name != "REFUSED"}, refused

    def _change(self, document):
        name, _ = self._notes[document]
        action = self._chance.choice(("edit", "edit", "move", "cancel"))
        if action != "cancel":
            return self._sign(document, "T08", name if action == "edit" else None)
        del self._notes[document]
        return self._message(None, "T11", document, name, self._chance.choice([None, *_BAD_DATES]))

    def _sign(self, document, event, name=None):
        name, condition = self._notes[document] = (
            name or self._chance.choice(_PATIENTS),
            self._chance.choice(list(_TOPICS)),
        )
        date = _BAD_DATES[0] if event == "T02" and self._chance.random() < 0.2 else None
        return self._message(f"Assessment: {condition}, worsening.", event, document, name, date)

    def _message(self, text, event, document, name, date):
        self.messages += 1
        date = date or time.strftime("202603%d%H%M%S", time.gmtime(self.messages))
        message = mdm(text, event=event, document=document, patient=name, time=date)
        return message.replace(f"|TX|{date}".encode(), f"|TX|{_WRITTEN}".encode())


def _lose_answers(_site, fhir, _workers):
    fhir.lose_response(times=4, every=3)
    fhir.commit_late(0.5, times=2, every=4)


def _freeze_worker(site, _fhir, workers):
    with frozen(workers[0].pid):
        time.sleep(2 * site.settings.lease_seconds + site.settings.fhir_settle_seconds)


def _kill_worker(site, _fhir, workers):
    workers.pop().kill()
    workers.append(site.start_worker(1))
