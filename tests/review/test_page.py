"""The review page as a clinician uses it: a real browser, a real worker and a real FHIR server."""

import csv
import re

import pytest
from playwright.sync_api import expect

from afternote.policy.review import Verdict
from afternote.store.reviews.queue import all_waiting
from tests.review.support import HIV, Ward
from tests.runtime.site import ASTHMA, until
from tests.server.served import PASSWORD, Served

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def site(site):
    site.serve()
    return site


@pytest.fixture
def review(page, ward):
    """Opens /review by way of the login, on an empty queue. No script may fail or break the page's policy."""
    for link in all_waiting(ward.site.redis, ward.site.settings):
        ward.reviewer.decide(link.id, Verdict.NOT_NEEDED)
    faults = []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))

    def open_review():
        page.goto(f"{ward.site.url}/review")
        page.get_by_label("Name").fill("ana")
        page.get_by_label("Password").fill(PASSWORD)
        page.get_by_role("button", name="Log in").click()
        page.wait_for_url(f"{ward.site.url}/review")
        return page

    yield open_review
    assert faults == []


def test_own_links_come_first_with_the_sentence_as_text_and_the_term_marked(review, ward):
    ward.send(HIV, patient=ward.b, document="2", name="OTHER^OLGA", signer="77^Roe^Rae")
    ward.send("Assessment: Major depression <b>worse</b> today.", name="<i>DOE</i>^JANE", signer="4021^Ray^Ana")
    page = review()
    expect(page.locator("main h2")).to_have_text(["From your notes", "From the team’s notes"])
    own = page.locator(".patient").first
    expect(own).to_contain_text(re.compile(f"<i>DOE</i>, JANE.*{ward.a}.*Ana Ray.*<b>worse</b>.*mental health", re.S))
    expect(own.locator("mark")).to_have_text("Major depression")


def test_twenty_links_take_twenty_keys_and_one_more_undoes_the_last(review, ward, fhir_server):
    wards = [Ward(ward.site, fhir_server) for _ in range(20)]
    ward.site.put(*(each.message(HIV) for each in wards))
    ward.site.settle()
    page = review()
    shown = page.locator(".patient .number").all_inner_texts()
    page.keyboard.type("runp" * 4 + "rrrr" + "z")
    expect(page.locator("#waiting")).to_have_text("1")
    released = {patient for patient, key in zip(shown, "runp" * 4 + "rrr", strict=False) if key == "r"}
    until(lambda: all(each.chart() == ["hiv"] for each in wards if each.a in released))
    ward.site.settle()
    assert {each.a for each in wards if each.chart()} == released
    assert [each.a for each in wards if each.waiting()] == shown[-1:]


def test_the_preview_shows_the_handout_with_this_link_and_no_other_that_is_held(review, ward):
    ward.send(HIV + " Major depression. Asthma, poorly controlled.")
    page = review()
    page.locator(".link", has=page.locator(".title", has_text="HIV")).get_by_text("Handout").click()
    handout = page.frame_locator("iframe")
    expect(handout.get_by_role("link")).to_have_count(2)
    assert sorted(handout.get_by_role("link").all_inner_texts()) == ["Asthma", "HIV"]
    page.keyboard.press("r")
    page.keyboard.press("Escape")
    assert len(ward.waiting()) == 2


def test_swap_add_and_withdraw_on_a_phone(review, ward, page):
    ward.send(HIV + " Asthma, poorly controlled.")
    page.set_viewport_size({"width": 360, "height": 640})
    review()

    def send(words, button):
        page.get_by_role("searchbox").last.fill(words)
        page.keyboard.press("Enter")
        page.locator("li", has=page.locator(f"a[href$='/{words}.html']")).get_by_text(button).click()

    def fits():
        return page.evaluate("document.documentElement.scrollWidth <= innerWidth")

    assert fits()
    page.get_by_role("link", name="Swap").click()
    assert fits()
    send("gout", "Send instead")
    until(lambda: ward.chart() == ["asthma", "gout"])

    page.get_by_label("Patient number").fill(f" {ward.a} ")
    page.keyboard.press("Enter")
    page.get_by_role("link", name="Add a page").click()
    send("migraine", "Send")
    asthma = page.locator("li", has_text="Asthma")
    asthma.get_by_text("Withdraw…").click()
    assert fits()
    asthma.get_by_role("button", name="Untrue").click()
    until(lambda: ward.chart() == ["gout", "migraine"])
    assert ward.a not in page.url

    asthma.get_by_role("button", name="Undo").click()
    until(lambda: ward.chart() == ["asthma", "gout", "migraine"])


def test_a_search_marks_a_sensitive_page_and_the_handout_says_who_chose_it(review, ward):
    ward.send("Assessment: Chlamydia infection.")
    page = review()
    expect(page.locator(".why").first).to_contain_text("a sensitive topic: sexually transmitted infection, sexual and")
    page.get_by_role("link", name="Swap").first.click()
    page.get_by_role("searchbox").last.fill("leukemia")
    page.keyboard.press("Enter")
    hit = page.locator("li", has=page.locator("a[href$='/leukemia.html']"))
    expect(hit).to_contain_text("a grave diagnosis")
    hit.get_by_text("Send instead").click()
    until(lambda: ward.chart() == ["leukemia"])
    [note] = ward.reviewer.patient(*ward.reviewer.find(ward.a))
    assert ward.reviewer.preview(note.key).groups[0].items[0].reason == "Your care team chose this page for you."


def test_a_clinician_is_told_when_a_withdrawn_link_is_still_in_the_chart(tmp_path, ward):
    settings = {"fhir_resource": "DocumentReference", "fhir_writes": "create-only", "fhir_url": ward.server.url}
    with Served(tmp_path, reviewers={"ana": {"password": PASSWORD}}, **settings) as site:
        ward = Ward(site, ward.server)
        site.start_worker(1)
        site.serve()
        ward.send("Assessment: Asthma, poorly controlled. Gout, worse.")
        client, [index, *_] = site.client(), ward.reviewer.find(ward.a)
        client.post("/login", data={"name": "ana", "password": PASSWORD})
        assert "still in the chart" not in client.get("/review-patient", params={"patient": index}).text
        [note] = ward.reviewer.patient(index)
        ward.reviewer.withdraw(note.key, note.sent[0].page.url, Verdict.UNTRUE)
        site.settle()
        assert "still in the chart" in client.get("/review-patient", params={"patient": index}).text


def test_a_link_that_another_has_decided_says_so_and_stops_the_keys(review, ward):
    ward.send(HIV)
    ward.send(HIV, patient=ward.b, document="2")
    page = review()
    first = page.locator(".patient .number").first.inner_text()
    ward.reviewer.decide(ward.waiting(first)[0].id, Verdict.UNTRUE)
    page.keyboard.press("r")
    expect(page.get_by_role("alert").first).to_contain_text("no longer waiting")
    page.keyboard.press("r")
    expect(page.locator(".decided")).to_have_count(0)


def test_back_after_logging_out_shows_no_patient(review, ward):
    ward.send(HIV)
    page = review()
    page.get_by_role("link", name="Sent links").click()
    page.get_by_role("button", name="Log out").click()
    page.wait_for_url("**/login")
    for _ in range(2):
        page.go_back()
        expect(page.get_by_role("heading", name="Log in")).to_be_visible()
        assert ward.a not in page.content()


def test_only_reviewers_get_in_and_the_record_says_who_saw_and_decided_what(ward):
    ward.send(HIV + " " + ASTHMA)
    [link], site = ward.waiting(), ward.site
    (operator, operators_token), (ben, token) = site.log_in("alice"), site.log_in("ben")
    form = {"id": link.id, "version": link.question.version, "verdict": "untrue"}
    assert {operator.get(f"/review{page}").status_code for page in ("", "-patient", "-search", "-handout")} == {403}
    assert operator.post("/review-decide", data=form | {"csrf_token": operators_token}).status_code == 403
    assert ben.post("/review-decide", data=form).status_code == 403
    assert ward.a not in "".join(operator.get(path).text for path in ("/", "/report", "/report.csv", "/metrics"))

    note = next(iter(link.question.requests))
    for path, wrong in (
        ("decide", {"verdict": "expired"}),
        ("decide", {"id": "é\0"}),
        ("choose", {"url": "http://a.b"}),
    ):
        assert ben.post(f"/review-{path}", data=form | {"csrf_token": token, "note": note} | wrong).status_code == 409
    ben.get(f"/review?id={link.id}")
    assert ben.post("/review-decide", data=form | {"csrf_token": token}).status_code == 303

    site.run("review", "audit", "audit.csv")
    with (site.folder / "audit.csv").open(encoding="utf-8-sig") as file:
        rows = [row for row in csv.DictReader(file) if row["patient"] == f"id {ward.a}"]
    assert [(row["who"], row["action"], row["pages"]) for row in rows] == [
        ("ben", "saw", "HIV"),
        ("ben", "untrue", "HIV"),
    ]
    assert ward.a not in site.log.read_text()
