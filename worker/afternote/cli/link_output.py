"""What `afternote link` and `explain` report of one document. schemas/link-output.schema.json is made from it."""

from collections.abc import Iterable, Iterator
from itertools import islice

from msgspec import UNSET, Struct, UnsetType

from afternote.linking.linker import BATCH, Case, Explanation, Linker
from afternote.notes import NoteEvent, Outcome
from afternote.policy.plan import LinkPlan, PlannedLink, plan_links
from afternote.policy.visits import waits_for_discharge
from afternote.salience.frequencies import Snapshot


class ShownLink(Struct, frozen=True):
    url: str
    title: str
    concept: str
    why: str
    score: float
    held: bool
    holds: tuple[str, ...]


class LinkOutput(Struct, frozen=True):
    """One line of `afternote link --json`."""

    file: str
    outcome: Outcome
    reason: str
    patient: str | None
    document: str | None
    retracts: tuple[str, ...]
    links: tuple[ShownLink, ...]
    text: str | UnsetType = UNSET


def explain_notes(
    linker: Linker, notes: Iterable[tuple[str, NoteEvent]], snapshot: Snapshot | None = None
) -> Iterator[tuple[str, NoteEvent, Explanation | None]]:
    """Each note, with the name of its file and, if it is to be processed, its explanation."""
    waiting = iter(notes)
    while batch := list(islice(waiting, BATCH)):
        cases = [Case.of(note) for _, note in batch if note.outcome is Outcome.PROCESSED]
        found = iter(linker.explain_all(cases, snapshot))
        yield from ((file, note, next(found) if note.outcome is Outcome.PROCESSED else None) for file, note in batch)


def describe(
    file: str, note: NoteEvent, linker: Linker, explanation: Explanation | None, with_text: bool
) -> LinkOutput:
    plan = plan_links(note, explanation.analysis, linker.settings) if explanation else LinkPlan()
    waits = explanation and waits_for_discharge(note, linker.settings)
    withheld = plan.exclusion or ("a stay's links come from its discharge summary" if waits else "")
    return LinkOutput(
        file=file,
        outcome=note.outcome,
        reason=f"nothing would be written: {withheld}" if withheld else note.reason,
        patient=note.patient.as_sent if note.patient else None,
        document=note.document.value if note.document else None,
        retracts=tuple(dict.fromkeys(document.value for document in note.retracts)),
        links=tuple(map(_shown, plan.links)),
        text=note.text if with_text else UNSET,
    )


def _shown(planned: PlannedLink) -> ShownLink:
    link, page = planned.link, planned.page
    return ShownLink(page.url, page.title, link.concept, link.why, link.score, bool(planned.holds), planned.reasons)
