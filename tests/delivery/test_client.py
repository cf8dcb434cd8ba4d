import gzip
import itertools
import json
import socket
import ssl
import subprocess
import time
import traceback
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from email.utils import formatdate

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from pydantic import ValidationError

from afternote.delivery.fhir.server import FhirServer
from afternote.errors import PermanentError, TransientError
from afternote.fhir.client import FhirClient, token
from afternote.fhir.errors import failure
from afternote.fhir.keys import ClientKey
from afternote.http import retry_after
from afternote.programs import install
from afternote.settings import Settings
from tests.delivery.support import ASTHMA, Courier, summary
from tests.servers.fhir import NODE
from tests.servers.web import serve


def client(url, **settings):
    return FhirClient(Settings(fhir_url=url, **settings))


@pytest.mark.parametrize(
    ("url", "own"),
    [
        ("Binary/1", True),
        ("https://ehr.example/fhir/Binary/1", True),
        ("HTTPS://EHR.example:443/fhir/Binary/1", True),
        ("https://ehr.example/fhir?_getpages=a", True),
        ("http://ehr.example/fhir/Binary/1", False),
        ("https://ehr.example:444/fhir/Binary/1", False),
        ("https://ehr.example/fhir2/Binary/1", False),
        ("https://ehr.example.other.example/fhir/Binary/1", False),
        ("https://ehr.example@other.example/fhir/Binary/1", False),
        ("https://other.example\\@ehr.example/fhir/Binary/1", False),
        ("//other.example/fhir/Binary/1", False),
        ("../admin", False),
        ("https://ehr.example/fhir/../admin", False),
        ("%2e%2e/admin", False),
        ("..;/admin", False),
        ("file:///fhir/x", False),
        ("https://[bad/fhir", False),
    ],
)
def test_only_a_url_under_the_base_is_ours(url, own):
    assert client("https://ehr.example/fhir/").is_own(url) == own


def test_a_binary_is_read_as_json(fhir):
    fhir.put({"resourceType": "Binary", "id": "b", "contentType": "text/plain", "data": b64encode(b"note").decode()})
    server = client(fhir.url)
    assert server.fetch(f"{fhir.url}/Binary/b").json()["resourceType"] == "Binary"
    with pytest.raises(PermanentError, match="404"):
        server.fetch("Binary/missing")


def test_a_redirect_or_next_page_is_followed_only_under_the_base(ward):
    server, asked = client(ward.url, fhir_token="secret"), []
    ward.fail(302, headers={"Location": "../Patient/p2"})
    assert server.read("Patient/p1")["id"] == "p2"
    with serve(lambda request: asked.append(request) or (200, {}, b"{}")) as elsewhere:
        ward.fail(302, headers={"Location": f"{elsewhere}/fhir/Patient/p1"})
        with pytest.raises(PermanentError, match="outside"):
            server.fetch("Patient/p1")
        ward.fail(200, body={"resourceType": "Bundle", "link": [{"relation": "next", "url": f"{elsewhere}/fhir"}]})
        with pytest.raises(PermanentError, match="outside"):
            list(server.search("Patient", {}))
    assert asked == []


def test_a_search_gives_every_page(ward):
    ward.configure(page_size=1)
    assert [one["id"] for one in client(ward.url).search("Patient", {"birthdate": "1970-01-01"})] == ["p1", "p2"]


def test_search_separators_are_escaped():
    assert token("urn:a|b", r"1,2$3\4") == r"urn:a\|b|1\,2\$3\\4"


def test_a_reply_that_unpacks_past_the_limit_is_refused():
    reply = (200, {"Content-Encoding": "gzip"}, gzip.compress(bytes(10**7)))
    with serve(lambda _: reply) as url, pytest.raises(PermanentError, match="larger than 1,000 bytes"):
        client(url).fetch("Binary/b", limit=1000)


def test_a_reply_cut_short_is_not_taken_for_whole():
    with serve(lambda _: (200, {"Content-Length": 100}, b"No evidence")) as url, pytest.raises(TransientError):
        client(url).fetch("Binary/b")


@pytest.mark.parametrize(
    "fault",
    [
        lambda fhir: fhir.down(),
        lambda fhir: fhir.require_bearer("other"),
        lambda fhir: fhir.lose_response(5, on="", times=None),
        lambda fhir: fhir.fail(200, body="<html>Sign in, 1001</html>"),
        lambda fhir: fhir.fail(404, body="no backend for 1001"),
        *(lambda fhir, status=status: fhir.fail(status) for status in (403, 408, 429, 500, 502, 503, 504)),
    ],
)
def test_an_outage_is_transient_and_its_error_names_no_patient(ward, fault):
    courier = Courier(ward, fhir_timeout_seconds=0.5)
    fault(ward)
    with pytest.raises(TransientError) as raised:
        courier.send(ASTHMA)
    assert type(raised.value).__name__ not in ("NotYet", "PatientNotFound")
    assert "1001" not in "".join(traceback.format_exception(raised.value, limit=0))


def test_delivery_goes_on_after_the_server_restarts(ward, courier):
    courier.chart.check()
    ward.down()
    ward.up()
    courier.send(ASTHMA)
    assert summary(ward) == [("p1", "active", ["Asthma"])]


def test_retry_after_is_passed_on(ward, courier):
    ward.throttle(7)
    with pytest.raises(TransientError) as raised:
        courier.send(ASTHMA)
    assert raised.value.retry_after == 7


def test_retry_after_is_read_in_both_forms():
    assert retry_after(formatdate(time.time() + 1000, usegmt=True)) == pytest.approx(1000, abs=60)
    assert retry_after("Wed, 21 Oct 2015 07:28:00 GMT") == 0
    assert [retry_after(text) for text in ("120", "99999999", "", "soon", "nan", "1.2.3")] == [120, 3600, *[None] * 4]


def test_bearer_and_basic_logins(ward):
    ward.require_bearer("t0ken")
    assert client(ward.url, fhir_token="t0ken\n").read("Patient/p1")["id"] == "p1"
    ward.require_basic("afternote", "pä:ss")
    assert client(ward.url, fhir_username="afternote", fhir_password="pä:ss").read("Patient/p1")["id"] == "p1"


def smart(ward, folder, key=None, key_id="k1", seconds=300):
    key = key or ec.generate_private_key(ec.SECP384R1())
    pem = serialization.Encoding.PEM
    file = folder / "key.pem"
    file.write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
    login = {"fhir_client_id": "afternote", "fhir_private_key_file": file}
    ward.require_token("afternote", seconds, jwk_set=ClientKey(Settings(**login, fhir_key_id="k1")).jwk_set())
    return client(ward.url, **login, fhir_key_id=key_id)


def tokens_asked_for(ward):
    return sum(request["path"] == "auth/token" for request in ward.requests())


@pytest.mark.parametrize("key", [None, rsa.generate_private_key(65537, 2048)], ids=["ES384", "RS384"])
def test_a_smart_token_is_shared_by_threads_and_renewed_once_on_401(ward, tmp_path, key):
    server = smart(ward, tmp_path, key)
    for _ in range(2):
        with ThreadPoolExecutor(8) as pool:
            assert {one["id"] for one in pool.map(server.read, ["Patient/p1"] * 16)} == {"p1"}
        assert tokens_asked_for(ward) == 1
        ward.expire_tokens()


def test_a_smart_token_is_renewed_before_it_expires(ward, tmp_path):
    server = smart(ward, tmp_path, seconds=0)
    server.read("Patient/p1")
    server.read("Patient/p1")
    assert tokens_asked_for(ward) == 2


def test_a_refused_smart_login_is_transient(ward, tmp_path):
    with pytest.raises(TransientError, match=r"login failed.*invalid_client"):
        smart(ward, tmp_path, key_id="unknown").read("Patient/p1")


def test_a_key_of_the_wrong_kind_is_named(ward, tmp_path):
    with pytest.raises(PermanentError, match="RSA or a P-384"):
        smart(ward, tmp_path, ec.generate_private_key(ec.SECP256R1()))


@pytest.mark.parametrize(
    "settings",
    [
        {"fhir_url": "ehr.example/fhir"},
        {"fhir_url": "https://me:secret@ehr.example/fhir"},
        {"fhir_url": "https://ehr.example/fhir?x=1"},
        {"fhir_token": "Bearer abc"},
        {"fhir_username": "me"},
        {"fhir_client_id": "me"},
        {"fhir_token": "abc", "fhir_username": "me", "fhir_password": "secret"},
    ],
)
def test_bad_settings_are_refused(settings):
    with pytest.raises(ValidationError):
        Settings(**settings)


def test_the_check_writes_nothing_and_says_what_to_fix(fhir):
    chart = FhirServer(Settings(fhir_url=fhir.url))
    assert fhir.url in chart.check()
    assert {request["method"] for request in fhir.requests()} == {"GET"}
    fhir.configure(writes="create-only")
    with pytest.raises(PermanentError, match="change fhir_writes"):
        chart.check()
    fhir.require_bearer("t0ken")
    with pytest.raises(TransientError, match="login settings"):
        chart.check()


def test_a_servers_certificate_is_checked_against_the_configured_authority(tmp_path):
    certificate, key = tmp_path / "ca.pem", tmp_path / "key.pem"
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    command = [install(NODE) / "bin/openssl", *request.split(), "-out", certificate, "-keyout", key]
    subprocess.run(command, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with serve(lambda _: (200, {}, b"note"), tls) as url:
        assert client(url, fhir_ca_file=certificate).fetch("Binary/b").body == b"note"
        with pytest.raises(TransientError, match="fhir_ca_file"):
            client(url).fetch("Binary/b")


def test_a_connection_is_kept_between_requests(ward, courier, monkeypatch):
    opened, connect = [], socket.socket.connect
    monkeypatch.setattr(
        socket.socket, "connect", lambda self, address: opened.append(address) or connect(self, address)
    )
    courier.send(ASTHMA)
    courier.withdraw()
    assert len(opened) == 1


@pytest.mark.parametrize(
    "start", [b"HTTP/1.1 200 OK\r\nX-Slow: ", b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1;"]
)
def test_a_trickled_header_meets_the_time_limit(start):
    def trickle():
        with listener.accept()[0] as connection, suppress(OSError):
            connection.sendall(start)
            while True:
                connection.sendall(b"x")
                time.sleep(0.02)

    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as pool:
        pool.submit(trickle)
        server = client(f"http://127.0.0.1:{listener.getsockname()[1]}", fhir_timeout_seconds=0.2)
        with pytest.raises(TransientError, match="did not answer"):
            server.create({"resourceType": "Provenance"})


@pytest.mark.parametrize(("long", "new_matches"), [(False, True), (False, False), (True, False)])
def test_endless_pages_end(long, new_matches):
    def answer(_request):
        match = {"resourceType": "Patient", "id": str(next(pages) * new_matches)}
        link = {"relation": "next", "url": f"{url}/Patient?page={next(pages)}"}
        return 200, {}, json.dumps({"resourceType": "Bundle", "entry": [{"resource": match}], "link": [link]}).encode()

    pages = itertools.count()
    with serve(answer) as url, pytest.raises(TransientError, match="do not end"):
        list(client(url).search("Patient", {"name": "x"}, long=long))


@pytest.mark.parametrize("path", ["auth/token", "auth/tenant/oauth2/v2.0/token"], ids=["oauth", "entra"])
def test_a_client_secret_gets_a_token(ward, path):
    ward.require_token("app", secret="s3~c:r+t")
    login = {"fhir_client_id": "app", "fhir_token_url": f"{ward.url}/{path}"}
    assert client(ward.url, **login, fhir_client_secret="s3~c:r+t").read("Patient/p1")["id"] == "p1"
    with pytest.raises(TransientError, match="invalid_client"):
        client(ward.url, **login, fhir_client_secret="wrong").read("Patient/p1")


def test_entra_takes_an_assertion_that_names_its_certificate(ward, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    options = ["-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=app", "-keyout", key, "-out", certificate]
    subprocess.run([install(NODE) / "bin/openssl", "req", *options], check=True, capture_output=True)
    ward.require_token("app", certificate=certificate.read_text())
    login = {"fhir_client_id": "app", "fhir_token_url": f"{ward.url}/auth/tenant/oauth2/v2.0/token"}
    server = client(ward.url, **login, fhir_private_key_file=key, fhir_certificate_file=certificate)
    assert server.read("Patient/p1")["id"] == "p1"


@pytest.mark.parametrize(
    ("expressions", "named"),
    [
        (
            ["DocumentReference.docStatus", "DocumentReference.type"],
            "DocumentReference.docStatus, DocumentReference.type",
        ),
        (["context/encounter"], "context/encounter"),
        (["docstatus"], "docstatus"),
        (["Bundle.entry[0].resource/*Provenance/Doe*/.agent[0]"], "Bundle.entry[0].resource.agent[0]"),
        (["DocumentReference.subject.where(display='Jane Doe')"], "DocumentReference.subject"),
        (["Jane Doe", "subject"], "subject"),
    ],
)
def test_a_refusal_names_each_element_and_nothing_else(expressions, named):
    warning = {"severity": "warning", "code": "informational", "expression": ["DocumentReference.text"]}
    issues = [{"severity": "error", "code": "value", "diagnostics": "Doe", "expression": [one]} for one in expressions]
    error = failure(422, "a write", {"issue": [warning, *issues]})
    assert str(error) == f"the FHIR server answered 422 (value at {named}) to a write"
