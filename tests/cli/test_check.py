"""`afternote check`, against real servers."""

import socket

import pytest
import trustme

from afternote.operations.checks import run_checks
from afternote.programs import free_port
from tests.messages import mdm
from tests.runtime.site import Site, until


@pytest.fixture
def check(monkeypatch, redis_url):
    def run(**settings):
        for name, value in ({"http_port": 0, "mllp_port": 0} | settings).items():
            monkeypatch.setenv(f"AFTERNOTE_{name.upper()}", str(value))
        return [f"{mark} {subject}: {words}" for subject, (mark, words) in run_checks()]

    return run


def to_fix(lines):
    return [line.removeprefix("FIX ") for line in lines if line.startswith("FIX")]


def test_a_sound_site_has_nothing_to_fix_and_nothing_is_written(check, fhir, redis_client):
    lines = check(fhir_url=fhir.url)
    assert to_fix(lines) == []
    assert {"ok FHIR", "ok Redis", "ok library", "warn workers", "off console"} <= {x.split(":")[0] for x in lines}
    assert (fhir.all(), redis_client.xlen("afternote:inbox")) == ([], 0)


def test_every_fault_is_named_in_one_run_and_no_secret_is(check, fhir, redis_server, tmp_path):
    fhir.require_bearer("right-token")
    (tmp_path / "garbled.pem").write_text("no certificate")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        lines = check(
            fhir_ulr=fhir.url,
            fhir_url=fhir.url,
            fhir_token="wrong-token",
            redis_url=f"redis://:wrong-password@127.0.0.1:{redis_server.port}",
            opensearch_url=f"http://127.0.0.1:{closed.getsockname()[1]}",
            mllp_certificate_file=tmp_path / "garbled.pem",
            http_certificate_file=tmp_path / "missing.pem",
        )
    faults = to_fix(lines)
    subjects = ["settings", "settings", "search", "Redis", "FHIR", "MLLP", "HTTP"]
    assert [fault.partition(":")[0] for fault in faults] == subjects
    assert faults[0].endswith("did you mean AFTERNOTE_FHIR_URL?")
    assert "check the user and password in redis_url" in faults[3]
    assert "wrong-" not in "".join(lines)


@pytest.mark.parametrize(
    ("name", "value", "advice"),
    [("maxmemory-policy", "allkeys-lru", "noeviction"), ("appendonly", "no", "appendonly yes")],
)
def test_a_redis_that_could_lose_notes_must_be_fixed(check, tmp_path, name, value, advice):
    with Site(tmp_path, [f"{name} {value}"]) as site:
        [fault] = to_fix(check(redis_url=site.server.url))
    assert advice in fault


def test_bad_settings_and_a_busy_port_are_named(check):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        assert any(line.startswith("warn MLLP") for line in check(mllp_port=busy.getsockname()[1]))
    [fault] = to_fix(check(console_users__alice="short"))
    assert "console_users.alice: Value error, a password must have 12 characters" in fault


def test_the_exit_code_says_whether_a_site_or_a_message_is_sound(tmp_path):
    site = Site(tmp_path, http_port=0, mllp_port=0)
    (tmp_path / "note.hl7").write_bytes(mdm())
    message, without_redis = site.run("check", "note.hl7"), site.run("check")
    assert (message.returncode, "processed" in message.stdout) == (0, True)
    assert (without_redis.returncode, without_redis.stdout.splitlines()[-1]) == (1, "1 to fix.")


def test_redis_with_tls_and_a_login_works_by_settings(check, tmp_path):
    authority, port = trustme.CA(), free_port()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem := tmp_path / "redis.pem")
    config = [f"tls-port {port}", f"tls-cert-file {pem}", f"tls-key-file {pem}", "tls-auth-clients no"]
    config.append("user afternote on >s3cret ~afternote:* +@all -@admin +bgrewriteaof")
    url = f"rediss://afternote:s3cret@127.0.0.1:{port}/0"
    with Site(tmp_path, config, redis_url=url, redis_ca_file=tmp_path / "ca.pem") as site:
        site.start_worker(1)
        site.send(mdm())
        assert site.history("D1")[-1][0] == "delivered"
        until(lambda: site.status().workers)
        [untrusted] = to_fix(check(redis_url=url))
        assert "certificate" in untrusted
        assert to_fix(check(redis_url=url, redis_ca_file=tmp_path / "ca.pem")) == []
        assert site.run("stats", "refresh").returncode == 0
    assert [line for line in site.log_lines() if "cause" in line or "error" in line] == []
