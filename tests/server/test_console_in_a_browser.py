"""The console as an operator uses it, in a real browser, over a real worker."""

import pytest
from playwright.sync_api import expect

from afternote.notes import DocumentId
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
    expect(console.locator(".chart").first).to_contain_text("24 h ago")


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
    expect(console.get_by_role("status")).to_have_text("Replayed 2 failures.")
    site.settle()
    assert [len(site.history(entry)) for entry in (*tests, garbled)] == [3, 3, 1]
    console.reload()
    press(console, "Replay all")
    expect(console.get_by_role("status")).to_have_text("Replayed 3 failures.")


def test_a_message_is_looked_up_and_its_ids_stay_text(console, site):
    name = '<img src=x>"#1'
    site.send(
        mdm(document=name, patient="8", sender="<b>EHR|X"), mdm(None, event="T11", document=name, sender="<b>EHR|X")
    )
    console.get_by_role("searchbox").fill(name)
    press(console, "Look up")
    expect(console.locator(".history strong")).to_have_text(["Processed", "Delivered", "Retracted", "Withdrawn"])
    expect(console.locator(".history li").first).to_contain_text(f"document {name} from <b>ehr|x")
    assert console.locator("main img, main b").count() == 0
    console.get_by_role("searchbox").fill("unheard of")
    press(console, "Look up")
    expect(console.locator("main")).to_contain_text("No message has that id")


def test_a_resource_is_ticked_off_the_remove_by_hand_list(console, site):
    ask_to_remove(site, "DocumentReference/12", DocumentId("ehr", "D9"))
    console.reload()
    expect(console.locator("h1")).to_have_text("1 resource must be removed by hand")
    press(console, "Mark as done")
    expect(console.locator("h1")).to_have_text("All is well")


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
