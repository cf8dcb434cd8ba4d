"""The HL7 destination against python-hl7's receiver, with a stand-in for the ledger."""

import ssl
from datetime import date

import msgspec
import pytest
import trustme
from hl7apy.consts import VALIDATION_LEVEL
from hl7apy.parser import parse_message
from pydantic import ValidationError

from afternote.delivery.destinations import open_destination, write_to
from afternote.delivery.hl7 import filing
from afternote.delivery.journal import DeliveryState
from afternote.errors import PermanentError, TransientError, Unanswered
from afternote.intake.reader import read_message
from afternote.intake.screening import OWN_OUTPUT
from afternote.notes import Demographics, Identity, PersonName
from afternote.policy.plan import plan_delivery, withdrawal
from afternote.settings import Settings
from tests.delivery.support import ASTHMA, DOCUMENT, GOUT, HIV, analysis, link, note
from tests.messages import MRN_SYSTEM, mdm
from tests.servers.fhir import patient
from tests.servers.hl7 import HANG_UP, SILENCE, Hl7Server, event_of, field, pdf_of, text_of


class Worker:
    def __init__(self, receiver, **settings):
        self.settings = Settings(**{"hl7_destination": receiver.address} | settings)
        self.destination = open_destination(self.settings)
        self.stored = msgspec.msgpack.encode(DeliveryState())

    def send(self, *links, event=None, **fields):
        event = event or msgspec.structs.replace(read_message(mdm(**fields), self.settings)[0], document=DOCUMENT)
        subject = self.destination.find_subject(event)
        return self._write(plan_delivery(event, analysis(*links, age=50), subject, (), self.settings))

    def withdraw(self):
        return self._write(withdrawal(DOCUMENT, "cancelled"))

    def _write(self, plan):
        result = write_to(self.destination, plan, msgspec.msgpack.decode(self.stored, type=DeliveryState), self._save)
        self._save(result.written)
        return result

    def _save(self, state):
        self.stored = msgspec.msgpack.encode(state)


def test_a_handout_is_filed_changed_and_withdrawn_with_the_notes_own_pid_and_pv1(receiver):
    worker, fields = Worker(receiver), {"visit": "V7", "name": "NÚÑEZ^O\\T\\B@id@", "pid_fields": {11: "1 MAIN ST"}}
    worker.send(ASTHMA, HIV, **fields)
    assert not worker.send(ASTHMA, HIV, **fields).changed
    worker.send(GOUT, **fields)
    worker.withdraw()
    assert not worker.withdraw().changed
    first, second, last = receiver.received
    assert receiver.events() == ["T02", "T10", "T11"]
    assert field(second, "TXA", 13) == field(first, "TXA", 12) != field(second, "TXA", 12) == field(last, "TXA", 12)
    assert (receiver.documents, field(last, "TXA", 19)) == ({}, "CA")
    assert "asthma.html" in text_of(first)
    assert "HIV" not in str(first)
    for message in receiver.received:
        assert str(message).split("\r")[2:4] == mdm(**fields).decode().split("\r")[2:4]
        assert [field(message, "MSH", at) for at in (3, 5, 6)] == ["AFTERNOTE", "EHR", "GENERAL"]


@pytest.mark.parametrize("form", ["text/plain", "application/pdf"])
def test_each_message_is_valid_and_is_ignored_if_it_comes_back(receiver, form):
    worker = Worker(receiver, hl7_handout_type=form)
    worker.send(ASTHMA)
    worker.send(ASTHMA, GOUT, pid_fields={15: "es"})
    worker.withdraw()
    for message in receiver.received:
        assert parse_message(str(message).strip(), validation_level=VALIDATION_LEVEL.TOLERANT).validate()
        echo = str(message).encode()
        renumbered = echo.replace(b"AFTN", b"EHR").replace(b"AFTERNOTE", b"EHR")
        for body in [echo] if event_of(message) == "T11" else [echo, renumbered]:
            assert [event.reason for event in read_message(body, worker.settings)] == [OWN_OUTPUT]
    assert form == "text/plain" or pdf_of(receiver.received[0]).startswith(b"%PDF-")


def test_a_title_stays_text(receiver):
    Worker(receiver).send(link("A|B^C~D\\E&F @pid@\rPID|x\x1c 糖尿病", "a.html?x=1&y=2"))
    [message] = receiver.received
    assert "A|B^C~D\\E&F @pid@ PID|x 糖尿病\nhttps://medlineplus.gov/a.html?x=1&y=2" in text_of(message)
    assert len(message.segments("PID")) == 1


@pytest.mark.parametrize("loss", [HANG_UP, SILENCE])
@pytest.mark.parametrize("form", ["text/plain", "application/pdf"])
def test_a_message_whose_reply_is_lost_is_sent_again_unchanged_before_the_next(receiver, loss, form):
    worker = Worker(receiver, hl7_handout_type=form, hl7_timeout_seconds=0.3 if loss == SILENCE else 15)
    receiver.answer_next(loss)
    with pytest.raises(Unanswered):
        worker.send(ASTHMA)
    stored, worker = worker.stored, Worker(receiver, hl7_handout_type=form)
    worker.stored = stored
    worker.withdraw()
    assert receiver.events() == ["T02", "T02", "T11"]
    assert str(receiver.received[0]) == str(receiver.received[1])
    assert receiver.documents == {}


@pytest.mark.parametrize(("answer", "events"), [("AE 205", ["T02"] * 2), ("AE", ["T02", "T02", "T11", "T02"])])
def test_a_receiver_that_refuses_a_repeat_ends_with_one_handout(receiver, answer, events):
    worker = Worker(receiver)
    receiver.answer_next(HANG_UP, answer)
    with pytest.raises(Unanswered):
        worker.send(ASTHMA)
    worker.send(ASTHMA)
    assert (receiver.events(), len(receiver.documents)) == (events, 1)


def test_a_note_that_is_cancelled_during_an_outage_is_never_sent(receiver):
    worker = Worker(receiver)
    receiver.stop()
    with pytest.raises(TransientError, match="cannot reach the HL7 receiver"):
        worker.send(ASTHMA)
    receiver.start()
    assert worker.withdraw().written.records == ()
    assert receiver.received == []


@pytest.mark.parametrize("answer", ["AR 207", "CE", "AR"])
def test_a_busy_receiver_gets_the_same_message_later(receiver, answer):
    worker = Worker(receiver)
    receiver.answer_next(answer)
    with pytest.raises(TransientError, match="cannot take messages now"):
        worker.send(ASTHMA)
    worker.send(ASTHMA)
    assert str(receiver.received[0]) == str(receiver.received[1])


def test_a_moved_note_is_withdrawn_from_the_first_patient_first(receiver):
    worker = Worker(receiver)
    worker.send(ASTHMA, patient="1")
    worker.send(ASTHMA, patient="2")
    sent = [(event_of(message), field(message, "PID", 3)[0]) for message in receiver.received]
    assert sent == [("T02", "1"), ("T11", "1"), ("T02", "2")]


def test_a_note_that_is_restricted_loses_its_handout(receiver):
    worker = Worker(receiver, fhir_drafts=True)
    worker.send(ASTHMA)
    worker.send(ASTHMA, confidentiality="R")
    assert receiver.events() == ["T02", "T11"]


@pytest.mark.parametrize("answer", ["AE", "CR", "AR 201", "AR"])
def test_a_receiver_that_takes_only_t02_gets_the_new_handout_and_the_old_is_listed(receiver, answer, monkeypatch):
    monkeypatch.setattr(filing, "REJECTION_PATIENCE_SECONDS", 0)
    worker = Worker(receiver)
    receiver.answer = lambda message: None if event_of(message) == "T02" else answer
    worker.send(ASTHMA)
    result = worker.send(GOUT)
    assert receiver.events() == ["T02", "T10", "T11", "T02"]
    assert result.by_hand == (f"MDM/{field(receiver.received[0], 'TXA', 12)}",)
    assert worker.send(GOUT).by_hand == ()


def test_a_refused_withdrawal_is_still_listed_after_the_next_message_had_to_wait(receiver):
    worker = Worker(receiver)
    worker.send(ASTHMA, patient="1")
    receiver.answer_next("AE", "CE")
    with pytest.raises(TransientError):
        worker.send(ASTHMA, patient="2")
    assert len(worker.send(ASTHMA, patient="2").by_hand) == 1


def test_a_refusal_gives_the_codes_and_none_of_the_receivers_words(receiver):
    receiver.answer_next("AE 204")
    assert Worker(receiver).send(ASTHMA).refusal == "the HL7 receiver refused the handout (AE, error 204): see its log"


def test_a_receiver_that_hangs_up_after_each_reply_gets_every_message():
    with Hl7Server(hangs_up=True) as receiver:
        worker = Worker(receiver)
        for links in [(ASTHMA,), (GOUT,)] * 10:
            worker.send(*links)
    assert (receiver.events(), receiver.faults) == (["T02", *["T10"] * 19], [])


def test_a_fhir_note_gets_a_pid_built_for_it(receiver):
    sources = {"default": {"identifier_systems": {"GENERAL": MRN_SYSTEM}}}
    person = {"patient_name": PersonName("O|Neil", "Ann"), "demographics": Demographics(date(1970, 1, 2), "female")}
    event = note(encounter=Identity(value="V1", system="https://example.org/visits"), **person)
    Worker(receiver, sources=sources).send(ASTHMA, event=event)
    pid, pv1 = str(receiver.received[0]).split("\r")[2:4]
    assert pid == "PID|1||1001^^^GENERAL&2.999.1&ISO||O\\F\\Neil^Ann||19700102|F"
    assert pv1 == "PV1|1|U" + "|" * 17 + "V1^^^&https://example.org/visits&URI"


def test_a_fhir_id_is_never_sent_as_a_record_number(receiver, fhir):
    fhir.put(patient("p1", "1001"))
    event = note(Identity(reference="Patient/p1", server_id="p1"))
    with pytest.raises(PermanentError, match="set fhir_url"):
        Worker(receiver).send(ASTHMA, event=event)
    Worker(receiver, fhir_url=fhir.url).send(ASTHMA, event=event)
    assert [field(message, "PID", 3) for message in receiver.received] == ["1001^^^&2.999.1&ISO"]
    assert fhir.all() == []


def test_what_went_by_another_route_is_listed_for_removal_by_hand(receiver):
    hl7, outbox = Worker(receiver), Worker(receiver, hl7_destination=None)
    hl7.send(ASTHMA)
    outbox.send(ASTHMA)
    hl7.stored, outbox.stored = outbox.stored, hl7.stored
    assert [name.partition("?")[0] for name in hl7.withdraw().by_hand] == ["CommunicationRequest"]
    assert [name[:8] for name in outbox.withdraw().by_hand] == ["MDM/AFTN"]


def test_tls_verifies_both_sides(tmp_path):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.configure_trust(context)
    context.verify_mode = ssl.CERT_REQUIRED
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("afternote").private_key_and_cert_chain_pem.write_to_path(tmp_path / "ours.pem")
    with Hl7Server(context) as receiver:
        with pytest.raises(TransientError, match="certificate is not trusted"):
            Worker(receiver, hl7_tls=True).send(ASTHMA)
        worker = Worker(receiver, hl7_ca_file=tmp_path / "ca.pem", hl7_certificate_file=tmp_path / "ours.pem")
        assert "takes a TLS connection" in worker.destination.check()
        worker.send(ASTHMA)
        worker.withdraw()
    assert receiver.events() == ["T02", "T11"]


@pytest.mark.parametrize("address", ["engine", "mllp://engine:6661", "engine:0", "engine:x", ":6661", "a..b:1"])
def test_a_destination_that_is_not_host_and_port_is_refused(address):
    with pytest.raises(ValidationError, match="must be host:port"):
        Settings(hl7_destination=address)
