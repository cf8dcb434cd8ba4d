"""A note's life, through two real workers and a real FHIR server. Each test has patients and documents of its own."""

import itertools
import random

import pytest

from afternote.errors import PermanentError
from afternote.notes import DocumentId
from afternote.operations.actions import Operator
from afternote.store import failures, keys
from afternote.store.erasure import erase
from afternote.store.frequencies.refresh import refresh
from afternote.store.ledger.packing import unpack_record
from afternote.store.ledger.shadow import sample_shadow
from afternote.store.queues.inbox import Lane
from afternote.store.removals import list_removals
from tests.messages import (
    MRN_SYSTEM,
    attachment,
    bundle,
    document_reference,
    encapsulated,
    mdm,
    obr,
    obx_lines,
    oru,
    pid,
)
from tests.runtime.site import ASTHMA, GOUT, MIGRAINE, Site, charts, until
from tests.servers.fhir import patient

_numbers = itertools.count(700_000)


@pytest.fixture(scope="module")
def site(server, tmp_path_factory):
    sources = {"trial": {"mode": "shadow"}, "pilot": {"mode": "review"}}
    sources["default"] = {"ignored_note_types": ["PSYCHOTHERAPY"]}
    settings = {"fhir_url": server.url, "registration_wait_seconds": 2, "fhir_settle_seconds": 1, "sources": sources}
    with Site(tmp_path_factory.mktemp("site"), fhir_drafts=True, **settings) as site:
        site.start_worker(1)
        site.start_worker(1)
        until(lambda: len(site.status().workers) == 2)
        yield site


class Case:
    """Two patients, `a` and `b`, and messages about documents that no other case has."""

    def __init__(self, server, registered="ab"):
        self.name = str(next(_numbers))
        self.a, self.b = self.name + "a", self.name + "b"
        server.put_all([patient(self.name + each, self.name + each) for each in registered])

    def message(self, hour, text=None, event="T02", document="1", parent="", patient="a", day="0301", **fields):
        return mdm(
            text,
            event=event,
            document=f"{self.name}-{document}",
            parent=parent and f"{self.name}-{parent}",
            patient=self.name + patient,
            time=f"2026{day}{hour:02}0000",
            note_type=fields.pop("note_type", self.name),
            **fields,
        )

    def counted(self, counts):
        """The conditions in this case's counters, with their frequencies."""
        frequency = counts[self.name].frequency if self.name in counts else {}
        return {name: count for name, count in frequency.items() if name in ("asthma", "gout", "migraine")}


@pytest.fixture
def case(server):
    return Case(server)


def active(*topics):
    return [("active", [topic]) for topic in topics]


def held(*topics):
    return [("draft", [topic]) for topic in topics]


ORIGINAL = {"hour": 1, "text": ASTHMA}
DRAFT = {"hour": 1, "text": ASTHMA, "status": "IP"}
SIGNATURE = {"hour": 2, "event": "T03"}
REPLACEMENT = {"hour": 2, "text": GOUT, "event": "T10", "document": "2", "parent": "1"}

# name: (events, patient a's chart, patient b's chart, what is counted)
LIVES = {
    "edited": ([ORIGINAL, {"hour": 2, "text": GOUT, "event": "T08"}], active("gout"), [], ["gout"]),
    "addended": ([ORIGINAL, REPLACEMENT | {"event": "T06"}], active("asthma", "gout"), [], ["asthma", "gout"]),
    "cancelled": ([ORIGINAL, {"hour": 2, "event": "T11"}], [], [], []),
    "cancelled in the same second": ([ORIGINAL, {"hour": 1, "event": "T11"}], [], [], []),
    "replaced": ([ORIGINAL, REPLACEMENT], active("gout"), [], ["gout"]),
    "replacement cancelled": ([ORIGINAL, REPLACEMENT, {"hour": 3, "event": "T11", "document": "2"}], [], [], []),
    "only a draft": ([DRAFT], [], [], []),
    "draft signed with no text": ([DRAFT, SIGNATURE], active("asthma"), [], ["asthma"]),
    "draft signed in the same second": ([DRAFT, SIGNATURE | {"hour": 1}], active("asthma"), [], ["asthma"]),
    "unavailable until signed": ([DRAFT | {"availability": "UN"}, SIGNATURE], active("asthma"), [], ["asthma"]),
    "drafted again after signing": (
        [DRAFT, SIGNATURE, {"hour": 3, "text": GOUT, "event": "T08", "status": "IP"}],
        active("asthma"),
        [],
        ["asthma"],
    ),
    "draft changed unseen, then signed": (
        [DRAFT, {"hour": 2, "event": "T07", "status": "IP"}, SIGNATURE | {"hour": 3}],
        [],
        [],
        [],
    ),
    "restricted with no text": ([ORIGINAL, SIGNATURE | {"confidentiality": "R"}], held("asthma"), [], ["asthma"]),
    "restriction not repeated": (
        [ORIGINAL, SIGNATURE | {"confidentiality": "R"}, SIGNATURE | {"hour": 3, "status": "LA"}],
        held("asthma"),
        [],
        ["asthma"],
    ),
    "moved": (
        [ORIGINAL, {"hour": 2, "text": ASTHMA, "event": "T08", "patient": "b"}],
        [],
        active("asthma"),
        ["asthma"],
    ),
    "restricted by an edit that cannot be read": (
        [ORIGINAL, {"hour": 2, "event": "T08", "confidentiality": "R", "segments": [encapsulated(b"%PDF-1.4 cut")]}],
        held("asthma"),
        [],
        ["asthma"],
    ),
    "moved with no text": ([ORIGINAL, SIGNATURE | {"patient": "b"}], [], [], ["asthma"]),
}


def play(site, scripts):
    """Each round sends the next message of every script, and waits until all are finished."""
    for messages in itertools.zip_longest(*scripts):
        site.put(*filter(None, messages))
        site.settle()


@pytest.mark.parametrize("life", LIVES)
def test_every_order_of_events_ends_the_same_and_sending_them_again_changes_nothing(site, server, life):
    events, chart_a, chart_b, counted = LIVES[life]
    cases = {Case(server): order for order in itertools.permutations(events)}
    scripts = [[case.message(**event) for event in order] for case, order in cases.items()]
    play(site, scripts)
    resources, found, counts = server.all(), charts(server), site.counts()
    for case in cases:
        assert (found[case.a], found[case.b], case.counted(counts)) == (chart_a, chart_b, dict.fromkeys(counted, 1))
    site.put(*itertools.chain(*scripts))
    site.settle()
    assert (server.all(), site.counts()) == (resources, counts)
    site.redis.delete(keys.FAILURES, keys.FAILED_BODIES)


def test_a_parent_named_by_its_identifier_is_withdrawn_in_any_order_and_a_later_bearer_is_not(site, server):
    def versions(case):
        identifier = {"system": "urn:example:notes", "value": case.name}
        replaces = [{"code": "replaces", "target": {"identifier": identifier}}]
        more = [(ASTHMA, {}), (GOUT, {"relatesTo": replaces}), (MIGRAINE, {})]
        common = {"patient": f"Patient/{case.a}", "identifier": [identifier]}
        return [
            document_reference(text, id=f"{case.name}-{day}", updated=f"2026-03-0{day}T12:00:00Z", **common, **fields)
            for day, (text, fields) in enumerate(more, 1)
        ]

    cases = {Case(server, "a"): order for order in itertools.permutations(range(3))}
    play(site, [[versions(case)[at] for at in order] for case, order in cases.items()])
    found = charts(server)
    assert [found[case.a] for case in cases] == [active("gout", "migraine")] * 6


def test_a_note_retyped_as_psychotherapy_is_withdrawn_though_that_type_is_ignored(site, server, case):
    site.send(case.message(1, ASTHMA), case.message(2, ASTHMA, "T08", note_type="PSYCHOTHERAPY"))
    assert charts(server)[case.a] == []


def random_life(generator):
    """Events with distinct times, and what should come of them, worked out by reading them in time order."""
    events, signed, draft, restricted = [], None, None, False
    for hour in range(1, generator.randint(3, 7)):
        text, topic = generator.choice([(ASTHMA, "asthma"), (GOUT, "gout"), (MIGRAINE, "migraine")])
        kind = generator.choice(["signed", "signed", "draft", "signature", "restriction", "cancellation"])
        if kind == "signed":
            events.append({"hour": hour, "text": text, "event": "T08"})
            signed, draft, restricted = topic, None, False
        elif kind == "draft":
            events.append({"hour": hour, "text": text, "event": "T08", "status": "IP"})
            draft = topic
        elif kind == "cancellation":
            events.append({"hour": hour, "event": "T11"})
            signed = draft = None
        else:
            events.append({"hour": hour, "event": "T03", "confidentiality": "R" * (kind == "restriction")})
            restricted = kind == "restriction" or (restricted and not draft)
            signed, draft = draft or signed, None
    return events, (held if restricted else active)(signed) if signed else [], {signed: 1} if signed else {}


@pytest.mark.parametrize("seed", [1, 2])
def test_random_lives_mingled_and_repeated_on_several_workers_end_as_they_should(site, server, seed):
    generator = random.Random(seed)
    lives = {Case(server, "a"): random_life(generator) for _ in range(50)}
    scripts = [[case.message(**event) for event in events] for case, (events, _, _) in lives.items()]
    turns = [iter(script) for script in scripts]
    order = [turn for turn, script in zip(turns, scripts, strict=True) for _ in script]
    messages = list(map(next, generator.sample(order, len(order))))
    messages += generator.sample(messages, len(messages) // 2)
    for start in range(0, len(messages), 10):
        site.put(*messages[start : start + 10])
    site.settle()
    found, counts = charts(server), site.counts()
    for case, (events, chart, counted) in lives.items():
        assert (found[case.a], case.counted(counts)) == (chart, counted), events


def test_a_cancellation_withdraws_links_that_a_clinician_released(site, server, case):
    site.send(case.message(1, ASTHMA, confidentiality="R"))
    [draft] = [each for each in server.all() if each["subject"]["reference"].endswith(case.a)]
    server.put(draft | {"status": "active"})
    site.send(case.message(2, event="T11"))
    assert server.request("GET", f"CommunicationRequest/{draft['id']}")["status"] == "entered-in-error"


def test_a_move_clears_the_wrong_chart_even_while_the_right_patient_is_unknown(site, server):
    case = Case(server, registered="a")
    site.send(case.message(1, ASTHMA), case.message(2, ASTHMA, "T08", patient="b"))
    assert charts(server)[case.a] == []
    [failure] = [each for each in failures.list_failures(site.redis) if each.document == f"{case.name}-1"]
    server.add_patient(case.b, case.b)
    assert site.replay(cause=failure.cause) == 1
    site.settle()
    assert (charts(server)[case.b], site.status().failed) == (active("asthma"), 0)
    assert [outcome for outcome, _ in site.history(failure.entry)] == [
        "processed",
        "withdrawn",
        "failed",
        "replayed",
        "delivered",
    ]


def test_a_restriction_takes_links_down_even_while_the_patient_cannot_be_matched(site, server, case):
    site.send(case.message(1, ASTHMA))
    server.add_patient(case.name + "twin", case.a)
    site.send(case.message(2, event="T03", confidentiality="R"))
    assert (charts(server)[case.a], site.history(f"{case.name}-1")[-1][0]) == ([], "failed")
    server.add_patient(case.name + "twin", case.name + "twin")
    site.replay(id=keys.document_key(DocumentId("ehr|general", f"{case.name}-1")))
    site.settle()
    assert charts(server)[case.a] == held("asthma")


def test_a_page_is_not_repeated_and_comes_back_when_its_note_is_withdrawn(site, server, case):
    site.send(case.message(1, ASTHMA))
    site.put(*(case.message(1, ASTHMA, document=str(day), day=f"030{day}") for day in range(2, 8)))
    site.settle()
    assert charts(server)[case.a] == active("asthma")
    site.send(case.message(2, event="T11"))
    assert charts(server)[case.a] == active("asthma")
    assert case.counted(site.counts()) == {"asthma": 6}


def test_notes_that_arrive_together_do_not_both_bring_a_page(site, server):
    cases = [Case(server, "a") for _ in range(10)]
    site.put(*(case.message(1, GOUT, document=str(number)) for case in cases for number in range(4)))
    site.settle()
    found = charts(server)
    assert [found[case.a] for case in cases] == [active("gout")] * 10


def test_a_page_is_given_again_after_thirty_days(site, server, case):
    site.send(case.message(1, ASTHMA), case.message(1, ASTHMA, document="2", day="0401"))
    assert charts(server)[case.a] == active("asthma", "asthma")


def test_a_backfill_counts_and_writes_nothing_until_the_note_arrives_live(site, server, case):
    cancelled = [case.message(2, event="T11", document="2"), case.message(1, GOUT, document="2")]
    site.send(case.message(1, ASTHMA), *cancelled, lane=Lane.BACKFILL)
    assert (charts(server)[case.a], case.counted(site.counts())) == ([], {"asthma": 1})
    site.send(case.message(1, ASTHMA), case.message(1, GOUT, document="2"))
    assert (charts(server)[case.a], case.counted(site.counts())) == (active("asthma"), {"asthma": 1})


def test_a_cancellation_inside_a_backfill_withdraws_live_links(site, server, case):
    site.send(case.message(1, ASTHMA))
    site.send(case.message(1, ASTHMA), lane=Lane.BACKFILL)
    assert charts(server)[case.a] == active("asthma")
    site.send(case.message(2, event="T11"), lane=Lane.BACKFILL)
    assert charts(server)[case.a] == []


def test_a_backfill_that_is_asked_to_write_writes_drafts(site, server, case, tmp_path):
    (tmp_path / "old.hl7").write_bytes(case.message(1, ASTHMA) + case.message(1, GOUT, document="2"))
    drafts = site.status().totals.drafts
    assert site.run("submit", "--backfill", "--write", tmp_path).stdout == "Submitted 2 messages for backfill.\n"
    site.settle()
    assert charts(server)[case.a] == held("asthma", "gout")
    assert site.status().totals.drafts == drafts + 2


def test_a_source_in_shadow_writes_nothing_and_keeps_its_results(site, server, case):
    site.send(case.message(1, ASTHMA), case.message(1, GOUT, document="2"), source="trial")
    site.send(case.message(2, event="T11", document="2"), source="trial")
    [result] = sample_shadow(site.redis, site.settings, 10, source="trial")
    assert (result.note.document.value, result.note.text) == (f"{case.name}-1", "")
    assert [(link.page.title, bool(link.why)) for link in result.analysis.links] == [("Asthma", True)]
    assert charts(server)[case.a] == []


def test_a_source_in_review_has_every_link_held(site, server, case):
    site.send(case.message(1, ASTHMA), source="pilot")
    assert charts(server)[case.a] == held("asthma")


def test_each_document_of_a_message_goes_to_its_own_patient(site, server, case):
    second = [pid(case.b), obr(f"{case.name}-2"), *obx_lines(GOUT)]
    site.send(oru(ASTHMA, report=f"{case.name}-1", patient=case.a, segments=second))
    found = charts(server)
    assert (found[case.a], found[case.b]) == (held("asthma"), held("gout"))


def test_a_bad_document_fails_its_message_and_spares_the_others(site, server, case):
    good = document_reference(GOUT, id=f"{case.name}-1", patient=f"Patient/{case.a}")
    [entry] = site.put(bundle(document_reference(id=f"{case.name}-2", subject=None), good))
    site.settle()
    assert site.replay(entry=entry) == 1
    site.settle()
    assert (charts(server)[case.a], site.status().failed) == (active("gout"), 1)
    erase(site.redis, site.settings, f"Patient/{case.a}")
    assert site.status().failed == 0


def test_after_its_links_expire_a_note_is_still_counted_once_and_can_be_withdrawn(site, server):
    cancelled, restricted, repeated = cases = [Case(server, "a") for _ in range(3)]
    play(site, [[case.message(1, ASTHMA)] for case in cases])
    site.redis.delete(*site.redis.scan_iter(keys.CONTENTS + "*", 1000))
    site.send(cancelled.message(2, event="T11"), cancelled.message(1, ASTHMA))
    site.send(restricted.message(2, event="T03", confidentiality="R"))
    site.send(repeated.message(2, event="T03", status="LA"), repeated.message(1, ASTHMA), repeated.message(0, GOUT))
    found, counts = charts(server), site.counts()
    assert [found[case.a] for case in cases] == [[], [], active("asthma")]
    assert [case.counted(counts) for case in cases] == [{}, {"asthma": 1}, {"asthma": 1}]


def test_a_text_that_comes_a_month_late_is_still_restricted_or_moved(site, server):
    restricted, moved, backfilled, plain = cases = [Case(server) for _ in range(4)]
    site.put(backfilled.message(1, ASTHMA), backfilled.message(2, event="T01", confidentiality="R"), lane=Lane.BACKFILL)
    site.put(restricted.message(2, event="T03", confidentiality="R"), moved.message(2, event="T03", patient="b"))
    site.send(plain.message(2, event="T03"))
    for prefix in (keys.CONTENTS, keys.RECORD):
        for key in site.redis.scan_iter(prefix + "*", 1000):
            if site.redis.ttl(key) < 89 * 86_400:
                site.redis.delete(key)
    play(site, [[case.message(1, ASTHMA)] for case in cases])
    found = charts(server)
    assert [found[case.a] for case in cases] == [held("asthma"), [], held("asthma"), active("asthma")]


def test_giving_up_a_withdrawal_lists_its_links_for_removal_by_hand(site, server, case):
    site.send(case.message(1, ASTHMA))
    server.fail(400, on="GET .*CommunicationRequest")
    site.send(case.message(2, event="T11"))
    [failure] = [each for each in failures.list_failures(site.redis) if each.document == f"{case.name}-1"]
    Operator(site.redis, site.settings, "someone").discard([failure])
    [resource] = [each for each in server.all() if each["subject"]["reference"] == f"Patient/{case.a}"]
    listed = [each.resource for each in list_removals(site.redis) if each.document == failure.document]
    assert (resource["status"], listed) == ("active", [f"CommunicationRequest/{resource['id']}"])


def test_an_outage_fails_no_note_and_stops_no_analysis(site, server, case):
    server.down()
    try:
        site.put(case.message(1, ASTHMA))
        until(lambda: "delivery" in site.status().obstacles)
        site.put(case.message(1, GOUT, document="2"))
        until(lambda: case.counted(site.counts()) == {"asthma": 1, "gout": 1})
    finally:
        server.heal()
    site.settle()
    assert (charts(server)[case.a], site.status().failed) == (active("asthma", "gout"), 0)


def test_retry_after_holds_off_every_worker(site, server, case):
    server.throttle(retry_after=2)
    site.put(case.message(1, ASTHMA))
    until(lambda: site.redis.exists(keys.FHIR_HOLD_OFF))
    server.requests()
    site.put(*(case.message(1, GOUT, document=str(number)) for number in range(2, 8)))
    seen = []
    while (requests := server.requests()) is not None and site.redis.exists(keys.FHIR_HOLD_OFF):
        seen += requests
    site.settle()
    assert (seen, charts(server)[case.a]) == ([], active("asthma", "gout"))


def test_a_note_behind_a_binary_waits_for_a_throttling_server(site, server, case):
    server.put({"resourceType": "Binary", "id": case.name, **attachment(GOUT)})
    content = [{"attachment": {"contentType": "text/plain", "url": f"Binary/{case.name}"}}]
    server.throttle(retry_after=1, on="Binary")
    site.send(document_reference(id=case.name, patient=f"Patient/{case.a}", content=content))
    assert "429" in site.status().obstacles["analysis"]
    assert charts(server)[case.a] == active("gout")


def test_notes_behind_slow_binaries_hold_up_no_other_and_each_gets_its_own_text(site, server, case):
    slow = {Case(server, "a"): text for text in [GOUT, MIGRAINE] * 4}
    server.put_all([{"resourceType": "Binary", "id": each.name, **attachment(text)} for each, text in slow.items()])
    notes = [
        document_reference(
            id=each.name, patient=f"Patient/{each.a}", content=[{"attachment": {"url": f"Binary/{each.name}"}}]
        )
        for each in slow
    ]
    server.configure(latency=1)
    try:
        site.put(*notes, case.message(1, ASTHMA))
        until(lambda: site.history(f"{case.name}-1"))
        assert not any(site.history(each.name) for each in slow)
    finally:
        server.configure(latency=0)
    site.settle()
    found = charts(server)
    assert [found[each.a] for each in slow] == [active("gout"), active("migraine")] * 4


def test_a_binary_that_the_server_chokes_on_is_named_in_the_log_and_holds_up_no_other(site, server, case):
    def behind(name):
        server.put({"resourceType": "Binary", "id": name, **attachment(GOUT)})
        content = [{"attachment": {"url": f"Binary/{name}"}}]
        return document_reference(id=name, patient=f"Patient/{name}", content=content)

    server.fail(502, on=f"Binary/{case.a}", times=None)
    try:
        [entry] = site.put(behind(case.a))
        until(lambda: entry in site.log.read_text())
        site.put(behind(case.b))
        until(lambda: charts(server)[case.b], 20)
    finally:
        server.heal()
    site.settle()
    assert charts(server)[case.a] == charts(server)[case.b] == active("gout")


def test_a_note_waits_for_its_patient_to_be_registered(site, server):
    case = Case(server, registered="b")
    server.requests()
    site.put(case.message(1, ASTHMA))
    until(server.requests)
    server.add_patient(case.a, case.a)
    site.settle()
    assert charts(server)[case.a] == active("asthma")


def test_a_cancellation_finds_a_write_whose_answer_was_lost(site, server, case):
    server.lose_response(0.5)
    site.put(case.message(1, ASTHMA))
    until(lambda: charts(server)[case.a])
    site.send(case.message(2, event="T11"))
    assert charts(server)[case.a] == []


def test_a_write_that_lands_after_its_lock_was_lost_is_looked_at_again(site, server, case):
    server.configure(latency=0.3)
    try:
        site.put(case.message(1, ASTHMA))
        [key] = until(lambda: site.redis.hkeys(keys.DELIVERING))
        until(lambda: unpack_record(site.redis.get(keys.RECORD + key.decode())).written.records)
        site.redis.hdel(keys.DELIVERING, key)
        until(lambda: site.history(f"{case.name}-1")[-1][0] == "delivered")
    finally:
        server.configure(latency=0)
    assert charts(server)[case.a] == active("asthma")


def stored_bytes(redis):
    readers = {
        b"string": redis.get,
        b"hash": redis.hgetall,
        b"set": redis.smembers,
        b"stream": redis.xrange,
        b"zset": lambda key: redis.zrange(key, 0, -1),
        b"list": lambda key: redis.lrange(key, 0, -1),
        b"none": lambda key: b"",
    }
    return repr([(key, readers[redis.type(key)](key)) for key in redis.scan_iter(count=1000)])


def test_erasure_leaves_nothing_of_one_patient_and_all_of_another(site, server, case):
    other = Case(server, "a")
    by_reference = document_reference(GOUT, id=f"{case.name}-9", patient=f"Patient/{case.a}")
    site.send(case.message(1, ASTHMA), case.message(1, GOUT, document="2", status="IP"), by_reference)
    site.send(case.message(2, event="T11", document="3"), other.message(1, GOUT))
    site.send(mdm(ASTHMA, document="", patient=case.a))
    counted = site.status().documents_counted
    assert case.name in stored_bytes(site.redis)
    assert erase(site.redis, site.settings, case.a).documents == 4
    assert case.name not in stored_bytes(site.redis)
    assert (site.status().documents_counted, other.counted(site.counts())) == (counted - 2, {"gout": 1})
    site.send(case.message(1, MIGRAINE, document="3"), case.message(2, event="T11"))
    assert charts(server)[case.a] == active("gout")


def test_erasure_asks_which_system_when_two_issue_the_identifier(site, server, case):
    elsewhere = case.message(1, GOUT, document="2", authority="OTHER&2.999.2&ISO")
    site.send(case.message(1, ASTHMA), elsewhere, lane=Lane.BACKFILL)
    with pytest.raises(PermanentError, match=r"2\.999\.2"):
        erase(site.redis, site.settings, case.a)
    erase(site.redis, site.settings, case.a, MRN_SYSTEM)
    assert case.counted(site.counts()) == {"gout": 1}


def test_erasing_a_patient_spares_a_note_that_has_moved_to_another(site, server, case):
    site.send(case.message(1, ASTHMA), case.message(2, ASTHMA, "T08", patient="b"))
    assert erase(site.redis, site.settings, case.a).documents == 0
    assert case.counted(site.counts()) == {"asthma": 1}


def test_no_text_is_kept_and_all_that_grows_has_a_retention(site, case):
    site.send(
        case.message(1, ASTHMA + " Plays the sousaphone."), case.message(1, "Sousaphone", document="2", status="IP")
    )
    assert "ousaphone" not in stored_bytes(site.redis)
    days = {keys.RECORD: 3653, keys.PATIENT: 3653, keys.CONTENTS: 30, keys.ACTIVE_PAGES: 31, keys.HISTORY_INDEX: 31}
    for prefix, most in days.items():
        lives = {site.redis.ttl(key) for key in site.redis.scan_iter(prefix + "*", 1000)}
        assert 0 < min(lives) <= max(lives) <= most * 86_400, prefix


def test_a_recount_agrees_with_the_counters_and_later_provenance_names_it(site, server, case):
    site.send(case.message(1, ASTHMA))
    report = refresh(site.redis, site.settings)
    assert (report.drift_documents, report.drift_attributes) == (0, 0)
    site.send(case.message(1, GOUT, document="2"))
    assert report.snapshot in str(server.all("Provenance")[-1])
