"""Applies what a message codes beside the note's text: its allergens (AL1) and its diagnoses (DG1, C-CDA problems).

The linker calls it. A coded allergen is never linked, and a code can confirm or refute a diagnosis but never adds one.
"""

import re
from collections.abc import Sequence
from functools import lru_cache

from msgspec import Struct

from afternote.language.codes import CODED, meaning_of
from afternote.language.findings import ParsedNote
from afternote.language.lexicon import Concept, unpack
from afternote.language.parser import Parser
from afternote.linking import rules
from afternote.linking.candidates import REASONS, Candidate
from afternote.links import SemanticType
from afternote.notes import CodedFacts, Diagnosis
from afternote.policy.evidence import is_concluded

LONGEST_TEXT = 200  # characters of a code's description
CACHED_TEXTS = 5_000
_FAMILIES = [
    (re.compile(rule["allergens"], re.IGNORECASE), re.compile(rule["medicines"]))
    for rule in rules.read("allergies")["family"]
]
_NOT_THE_DISEASE = re.compile(r"\b(screening|family h(istory|x)|exposure|contact with)\b", re.IGNORECASE)
_MANAGED = frozenset(("new", "treated", "course", "degree", "region", CODED))


class Confirmed(Struct, frozen=True):
    """The diagnoses that a message codes as the patient's."""

    names: frozenset[str] = frozenset()
    codes: frozenset[str] = frozenset()  # ICD-10, with no point


class CodeReader:
    def __init__(self, parser: Parser) -> None:
        self._parser = parser
        self._concepts = lru_cache(CACHED_TEXTS)(self._find)

    def apply(self, facts: CodedFacts, candidates: Sequence[Candidate], note: ParsedNote) -> Confirmed:
        """Drops the candidates that the codes rule out."""
        if not facts.allergens and not facts.diagnoses:
            return Confirmed()
        open_candidates = [candidate for candidate in candidates if not candidate.dropped]
        for text in {allergen.text or allergen.code for allergen in facts.allergens}:
            self._drop_allergen(text[:LONGEST_TEXT], open_candidates)
        meanings = [(diagnosis, _meaning(diagnosis)) for diagnosis in facts.diagnoses]
        sure = [diagnosis for diagnosis, meaning in meanings if meaning == CODED]
        names = {name for one in sure for concept in self._named(one) for name in rules.lineage(concept)}
        doubted = {
            concept.name: meaning for one, meaning in meanings if meaning in REASONS for concept in self._named(one)
        }
        for candidate in open_candidates:
            meaning = doubted.get(candidate.concept.name)
            is_condition = candidate.concept.type is SemanticType.CONDITION
            if meaning and is_condition and candidate.concept.name not in names and not _is_managed(candidate, note):
                candidate.dropped = REASONS[meaning]
        codes = (one.code.replace(".", "").upper() for one in sure if one.system != "icd9")
        return Confirmed(frozenset(names), frozenset(codes))

    def _named(self, diagnosis: Diagnosis) -> list[Concept]:
        # ICD-10 says "malignant neoplasm of colon", and puts what the patient lacks after "without".
        text = diagnosis.text[:LONGEST_TEXT].lower().partition(" without ")[0]
        text = re.sub(r".*\b(?:screening for|history of|hx of|exposure to) ", "", text)
        return self._concepts(text.replace("malignant neoplasm", "cancer"))

    def _drop_allergen(self, text: str, candidates: Sequence[Candidate]) -> None:
        named = [concept for concept in self._concepts(text.lower()) if concept.type is SemanticType.MEDICINE]
        # In "Sulfa (sulfonamide antibiotics)" the class only describes the allergen.
        names = {concept.name for concept in named} - {"antibiotics", "vaccines"}
        families = [medicines for allergens, medicines in _FAMILIES if allergens.search(text)]
        for candidate in candidates:
            concept = candidate.concept
            if concept.type is SemanticType.MEDICINE:
                parts = (*rules.lineage(concept), *re.split(r", | and ", concept.name))
                if not names.isdisjoint(parts) or any(family.search(concept.name) for family in families):
                    candidate.dropped = REASONS["allergy"]

    def _find(self, text: str) -> list[Concept]:
        tokens = self._parser.tokenizer.lines([" ".join(text.split())], [0])[0]
        mentions = self._parser.mentions(tokens, [token.key for token in tokens])
        return [self._parser.lexicon.concepts[unpack(mention.meaning)[0]] for mention in mentions]


def _meaning(diagnosis: Diagnosis) -> str:
    if diagnosis.status != "active":
        return "denied" if diagnosis.status == "refuted" else "history"
    if worded := _NOT_THE_DISEASE.search(diagnosis.text):
        return "family" if worded[1].lower().startswith("family") else "screened"
    return meaning_of(diagnosis.code) if diagnosis.code and diagnosis.system != "icd9" else CODED


def _is_managed(candidate: Candidate, note: ParsedNote) -> bool:
    """A screening can find the disease, and then the assessment says more of it than its name."""
    concluded = [finding for finding in candidate.live if is_concluded(finding)]
    if any(not _MANAGED.isdisjoint(finding.modifiers) for finding in concluded):
        return True
    lines = {line for finding in concluded for line in (finding.line, finding.line + 1)}
    return any(one.line in lines and one.concept.type is SemanticType.MEDICINE for one in note.findings)
