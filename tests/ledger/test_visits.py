"""One set a visit, and what addenda, discharges, deaths and merges do to it."""

import itertools
import json

from afternote.links import Link, Page, SemanticType
from afternote.store.ledger.repeats import ActivePages
from afternote.store.transaction import Transaction
from tests.messages import adt, document_reference, hl7, mdm, msh, obr, obx_lines, pid, resource, segment
from tests.runtime.site import ASTHMA, GOUT, MIGRAINE, Site, charts, until
from tests.runtime.test_note_life import Case, active, held, play
from tests.servers.fhir import patient

STAY = {"patient_class": "I", "visit": "V1"}
SUMMARY = {"note_type": "DS", **STAY}
BOTH = "Assessment: Asthma, poorly controlled. Acute gout."
NURSING = "Patient has a migraine, resting in a dark room."


def one_set(*topics):
    return [("active", sorted(topics))]


def discharge(case, event="A03", time="20260303120000"):
    return adt(event, case.a, time=time, pv1_fields={2: "I", 19: "V1"})


def test_a_stay_gives_nothing_until_its_summary_and_then_one_set(site, server, case):
    site.send(case.message(1, ASTHMA, **STAY), case.message(2, MIGRAINE, document="2", visit="V1"))
    assert (charts(server)[case.a], case.counted(site.counts())) == ([], {"asthma": 1, "migraine": 1})
    site.send(case.message(3, BOTH, document="3", **SUMMARY))
    site.send(case.message(1, "Phone call. Asked about a flu shot.", document="4", day="0303", visit="V1"))
    assert charts(server)[case.a] == one_set("asthma", "gout")


def test_a_summary_that_comes_as_a_report_is_not_held(site, server, case):
    order = obr(case.name, service="18842-5^Discharge summary")
    site.send(hl7(msh("ORU^R01"), pid(case.a), segment("PV1", {2: "I"}), order, *obx_lines(GOUT)))
    assert charts(server)[case.a] == active("gout")


def test_the_summary_takes_the_place_of_the_emergency_set(site, server, case):
    site.send(case.message(1, ASTHMA + " Migraine, worsening.", patient_class="E", visit="V1"))
    site.send(case.message(1, BOTH, document="2", day="0310", **SUMMARY))
    assert charts(server)[case.a] == one_set("asthma", "gout")


def test_a_source_may_have_each_note_give_its_links(site, server, case):
    site.send(case.message(1, ASTHMA, **STAY), case.message(2, GOUT, document="2", **STAY), source="daily")
    assert charts(server)[case.a] == active("asthma", "gout")


def test_with_no_summary_after_a_day_the_last_assessment_is_held_until_one_comes(site, server, case):
    notes = [(ASTHMA, "1"), (GOUT, "2"), (NURSING, "3")]
    site.send(*(case.message(int(name), text, document=name, **STAY) for text, name in notes))
    site.send(discharge(case, time="20720101"))
    assert charts(server)[case.a] == []
    site.send(discharge(case))
    assert charts(server)[case.a] == held("gout")
    site.send(discharge(case, "A13"))
    assert charts(server)[case.a] == []
    site.send(discharge(case), case.message(4, BOTH, document="4", **SUMMARY))
    assert charts(server)[case.a] == one_set("asthma", "gout")
    site.send(case.message(5, event="T11", document="4", **SUMMARY))
    assert charts(server)[case.a] == held("gout")


def test_the_wait_for_a_summary_ends_by_itself(tmp_path):
    with Site(tmp_path, summary_wait_hours=0.0005, fhir_drafts=True) as site:
        site.start_worker(1)
        site.put(mdm(GOUT, **STAY), adt("A03", time="20720101", pv1_fields={2: "I", 19: "V1"}))
        [bundle] = until(site.bundles)
        assert bundle["entry"][0]["resource"]["status"] == "draft"


def test_a_visits_notes_end_as_one_set_in_any_order_and_each_takes_its_links_with_it(site, server):
    notes = list(enumerate([ASTHMA, GOUT, BOTH + " Migraine, worsening."], 1))
    cases = {Case(server, "a"): order for order in itertools.permutations(notes)}
    scripts = [
        [case.message(at, text, document=str(at), visit="V1") for at, text in order] for case, order in cases.items()
    ]
    play(site, scripts[:3])
    site.put(*itertools.chain(*scripts[3:]))
    site.settle()
    for cancelled, left in (("", ["asthma", "gout", "migraine"]), ("3", ["asthma", "gout"]), ("1", ["gout"])):
        play(site, [[case.message(9, event="T11", document=cancelled)] for case in cases if cancelled])
        found = charts(server)
        assert [found[case.a] for case in cases] == [one_set(*left)] * 6


def test_a_restricted_moved_or_much_later_note_is_no_part_of_the_set(site, server, case):
    site.send(case.message(1, ASTHMA, visit="V1"), case.message(2, GOUT, document="2", visit="V1"))
    site.send(case.message(3, event="T03", document="2", visit="V1", confidentiality="R"))
    assert sorted(charts(server)[case.a]) == active("asthma") + held("gout")
    site.send(case.message(4, GOUT, "T08", "2", patient="b", visit="V1"))
    site.send(case.message(1, MIGRAINE, document="3", day="0308", visit="V1"))
    assert (charts(server)[case.a], charts(server)[case.b]) == (active("asthma", "migraine"), active("gout"))


def test_held_links_stay_with_their_own_notes(site, server, case):
    hiv, depression = "Assessment: HIV infection, newly diagnosed.", "Assessment: Major depression."
    site.send(case.message(1, hiv, visit="V1"), case.message(2, depression, document="2", visit="V1"))
    assert charts(server)[case.a] == held("depression", "hiv")
    site.send(case.message(3, GOUT, document="3", visit="V1"))
    assert charts(server)[case.a] == active("gout") + held("depression", "hiv")


def test_a_fhir_notes_class_is_read_from_its_encounter(site, server, case):
    encounter = {"resourceType": "Encounter", "id": case.name, "status": "in-progress", "class": {"code": "IMP"}}
    encounter["subject"] = {"reference": f"Patient/{case.a}"}
    server.put(encounter)

    def note(number, text, **elements):
        context = {"encounter": [{"reference": f"Encounter/{case.name}"}]}
        return document_reference(
            text, id=f"{case.name}-{number}", patient=f"Patient/{case.a}", context=context, **elements
        )

    site.send(note(1, MIGRAINE), note(2, GOUT, updated="2026-03-02T12:00:00Z"))
    assert charts(server)[case.a] == []
    site.send(resource(**encounter | {"status": "finished", "period": {"end": "2026-03-03T12:00:00Z"}}))
    assert charts(server)[case.a] == held("gout")
    site.send(note(3, BOTH, type={"coding": [{"system": "http://loinc.org", "code": "18842-5"}]}))
    assert charts(server)[case.a] == one_set("asthma", "gout")


def test_an_emergency_note_that_is_signed_after_the_admission_waits_unless_that_was_cancelled(site, server):
    admitted, sent_home, emergency = Case(server, "a"), Case(server, "a"), {"patient_class": "E", "visit": "V1"}
    scripts = [
        [discharge(admitted, "A01"), admitted.message(1, GOUT, **emergency)],
        [discharge(sent_home, "A01"), discharge(sent_home, "A11"), sent_home.message(1, GOUT, **emergency)],
    ]
    play(site, scripts)
    assert [charts(server)[case.a] for case in (admitted, sent_home)] == [[], active("gout")]


def test_an_encounter_that_is_sent_by_itself_makes_its_notes_wait(tmp_path):
    encounter = {"resourceType": "Encounter", "id": "V1", "status": "in-progress", "class": {"code": "IMP"}}
    with Site(tmp_path, fhir_drafts=True) as site:
        site.start_worker(1)
        site.send(resource(**encounter, subject={"reference": "Patient/p1"}))
        site.send(document_reference(GOUT, context={"encounter": [{"reference": "Encounter/V1"}]}))
        assert (site.counts() != {}, site.bundles()) == (True, [])


def test_an_addendum_reaches_a_report_a_grandparent_and_the_visits_other_notes_and_may_be_signed_later(site, server):
    cases = report, chain, sibling, draft = [Case(server, "a") for _ in range(4)]
    order, denial = obr(f"{report.name}-1", service="18842-5^Discharge summary"), "Addendum: No gout."
    scripts = [
        [
            hl7(msh("ORU^R01"), pid(report.a), segment("PV1", {2: "I"}), order, *obx_lines(BOTH)),
            report.message(2, denial, "T06", "2", "1", patient_class="I"),
        ],
        [
            chain.message(1, BOTH),
            chain.message(2, "Addendum: Called.", "T06", "2", "1"),
            chain.message(3, denial, "T06", "3", "2"),
        ],
        [
            sibling.message(1, GOUT, visit="V1"),
            sibling.message(2, BOTH, document="2", visit="V1"),
            sibling.message(3, denial, "T06", "3", "1", visit="V1"),
        ],
        [
            draft.message(1, BOTH),
            draft.message(2, denial, "T06", "2", "1", status="PA"),
            draft.message(3, event="T03", document="2"),
        ],
    ]
    play(site, scripts)
    assert [charts(server)[case.a] for case in cases] == [active("asthma")] * 4


def test_an_addendum_withdraws_what_it_denies_in_any_order_until_it_is_cancelled(site, server):
    cases = [Case(server, "a"), Case(server, "a"), Case(server, "a")]
    scripts = [
        [case.message(1, BOTH, visit=visit), case.message(2, "Addendum: No gout.", "T06", "2", "1")][::order]
        for case, order, visit in zip(cases, (1, -1, 1), ("", "", "V1"), strict=True)
    ]
    play(site, scripts)
    assert [charts(server)[case.a] for case in cases] == [active("asthma")] * 3
    play(site, [[case.message(3, event="T11", document="2")] for case in cases])
    assert [charts(server)[case.a] for case in cases] == [one_set("asthma", "gout")] * 3


def test_a_death_withdraws_recent_links_and_stops_later_ones(site, server):
    deaths = {
        Case(server, "a"): lambda case: adt("A08", case.a, pid_fields={30: "Y"}),
        Case(server, "a"): lambda case: adt("A03", case.a, pv1_fields={2: "I", 36: "20"}),
        Case(server, "a"): lambda case: case.message(2, "Seen.", document="9", pid_fields={29: "20260301"}),
        Case(server, "a"): lambda case: resource(resourceType="Patient", id=case.a, deceasedBoolean=True),
    }
    play(
        site,
        [[case.message(1, ASTHMA), death(case), case.message(3, GOUT, document="2")] for case, death in deaths.items()],
    )
    found = charts(server)
    assert [found[case.a] for case in deaths] == [[]] * 4
    mistaken = list(deaths)[1]
    site.send(adt("A13", mistaken.a, pid_fields={30: "Y"}), mistaken.message(4, ASTHMA, document="3"))
    site.send(adt("A13", mistaken.a, pv1_fields={2: "I", 36: "20"}), mistaken.message(5, MIGRAINE, document="4"))
    assert charts(server)[mistaken.a] == active("migraine")


def test_only_the_registration_that_told_of_a_death_takes_it_back_and_only_later(site, server):
    def says(case, died, day, **fields):
        return adt("A08", case.a, time=f"202603{day:02}120000", pid_fields={30: died}, **fields)

    def resource(case, died, day):
        meta = {"lastUpdated": f"2026-03-{day:02}T12:00:00Z"}
        return json.dumps(patient(case.a, case.a, deceasedBoolean=died, meta=meta)).encode()

    corrected, by_fhir, *still_dead = cases = [Case(server, "a") for _ in range(6)]
    earlier, unsaid, by_another, by_discharge = still_dead
    lives = [
        [says(corrected, "Y", 2), says(corrected, "N", 3)],
        [resource(by_fhir, True, 2), resource(by_fhir, False, 3)],
        [says(earlier, "Y", 2), says(earlier, "N", 1)],
        [says(unsaid, "Y", 2), says(unsaid, "", 3)],
        [says(by_another, "Y", 2), says(by_another, "N", 3, sender="LAB|GENERAL")],
        [says(by_discharge, "N", 2, pv1_fields={36: "20"}), says(by_discharge, "N", 3)],
    ]
    play(site, [[*life, case.message(1, ASTHMA)] for case, life in zip(cases, lives, strict=True)])
    assert [charts(server)[case.a] for case in cases] == [active("asthma")] * 2 + [[]] * 4


def test_a_death_withdraws_without_a_look_up_and_also_when_only_the_server_knows(site, server):
    told, found = Case(server, "a"), Case(server, "a")
    site.send(told.message(1, ASTHMA), found.message(1, ASTHMA))
    server.add_patient(told.a, "a number that no note has")
    server.add_patient(found.a, found.a, deceasedBoolean=True)
    site.send(adt("A08", told.a, pid_fields={30: "Y"}), found.message(2, GOUT, document="2"))
    assert charts(server)[told.a] == charts(server)[found.a] == []


def test_a_death_spares_a_note_that_was_or_is_moved_to_another_patient(site, server, case):
    site.send(case.message(1, ASTHMA), case.message(2, ASTHMA, "T08", patient="b"), case.message(1, GOUT, document="2"))
    site.send(adt("A08", case.a, pid_fields={30: "Y"}), case.message(3, GOUT, "T08", "2", patient="b"))
    assert (charts(server)[case.a], charts(server)[case.b]) == ([], active("asthma", "gout"))


def test_after_a_merge_a_co_signature_changes_nothing_and_no_page_repeats(site, server):
    signed, with_text, early = cases = [Case(server) for _ in range(3)]
    play(site, [[case.message(1, ASTHMA)] for case in cases])
    site.send(early.message(2, event="T03", patient="b"))
    play(site, [[adt("A40", case.b, prior=case.a)] for case in cases])
    before = server.all()
    site.send(signed.message(2, event="T03", patient="b"), with_text.message(2, ASTHMA, "T04", patient="b"))
    assert [each["meta"] for each in server.all()[:-1]] == [each["meta"] for each in before[:-1]]
    play(site, [[case.message(3, BOTH, document="2", patient="b")] for case in cases])
    found = charts(server)
    assert [(found[case.a], found[case.b]) for case in cases] == [(active("asthma"), active("gout"))] * 3


def test_a_merge_that_only_the_server_knows_of_repeats_no_page(site, server, case):
    site.send(case.message(1, ASTHMA))
    server.add_patient(case.b, case.b, link=[{"type": "replaces", "other": {"reference": f"Patient/{case.a}"}}])
    site.send(case.message(2, BOTH, document="2", patient="b"))
    assert charts(server)[case.b] == active("gout")


def test_one_need_gets_one_page_across_notes_but_care_at_home_is_a_need_of_its_own(site):
    def link(concept, **fields):
        page = Page(f"https://example.org/{concept}", concept)
        return Link(
            page=page, concept=concept, semantic_type=SemanticType.CONDITION, mention="", why="", score=0, **fields
        )

    pages = ActivePages(Transaction(site.redis), "patient", 30)
    pages.reserve("first", 0, [link("sepsis")], [])
    later = [link("septic-shock", group="sepsis"), link("after-sepsis", group="sepsis", aftercare=True), link("gout")]
    assert pages.from_other_notes(["second"], 0, later) == {"https://example.org/septic-shock"}


def test_link_shows_a_stays_links_and_says_that_they_are_not_sent(site, case, tmp_path):
    file = tmp_path / "stay.hl7"
    file.write_bytes(case.message(1, ASTHMA, **STAY) + discharge(case) + case.message(2, GOUT, document="2", **SUMMARY))
    lines = map(json.loads, site.run("link", "--json", file).stdout.splitlines())
    shown = [("discharge summary" in line["reason"], len(line["links"])) for line in lines]
    assert shown == [(True, 1), (False, 0), (False, 1)]
