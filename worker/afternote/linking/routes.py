"""Tells how a medicine is given, and whether a page is about that form of it.

The page finder calls it. With no route in the note, it never picks an unusual one.
"""

from functools import cache

from afternote.language import titles
from afternote.language.findings import PROBLEMS, Finding, ParsedNote
from afternote.language.lexicon import Origin
from afternote.linking import rules
from afternote.linking.candidates import Candidate

UNKNOWN = "unknown"  # the medicine has no usual form, and the note shows none
NEARBY = 30  # tokens before a medicine, in which its reason is looked for first

_RULES = rules.read("routes")
_ANY_FORM = frozenset(rules.names(_RULES["any_form"]))
_HINTS = {route: rules.word_keys(words) for route, words in _RULES["hints"].items()}
_FORMS = {name: routes.split() for name, routes in _RULES["forms"].items()}
_SYSTEMIC = frozenset(("oral", "injection"))
_ORDERS = frozenset(("plan", "prescriptions"))
_WEIGHTS = frozenset(("mg", "g", "gram"))
# "Cream" and "apply" are also said of eyes and patches, and a powder for inhaling comes in capsules.
_LOOSELY = {"topical": {"patch", "eye", "ear", "nasal", "rectal", "vaginal"}, "oral": {"inhaled", "vaginal"}}


def route_of(candidate: Candidate, note: ParsedNote) -> str:
    """The route that the note gives or implies, `UNKNOWN`, or nothing if the usual one will do."""
    last = candidate.live[-1]
    # Of two forms that are ordered together, the first is the main one.
    beside = (one for one in candidate.live if one.sentence.section is last.sentence.section)
    started = [one for one in beside if "started" in one.modifiers or one.sentence.section.name in _ORDERS]
    for finding in (*(started if last in started else ()), *reversed(candidate.live)):
        route = finding.modifiers.get("route")
        # An injection counts only at the last mention, since it ends with the stay.
        if route and (route.value != "injection" or finding is last):
            return _where_applied(finding, note) if route.value == "topical" else route.value
    forms = _FORMS.get(candidate.concept.name)
    if not forms and "%" in note.keys[last.end : last.end + 3]:
        tags = (choice.tag for choice in candidate.concept.pages)
        return next((tag for tag in tags if tag in ("topical", "eye")), "")
    return _implied(forms, last, note) if forms else ""


def _where_applied(finding: Finding, note: ParsedNote) -> str:
    """A gel or cream is for the skin, unless the nearest reason for it is elsewhere, or it has no form for the skin."""
    tags = [choice.tag for choice in finding.concept.pages]
    if "topical" not in tags and all(tags[1:]) and finding.concept.name in _FORMS:
        return next((tag for tag in tags if tag in ("eye", "ear", "vaginal")), "topical")
    places = ["topical", *(tag for tag in tags if tag in ("eye", "rectal", "vaginal"))]
    reasons = (one for one in note.findings if 0 < finding.start - one.start < NEARBY and not one.excluded)
    before = [key for one in reasons for key in note.keys[one.start : one.end]]
    words = (*note.keys[finding.end : finding.sentence.end], *reversed(before))
    return next((place for word in words for place in places if word in _HINTS[place]), "topical")


def _implied(forms: list[str], finding: Finding, note: ParsedNote) -> str:
    dose = note.keys[finding.end : min(finding.end + 3, finding.sentence.end)]
    by_weight = any(key.lstrip("0123456789.") in _WEIGHTS for key in dose)
    possible = [form for form in forms if form in _HINTS and (not by_weight or form in (*_SYSTEMIC, "inhaled"))]
    if "%" in dose:
        possible = [form for form in possible if form not in _SYSTEMIC]
    diagnoses = (one for one in note.findings if one.concept.type in PROBLEMS and not one.excluded)
    for words in (
        note.keys[finding.sentence.start : finding.sentence.end],
        note.keys[max(finding.start - NEARBY, 0) : finding.start],
        [key for one in diagnoses for key in note.keys[one.start : one.end]],
    ):
        if hinted := next((form for form in possible if not _HINTS[form].isdisjoint(words)), ""):
            return hinted
    if "%" in dose and "topical" in forms:
        return "topical"
    if forms[-1] == "usual":
        return ""
    return "oral" if by_weight and "oral" in forms else UNKNOWN


def fits_route(candidate: Candidate, route: str, title: str) -> bool:
    """Whether the candidate's page, which has that title, is about a form that is given by `route`."""
    if route == UNKNOWN:
        return False
    if "/druginfo/" not in candidate.url or not _ANY_FORM.isdisjoint(rules.lineage(candidate.concept)):
        return True
    if any(choice.tag == route and choice.url == candidate.url for choice in candidate.concept.pages):
        return True
    # Outside the vocabulary, a title with no route does not show that the medicine is a pill.
    form = route_in_title(title) or ("oral" if candidate.live[0].origin == Origin.VOCABULARY else route)
    return form == route or form in _LOOSELY.get(route, ()) or route in _LOOSELY.get(form, ())


@cache
def route_in_title(title: str) -> str:
    return titles.split_route(title)[1]
