"""The reviewers' daily email, which the schedule sets off. It has counts and a link, and nothing about any patient.

Each address gets at most one a day, and none while no link waits. A failure is logged, and tried again later.
"""

import smtplib
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from email.message import EmailMessage
from email.utils import formatdate, make_msgid
from urllib.parse import unquote, urlsplit

from afternote.errors import TransientError
from afternote.logs import log
from afternote.settings import Settings
from afternote.store.connection import Redis
from afternote.store.reviews.queue import count_waiting, expiring_after
from afternote.store.reviews.subscribers import Subscriber, emailed, mark_emailed, subscribers, take_turn

_RETRY_SECONDS = 600
_TIMEOUT_SECONDS = 10


def send_reminders(redis: Redis, settings: Settings, now: datetime) -> None:
    at = settings.review_email_at
    local = now.astimezone(at.tzinfo or UTC)
    if not settings.smtp_url or local.time() < at.replace(tzinfo=None) or not count_waiting(redis):
        return
    if not take_turn(redis, _RETRY_SECONDS):
        return
    named = [
        Subscriber(each.email, settings.signer_ids(name)) for name, each in settings.reviewers.items() if each.email
    ]
    day = local.date().isoformat()
    done = emailed(redis, day)
    if not (due := {each.email: each for each in (*subscribers(redis), *named) if each.email not in done}):
        return
    try:
        with mail_server(settings) as server:
            for address, subscriber in due.items():
                try:
                    server.send_message(_reminder(redis, settings, subscriber, now))
                except smtplib.SMTPRecipientsRefused as error:
                    log.warning("the mail server refused a reviewer's address", address=address)
                    if all(code < 500 for code, _ in error.recipients.values()):
                        continue
                mark_emailed(redis, day, address)
    except TransientError as error:
        log.warning("the reviewers' emails will be tried again", cause=str(error))


@contextmanager
def mail_server(settings: Settings) -> Iterator[smtplib.SMTP]:
    """A password is sent only over TLS. The email itself holds nothing secret, so a plain relay will do."""
    assert settings.smtp_url
    url = urlsplit(settings.smtp_url.get_secret_value())
    host, port = url.hostname or "", url.port or 0
    try:
        with (
            smtplib.SMTP_SSL(host, port, timeout=_TIMEOUT_SECONDS, context=ssl.create_default_context())
            if url.scheme == "smtps"
            else smtplib.SMTP(host, port, timeout=_TIMEOUT_SECONDS)
        ) as server:
            if url.username:
                if url.scheme == "smtp":
                    server.starttls(context=ssl.create_default_context())
                server.login(unquote(url.username), unquote(url.password or ""))
            yield server
    except OSError as error:
        raise TransientError(f"the mail server failed ({type(error).__name__}): check smtp_url") from None


def _reminder(redis: Redis, settings: Settings, subscriber: Subscriber, now: datetime) -> EmailMessage:
    sender, waiting = settings.review_email_from or "", count_waiting(redis)
    expiring = count_waiting(redis, asked_by=now.timestamp() - expiring_after(settings))
    message = EmailMessage()
    message["Subject"] = f"Patient education links waiting for review: {waiting:,}"
    message["From"], message["To"] = sender, subscriber.email
    message["Date"], message["Message-ID"] = formatdate(now.timestamp()), make_msgid(domain=sender.partition("@")[2])
    message["Auto-Submitted"] = "auto-generated"
    lines = [
        f"Of notes that you signed: {count_waiting(redis, subscriber.signer_ids):,}",
        f"In all: {waiting:,}",
        *([f"Soon to expire unsent: {expiring:,}"] if expiring else ()),
        f"\nReview them at {settings.public_address('review')}",
    ]
    message.set_content("\n".join(lines))
    return message
