"""The operator's commands: `afternote trace`, `failed`, `removals`, `pause`, `resume`, `restored` and `erase`."""

import getpass
import os
from collections.abc import Iterable, Sequence
from datetime import datetime
from pathlib import Path

import click
import msgspec

from afternote import logs
from afternote.cli.private_files import create_private
from afternote.cli.tables import columns
from afternote.cli.terminal import printable
from afternote.operations.actions import Operator
from afternote.operations.standing import look_up
from afternote.operations.words import ago, count, sentence
from afternote.settings import load_settings
from afternote.store import failures
from afternote.store.connection import connect
from afternote.store.failures import Failure
from afternote.store.removals import list_removals as read_removals

json_option = click.option("--json", "as_json", is_flag=True, help="Print a JSON object a line.")
_ids = click.argument("ids", metavar="[ID]...", nargs=-1)
_cause = click.option("--cause", metavar="WORDS", help="Only the failures whose cause has these words.")
_all = click.option("--all", "everything", is_flag=True, help="Every failure.")
_yes = click.option("--yes", is_flag=True, help="Do not ask first.")


@click.command()
@click.argument("name", metavar="ID")
@json_option
def trace(name: str, as_json: bool) -> None:
    """Show where a note stands, and its history. ID is a control id (MSH-10), a document id, or a log's entry id."""
    operator = _operator()
    found = look_up(operator.redis, operator.settings, name)
    if not found:
        raise click.ClickException(
            f"no message has that id; history lasts {count(operator.settings.history_days, 'day')}"
        )
    if as_json:
        for standing in found:
            lines = [{"at": each.at, **msgspec.structs.asdict(each.line)} for each in standing.note.history]
            print_json(line | {"now": standing.sentence} for line in lines or [{"outcome": "waiting"}])
        return
    for standing in found:
        click.secho(printable(standing.sentence), bold=True)
        rows = [
            (_time(each.at), line.entry, line.outcome, line.source, line.document, line.message_id, line.reason)
            for each in standing.note.history
            for line in [each.line]
        ]
        if rows:
            click.echo(columns([("TIME (UTC)", "ENTRY", "OUTCOME", "SOURCE", "DOCUMENT", "MESSAGE", "REASON"), *rows]))


@click.group()
def failed() -> None:
    """List or replay failed messages. An ID is the entry id that `failed list` shows."""


@failed.command("list")
@_cause
@click.option("--all", "everything", is_flag=True, help="Each failure, and not only the latest five of a cause.")
@json_option
def list_failed(cause: str | None, everything: bool, as_json: bool) -> None:
    """Show failures by cause, commonest first."""
    redis = _operator().redis
    groups = failures.by_cause(redis, examples=2**62 if everything or as_json else 5)
    groups = [group for group in groups if _contains(group.cause, cause)]
    if as_json:
        print_json(msgspec.structs.asdict(failure) for group in groups for failure in group.latest)
        return
    for group in groups:
        click.secho(printable(f"{count(group.count, 'failure')}: {group.cause}"), bold=True)
        rows = [(f.entry, ago(f.at), f.stage, f.source, f.message_id or f.document) for f in group.latest]
        click.echo(columns(rows, indent="  "))
        if unshown := group.count - len(rows):
            click.echo(f"  and {unshown:,} more, which --all shows")
    if not groups:
        click.echo("No failure has those words in its cause." if cause else "No failures.")


@failed.command()
@_ids
@_cause
@_all
def replay(ids: tuple[str, ...], cause: str | None, everything: bool) -> None:
    """Try failures again: all of them, unless IDs or --cause choose some. Replaying never doubles a note."""
    operator = _operator()
    chosen = _choose(operator, ids, cause, everything)
    click.echo(sentence(operator.replay(chosen)))


@failed.command()
@_ids
@_cause
@_all
@_yes
def discard(ids: tuple[str, ...], cause: str | None, everything: bool, yes: bool) -> None:
    """Give up on failures that can never succeed. Their messages are deleted."""
    if not (ids or cause or everything):
        raise click.UsageError("choose failures by ID, --cause or --all")
    operator = _operator()
    chosen = _choose(operator, ids, cause, everything)
    if chosen and not yes:
        click.confirm(f"Discard {count(len(chosen), 'failure')}? They can never be replayed", abort=True)
    click.echo(sentence(operator.discard(chosen)))


@failed.command()
@click.argument("name", metavar="ID")
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
def save(name: str, file: Path) -> None:
    """Write a failed message to a new FILE, for `afternote check FILE`. It holds patient data."""
    operator = _operator()
    chosen = _choose(operator, [name], None, False)[:1]
    _, message = next(failures.kept_messages(operator.redis, chosen), (None, None))
    if message is None:
        raise click.ClickException("that message was read and then deleted; it is its delivery that failed")
    operator.record("saved a failed message to a file", entry=name)
    create_private(file, message.body)
    click.echo(f"Saved {file}. It holds patient data: delete it when you are done.")


@click.group()
def removals() -> None:
    """Resources that a person must remove or review, as Afternote may not withdraw their links."""


@removals.command("list")
@json_option
def list_removals(as_json: bool) -> None:
    """Show them, oldest first."""
    found = read_removals(_operator().redis)
    if as_json:
        print_json(found)
        return
    rows = [(each.resource, ago(each.since), each.source, each.document) for each in found]
    click.echo(columns([("RESOURCE", "SINCE", "SOURCE", "DOCUMENT"), *rows]) if rows else "Nothing to remove by hand.")


@removals.command()
@click.argument("resources", metavar="RESOURCE...", nargs=-1, required=True)
def done(resources: tuple[str, ...]) -> None:
    """Take resources, each named as Type/id, off the list once they have been dealt with."""
    operator = _operator()
    # An entry may have a remark after the resource's name.
    names = {each.resource: each.resource.partition(" ")[0] for each in read_removals(operator.redis)}
    _require_known(resources, {*names, *names.values()}, "not on the list")
    click.echo(sentence(operator.removed([entry for entry, name in names.items() if {entry, name} & set(resources)])))


@click.command()
def pause() -> None:
    """Stop analysis and delivery on every worker, once the notes in hand are done."""
    click.echo(sentence(_operator().pause()) + " Messages are still accepted, and wait for `afternote resume`.")


@click.command()
def resume() -> None:
    """Let workers take notes again."""
    click.echo(sentence(_operator().resume()))


@click.command()
def restored() -> None:
    """Say that Redis was restored from a backup. A worker that has kept its home folder notices by itself."""
    click.echo(sentence(_operator().restored()))


@click.command()
@click.argument("patient")
@click.option("--issuer", help="The identifier's system or assigning authority, if several use that number.")
@_yes
def erase(patient: str, issuer: str | None, yes: bool) -> None:
    """Erase all that Afternote stores about a PATIENT: an identifier's value, or Patient/id.

    Links in the record system stay there, and can no longer be withdrawn by Afternote.
    """
    operator = _operator()
    if not yes:
        click.confirm("Links in this patient's chart can then no longer be withdrawn. Erase?", abort=True)
    erased = operator.erase(patient, issuer)
    amounts = count(erased.documents, "note"), count(erased.messages, "message"), count(erased.bundles, "Bundle")
    if erased.documents or erased.messages or erased.bundles or erased.traces:
        click.echo("Erased {}, {} waiting or failed, and {} in the outbox.".format(*amounts))
    elif not erased.shared_messages and not erased.server_fault:
        raise click.ClickException("nothing is stored under that identifier; give it exactly as messages do")
    if erased.server_fault:
        raise click.ClickException(
            f"notes under the patient's other identifiers may be left, so erase again: {erased.server_fault}"
        )
    if erased.shared_messages:
        entries = ", ".join(erased.shared_messages)
        raise click.ClickException(
            f"left, as they may carry another patient's note: {entries}; erase again once they are done"
        )


def _operator() -> Operator:
    settings = load_settings()
    logs.configure(settings.log_level, settings.log_format)
    return Operator(connect(settings), settings, shell_user())


def shell_user() -> str:
    try:
        user = os.environ.get("SUDO_USER") or getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        user = f"uid {os.getuid()}"
    return f"{user} (shell)"


def _choose(operator: Operator, ids: Sequence[str], cause: str | None, everything: bool) -> list[Failure]:
    if everything and (ids or cause):
        raise click.UsageError("--all goes with no ID or --cause")
    found = [failure for failure in failures.list_failures(operator.redis) if _contains(failure.cause, cause)]
    _require_known(ids, {name for failure in found for name in (failure.id, failure.entry)}, "no such failure")
    if cause and not found:
        raise click.ClickException("no failure has those words in its cause")
    named = set(ids)
    return [failure for failure in found if not named or named & {failure.id, failure.entry}]


def _contains(cause: str, words: str | None) -> bool:
    return (words or "").casefold() in cause.casefold()


def _require_known(given: Sequence[str], known: set[str], complaint: str) -> None:
    if unknown := [name for name in given if name not in known]:
        raise click.ClickException(printable(f"{complaint}: {', '.join(unknown)}"))


def print_json(values: Iterable[object]) -> None:
    for value in values:
        click.echo(msgspec.json.encode(value).decode())


def _time(moment: datetime) -> str:
    return moment.isoformat(" ", "milliseconds")[:23]
