"""A real worker, and a FHIR server that fails for some notes or for all. Each test has its own patients."""

import json
import os
import signal
import time

import pytest

from afternote.notes import CONFIDENTIALITY
from afternote.operations.alerts import stale_settings
from afternote.store import failures, keys
from tests.messages import MRN_SYSTEM, attachment, document_reference, mdm
from tests.runtime.saboteur import FREEZE_FILE
from tests.runtime.site import ASTHMA, GOUT, Site, charts, until
from tests.servers.fhir import patient

LATER = "20260302120000"


@pytest.fixture(scope="module")
def worker_site(fhir_server, tmp_path_factory):
    sources = {"default": {}, "trial": {"mode": "shadow"}}
    limits = {"retry_limit_seconds": 1, "registration_wait_seconds": 0}
    with Site(tmp_path_factory.mktemp("site"), fhir_url=fhir_server.url, sources=sources, **limits) as site:
        site.start_worker(1)
        yield site


@pytest.fixture
def site(worker_site, fhir):
    yield worker_site
    fhir.heal()
    redis = worker_site.redis
    redis.delete(keys.FHIR_HOLD_OFF)
    worker_site.settle()
    redis.delete(keys.FAILURES, keys.RESULTS, keys.OBSTACLE + "delivery", *redis.keys(keys.RESULTS_OF + "*"))


def register(fhir, *names, **fields):
    fhir.put_all([patient(name, name, **fields) for name in names])


def note(name, text=ASTHMA, /, **fields):
    return mdm(text, **{"document": name, "patient": name} | fields)


def behind_binary(name, url=None, **elements):
    content = [{"attachment": {"contentType": "text/plain", "url": url or f"Binary/{name}"}}]
    return document_reference(id=name, patient=f"Patient/{name}", content=content, **elements)


def store_text(fhir, name):
    fhir.put({"resourceType": "Binary", "id": name, **attachment(ASTHMA)})


def causes(site):
    return {cause.cause: cause.count for cause in failures.by_cause(site.redis)}


def status(site):
    report = json.loads(site.run("status", "--json").stdout)
    return report, {
        alert["name"]: f"{alert['level']}: {alert['what']}. {alert['advice']}" for alert in report["concerns"]
    }


@pytest.mark.parametrize(
    ("answer", "change"), [(403, {"patient": "other"}), (500, {"patient": "other"}), (403, {"confidentiality": "R"})]
)
def test_a_moved_or_restricted_note_is_withdrawn_while_its_look_up_fails(site, fhir, answer, change):
    name = f"w{answer}{len(str(change))}"
    register(fhir, name, "other")
    site.send(note(name))
    fhir.fail(answer, on="^GET Patient", times=None)
    site.put(note(name, event="T08", time=LATER, **change))
    until(lambda: site.history(name)[-1][0] == "withdrawn")
    assert not charts(fhir)
    fhir.heal()
    site.settle()
    assert list(charts(fhir)) == ["other"] * ("patient" in change)
    site.send(note(name, None, event="T11", time=LATER))


def test_notes_that_are_always_refused_hold_up_no_other_and_fail_with_their_cause(site, fhir):
    register(fhir, *(f"bad{n}" for n in range(12)))
    fhir.fail(403, on="^GET (Patient.*bad|Binary/bad)", times=None)
    site.put(*(note(f"bad{n}") if n % 2 else behind_binary(f"bad{n}") for n in range(12)))
    for n in range(600):
        name = f"good{n}"
        register(fhir, name)
        store_text(fhir, name)
        site.put(behind_binary(name))
        until(lambda name=name: charts(fhir)[name])
        assert not site.redis.exists(keys.FHIR_HOLD_OFF)
        if site.status().failed == 12:
            break
        time.sleep(0.1)
    assert sorted(causes(site).values()) == [6, 6]
    assert all("403" in cause for cause in causes(site))


def test_a_login_that_may_read_no_text_is_no_outage_so_a_restriction_still_applies(site, fhir):
    register(fhir, "r1")
    store_text(fhir, "r1")
    site.send(behind_binary("r1"))
    fhir.fail(403, on="^GET Binary", times=None)
    label = [{"coding": [{"system": CONFIDENTIALITY, "code": "R"}]}]
    site.put(behind_binary("r1", securityLabel=label, updated="2026-03-02T12:00:00Z"))
    site.settle(30)
    assert (list(causes(site).values()), charts(fhir)) == ([1], {})


def test_an_outage_fails_no_note(site, fhir):
    register(fhir, "before", "o1", "o2")
    store_text(fhir, "o2")
    site.send(note("before"))
    fhir.fail(500, times=None)
    site.put(note("o1"), behind_binary("o2"))
    asked = []
    until(lambda: asked.extend(fhir.requests()) or sum("o2" in request["path"] for request in asked) > 4)
    fhir.heal()
    site.settle()
    assert (causes(site), sorted(charts(fhir))) == ({}, ["before", "o1", "o2"])


def test_status_tells_of_a_long_retry_after_for_as_long_as_it_lasts(site, fhir):
    register(fhir, "t1")
    fhir.throttle(retry_after=3000)
    site.put(note("t1"))
    until(lambda: site.status().retry_after_seconds and site.is_idle() is False and not site.status().in_progress)
    site.redis.delete(keys.OBSTACLE + "delivery")
    assert status(site)[1]["retry-after"].startswith("critical: The FHIR server has asked us to wait")
    site.put(note("t1", GOUT, event="T08", time=LATER))


def test_status_is_critical_while_every_new_note_fails(site, fhir):
    register(fhir, *(f"f{n}" for n in range(6)))
    fhir.fail(422, on="^POST", times=5)
    site.put(*(note(f"f{n}") for n in range(5)))
    site.settle()
    assert status(site)[1]["all-failing"].startswith("critical: The last 5 notes all failed in delivery. The FHIR")
    site.send(note("f5"))
    assert site.status().results["delivery"]["*"].bad_in_a_row == 0


def test_status_is_critical_while_every_note_has_an_unknown_status_but_not_for_drafts(site, fhir):
    site.send(*(note(f"d{n}", status="IP") for n in range(5)))
    assert "signature" not in site.status().results
    site.send(*(note(f"u{n}", status="SIGNED") for n in range(5)))
    assert "TXA-17 is SIGNED: if that means signed, add it to signed_statuses" in status(site)[1]["unknown-status"]


def test_shadow_looks_patients_up_writes_nothing_and_reports_the_match_rate(site, fhir):
    register(fhir, "s0")
    register(fhir, "s1", "s2", "s3", system="urn:oid:9.9")
    site.put(*(note(f"s{n}") for n in range(4)), source="trial")
    site.settle()
    report, alerts = status(site)
    assert (report["patient_matches"]["trial"]["rate"], report["failed"], fhir.all()) == (0.25, 0, [])
    assert "Only 1 of the last 4 notes from trial" in alerts["poor-match-rate"]
    assert "identifier_systems" in alerts["poor-match-rate"]
    assert "would fail" in site.history("s1")[-1][1]


def test_fhir_with_no_source_is_trusted_only_if_our_server_has_that_note_for_that_patient(site, fhir):
    register(fhir, "n1", "n2", "n3")
    ours = document_reference(ASTHMA, id="same", patient="Patient/n1")
    fhir.request("PUT", "DocumentReference/same", ours)
    site.send(ours, source="")
    later = {"patient": "Patient/n2", "updated": "2026-03-02T12:00:00Z"}
    by_number = {"reference": "Patient/n2", "identifier": {"system": MRN_SYSTEM, "value": "n3"}}
    site.send(
        document_reference(GOUT, id="same", **later),
        document_reference(GOUT, id="same", status="entered-in-error", **later),
        document_reference(GOUT, id="unknown", **later),
        document_reference(GOUT, id="numbered", subject=by_number),
        source="",
    )
    assert charts(fhir) == {"n1": [("active", ["asthma"])], "n3": [("active", ["gout"])]}
    assert sorted(causes(site).values()) == [1, 2]


def test_a_death_with_no_source_counts_only_for_the_patient_whose_number_it_bears(site, fhir):
    register(fhir, "alive", "dead")
    site.send(*(document_reference(ASTHMA, id=name, patient=f"Patient/{name}") for name in ("alive", "dead")))
    deaths = [patient("alive", "elsewhere", deceasedBoolean=True), patient("dead", "dead", deceasedBoolean=True)]
    site.send(*(json.dumps(death).encode() for death in deaths), source="")
    site.send(*(document_reference(GOUT, id=f"{name}2", patient=f"Patient/{name}") for name in ("alive", "dead")))
    assert [("active", ["gout"]) in charts(fhir)[name] for name in ("alive", "dead")] == [True, False]


def test_a_family_name_refuses_a_match_on_a_bare_number(site, fhir):
    register(fhir, "m1", "m2", name=[{"family": "Quackenbush"}])
    site.send(note("m1", authority="", name="QUACKENBUSH-ROE^ZELDA"), note("m2", authority="", name="OKAFOR^ZELDA"))
    assert list(charts(fhir)) == ["m1"]
    assert ["family name" in cause for cause in causes(site)] == [True]


def test_medplums_signed_url_is_read_from_the_server_itself(site, fhir):
    register(fhir, "signed")
    store_text(fhir, "signed")
    fhir.configure(vendor="medplum")
    fhir.fail(503, on="^POST", times=None)
    site.put(behind_binary("signed", "https://storage.example/binary/signed/v1?Expires=1&Signature=abc"))
    until(lambda: site.history("signed"))
    assert site.history("signed")[0] == ("processed", "")
    fhir.configure(vendor=None)


@pytest.mark.parametrize("cancelled", [True, False])
def test_a_worker_frozen_just_before_a_create_leaves_no_stray(tmp_path, fhir, cancelled):
    fhir.add_patient()
    limits = {"lease_seconds": 1, "fhir_settle_seconds": 0.5}
    with Site(tmp_path, fhir_url=fhir.url, fhir_writes="create-and-update", **limits) as site:
        (tmp_path / FREEZE_FILE).touch()
        site.start_worker(1, sabotaged=True)
        site.start_worker(1, sabotaged=True)
        site.put(mdm(ASTHMA))
        frozen = int(until(lambda: next(tmp_path.glob(f"{FREEZE_FILE}.*"), None)).suffix[1:])
        site.put(*[mdm(None, event="T11", time=LATER)] * cancelled)
        site.settle()
        os.kill(frozen, signal.SIGCONT)
        until(lambda: any(one["status"] != "active" for one in fhir.all()))
        site.settle()
        assert charts(fhir)["p1"] == [("active", ["asthma"])] * (not cancelled)


def test_status_and_check_warn_that_a_worker_still_runs_with_other_settings(site, monkeypatch):
    until(lambda: site.status().workers)
    assert not list(stale_settings(site.status(), site.settings))
    monkeypatch.setitem(site.environment, "AFTERNOTE_SOURCES__DEFAULT__MODE", "shadow")
    monkeypatch.setitem(site.environment, "AFTERNOTE_FHIR_TOKEN", "of-this-host")
    assert "than are read here: sources.default.mode" in status(site)[1]["settings-differ"]
    assert "sources.default.mode" in site.run("check").stdout
