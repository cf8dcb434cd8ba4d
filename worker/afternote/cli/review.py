"""`afternote review`."""

from datetime import UTC, datetime, timedelta

import click

from afternote.cli.operate import json_option, print_json, shell_user
from afternote.cli.tables import columns
from afternote.cli.terminal import printable
from afternote.operations.reviewing import Reviewer
from afternote.operations.words import ago
from afternote.policy.review import DECLINES, Verdict
from afternote.settings import load_settings
from afternote.store.connection import connect
from afternote.store.reviews.queue import WaitingLink, all_waiting


@click.group()
def review() -> None:
    """List, release or decline the links that wait for a clinician. All of it goes on the audit record."""


@review.command("list")
@click.option("--patient", help="Only this patient's, named as messages do.")
@json_option
def list_waiting(patient: str | None, as_json: bool) -> None:
    """Show the waiting links by patient, oldest first. The output holds patient data."""
    reviewer = _reviewer()
    links = [
        link
        for link in all_waiting(reviewer.redis, reviewer.settings)
        if patient in (None, link.question.latest.patient.as_sent, link.question.latest.patient.value)
    ]
    reviewer.saw(links)
    rows = [_described(link, reviewer.settings.review_days) for link in links]
    if as_json:
        print_json(rows)
        return
    table = [
        (link.id, str(row["patient"]), link.question.page.title, ago(_asked(link)), "; ".join(link.question.reasons))
        for link, row in zip(links, rows, strict=True)
    ]
    click.echo(columns([("ID", "PATIENT", "PAGE", "SINCE", "HELD BECAUSE"), *table]) if table else "No links wait.")


@review.command()
@click.argument("ids", metavar="ID...", nargs=-1, required=True)
def release(ids: tuple[str, ...]) -> None:
    """Send waiting links to their patients."""
    _decide(ids, Verdict.RELEASED, "Released")


@review.command()
@click.argument("ids", metavar="ID...", nargs=-1, required=True)
@click.option(
    "--reason",
    type=click.Choice([each.value for each in DECLINES]),
    default=Verdict.NOT_NEEDED.value,
    show_default=True,
)
def decline(ids: tuple[str, ...], reason: str) -> None:
    """Keep waiting links from their patients. Later notes will not ask again."""
    _decide(ids, Verdict(reason), "Declined")


def _decide(ids: tuple[str, ...], verdict: Verdict, done: str) -> None:
    reviewer = _reviewer()
    for link_id in dict.fromkeys(ids):
        question = reviewer.decide(link_id.strip().lower(), verdict)
        click.echo(printable(f"{done} {question.page.title} for {question.latest.patient.as_sent}."))


def _described(link: WaitingLink, review_days: float) -> dict[str, object]:
    question, request = link.question, link.question.latest
    return {
        "id": link.id,
        "patient": request.patient.as_sent,
        "title": question.page.title,
        "url": question.page.url,
        "held": question.reasons,
        "mention": request.mention,
        "sentence": request.excerpt.text if request.excerpt else "",
        "source": request.document.source,
        "document": request.document.value,
        "visit": request.visit,
        "signer": request.signer.id if request.signer else "",
        "since": _asked(link),
        "expires": _asked(link) + timedelta(days=review_days),
    }


def _asked(link: WaitingLink) -> datetime:
    return datetime.fromtimestamp(link.question.asked, UTC)


def _reviewer() -> Reviewer:
    settings = load_settings()
    return Reviewer(connect(settings), settings, shell_user())
