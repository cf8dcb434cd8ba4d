"""Edits, moves and cancellations go to an HL7 receiver while it, the workers and Redis fail in turn."""

import random
import time

from afternote.store.removals import list_removals
from tests.chaos.notes import NAME
from tests.messages import mdm
from tests.runtime.site import Site, frozen, until
from tests.servers.hl7 import HANG_UP, SILENCE, Hl7Server

SIZES = (100, 2000)  # notes

_PAGES = {"Asthma": "asthma.html", "Gout": "gout.html", "Migraine": "migraine.html", "Psoriasis": "psoriasis.html"}
_SETTINGS = {"lease_seconds": 2, "hl7_timeout_seconds": 1, "hl7_connections": 4, "log_level": "debug"}
_LOSSES = 12  # in each round


def run(trial):
    """What is wrong at the end. The right chart is worked out from the messages alone."""
    folder, documents, say = trial.folder, trial.size, trial.say
    chance, expected = random.Random(trial.seed), {}
    with Hl7Server() as receiver, Site(folder, hl7_destination=receiver.address, **_SETTINGS) as site:
        workers = [site.start_worker(1), site.start_worker(1)]
        until(lambda: len(site.status().workers) == 2, 120)
        for turn, fault in enumerate((_lose_replies, _stop_receiver, kill_worker, freeze_worker, kill_redis)):
            answers = [chance.choice((HANG_UP, HANG_UP, SILENCE, "AR 207")) for _ in range(_LOSSES)]
            receiver.answer_next(*(each for answer in answers for each in (answer, *[None] * (documents // 20))))
            seen = len(receiver.received)
            site.put(*(_next_message(number, turn, expected, chance) for number in range(documents)))
            until(lambda seen=seen: len(receiver.received) > seen + documents // 20)
            fault(site, receiver, workers)
        site.settle(600)
        charts = {patient: [_conditions(text) for text in texts] for patient, texts in receiver.charts().items()}
        right = {patient: [[condition]] for patient, condition in filter(None, expected.values())}
        wrong = {patient for patient in charts.keys() | right.keys() if charts.get(patient) != right.get(patient)}
        say(f"HL7: {len(receiver.received):,} messages for {documents:,} notes, and {len(charts):,} handouts stand")
        checks = {
            f"{len(wrong)} HL7 charts are wrong": wrong,
            "notes for the HL7 receiver failed": site.status().failed,
            "HL7 documents were left for removal by hand": list_removals(site.redis),
            "a PID appears in the logs": NAME in site.log.read_text(),
        }
        return [*receiver.faults, *(fault for fault, found in checks.items() if found)]


def _next_message(number, turn, expected, chance):
    """Each note is signed, and then edited, moved to a new patient or cancelled. A cancelled one is signed again."""
    action = chance.choice(("edit", "edit", "move", "cancel")) if expected.get(number) else "sign"
    patient = f"{number}-{turn}" if action in ("sign", "move") else expected[number][0]
    condition = chance.choice(list(_PAGES))
    expected[number] = None if action == "cancel" else (patient, condition)
    text = None if action == "cancel" else f"Assessment: {condition}, worsening."
    event = {"sign": "T02", "cancel": "T11"}.get(action, "T08")
    return mdm(text, event=event, document=f"H{number}", patient=patient, name=NAME, time=f"20260301{turn:02}0000")


def _conditions(text):
    return [condition for condition, page in _PAGES.items() if f"/{page}" in text]


def _lose_replies(_site, _receiver, _workers):
    time.sleep(1)


def _stop_receiver(_site, receiver, _workers):
    receiver.stop()
    time.sleep(1)
    receiver.start()


def kill_worker(site, _receiver, workers):
    workers.pop().kill()
    workers.append(site.start_worker(1))


def freeze_worker(site, _receiver, workers):
    with frozen(workers[0].pid):
        time.sleep(2 * site.settings.lease_seconds)


def kill_redis(site, _receiver, _workers):
    site.server.kill()
    site.server.start()
