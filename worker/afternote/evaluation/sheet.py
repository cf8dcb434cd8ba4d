"""The sheet of clinicians' verdicts, a row a link, which `afternote evaluate` scores.

A shadow sheet is marked in a spreadsheet. Decisions from the review page come out as the same sheet, already marked.
"""

import io
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from msgspec import Struct

from afternote.errors import PermanentError
from afternote.links import Analysis
from afternote.notes import DocumentId, NoteEvent, Outcome
from afternote.policy.plan import plan_links
from afternote.policy.review import Verdict
from afternote.settings import Settings
from afternote.spreadsheets import read_rows, write_rows
from afternote.store.reviews.audit import SAMPLE, AuditEntry

GRADES = {"central": 2, "useful": 1, "unneeded": 0, "misleading": -1}
HEADER = (
    *("note", "source", "document", "patient", "written", "type", "rank", "page", "url", "why", "held"),
    "verdict (central / useful / unneeded / misleading)",
    "missed (a topic that needed a link and got none)",
    "comment",
)

_READ = ("note", "rank", "verdict", "missed")
_VERDICTS = {form: grade for word, grade in GRADES.items() for form in (word, str(grade))}
# A review says that a link is right, but not whether it is central. A page that is not for the portal is still right.
_DECISIONS = {
    Verdict.RELEASED.value: GRADES["useful"],
    Verdict.NOT_BY_PORTAL.value: GRADES["useful"],
    Verdict.NOT_NEEDED.value: GRADES["unneeded"],
    Verdict.SWAPPED.value: GRADES["unneeded"],
    Verdict.UNTRUE.value: GRADES["misleading"],
}
_NOTHING = {"", "-", "–", "—", "0", "no", "none", "nothing", "n/a", "na"}


class Mark(Struct, frozen=True):
    """One row. A note with no links has one row, with no rank."""

    rank: int | None
    grade: int | None
    missed: str
    from_review: bool = False


def make_sheet(results: Sequence[tuple[NoteEvent, Analysis]], settings: Settings) -> bytes:
    rows = (
        (number, *_whereabouts(note), *link, "", "", "")
        for number, (note, analysis) in enumerate(results, 1)
        for link in _links(note, analysis, settings)
    )
    return write_rows([HEADER, *rows])


def decisions_sheet(entries: Iterable[AuditEntry], *, only_sampled: bool = False) -> tuple[bytes, int]:
    """The last decision on each patient's page that was not undone, and how many there are."""
    last: dict[tuple[str, str], AuditEntry] = {}
    for entry in entries:
        if entry.action == "undid":
            last.pop((entry.key, entry.pages[0].url), None)
        elif entry.action in (*_DECISIONS, "withdrew", "added"):
            last[entry.key, entry.pages[0].url] = entry
    notes: dict[DocumentId | None, list[AuditEntry]] = defaultdict(list)
    for entry in last.values():
        if not only_sampled or entry.detail == SAMPLE:
            notes[entry.document].append(entry)
    rows = [row for number, decided in enumerate(notes.values(), 1) for row in _decided(number, decided)]
    return write_rows([HEADER, *rows]), sum(map(len, notes.values()))


def _decided(number: int, entries: list[AuditEntry]) -> Iterator[tuple[object, ...]]:
    """A page that a clinician added is one that was missed."""
    note = _whereabouts(NoteEvent(outcome=Outcome.PROCESSED, document=entries[0].document, patient=entries[0].patient))
    for rank, entry in enumerate((entry for entry in entries if entry.action != "added"), 1):
        verdict, page = entry.detail if entry.action == "withdrew" else entry.action, entry.pages[0]
        yield number, *note, rank, page.title, page.url, "", "", verdict, "", entry.who
    if added := [entry.pages[0].title for entry in entries if entry.action == "added"]:
        yield number, *note, "", "(added)", "", "", "", "", ", ".join(added), ""


def _whereabouts(note: NoteEvent) -> tuple[str, ...]:
    """Ids follow a word, or Excel would drop their leading zeros and round the long ones."""
    assert note.document
    patient, written = note.patient, note.written or note.version
    issuer = patient and not patient.reference and (patient.authority or patient.system)
    return (
        note.document.source,
        f"id {note.document.value}",
        f"id {patient.as_sent}{f' ({issuer})' if issuer else ''}" if patient else "",
        f"{written:%Y-%m-%d}" if written else "",
        note.note_type,
    )


def _links(note: NoteEvent, analysis: Analysis, settings: Settings) -> Iterator[tuple[object, ...]]:
    plan = plan_links(note, analysis, settings)
    if not plan.links:
        yield "", f"(no links{plan.exclusion and ': '}{plan.exclusion})", "", "", ""
    for rank, planned in enumerate(plan.links, 1):
        yield rank, planned.page.title, planned.page.url, planned.link.why, ", ".join(planned.reasons)


def score_sheet(path: Path) -> dict[str, float]:
    """The figures of a marked sheet. Links without a verdict are counted, and left out of the shares."""
    notes = _read(path)
    links = [mark for marks in notes for mark in marks if mark.rank]
    grades = [mark.grade for mark in links if mark.grade is not None]
    if not grades:
        raise PermanentError(f"{path}: no link has a verdict yet; write {_choices()} in that column")
    reviewed = [marks for marks in notes if any(mark.grade is not None or mark.missed for mark in marks)]
    firsts = [mark for mark in links if mark.rank == 1 and not mark.from_review]
    shares = {
        "precision": [grade > 0 for grade in grades],
        "misleading": [grade < 0 for grade in grades],
        "first": [mark.grade == GRADES["central"] for mark in firsts if mark.grade is not None],
        "clean": [all(mark.grade != GRADES["misleading"] for mark in marks) for marks in reviewed],
        "missed": [any(mark.missed not in _NOTHING for mark in marks) for marks in reviewed],
    }
    counts = {"notes": len(reviewed), "links marked": len(grades), "links not marked": len(links) - len(grades)}
    return counts | {name: sum(cases) / len(cases) for name, cases in shares.items() if cases}


def _read(path: Path) -> list[list[Mark]]:
    try:
        # Excel's plain "CSV" is in the computer's own code page, but all that we need of a row is ASCII.
        text = path.read_bytes().decode("utf-8-sig", errors="replace")
    except OSError as error:
        raise PermanentError(f"cannot read {path}: {error.strerror}") from None
    if "\0" in text[:1000]:
        raise PermanentError(f'{path} is not a CSV file: in Excel, save it as "CSV UTF-8"')
    notes: dict[int, dict[int | None, Mark]] = defaultdict(dict)
    try:
        for line, row in read_rows(io.StringIO(text, newline=None).readlines(), _READ, _column):
            number, mark = _row(line, row)
            if notes[number].setdefault(mark.rank, mark) != mark:
                raise PermanentError(f"line {line}: this link of note {number} is marked otherwise in an earlier row")
    except PermanentError as error:
        raise PermanentError(f"{path}: {error}") from None
    return [list(marks.values()) for marks in notes.values()]


def _column(heading: str) -> str:
    return " ".join(re.findall("[a-z]+", heading.lower().partition("(")[0]))


def _row(line: int, row: dict[str, str]) -> tuple[int, Mark]:
    number, rank, verdict, missed = (_plain(row.get(name, "")) for name in _READ)
    if not re.fullmatch(r"[0-9]{1,9}", number) or not re.fullmatch(r"([1-9][0-9]?)?", rank):
        raise PermanentError(f"line {line}: `note` and `rank` must be the numbers that were exported")
    if rank and verdict and verdict not in _VERDICTS | _DECISIONS:
        raise PermanentError(f"line {line}: the verdict must be {_choices()}, or empty")
    if not rank:  # any verdict on having no links shows that the note was read
        return int(number), Mark(None, None, missed or ("none" if verdict else ""))
    return int(number), Mark(int(rank), (_VERDICTS | _DECISIONS).get(verdict), missed, verdict in _DECISIONS)


def _plain(cell: str) -> str:
    """Without the spaces, capitals, full stop, apostrophe and decimals that people and spreadsheets add."""
    return re.sub(r"[.,]0*$", "", cell.strip(" \t\n\u00a0\ufffd'").lower())


def _choices() -> str:
    *others, last = GRADES
    return f"{', '.join(others)} or {last}"
