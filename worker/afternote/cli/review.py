"""`afternote review`: the review queue, its audit record and its decisions, from the shell."""

from datetime import UTC, datetime, timedelta
from itertools import chain
from pathlib import Path

import click

from afternote.cli.operate import json_option, print_json, shell_user
from afternote.cli.private_files import create_private
from afternote.cli.tables import columns
from afternote.cli.terminal import printable
from afternote.errors import PermanentError
from afternote.evaluation.sheet import decisions_sheet
from afternote.operations.reviewing import Reviewer
from afternote.operations.words import ago, count
from afternote.policy.review import DECLINES, Verdict
from afternote.settings import load_settings
from afternote.spreadsheets import write_rows
from afternote.store.connection import connect
from afternote.store.reviews.audit import AuditEntry, read_audit
from afternote.store.reviews.queue import WaitingLink, all_waiting

_AUDIT_HEADER = ("time", "who", "action", "patient", "issuer", "source", "document", "pages", "urls", "detail")

_new_file = click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
_days = click.option("--days", type=click.IntRange(1, 36_500), help="Only the last so many days. [default: all]")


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


@review.command()
@click.argument("link_id", metavar="ID")
def undo(link_id: str) -> None:
    """Take back a decision. The link waits again, and leaves the chart if it was released."""
    _reviewer().undo(link_id.strip().lower())
    click.echo("Undone.")


@review.command()
@_new_file
@_days
def audit(file: Path, days: int | None) -> None:
    """Write the record of who saw and decided what to a new CSV FILE. It holds patient data."""
    reviewer = _reviewer()
    reviewer.exported("the audit record")
    rows = map(_audited, read_audit(reviewer.redis, _since(days)))
    create_private(file, write_rows(chain([_AUDIT_HEADER], rows)))
    click.echo(f"Wrote {file}. It names patients and their pages: guard it.")


@review.command()
@_new_file
@_days
@click.option("--sampled", is_flag=True, help="Only the random sample, which stands for the links that are not held.")
def export(file: Path, days: int | None, sampled: bool) -> None:
    """Write the decisions to a new CSV FILE, as a marked sheet for `afternote evaluate`. It holds patient data."""
    reviewer = _reviewer()
    sheet, decisions = decisions_sheet(read_audit(reviewer.redis, _since(days)), only_sampled=sampled)
    if not decisions:
        raise click.ClickException(f"no {'sampled ' * sampled}link has been decided{' in that time' * bool(days)}")
    reviewer.exported("the decisions")
    create_private(file, sheet)
    click.echo(f"Wrote {count(decisions, 'decision')} to {file}. It names patients and their pages: guard it.")
    click.echo(f"To score it, run: afternote evaluate {file}")


@review.command()
@click.argument("url")
def unhold(url: str) -> None:
    """Stop holding a page that the nightly refresh began to hold. `afternote report` lists those."""
    click.echo(printable(f"{_reviewer().lift_hold(url).title} is no longer held for being often declined."))


def _since(days: int | None) -> float:
    return (datetime.now(UTC) - timedelta(days=days)).timestamp() if days else 0


def _audited(entry: AuditEntry) -> tuple[str, ...]:
    """Ids follow a word, or Excel would drop their leading zeros."""
    patient, document = entry.patient, entry.document
    return (
        entry.at.isoformat(timespec="milliseconds"),
        entry.who,
        entry.action,
        *((f"id {patient.as_sent}", patient.authority or "") if patient else ("", "")),
        *((document.source, f"id {document.value}") if document else ("", "")),
        " | ".join(page.title for page in entry.pages),
        " | ".join(page.url for page in entry.pages),
        entry.detail,
    )


def _decide(ids: tuple[str, ...], verdict: Verdict, done: str) -> None:
    """An id that cannot be decided does not stop the others."""
    reviewer, refused = _reviewer(), []
    for link_id in dict.fromkeys(ids):
        try:
            question = reviewer.decide(link_id.strip().lower(), verdict)
        except PermanentError as error:
            refused.append(printable(f"{link_id}: {error}"))
        else:
            click.echo(printable(f"{done} {question.page.title} for {question.latest.patient.as_sent}."))
    if refused:
        raise click.ClickException("\n".join(refused))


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
