"""Roles, the page that was asked for, and OpenID Connect against a real provider."""

import json
import re
import time

import httpx
import pytest
from joserfc import jwt
from joserfc.jwk import KeySet, RSAKey
from pydantic import ValidationError

from afternote.errors import PermanentError
from afternote.http import HttpTransport, Reply
from afternote.programs import free_port
from afternote.server.login.oidc import Attempt, Provider
from afternote.settings import Settings
from afternote.store.reviews.subscribers import Subscriber, subscribers
from tests.server.served import PASSWORD, Served
from tests.servers.oidc import login_provider

PEOPLE = [
    {
        "sub": "1",
        "preferred_username": "ana",
        "email": "ana@hospital.example",
        "staff": {"id": 4021},
        "groups": ["staff", "afternote-reviewers"],
    },
    {"sub": "2", "preferred_username": "omar", "groups": "afternote-operators"},
    {"sub": "3", "preferred_username": "alice", "groups": ["not-afternote-operators"]},
]


@pytest.fixture(scope="module")
def provider():
    with login_provider(PEOPLE) as address:
        yield address


@pytest.fixture(scope="module")
def site(tmp_path_factory, provider):
    port = free_port()
    settings = {
        "http_port": port,
        "public_url": f"http://127.0.0.1:{port}/",
        "oidc_issuer": provider,
        "oidc_client_id": "afternote",
        "oidc_client_secret": "s3cret",
        "oidc_signer_claim": "staff.id",
        "smtp_url": "smtp://127.0.0.1",
        "review_email_from": "afternote@hospital.example",
        "reviewers": {"rita": {"password": PASSWORD}},
    }
    with Served(tmp_path_factory.mktemp("site"), **settings) as site:
        site.serve()
        yield site


def callback(client, **form):
    """The address to which the provider sends the browser back."""
    return client.post(client.get("/oidc").headers["Location"], data=form).headers["Location"]


@pytest.mark.parametrize(("person", "role"), [("1", "reviewer"), ("2", "operator")])
def test_the_providers_groups_give_the_role(site, person, role):
    client = site.client()
    assert client.get(callback(client, sub=person)).status_code == 303
    assert site.logged("logged in")[-1]["roles"] == [role]
    assert client.get("/trace?id=1").status_code == (200 if role == "operator" else 403)


def test_a_reviewer_turns_the_daily_email_on_and_off(site):
    client = site.client()
    client.get(callback(client, sub="1"))
    for offer, expected in (("Email me", [Subscriber("ana@hospital.example", ("4021", "ana"))]), ("Stop my", [])):
        form = client.get("/review").text.partition('action="review-email"')[2]
        assert offer in form
        client.post("/review-email", data=dict(re.findall(r'name="(\w+)" value="([^"]*)"', form)))
        assert subscribers(site.redis) == expected


def test_a_user_in_neither_group_is_refused_even_with_a_local_users_name(site):
    client = site.client()
    assert client.get(callback(client, sub="3")).status_code == 403
    assert client.get("/").headers["Location"] == "login"


def test_a_login_that_is_denied_finished_elsewhere_or_used_twice_gives_no_session(site):
    client, other = site.client(), site.client()
    assert client.get(callback(client, action="deny")).status_code == 401
    address = callback(client, sub="2")
    assert other.get(address).status_code == 400
    other.get("/oidc")
    assert other.get(address).status_code == 401
    kept = httpx.Cookies(client.cookies)
    assert client.get(address).status_code == 303
    other.cookies = kept
    assert other.get(address).status_code == 502
    assert other.get("/").headers["Location"] == "login"


def test_logging_in_keeps_the_page_that_was_asked_for(site, page):
    page.goto(f"{site.url}/trace?id=A%26B")
    page.get_by_text("Log in with your hospital account").click()
    page.get_by_role("button", name="2", exact=True).first.click()
    page.wait_for_url(f"{site.url}/trace?id=A%26B")
    page.get_by_text("Log out").click()
    assert "again" in page.get_by_text("Log in with your hospital account").get_attribute("href")

    page.goto(f"{site.url}/?span=24h")
    page.get_by_label("Name").fill("alice")
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_role("button", name="Log in").click()
    page.wait_for_url(f"{site.url}/?span=24h")


@pytest.mark.parametrize("page_asked", ["//elsewhere.example", "https://elsewhere.example", "\\x", "a\r\nB: c", "../x"])
def test_logging_in_leads_only_to_our_own_pages(site, page_asked):
    answer = site.client().post("/login", data={"name": "alice", "password": PASSWORD, "next": page_asked})
    assert answer.headers["Location"] == "./"


def test_a_local_reviewer_is_no_operator(site):
    client = site.client()
    client.post("/login", data={"name": "Rita", "password": PASSWORD})
    assert client.get("/").headers["Location"] == "review"
    assert [client.get("/live").status_code, client.post("/pause").status_code] == [403, 403]


def test_a_provider_that_is_down_is_named_as_the_cause(tmp_path):
    oidc = {"oidc_issuer": f"http://127.0.0.1:{free_port()}", "oidc_client_id": "a", "public_url": "http://127.0.0.1"}
    with Served(tmp_path, console_users={}, **oidc) as site:
        site.serve()
        assert "Cannot connect to the login provider" in site.get("/oidc").text
        assert "Password" not in site.get("/login").text


def test_an_id_token_counts_only_if_it_is_the_providers_own_for_this_login(monkeypatch):
    issuer, key, other_key = "http://127.0.0.1", RSAKey.generate_key(), RSAKey.generate_key()
    provider = Provider(Settings(oidc_issuer=issuer, oidc_client_id="afternote", public_url=issuer))
    now = int(time.time())

    def log_in(signer=key, asked_about="1", **changes):
        claims = {"iss": issuer, "sub": "1", "aud": "afternote", "iat": now, "exp": now + 60, "nonce": "n"} | changes
        answers = {
            "token_endpoint": {"access_token": "a", "id_token": jwt.encode({"alg": "RS256"}, claims, signer)},
            "jwks_uri": KeySet([key]).as_dict(private=False),
            "userinfo_endpoint": {"sub": asked_about, "groups": ["afternote-reviewers"]},
        }
        discovery = {"issuer": issuer, "authorization_endpoint": ""} | {name: name for name in answers}

        def send(_self, _method, url, *_rest):
            return Reply(200, "application/json", json.dumps(answers.get(url, discovery)).encode())

        monkeypatch.setattr(HttpTransport, "send", send)
        return provider.finish("code", Attempt("s", "n", "v", ""))

    assert log_in().roles == {"reviewer"}
    assert not log_in(asked_about="2").roles
    for wrong in ({"signer": other_key}, {"iss": "x"}, {"aud": "x"}, {"exp": now - 600}, {"nonce": "x"}):
        with pytest.raises(PermanentError, match="the ID token was refused"):
            log_in(**wrong)


def test_half_a_provider_is_refused():
    with pytest.raises(ValidationError, match="needs oidc_client_id and public_url"):
        Settings(oidc_issuer="https://login.example")
