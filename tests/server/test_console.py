"""The console over HTTP: who gets in, and what its pages give away."""

import ssl
import time

import httpx
import pytest
import trustme
from hl7.client import MLLPClient
from pydantic import ValidationError

from afternote.server.login.sessions import WINDOW_SECONDS, Logins
from afternote.settings import Settings
from tests.messages import document_reference, mdm
from tests.server.served import PASSWORD, USERS, Served

ACTIONS = ["/pause", "/resume", "/replay", "/replay-all", "/removed", "/logout"]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Served(tmp_path_factory.mktemp("site"), fhir_drafts=True, hook_token="s3cret") as site:
        site.start_worker(1)
        site.serve()
        yield site


def test_one_server_takes_notes_by_mllp_and_by_the_hook(site):
    with MLLPClient("127.0.0.1", site.settings.mllp_port) as sender:
        assert b"MSA|AA" in sender.send_message(mdm(document="BY-MLLP"))
    large = document_reference("A 50-year-old man.\nAssessment: Acute gout.\n" + "Seen today.\n" * 9000, id="by-hook")
    assert site.client().post("/hook", content=large, headers={"Authorization": "Bearer s3cret"}).status_code == 200
    site.settle()
    assert [site.history(name)[-1][0] for name in ("BY-MLLP", "by-hook")] == ["delivered", "delivered"]


def test_nothing_is_open_by_default():
    settings = Settings()
    assert (settings.http_host, settings.mllp_host) == ("127.0.0.1", "127.0.0.1")
    assert (settings.console_users, settings.hook_token) == ({}, None)


@pytest.mark.parametrize("path", ["/", "/live", "/trace?id=D1", *ACTIONS])
def test_every_page_and_action_needs_a_login(site, path):
    answer = site.client().request("POST" if path in ACTIONS else "GET", path)
    assert (answer.status_code, answer.headers["Location"].partition("?")[0], answer.text) == (303, "login", "")


@pytest.mark.parametrize("path", ACTIONS)
def test_an_action_needs_the_token_of_its_own_session(site, path):
    (alice, _), (_, bobs_token) = site.log_in("alice"), site.log_in("bob")
    assert alice.post(path).status_code == 403
    assert alice.post(path, data={"csrf_token": bobs_token}).status_code == 403
    assert alice.get(path).status_code == 405
    assert not site.status().paused


@pytest.mark.parametrize(
    "headers",
    [
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Origin": "https://elsewhere.example"},
        {"Origin": "null"},
        {"Origin": "http://["},
    ],
)
def test_a_form_from_another_site_is_refused(site, headers):
    client, token = site.log_in()
    assert client.post("/pause", data={"csrf_token": token}, headers=headers).status_code == 403
    assert client.post("/login", data={"name": "alice", "password": PASSWORD}, headers=headers).status_code == 403
    assert not site.status().paused


def test_an_action_is_logged_with_who_took_it(site):
    client, token = site.log_in(" Bob ")
    for path in ("/pause", "/resume"):
        assert client.post(path, data={"csrf_token": token}, headers={"Origin": site.url}).status_code == 303
    logged = [(line["who"], line["action"]) for line in site.logged("operator action")]
    assert logged == [("bob", "paused work"), ("bob", "resumed work")]


def test_a_cookie_is_worthless_after_logging_out(site):
    client, token = site.log_in()
    kept = {"Cookie": "; ".join(f"{name}={value}" for name, value in client.cookies.items())}
    assert site.get("/", headers=kept).status_code == 200
    client.post("/logout", data={"csrf_token": token})
    assert site.get("/", headers=kept).status_code == 303


def test_repeated_wrong_passwords_are_throttled_and_never_logged(site):
    form = {"name": "typed-in-the-wrong-box", "password": "wröng-guess"}
    assert [site.client().post("/login", data=form).status_code for _ in range(6)] == [401] * 5 + [429]
    assert site.log_in("alice")
    assert not any(word in site.log.read_text() for word in ("wrong-box", "guess", PASSWORD))


def test_throttling_and_sessions_end_in_time(monkeypatch):
    logins = Logins(Settings(console_users=USERS))
    session = logins.start(logins.local_user("bob", PASSWORD, "desk"))
    for number in range(30):
        assert logins.local_user("alice" if number < 5 else f"user{number}", "wrong", "ward") is None
    assert logins.is_throttled("alice", "desk")
    assert logins.is_throttled("bob", "ward")
    assert not logins.is_throttled("bob", "desk")
    assert logins.session(session.cookie) is session
    later, tomorrow = time.monotonic() + WINDOW_SECONDS + 1, time.time() + 86_400
    monkeypatch.setattr(time, "monotonic", lambda: later)
    monkeypatch.setattr(time, "time", lambda: tomorrow)
    assert not logins.is_throttled("alice", "ward")
    assert logins.session(session.cookie) is None


@pytest.mark.parametrize(
    ("body", "content_type"),
    [(b"\xff=\xfe", "application/x-www-form-urlencoded"), (b"x", "multipart/form-data"), (b"{}", "application/json")],
)
def test_a_garbled_login_is_refused_without_a_fault(site, body, content_type):
    assert site.client().post("/login", content=body, headers={"Content-Type": content_type}).status_code in (400, 401)


def test_pages_allow_only_the_consoles_own_files_and_are_not_cached(site):
    headers = site.get("/login").headers
    assert headers["Content-Security-Policy"].startswith("default-src 'none'; script-src 'self'; style-src 'self';")
    assert "frame-ancestors 'none'" in headers["Content-Security-Policy"]
    assert headers["Cache-Control"] == "no-store"


def test_no_page_metric_or_log_shows_the_patient_or_the_note(site):
    planted = {"name": "QUIXWELL^ZEBULON", "patient": "778899123", "born": "19610417"}
    good, bad = (mdm("Assessment: Migraine.", document=f"SECRET-{p}", processing=p, **planted) for p in "PT")
    entries = site.put(good, bad)
    site.settle()
    client, _ = site.log_in()
    paths = ["/", "/live?span=24h", "/metrics", "/health", *(f"/trace?id={name}" for name in entries)]
    assert "No message has that id" in client.get("/trace?id=778899123").text
    shown = "".join(client.get(path).text for path in paths)
    assert "SECRET-P" in shown
    assert "MSH-11" in shown
    everything = (shown + site.log.read_text()).lower()
    assert [word for word in ("quixwell", "zebulon", "778899123", "1961-04", "migraine") if word in everything] == []


def test_without_users_the_console_is_off_and_says_how_to_turn_it_on(tmp_path):
    with Served(tmp_path, console_users={}) as site:
        server = site.serve()
        assert "AFTERNOTE_CONSOLE_USERS__" in site.get("/").text
        assert "AFTERNOTE_CONSOLE_USERS__" in site.log.read_text()
        assert [site.client().post(path).status_code for path in ("/login", "/pause")] == [404, 404]
        assert site.get("/health/ready").status_code == 200
        assert "cannot listen for HTTP on 127.0.0.1" in site.run("serve").stderr
        server.terminate()
        assert server.wait(30) == 0


def test_a_short_password_is_refused():
    with pytest.raises(ValidationError, match="12 characters"):
        Settings(console_users={"alice": "short"})


def test_https_by_settings_gives_a_secure_cookie(tmp_path):
    authority = trustme.CA()
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "tls.pem")
    trust = ssl.create_default_context(cadata=authority.cert_pem.bytes().decode())
    with Served(tmp_path, http_certificate_file=tmp_path / "tls.pem") as site:
        site.serve()
        url, form = site.logged("server started")[0]["url"], {"name": "alice", "password": PASSWORD}
        cookie = httpx.post(f"{url}/login", data=form, verify=trust, trust_env=False).headers["Set-Cookie"]
    assert {"HttpOnly", "SameSite=Lax", "Secure"} <= set(cookie.split("; "))
