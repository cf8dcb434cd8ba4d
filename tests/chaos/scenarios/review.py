"""Reviewers decide held links while their notes are edited, moved and cancelled, and workers and Redis fail."""

import random
import threading
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from afternote.errors import AfternoteError
from afternote.operations.reviewing import Reviewer
from afternote.policy.review import Verdict
from afternote.store import keys
from afternote.store.erasure import erase
from afternote.store.reviews.audit import read_audit
from afternote.store.reviews.queue import all_waiting
from tests.chaos.notes import NAME
from tests.chaos.scenarios.hl7_output import freeze_worker, kill_redis, kill_worker
from tests.messages import adt, mdm
from tests.review.support import all_stored
from tests.runtime.site import Site, charts, until
from tests.servers.fhir import patient

SIZES = (16, 400)  # patients

_TOPICS = {"HIV infection": "hiv", "Major depression": "depression", "Schizophrenia": "schizophrenia"}
_SETTINGS = {"lease_seconds": 2, "fhir_timeout_seconds": 2, "fhir_settle_seconds": 1, "log_level": "debug"}
_ROUNDS = (None, kill_worker, freeze_worker, kill_redis)


def run(trial):
    """What is wrong at the end. Each patient has two notes, and every link of every note is held."""
    folder, fhir, patients, say = trial.folder, trial.fhir, trial.size, trial.say
    chance, names = random.Random(trial.seed), [f"R{number}" for number in range(patients)]
    fhir.put_all([patient(name, name) for name in names])
    notes, dead = {}, set()
    with Site(folder, fhir_url=fhir.url, **_SETTINGS) as site, ThreadPoolExecutor(3) as pool:
        workers, stop = [site.start_worker(1), site.start_worker(1)], threading.Event()
        until(lambda: len(site.status().workers) == 2, 120)
        reviewers = [pool.submit(_review, site, number, stop) for number in range(3)]
        try:
            for turn, fault in enumerate(_ROUNDS):
                site.put(*(_next_message(number, turn, notes, names, chance) for number in range(2 * patients)))
                dead.add(dying := chance.choice(names))
                site.put(adt("A08", dying, pid_fields={30: "Y"}))
                until(lambda: site.status().waiting < patients, 600)
                if fault:
                    fault(site, None, workers)
            site.settle(600)
        finally:
            stop.set()
        decided = sum(each.result() for each in reviewers)
        until(lambda: not site.redis.zcard(keys.REVIEW_ANSWERED))
        site.settle(600)
        say(f"Review: {decided:,} decisions on {len(notes):,} notes, and {site.status().review_waiting:,} links wait")
        called_for = {each for each in notes.values() if each and each[0] not in dead}
        checks = _judge(site, fhir, called_for) | {"no link was decided": not decided}
        checks |= _finish(site, chance.choice(sorted(called_for))[0])
        return [fault for fault, found in checks.items() if found]


def _next_message(number, turn, notes, names, chance):
    action = chance.choice(("keep", "keep", "edit", "move", "cancel")) if notes.get(number) else "sign"
    who, topic = notes.get(number) or (names[number // 2], None)
    who = chance.choice(names) if action == "move" else who
    topic = chance.choice(list(_TOPICS)) if action in ("sign", "edit") else topic
    notes[number] = None if action == "cancel" else (who, topic)
    text = None if action == "cancel" else f"Assessment: {topic}, worsening."
    event = {"sign": "T02", "cancel": "T11"}.get(action, "T08")
    return mdm(text, event=event, document=f"V{number}", patient=who, name=NAME, time=f"20260301{turn:02}0000")


def _review(site, number, stop):
    """All go for the same links at once. The first decides as the page does, with a delay."""
    chance, decided = random.Random(number), 0
    reviewer = Reviewer(site.redis, site.settings, f"reviewer{number}", 0 if number else 0.2)
    while not stop.wait(0.15):
        with suppress(AfternoteError):
            for link in reviewer.queue((), 2):
                reviewer.decide(link.id, chance.choice((Verdict.RELEASED, Verdict.RELEASED, Verdict.UNTRUE)))
                decided += 1
    return decided


def _judge(site, fhir, called_for):
    def topic(url):
        return url.rpartition("/")[2].removesuffix(".html")

    wanted, verdicts = {(who, _TOPICS[name]) for who, name in called_for}, defaultdict(list)
    for entry in read_audit(site.redis):
        if entry.action != "saw":
            verdicts[entry.patient.value, topic(entry.pages[0].url)].append(entry.action)
    shown = Counter((who, page) for who, found in charts(fhir).items() for _, pages in found for page in pages)
    links = list(all_waiting(site.redis, site.settings))
    waiting = {(link.question.latest.patient.value, topic(link.url)) for link in links}
    released = {pair for pair, given in verdicts.items() if given[-1] == Verdict.RELEASED}
    declined = verdicts.keys() - released
    return {
        "a held link reached a chart unreleased": shown.keys() - released,
        "a link stands or waits that no note calls for": (shown.keys() | waiting) - wanted,
        "a link is in a chart twice": any(copies > 1 for copies in shown.values()),
        "a link is neither sent, declined nor waiting": wanted - shown.keys() - waiting - declined,
        "a link that was sent still waits": waiting & shown.keys(),
        "the queue's count is wrong": site.status().review_waiting != len(links),
        "notes with held links failed": site.status().failed,
        "a name appears in the logs": NAME in site.log.read_text(),
    }


def _finish(site, erased):
    """Erase one patient, and decide all that is left."""
    erase(site.redis, site.settings, erased)
    links = list(all_waiting(site.redis, site.settings))
    kept = [link.question.latest.patient for link in links] + [entry.patient for entry in read_audit(site.redis)]
    for link in links:
        Reviewer(site.redis, site.settings, "last").decide(link.id, Verdict.NOT_NEEDED)
    site.settle(600)
    return {
        "an erased patient is still in the queue or its record": any(each.value == erased for each in kept),
        "a name outlived the decisions": NAME.lower().encode() in all_stored(site.redis).lower(),
    }
