"""Notes, links and a stand-in for the worker that keeps each note's record as the ledger would."""

import time
from base64 import b64decode

import msgspec

from afternote.delivery.fhir.server import FhirServer
from afternote.delivery.journal import DeliveryState
from afternote.fhir.errors import NotYet
from afternote.links import Analysis, Link, Page, SemanticType, Versions
from afternote.notes import DocumentId, Identity, NoteEvent, Outcome
from afternote.policy.plan import needs_subject, plan_delivery, withdrawal
from afternote.settings import Settings
from tests.messages import MRN_SYSTEM

DOCUMENT = DocumentId("ehr", "D1")


def link(title, path="", **fields):
    page = Page(f"https://medlineplus.gov/{path or title.lower().replace(' ', '') + '.html'}", title)
    usual = {"concept": title.lower(), "mention": title, "semantic_type": SemanticType.CONDITION}
    return Link(page=page, why=f"Your note mentions {title}.", score=1, **usual | fields)


ASTHMA = link("Asthma", spanish=Page("https://medlineplus.gov/spanish/asthma.html", "Asma", "es"))
GOUT = link("Gout")
ANEMIA = link("Anemia")
HIV = link("HIV")
DEPRESSION = link("Depression")


def mrn(value):
    return Identity(value=value, system=MRN_SYSTEM)


def note(patient="1001", **fields):
    identity = mrn(patient) if isinstance(patient, str) else patient
    return NoteEvent(outcome=Outcome.PROCESSED, **{"document": DOCUMENT, "signed": True, "patient": identity} | fields)


def analysis(*links, **fields):
    return Analysis(links=links, attributes=(), versions=Versions("0.1.0", "m1", "l1", "f1"), **fields)


def titles(resource):
    return [part["contentAttachment"]["title"] for part in resource.get("payload", ())]


def handout(resource):
    return b64decode(resource["content"][0]["attachment"]["data"]).decode()


def summary(fhir):
    """Each CommunicationRequest's patient, status and titles."""
    return sorted((one["subject"]["reference"][8:], one["status"], titles(one)) for one in fhir.all())


class Killed(BaseException):
    pass


class Courier:
    def __init__(self, fhir, **settings):
        drafts = settings.get("fhir_resource") != "DocumentReference"
        self.settings = Settings(**{"fhir_url": fhir.url, "fhir_settle_seconds": 0, "fhir_drafts": drafts} | settings)
        self.chart = FhirServer(self.settings)
        self.ledger = {}
        self.by_hand = []
        self.dies_before_storing = False

    def send(self, *links, **fields):
        event, found = note(**fields), analysis(*links)
        subject = self.chart.find_subject(event) if needs_subject(event, found, self.settings) else None
        return self.reconcile(plan_delivery(event, found, subject, (), self.settings))

    def withdraw(self, why="cancelled"):
        return self.reconcile(withdrawal(DOCUMENT, why))

    def reconcile(self, wanted):
        def save(written):
            self.ledger[wanted.document] = msgspec.msgpack.encode(written)

        stored = self.ledger.get(wanted.document)
        result = self.chart.write(
            wanted, msgspec.msgpack.decode(stored, type=DeliveryState) if stored else DeliveryState(), save
        )
        if self.dies_before_storing:
            self.dies_before_storing = False
            raise Killed
        save(result.written)
        self.by_hand += result.by_hand
        return result


def writes(fhir):
    return [request for request in fhir.requests() if request["method"] != "GET"]


def change(fhir, current, **fields):
    """What a clinician does in the record system to the one CommunicationRequest with the `current` status."""
    [resource] = [one for one in fhir.all() if one["status"] == current]
    return fhir.put(resource | fields)


def until_settled(step):
    while True:
        try:
            return step()
        except NotYet as error:
            time.sleep(min(error.retry_after, 0.1))
