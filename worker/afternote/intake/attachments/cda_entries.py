"""A C-CDA document's coded entries: its diagnoses and allergens, and the statuses that its narrative leaves out."""

from collections.abc import Iterator
from itertools import islice

from afternote.intake.attachments.xml_tree import Element, local_name
from afternote.intake.codes import code_system
from afternote.notes import Allergen, CodedFacts, Diagnosis, DiagnosisStatus, DiagnosisType

_DIAGNOSIS_TYPES: dict[str, DiagnosisType] = {
    "Problems": "problem",
    "Discharge Diagnosis": "final",
    "Admission Diagnosis": "admitting",
}
_STATUS_WORDS: dict[DiagnosisStatus, str] = {"active": "", "resolved": "Resolved", "refuted": "Ruled out"}
_PROBLEM_STATUSES: dict[str, DiagnosisStatus] = {"55561003": "active", "413322009": "resolved", "73425007": "resolved"}
_STOPPED = {"aborted", "cancelled", "suspended", "nullified", "obsolete"}
_NO_CONDITION = {"55607006", "64572001", "160245001"}  # SNOMED CT's "problem", "disease" and "no current problems"
_PRODUCT = "{*}consumable/{*}manufacturedProduct/{*}manufacturedMaterial/{*}code"
_MOST_ENTRIES = 2000  # of a section
_ITEM_REACH = 2000  # characters; an entry that points at more points at a whole list, and marks none of it


def attribute(parent: Element, child: str, name: str) -> str:
    found = parent.find("{*}" + child)
    return "" if found is None else found.get(name, "")


class Entries:
    def __init__(self, document: Element) -> None:
        self.statuses: dict[Element, str] = {}  # the word to add to a row or item of the narrative
        self._today = attribute(document, "effectiveTime", "value")[:8]
        self._diagnoses: list[Diagnosis] = []
        self._allergens: list[Allergen] = []

    def facts(self) -> CodedFacts:
        return CodedFacts(tuple(self._diagnoses), tuple(self._allergens))

    def read(self, section: Element, heading: str) -> list[str]:
        """Take in a section's entries. If it has no narrative, give a line for each."""
        entries = islice(section.iterchildren("{*}entry"), _MOST_ENTRIES)
        stated = [each for entry in entries for each in self._stated(entry, heading)]
        if not stated:
            return []
        narrative = section.find("{*}text")
        if narrative is None or not _words(narrative):
            lines = ((code.get("displayName"), status) for _, code, status in stated)
            return [f"{name} | {status}" if status else name for name, status in lines if name]
        if any(status for _, _, status in stated):
            self._mark(narrative, stated)
        return []

    def _stated(self, entry: Element, heading: str) -> Iterator[tuple[Element, Element, str]]:
        """Each statement in the entry, with its code and the word for a status that is not plainly current."""
        if heading in _DIAGNOSIS_TYPES:
            within_concern = entry.iterfind("{*}act/{*}entryRelationship/{*}observation")
            for observation in (*entry.iterchildren("{*}observation"), *within_concern):
                yield from self._problem(observation, entry, _DIAGNOSIS_TYPES[heading])
        elif heading == "Allergies":
            for code in entry.iterfind(".//{*}participant/{*}participantRole/{*}playingEntity/{*}code"):
                statement = next(code.iterancestors("{*}observation"), entry)
                if statement.get("negationInd") != "true":
                    self._allergens += (Allergen(*each) for each in _codes(code))
                    yield statement, code, ""
        elif heading.endswith("Medications"):
            statement = next(entry.iter("{*}substanceAdministration"), None)
            if statement is not None and (product := statement.find(_PRODUCT)) is not None:
                ends = [high.get("value", "")[:8] for high in statement.iterfind("{*}effectiveTime/{*}high")]
                # "completed" alone says nothing: older documents use it of every entry.
                ended = attribute(statement, "statusCode", "code") != "active" and any(
                    "" < end < self._today for end in ends
                )
                yield statement, product, "Discontinued" if ended or _is_stopped(statement) else ""
        elif heading in ("Procedures", "Plan"):
            for statement in entry.iterchildren("{*}procedure", "{*}act", "{*}observation"):
                if (name := statement.find("{*}code")) is not None:
                    yield statement, name, "Not done" if _is_stopped(statement) else ""

    def _problem(
        self, observation: Element, entry: Element, kind: DiagnosisType
    ) -> Iterator[tuple[Element, Element, str]]:
        value = observation.find("{*}value")
        if value is None or value.get("code") in _NO_CONDITION or value.get("code") in _PROBLEM_STATUSES:
            return
        status = _problem_status(observation, entry, kind)
        self._diagnoses += (Diagnosis(*each, type=kind, status=status) for each in _codes(value))
        yield observation, value, _STATUS_WORDS[status]

    def _mark(self, narrative: Element, stated: list[tuple[Element, Element, str]]) -> None:
        """An entry points at its words by an ID. One that does not is found by its name, if one row alone has it."""
        ids = {f"#{each.get('ID')}": each for each in narrative.iter() if each.get("ID")}
        rows: dict[str, list[Element]] = {}
        for cell in islice(narrative.iter("{*}td", "{*}item"), 10 * _MOST_ENTRIES):
            rows.setdefault(_words(cell), []).append(cell)
        said: dict[Element, set[str]] = {}
        for statement, code, status in stated:
            pointers = (*code.iterfind("{*}originalText/{*}reference"), *statement.iterfind("{*}text/{*}reference"))
            places = [ids[name] for each in pointers if (name := each.get("value", "")) in ids][:1]
            places = places or rows.get(code.get("displayName", "?").lower(), [])
            if len(places) == 1:
                said.setdefault(_row_of(places[0]), set()).add(status)
        for row, (status, *others) in said.items():
            words = _words(row)
            if status and not others and status.lower() not in words and len(words) < _ITEM_REACH:
                self.statuses[row] = status


def _problem_status(observation: Element, entry: Element, kind: DiagnosisType) -> DiagnosisStatus:
    if observation.get("negationInd") == "true":
        return "refuted"
    for value in observation.iterfind("{*}entryRelationship/{*}observation/{*}value"):
        if status := _PROBLEM_STATUSES.get(value.get("code", "")):
            return status
    if kind != "problem":  # a stay's diagnosis ends with the stay
        return "active"
    concern = attribute(entry, "act/{*}statusCode", "code")
    ends = (*observation.iterfind("{*}effectiveTime/{*}high"), *entry.iterfind("{*}act/{*}effectiveTime/{*}high"))
    # An unknown end means resolved in C-CDA, but some systems write one for every problem.
    ended = any(end.get("value") or (end.get("nullFlavor") == "UNK" and concern == "completed") for end in ends)
    return "resolved" if ended or concern in _STOPPED else "active"


def _is_stopped(statement: Element) -> bool:
    return statement.get("negationInd") == "true" or attribute(statement, "statusCode", "code") in _STOPPED


def _codes(coded: Element) -> Iterator[tuple[str, str, str]]:
    for each in (coded, *coded.iterchildren("{*}translation")):
        if each.get("code") or each.get("displayName"):
            name = each.get("displayName") or coded.get("displayName", "")
            yield each.get("code", ""), code_system(each.get("codeSystem", "")), name


def _row_of(place: Element) -> Element:
    return place if local_name(place) in ("tr", "item") else next(place.iterancestors("{*}tr", "{*}item"), place)


def _words(element: Element) -> str:
    """Lower case, and only as far as `_ITEM_REACH` and a little more."""
    return " ".join(" ".join(str(text)[:_ITEM_REACH] for text in islice(element.itertext(), 200)).lower().split())
