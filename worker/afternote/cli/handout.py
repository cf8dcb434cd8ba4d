"""`afternote handout`: the handout that a note would give, written to a file with no server."""

from pathlib import Path

import click
from msgspec.structs import replace

from afternote.cli.private_files import replace_private
from afternote.cli.site_counts import published_counts, site_option
from afternote.delivery.handout.model import Handout, compose
from afternote.delivery.handout.render import ContentType, render
from afternote.errors import PermanentError
from afternote.intake.files import read_file
from afternote.linking.linker import Case, Linker
from afternote.notes import DocumentId, NoteEvent, Outcome, language_code
from afternote.policy.plan import LinkStatus, plan_links
from afternote.policy.visits import corrected
from afternote.salience.frequencies import Snapshot
from afternote.settings import Settings, load_settings

_FORMS: dict[str, ContentType] = {".pdf": "application/pdf", ".html": "text/html", ".txt": "text/plain"}


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.option(
    "--out", metavar="OUT", required=True, type=click.Path(path_type=Path), help="A .pdf, .html or .txt file."
)
@click.option("--language", metavar="CODE", help="The patient's language, such as es, in place of the message's.")
@click.option("--source", metavar="NAME", help="Read the file with this source's settings.")
@site_option
def handout(file: Path, out: Path, language: str | None, source: str | None, site: bool) -> None:
    """Write the patient's handout for a note, with no server. Held links are left out.

    Of several notes about one patient, it takes the last discharge summary, or else the last note, less what an
    addendum takes back.
    """
    if out.suffix.lower() not in _FORMS:
        raise PermanentError("--out must end in .pdf, .html or .txt")
    settings = load_settings()
    made, held = handout_for_file(file, settings, language, source, published_counts(settings) if site else None)
    replace_private(out, render(made, _FORMS[out.suffix.lower()]), made_from=file)
    pages = sum(len(group.items) for group in made.groups)
    left_out = f" Held for review, and left out: {held}." if held else ""
    click.echo(f"Wrote {click.format_filename(out)}, with {pages} link{'s' * (pages > 1)}.{left_out}")


def handout_for_file(
    file: Path,
    settings: Settings,
    language: str | None = None,
    source: str | None = None,
    snapshot: Snapshot | None = None,
) -> tuple[Handout, int]:
    """The handout, and the number of held links that it leaves out."""
    note, *addenda = _note_and_addenda(file, settings, source)
    if language:
        note = replace(note, demographics=replace(note.demographics, language=language_code([language])))
    explanations = Linker.open(settings).explain_all([Case.of(each) for each in (note, *addenda)], snapshot)
    analysis, *corrections = (each.analysis for each in explanations)
    plan = plan_links(note, corrected(analysis, corrections), settings)
    active, held = plan.with_status(LinkStatus.ACTIVE), plan.with_status(LinkStatus.HELD)
    if not active:
        reasons = "; ".join(dict.fromkeys(reason for each in held for reason in each.reasons))
        cause = f"every link is held for review ({reasons})" if held else "the note calls for no links"
        raise PermanentError(f"there is no handout: {plan.exclusion or cause}")
    links, withheld = [each.link for each in active], [each.link for each in held]
    return compose(links, plan.language, note.visit_date, settings, withheld), len(held)


def _note_and_addenda(file: Path, settings: Settings, source: str | None) -> list[NoteEvent]:
    signed: dict[DocumentId | None, NoteEvent] = {}
    cause = "the file has no note"
    for event in read_file(file, settings, source):
        for document in event.retracts:
            signed.pop(document, None)
        if event.outcome is Outcome.PROCESSED and event.text:
            signed[event.document] = event
        else:
            cause = event.reason or f"the note is {event.outcome}"
        if len({note.patient.as_sent for note in signed.values() if note.patient}) > 1:
            raise PermanentError("the file has notes about several patients: give it one patient's")
    if not signed:
        raise PermanentError(f"there is no handout: {cause}")
    chosen = max(reversed(signed.values()), key=lambda note: (not note.appends, note.discharge_summary))
    return [chosen, *(note for note in signed.values() if note.appends and note.appends == chosen.document)]
