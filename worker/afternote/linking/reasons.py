"""Builds the link for a chosen candidate: its page, what the note says of it, and why it is there in plain words.

The linker calls it. It claims only what the note plainly says, since the patient reads it.
"""

from afternote.language import titles
from afternote.language.findings import Finding, ParsedNote
from afternote.language.lexicon import Listing
from afternote.linking.candidates import Candidate
from afternote.linking.glossary import relation_of
from afternote.linking.needs import need_of
from afternote.linking.status import UNSURE, status_of
from afternote.links import Excerpt, Link, Page, Relation, SemanticType
from afternote.policy.context import NoteContext
from afternote.policy.evidence import long_known

EXCERPT_REACH = 30  # tokens on each side of the term
WIDER = "This page covers the wider subject."
_EXPLAINED = {
    Relation.SYNONYM: "which means",
    Relation.BRAND: "a name for",
    Relation.COMBINATION: "which contains",
    Relation.KIND: "which is a kind of",
    Relation.NONE: "which is related to",
}


def link_for(candidate: Candidate, listing: Listing, note: ParsedNote, context: NoteContext) -> Link:
    concept, page = candidate.concept, Page(candidate.url, listing.title)
    definite = next((finding for finding in candidate.live if UNSURE.isdisjoint(finding.modifiers)), None)
    finding = definite or candidate.live[0]
    term, keys = note.quote(finding), tuple(note.keys[finding.start : finding.end])
    mention, relation, need = term.rstrip("-*_\"'"), relation_of(concept.name, concept.type, keys), need_of(concept)
    if relation is None:
        said = concept.name
    elif concept.type is SemanticType.SELF_CARE:
        said = mention  # advice in other words could be weaker advice
    else:
        said = f"{mention}, {_EXPLAINED[relation]} {concept.name}"
    why = [f"Your note mentions {said}."]
    if not definite:
        why.append("The note does not say that it is certain.")
    if candidate.match == "broader":
        why.append(WIDER)
    return Link(
        page=page,
        concept=concept.name,
        semantic_type=concept.type,
        mention=mention,
        why=" ".join(why),
        score=round(candidate.score, 3),
        spanish=listing.spanish,
        summary=listing.summary,
        spanish_summary=listing.spanish_summary,
        broader=concept.broader,
        trees=concept.trees,
        long_known=long_known(candidate.live, note),
        status=status_of(candidate, note),
        relation=relation or Relation.NONE,
        aftercare=titles.time_of(listing.title) == "after",
        group="" if need == concept.name else need,
        holds=context.holds(candidate, page),
        everyday_use=context.has_everyday_use(candidate),
        excerpt=_excerpt(finding, term, note),
    )


def _excerpt(finding: Finding, term: str, note: ParsedNote) -> Excerpt:
    start = max(finding.sentence.start, finding.start - EXCERPT_REACH)
    end = max(min(finding.sentence.end, finding.end + EXCERPT_REACH), finding.end)
    pieces = [token.text + token.trail for token in note.tokens[start:end]]
    place = sum(map(len, pieces[: finding.start - start]))
    return Excerpt("".join(pieces).rstrip(), place, place + len(term))
