"""The console as an operator uses it, in a real browser, over a real worker."""

import re

import pytest
from playwright.sync_api import expect

from afternote.notes import DocumentId
from afternote.store import keys
from tests.messages import mdm
from tests.runtime.site import until
from tests.server.served import PASSWORD, Served, ask_to_remove, clear_manual_tasks, from_a_test_system

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Served(tmp_path_factory.mktemp("site")) as site:
        site.start_worker(1)
        site.serve()
        until(lambda: site.status().workers)
        yield site


def log_in(page, site, password=PASSWORD):
    page.goto(site.url)
    page.get_by_label("Name").fill("alice")
    page.get_by_label("Password").fill(password)
    press(page, "Log in")


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


@pytest.fixture
def console(page, site):
    """Logged in. No test may cause a script error, a breach of the page's policy or a request to another host."""
    clear_manual_tasks(site)
    faults = []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("request", lambda request: request.url.startswith(site.url) or faults.append(request.url))
    log_in(page, site)
    expect(page.locator("h1")).to_have_text("All is well")
    yield page
    assert faults == []


def test_the_page_follows_the_traffic_and_keeps_what_is_open(console, site):
    site.put(from_a_test_system("LIVE-1"))
    console.locator("#failures summary").click()
    delivered = site.status().totals.delivered
    site.put(*(mdm(document=f"LIVE-{number}", patient=str(number)) for number in (2, 3, 4)))
    expect(console.locator(".tile", has_text="Delivered").locator("dd").first).to_have_text(str(delivered + 3))
    expect(console.locator(".chart").first.locator("rect.main").last).to_be_visible()
    expect(console.locator("#failures .examples")).to_be_visible()
    expect(console).to_have_title("1 message failed · Afternote")
    console.get_by_role("link", name="24 h").click()
    expect(console.locator(".chart").first).to_contain_text("12:00")


def test_pause_keeps_notes_waiting_until_resume(console, site):
    press(console, "Pause")
    expect(console.locator("h1")).to_have_text("Work is paused")
    site.put(mdm(document="PAUSED", patient="7"))
    expect(console.locator(".tile", has_text="Waiting").locator("dd").first).to_have_text("1")
    press(console, "Resume")
    expect(console.locator("#actions li").first).to_contain_text("alice resumed work")
    site.settle()
    assert site.history("PAUSED")[-1][0] == "delivered"


def test_one_click_replays_the_failures_of_one_cause_or_of_all(console, site):
    *tests, garbled = site.put(from_a_test_system("R1"), from_a_test_system("R2"), b"not a message")
    site.settle()
    console.reload()
    expect(console.locator("#failures .badge")).to_have_text(["2", "1"])
    press(console.locator("#failures .rows > li").first, "Replay")
    expect(console.get_by_role("status")).to_have_text("Replayed 2 failures: 0 went through and 2 failed again.")
    site.settle()
    assert [len(site.history(entry)) for entry in (*tests, garbled)] == [3, 3, 1]
    console.reload()
    press(console, "Replay all")
    expect(console.get_by_role("status")).to_have_text("Replayed 3 failures: 0 went through and 3 failed again.")


def test_a_message_is_looked_up_and_its_ids_stay_text(console, site):
    name = '<img src=x>"#1'
    site.send(
        mdm(document=name, patient="8", sender="<b>EHR|X"), mdm(None, event="T11", document=name, sender="<b>EHR|X")
    )
    console.get_by_role("searchbox").fill(name)
    press(console, "Look up")
    expect(console.locator(".history strong")).to_have_text(["Processed", "Delivered", "Retracted", "Withdrawn"])
    expect(console.locator(".verdict")).to_contain_text(f"Document {name} from <b>ehr|x")
    expect(console.locator("h1")).to_have_text("Its links were withdrawn, because the note was cancelled.")
    assert console.locator("main img, main b").count() == 0
    console.get_by_role("searchbox").fill("unheard of")
    press(console, "Look up")
    expect(console.locator("main")).to_contain_text("No message has that id")
    expect(console.get_by_role("searchbox")).to_have_value("unheard of")


def test_a_resource_is_ticked_off_the_remove_by_hand_list(console, site):
    ask_to_remove(site, "DocumentReference/12", DocumentId("ehr", "D9"))
    console.reload()
    expect(console.locator("h1")).to_have_text("1 resource must be removed by hand")
    press(console, "Mark as done")
    expect(console.locator("h1")).to_have_text("All is well")


def click_twice(page, name):
    """At one spot, half a second apart, as a person does who thinks that the first click missed."""
    button = page.get_by_role("button", name=name, exact=True).first
    button.click(trial=True)
    box = button.bounding_box()
    browser = page.context.new_cdp_session(page)
    browser.send("Animation.enable")
    browser.send("Animation.setPlaybackRate", {"playbackRate": 0})  # or a busy machine could outlast the guard
    with page.expect_navigation():
        page.mouse.click(box["x"] + 30, box["y"] + 9)
    page.evaluate("document.getAnimations().forEach(each => { each.currentTime = 500; })")
    page.mouse.click(box["x"] + 30, box["y"] + 9)
    page.wait_for_timeout(300)
    browser.detach()
    page.reload()


def test_a_double_click_clears_one_removal_which_is_named_and_can_be_undone(console, site):
    for number in (1, 2):
        ask_to_remove(site, f"DocumentReference/{number}", DocumentId("ehr", f"D{number}"))
    console.reload()
    click_twice(console, "Mark as done")
    expect(console.locator("#removals .rows > li")).to_have_count(1)
    expect(console.locator("#actions li").first).to_contain_text("alice marked DocumentReference/1 as removed")
    press(console.locator("#actions li").first, "Undo")
    expect(console.locator("#removals .rows > li")).to_have_count(2)


def test_a_double_click_on_pause_stays_paused_and_who_paused_stays_in_view(console, site):
    click_twice(console, "Pause")
    site.redis.delete(keys.ACTIONS)
    console.reload()
    expect(console.locator(".verdict")).to_contain_text("alice paused it just now")


def test_a_column_gives_its_range_and_average_by_keyboard_and_pointer(console, site):
    console.get_by_role("link", name="3 h").click()
    chart, average = (
        console.locator("#chart-notes"),
        re.compile(r"\d\d:\d[05]–\d\d:\d[05] UTC, average a minute: delivered"),
    )
    chart.locator("svg").focus()
    for _ in range(2):
        console.keyboard.press("ArrowLeft")
    expect(chart.locator(".readout")).to_have_text(average)
    by_key = chart.locator(".readout").text_content()
    chart.locator("g").first.dispatch_event("pointerover", {"pointerType": "touch"})
    expect(chart.locator(".readout")).not_to_have_text(by_key)
    expect(chart.locator(".readout")).to_have_text(average)


def test_a_failure_group_names_its_messages_and_stays_open_when_another_overtakes_it(console, site):
    site.put(*(from_a_test_system(f"G{number}") for number in range(8)))
    group = console.locator("#failures .rows > li", has_text="MSH-11")
    expect(group.locator(".badge")).to_have_text("8")
    group.locator("summary").click()
    site.put(*(b"junk %d" % number for number in range(9)))
    expect(console.locator("#failures .badge")).to_have_text(["9", "8"])
    expect(group.get_by_text("and 3 more")).to_be_visible()
    expect(group.locator(".examples li").first).to_contain_text("-T02-")


def test_it_fits_a_phone(console, site):
    site.send(from_a_test_system("X" * 150), mdm(document="PHONE", sender=f"{'Y' * 100}|Z"))
    console.set_viewport_size({"width": 360, "height": 740})
    for path in ("/", f"/trace?id={'X' * 150}"):
        console.goto(site.url + path)
        assert console.locator("html").evaluate("html => html.scrollWidth - html.clientWidth") == 0


def test_it_says_when_the_login_redis_or_the_server_fails(page, tmp_path):
    with Served(tmp_path) as site:
        server = site.serve()
        log_in(page, site, "not the password")
        expect(page.get_by_role("alert")).to_contain_text("do not match")
        site.server.kill()
        log_in(page, site)
        expect(page.locator(".verdict")).to_contain_text("Cannot reach Redis")
        site.server.start()
        expect(page.locator("h1")).to_have_text("No worker is running")
        server.kill()
        expect(page.get_by_role("alert")).to_contain_text("The server is not answering")
        site.serve()
        expect(page.locator("h1")).to_have_text("Log in")
