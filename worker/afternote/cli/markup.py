"""An explanation laid out for reading: the note in marked runs, and a row for each concept."""

from itertools import groupby
from typing import Literal

from msgspec import Struct

from afternote.cli.link_output import LinkOutput
from afternote.language.findings import Finding, Modifier, ParsedNote
from afternote.linking.candidates import Candidate
from afternote.linking.linker import Explanation, Linker

Role = Literal["plain", "linked", "passed", "excluded", "cue", "template"]


class Run(Struct, frozen=True):
    text: str
    role: Role
    row: int | None  # of its concept


class Row(Struct, frozen=True):
    concept: str
    type: str
    role: Role
    verdict: str
    mentions: tuple[tuple[str, str], ...]  # the words, and their section and modifiers
    page: str
    lookup: str
    scores: tuple[float, ...] | None  # CRF, TF*IDF, relevance, risk, score


class Markup(Struct, frozen=True):
    output: LinkOutput
    patient: str
    runs: tuple[Run, ...]
    rows: tuple[Row, ...]
    queries: tuple[str, ...]
    versions: str


def mark_up(explanation: Explanation, output: LinkOutput, linker: Linker) -> Markup:
    note, versions = explanation.note, explanation.analysis.versions
    linked = {link.concept for link in output.links}
    candidates = sorted(explanation.candidates, key=lambda c: (c.concept.name not in linked, -c.score))
    rows = tuple(_row(candidate, candidate.concept.name in linked, note, linker) for candidate in candidates)
    return Markup(
        output,
        _patient(note),
        _runs(note, candidates, rows),
        rows,
        tuple(explanation.queries),
        f"Afternote {versions.software}, model {versions.model}, library {versions.library}",
    )


def _row(candidate: Candidate, linked: bool, note: ParsedNote, linker: Linker) -> Row:
    listing = linker.lexicon.pages.get(candidate.url)
    lookups = {
        "listed": "listed for this concept",
        "searched": f"found by the query “{candidate.query}”",
        "broader": f"MeSH's broader concept, as the query “{candidate.query}” found none",
    }
    return Row(
        candidate.concept.name,
        candidate.concept.type,
        "linked" if linked else "passed" if candidate.score else "excluded",
        "Linked" if linked else f"Dropped: {candidate.dropped or 'nothing is linked by concept here'}",
        tuple(dict.fromkeys((note.quote(finding), _modifiers(finding, note)) for finding in candidate.findings)),
        listing.title if listing else "",
        lookups[candidate.match] if listing else "",
        (candidate.crf, candidate.tf_idf, candidate.relevance, candidate.risk, candidate.score)
        if candidate.score
        else None,
    )


def _modifiers(finding: Finding, note: ParsedNote) -> str:
    section = finding.sentence.section.name
    parts = [] if section == "none" else [f"section: {section}"]
    parts += [f"line: {finding.line_kind}", *["template text"] * finding.template]
    for name, modifier in finding.modifiers.items():
        cue = f"“{note.quote(modifier)}”" if modifier.end else "by its section"
        parts.append(f"{name} {modifier.value} ({cue})" if modifier.value else f"{name} ({cue})")
    return ", ".join(parts)


def _runs(note: ParsedNote, candidates: list[Candidate], rows: tuple[Row, ...]) -> tuple[Run, ...]:
    """The note's text exactly as it was sent, character by character."""
    marks: list[tuple[Role, int | None]] = [("plain", None)] * len(note.text)
    spans = note.token_spans()

    def mark(part: Finding | Modifier, role: Role, row: int | None) -> None:
        if part.start < part.end:
            start, end = spans[part.start][0], spans[part.end - 1][1]
            marks[start:end] = [(role, row)] * (end - start)

    for start, end in note.template_spans():
        marks[start:end] = [("template", None)] * (end - start)
    for finding in note.findings:
        for modifier in finding.modifiers.values() if finding.excluded else ():
            mark(modifier, "cue", None)
    for number, (candidate, row) in enumerate(zip(candidates, rows, strict=True)):
        for finding in candidate.findings:
            if finding.excluded or not finding.template:
                mark(finding, "excluded" if finding.excluded else row.role, number)
    marked = groupby(zip(marks, note.text, strict=True), key=lambda pair: pair[0])
    return tuple(Run("".join(character for _, character in run), *kind) for kind, run in marked)


def _patient(note: ParsedNote) -> str:
    age = note.patient.age
    years = "age unknown" if age is None else f"{age * 12:.0f} months old" if age < 2 else f"{int(age)} years old"
    return f"{years}, {note.patient.sex or 'sex unknown'}"
