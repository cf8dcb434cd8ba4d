"""Lays out an explanation for `afternote explain`: the note in marked runs, and what became of each mention.

The runs, joined, are exactly the note's text.
"""

from itertools import groupby
from typing import Literal

from msgspec import Struct

from afternote.cli.link_output import LinkOutput
from afternote.language.findings import Finding, Modifier, ParsedNote
from afternote.linking.candidates import Candidate, why_excluded
from afternote.linking.linker import Explanation, Linker

Role = Literal["plain", "linked", "passed", "excluded", "cue", "template"]


class ShownMention(Struct, frozen=True):
    id: int  # its place among the note's findings
    words: str
    role: Role
    reason: str  # why it does not count, if so
    details: str  # its section, kind of line and modifiers


class ConceptRow(Struct, frozen=True):
    """A concept, its mentions, and why it was linked or dropped."""

    concept: str
    type: str
    role: Role
    verdict: str
    mentions: tuple[ShownMention, ...]
    page: str
    lookup: str
    scores: tuple[float, ...] | None  # CRF, TF*IDF, relevance, risk, score

    @property
    def distinct_mentions(self) -> list[ShownMention]:
        return list({(each.words, each.reason, each.details): each for each in self.mentions}.values())


class Run(Struct, frozen=True):
    text: str
    role: Role
    mention: int | None  # its id


class Markup(Struct, frozen=True):
    output: LinkOutput
    patient: str
    runs: tuple[Run, ...]
    rows: tuple[ConceptRow, ...]
    queries: tuple[str, ...]
    versions: str


def mark_up(explanation: Explanation, output: LinkOutput, linker: Linker) -> Markup:
    note, versions = _Note(explanation.note), explanation.analysis.versions
    linked = {link.concept for link in output.links}
    candidates = sorted(explanation.candidates, key=lambda c: (c.concept.name not in linked, -c.score))
    rows = tuple(_row(candidate, candidate.concept.name in linked, note, linker) for candidate in candidates)
    return Markup(
        output,
        _patient(explanation.note),
        note.runs([mention for row in rows for mention in row.mentions]),
        rows,
        tuple(explanation.queries),
        f"Afternote {versions.software}, model {versions.model}, library {versions.library}",
    )


class _Note:
    """A parsed note, with the offsets of its tokens."""

    def __init__(self, parsed: ParsedNote) -> None:
        self._parsed = parsed
        self._spans = parsed.token_spans()
        self._ids = {id(finding): number for number, finding in enumerate(parsed.findings)}

    def mention(self, finding: Finding, role: Role) -> ShownMention:
        """`role` is its concept's, which the mention shares if it counts."""
        reason = why_excluded(finding)
        if reason:
            role = "excluded"
        elif finding.template:
            role, reason = "template", "it is template text, which cannot rule a concept in"
        return ShownMention(self._ids[id(finding)], self._words(finding), role, reason, self._details(finding))

    def runs(self, mentions: list[ShownMention]) -> tuple[Run, ...]:
        text, findings = self._parsed.text, self._parsed.findings
        cues = [cue for each in findings if each.excluded and not each.template for cue in each.modifiers.values()]
        # Later layers cover earlier ones.
        layers: list[tuple[tuple[int, int], Role, int | None]] = [
            *((span, "template", None) for span in self._parsed.template_spans()),
            *((self._span(cue), "cue", None) for cue in cues),
            *((self._span(findings[each.id]), each.role, each.id) for each in mentions),
        ]
        marks: list[tuple[Role, int | None]] = [("plain", None)] * len(text)
        for (start, end), role, mention in layers:
            marks[start:end] = [(role, mention)] * (end - start)
        marked = groupby(zip(marks, text, strict=True), key=lambda pair: pair[0])
        return tuple(Run("".join(character for _, character in run), *mark) for mark, run in marked)

    def _span(self, part: Finding | Modifier) -> tuple[int, int]:
        return (self._spans[part.start][0], self._spans[part.end - 1][1]) if part.start < part.end else (0, 0)

    def _words(self, part: Finding | Modifier) -> str:
        start, end = self._span(part)
        return " ".join(self._parsed.text[start:end].split())

    def _details(self, finding: Finding) -> str:
        section = finding.sentence.section.name
        parts = [*[f"section: {section}"] * (section != "none"), f"line: {finding.line_kind}"]
        for name, modifier in finding.modifiers.items():
            words = self._words(modifier)
            cue = f"“{words}”" if words else "by the note's layout" if modifier.end else "by its section"
            parts.append(f"{name} {modifier.value} ({cue})" if modifier.value else f"{name} ({cue})")
        return ", ".join(parts)


def _row(candidate: Candidate, linked: bool, note: _Note, linker: Linker) -> ConceptRow:
    listing = linker.lexicon.pages.get(candidate.url)
    lookups = {
        "listed": "listed for this concept",
        "searched": f"found by the query “{candidate.query}”",
        "site": f"the site's own page, found by a query for “{candidate.query}”",
        "broader": f"MeSH's broader concept, as the query “{candidate.query}” found none",
    }
    role: Role = "linked" if linked else "passed" if candidate.score else "excluded"
    return ConceptRow(
        candidate.concept.name,
        candidate.concept.type,
        role,
        "Linked" if linked else f"Dropped: {candidate.dropped or 'nothing is linked by concept here'}",
        tuple(note.mention(finding, "linked" if linked else "passed") for finding in candidate.findings),
        listing.title if listing else "",
        lookups[candidate.match] if listing else "",
        (candidate.crf, candidate.tf_idf, candidate.relevance, candidate.risk, candidate.score)
        if candidate.score
        else None,
    )


def _patient(note: ParsedNote) -> str:
    age = note.patient.age
    years = "age unknown" if age is None else f"{age * 12:.0f} months old" if age < 2 else f"{int(age)} years old"
    return f"{years}, {note.patient.sex or 'sex unknown'}"
