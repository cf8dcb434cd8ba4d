"""The primary Redis is killed under load. Sentinel promotes a replica, and no acknowledged note may be lost."""

import time
from collections import Counter
from concurrent.futures import wait
from contextlib import closing, suppress

from afternote.errors import TransientError
from afternote.programs import free_port
from tests.chaos.run import SHORT
from tests.chaos.sender import Sender
from tests.messages import mdm
from tests.runtime.site import ASTHMA, Site, charts, until
from tests.servers.fhir import patient
from tests.servers.sentinel import Sentinels

SIZES = (400, 5000)  # notes


def run(trial):
    folder, fhir, notes = trial.folder, trial.fhir, trial.size
    settings = SHORT if notes == SIZES[0] else {}
    fhir.validate_writes(False)
    names = [f"F{number}" for number in range(notes)]
    fhir.put_all([patient(name, name) for name in names])
    ports = {"mllp_port": free_port(), "http_port": free_port()}
    with (
        Sentinels(folder) as sentinels,
        Site(folder, fhir_url=fhir.url, **ports, **sentinels.settings, **settings) as site,
        closing(Sender(site.settings)) as sender,
    ):
        site.start_worker(1)
        site.start("serve")
        # The sender repeats only what was not acknowledged, so a note that a failover loses stays lost.
        sent = sender.send([mdm(ASTHMA, document=name, patient=name) for name in names])
        until(lambda: site.status().totals.delivered or sent[notes // 2].done())
        sentinels.primary().kill()
        killed, unsent = time.monotonic(), [each for each in sent if not each.done()]
        until(lambda: sum(each.done() for each in unsent) > 8, 120)
        seconds = time.monotonic() - killed
        wait(sent, 600)
        until(lambda: _is_idle(site), 600)
        chart = charts(fhir)
        resources = Counter(len(chart[name]) for name in names)
        faults = [
            f"after a failover, {count} notes have {found} resources"
            for found, count in resources.items()
            if found != 1
        ]
        if (counted := site.status().documents_counted) != notes:
            faults.append(f"after a failover, {counted} notes are counted, not {notes}")
    trial.say(f"Failover: messages were acknowledged again after {seconds:.1f} s")
    return faults


def _is_idle(site):
    with suppress(TransientError):
        return site.is_idle()
