"""The needs for which the library has no page, which `afternote report` lists so that a site can fill its gaps."""

import re

from afternote.language.lexicon import Concept
from afternote.language.lines import LineKind
from afternote.linking import rules
from afternote.linking.candidates import Candidate
from afternote.links import SemanticType

_NEEDS = frozenset((SemanticType.CONDITION, SemanticType.MEDICINE, SemanticType.PROCEDURE))
_DISEASE = re.compile(r"(?!C23)(C\d\d|F03)\.\d+\.")  # in MeSH, but neither a general process nor a top heading


def unmet_needs(candidates: list[Candidate]) -> tuple[str, ...]:
    """The concepts in the clinician's assessment that have no page. They are not ranked, so no score is used."""
    pageless = [each for each in candidates if each.match and not each.relevance and _is_a_need(each.concept)]
    if not pageless:
        return ()
    served = {name for each in candidates if not each.dropped for name in rules.lineage(each.concept)}
    return tuple(
        each.concept.name
        for each in pageless
        if served.isdisjoint(rules.lineage(each.concept))
        and any(finding.line_kind is LineKind.ASSESSMENT for finding in each.live)
    )


def _is_a_need(concept: Concept) -> bool:
    """A concept that only MeSH has is often a mere word, such as "emergencies" or "suction"."""
    return any(map(_DISEASE.match, concept.trees)) if concept.searched else concept.type in _NEEDS
