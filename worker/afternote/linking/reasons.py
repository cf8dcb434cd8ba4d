"""Builds the link for a chosen candidate: its page, what the note says of it, and why it is there in plain words.

The linker calls it. It claims only what the note plainly says, since the patient reads it.
"""

from afternote.language.findings import OPEN_QUESTION, Finding, ParsedNote
from afternote.language.lexicon import Lexicon
from afternote.language.tokens import Tokenizer, render
from afternote.language.words import INSIDE, NEWS
from afternote.linking.candidates import Candidate
from afternote.links import Excerpt, Link, Page, Relation, SemanticType, Status

_UNSURE = OPEN_QUESTION | {"probable"}
_UNSETTLED = _UNSURE | {"new"}
NEARBY = 15  # tokens
EXCERPT_REACH = 30  # tokens on each side of the term


class LinkBuilder:
    def __init__(self, lexicon: Lexicon, tokenizer: Tokenizer) -> None:
        self._lexicon, self._tokenizer = lexicon, tokenizer

    def link(self, candidate: Candidate, note: ParsedNote) -> Link:
        concept, listing = candidate.concept, self._lexicon.pages[candidate.url]
        definite = next((finding for finding in candidate.live if _UNSURE.isdisjoint(finding.modifiers)), None)
        finding = definite or candidate.live[0]
        mention = note.quote(finding).rstrip("-*_\"'")
        named = set(self._tokenizer.phrase(concept.name)) - INSIDE <= set(note.keys[finding.start : finding.end])
        is_medicine = concept.type is SemanticType.MEDICINE
        return Link(
            page=Page(candidate.url, listing.title),
            concept=concept.name,
            semantic_type=concept.type,
            mention=mention,
            why=_why(candidate, mention, named=named, definite=definite is not None),
            score=round(candidate.score, 3),
            spanish=listing.spanish,
            summary=listing.summary,
            spanish_summary=listing.spanish_summary,
            broader=concept.broader,
            trees=concept.trees,
            long_known=long_known(candidate, note),
            status=_status(candidate)
            if definite
            else Status.POSSIBLE
            if concept.type is SemanticType.CONDITION
            else Status.UNSTATED,
            relation=Relation.BRAND if is_medicine and not named and not finding.abbreviated else Relation.NONE,
            aftercare=listing.title.endswith(("- discharge", "- aftercare")),
            excerpt=_excerpt(finding, note),
        )


def _status(candidate: Candidate) -> Status:
    last = candidate.live[-1]
    if candidate.concept.type is SemanticType.MEDICINE and "history" not in last.modifiers:
        said = (Status.STARTED, Status.CHANGED, Status.CONTINUED)
        return next((status for status in said if status.value in last.modifiers), Status.UNSTATED)
    return Status.UNSTATED


def _excerpt(finding: Finding, note: ParsedNote) -> Excerpt:
    start = max(finding.sentence.start, finding.start - EXCERPT_REACH)
    end = max(min(finding.sentence.end, finding.end + EXCERPT_REACH), finding.end)
    term = note.quote(finding)
    term_end = len(render(note.tokens[start : finding.end]))
    return Excerpt(render(note.tokens[start:end]), term_end - len(term), term_end)


def _why(candidate: Candidate, mention: str, *, named: bool, definite: bool) -> str:
    name = candidate.concept.name
    if named:
        said = name
    elif candidate.concept.type is SemanticType.MEDICINE:
        said = f"{mention}, a name for {name}"
    elif candidate.concept.type is SemanticType.SELF_CARE:
        said = mention  # advice in other words could be weaker advice
    else:
        said = f"{mention}, which means {name}"
    sentences = [f"Your note mentions {said}."]
    if not definite:
        sentences.append("The note does not say that it is certain.")
    if candidate.match == "broader":
        sentences.append("This page covers the wider subject.")
    return " ".join(sentences)


def long_known(candidate: Candidate, note: ParsedNote) -> bool:
    """True only on a sign of age and no sign of news, since a grave diagnosis is held back otherwise."""
    old = any(_is_old(finding, note) for finding in candidate.live)
    return old and not any(_is_news(finding, note.keys) for finding in candidate.live)


def _is_news(finding: Finding, keys: list[str]) -> bool:
    sentence = finding.sentence
    around = keys[max(sentence.start, finding.start - NEARBY) : min(sentence.end, finding.end + NEARBY)]
    dated = any("/" in key and key[0].isdigit() and key.count("/") == 1 for key in around)
    return dated or not _UNSETTLED.isdisjoint(finding.modifiers) or not NEWS.isdisjoint(around)


def _is_old(finding: Finding, note: ParsedNote) -> bool:
    """Years of symptoms do not show that their cause is known, so a duration counts only after the diagnosis."""
    duration = finding.modifiers.get("duration")
    if duration is not None:
        return note.keys[duration.start] == "year" and duration.start >= finding.end
    history = finding.modifiers.get("history")
    if history is None or history.value == "recent":
        return False
    between = note.keys[history.end : finding.start] if 0 < history.end <= finding.start else []
    return "is" not in between and "year" not in note.keys[max(history.start - 1, 0) : history.start]
