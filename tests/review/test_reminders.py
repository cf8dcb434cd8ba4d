"""The alert before expiry, and the daily email through a real SMTP server."""

import ssl
from datetime import UTC, datetime, timedelta
from email import message_from_bytes, policy

import pytest
import trustme
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult
from msgspec.structs import replace

from afternote.operations.alerts import alerts
from afternote.programs import free_port
from afternote.runtime.reminders import send_reminders
from afternote.settings import Settings
from afternote.store import keys
from afternote.store.reviews.subscribers import Subscriber, subscribe
from tests.review.support import HIV, Ward

NOON = datetime.now(UTC).replace(hour=12, minute=0)


class Mailbox(list):
    async def handle_RCPT(self, server, session, envelope, address, options):
        envelope.rcpt_tos.append(address)
        return "550 no such user" if address.startswith("left") else "250 OK"

    async def handle_DATA(self, server, session, envelope):
        self.append(message_from_bytes(envelope.content, policy=policy.default))
        return "250 OK"


@pytest.fixture(scope="module")
def held(site, fhir_server):
    ward = Ward(site, fhir_server)
    ward.send(HIV, signer="4021^Ray^Ana")
    ward.send(HIV, patient=ward.b, document="2")
    return ward


@pytest.fixture
def mail(held):
    """Starts a server, and sends what is due at a time."""
    redis, port, servers = held.site.redis, free_port(), []
    redis.delete(keys.REVIEW_SUBSCRIBERS, *redis.keys(keys.REVIEW_EMAILED + "*"))

    class Mail:
        box = Mailbox()

        def start(self, **options):
            servers.append(Controller(self.box, hostname="127.0.0.1", port=port, **options))
            servers[-1].start()

        def send(self, now, login=""):
            redis.delete(keys.REVIEW_EMAILING)
            settings = Settings(
                smtp_url=f"smtp://{login}127.0.0.1:{port}",
                review_email_from="afternote@hospital.example",
                public_url="https://afternote.hospital.example/",
                reviewers={"ana": {"email": "ana@hospital.example", "signer_ids": [4021]}},
            )
            send_reminders(redis, settings, now)
            return [message["To"] for message in self.box]

    yield Mail()
    for server in servers:
        server.stop()


def test_each_reviewer_gets_one_email_a_day_with_counts_a_link_and_no_patient(mail, held):
    subscribe(held.site.redis, "gone", Subscriber("left@hospital.example", ()))
    subscribe(held.site.redis, "ben", Subscriber("ben@hospital.example", ("ben",)))
    assert mail.send(NOON) == []
    mail.start()
    assert mail.send(NOON - timedelta(minutes=1)) == []
    assert mail.send(NOON) == mail.send(NOON + timedelta(hours=5)) == ["ben@hospital.example", "ana@hospital.example"]
    assert mail.box[-1].get_content().splitlines() == [
        "Of notes that you signed: 1",
        "In all: 2",
        "",
        "Review them at https://afternote.hospital.example/review",
    ]
    assert len(mail.send(NOON + timedelta(days=12))) == 4
    assert "Soon to expire unsent: 2" in mail.box[-1].get_content()


@pytest.mark.filterwarnings("ignore:Session.login_data")
def test_a_password_goes_only_over_trusted_tls(mail, tmp_path, monkeypatch):
    authority, tls, logins = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH), []
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    mail.start(tls_context=tls, authenticator=lambda *given: logins.append(given[-1]) or AuthResult(success=True))
    assert (mail.send(NOON, "me:p%40ss@"), logins) == ([], [])
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    assert (mail.send(NOON, "me:p%40ss@"), logins) == (["ana@hospital.example"], [(b"me", b"p@ss")])


@pytest.mark.parametrize(("days", "shown"), [(10, []), (11, ["A held link expires unsent in 3 days"])])
def test_an_alert_comes_before_a_link_expires(held, days, shown):
    status = held.site.status()
    assert (status.review_waiting, status.review_oldest_seconds > 0) == (2, True)
    found = alerts(replace(status, review_oldest_seconds=days * 86_400), held.site.settings)
    assert [alert.what for alert in found if alert.name == "review-expiring"] == shown
