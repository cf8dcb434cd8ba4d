"""What comes with a FHIR note: its Encounter, its signer and its coded facts. A fault in them never costs the note."""

from collections.abc import Iterator
from datetime import tzinfo

from msgspec import field

from afternote.fhir.elements import CodeableConcept, CodingElement, Element, Identified, Json, Note, Reference, lenient
from afternote.fhir.patient import name_of
from afternote.intake.codes import PATIENT_CLASSES, code_system
from afternote.intake.fhir.references import ReferenceScope, search_of, target_of
from afternote.notes import Allergen, CodedFacts, Diagnosis, DiagnosisStatus, DiagnosisType, Signer, Visit
from afternote.times import fhir_time

_STATUSES: dict[str, DiagnosisStatus] = {
    "refuted": "refuted",
    "entered-in-error": "refuted",
    "resolved": "resolved",
    "inactive": "resolved",
    "remission": "resolved",
}
_UNCERTAIN = {"unconfirmed", "provisional", "differential"}


class _Period(Element, frozen=True):
    start: str = ""
    end: str = ""


class _Location(Element, frozen=True):
    location: Reference = Reference()


class _Encounter(Element, frozen=True):
    kind: CodingElement | tuple[CodeableConcept, ...] = field(default=(), name="class")  # a list since R5
    period: _Period = _Period()
    actual_period: _Period = _Period()  # R5
    location: tuple[_Location, ...] = ()


class _Attester(Element, frozen=True):
    party: Reference | None = None


class _Authors(Element, frozen=True):
    attester: tuple[_Attester, ...] = ()  # R5's authenticator
    authenticator: Reference | None = None
    results_interpreter: tuple[Reference, ...] = ()
    author: tuple[Reference, ...] = ()


class _Conclusions(Element, frozen=True):
    conclusion_code: tuple[CodeableConcept, ...] = ()


class _Fact(Element, frozen=True):
    """A Condition or an AllergyIntolerance. Its statuses were plain codes before R4."""

    code: CodeableConcept = CodeableConcept()
    clinical_status: CodeableConcept | str = ""
    verification_status: CodeableConcept | str = ""

    @property
    def statuses(self) -> list[str]:
        both = (self.verification_status, self.clinical_status)
        return [code for each in both for code in ([each] if isinstance(each, str) else (c.code for c in each.coding))]


def visit_of(resource: Json, zone: tzinfo | None) -> Visit:
    encounter = lenient(resource, _Encounter)
    kind = encounter.kind
    codings = [kind] if isinstance(kind, CodingElement) else [coding for each in kind for coding in each.coding]
    names = [name.upper() for coding in codings for name in (coding.code, coding.display) if name]
    period = encounter.period if encounter.period != _Period() else encounter.actual_period
    place = encounter.location[-1].location if encounter.location else Reference()
    return Visit(
        patient_class=next((PATIENT_CLASSES[name] for name in names if name in PATIENT_CLASSES), None),
        class_code=names[0] if names else "",
        unit=place.display or place.identifier.value or place.reference,
        admitted=fhir_time(period.start, zone),
        discharged=fhir_time(period.end, zone),
    )


def signer_of(resource: Json, note: Note, scope: ReferenceScope) -> Signer | None:
    authors = lenient(resource, _Authors)
    attesters = (each.party for each in authors.attester)
    signer = next(
        filter(None, (authors.authenticator, *attesters, *authors.results_interpreter, *authors.author)), None
    )
    if not signer:
        return None
    practitioner = scope.resolve(signer.reference, note.contained) or {}
    search, target = search_of(signer.reference), target_of(signer.reference)
    identifiers = (search.identifier if search else signer.identifier, *lenient(practitioner, Identified).identifier)
    number = next((each.value for each in identifiers if each.value), target.id if target else "")
    name = name_of(practitioner)
    return Signer(number, f"{name.given} {name.family}".strip() if name else signer.display)


def coded_facts(resource: Json, note: Note) -> CodedFacts:
    """A report's `conclusionCode`, and the Conditions and allergies that the note contains."""
    conclusions = lenient(resource, _Conclusions).conclusion_code if note.is_report else ()
    diagnoses = [Diagnosis(*coded, type="final") for concept in conclusions for coded in _codes(concept)]
    allergens: list[Allergen] = []
    for contained in note.contained:
        if contained.get("resourceType") == "Condition":
            fact = lenient(contained, _Fact)
            status: DiagnosisStatus = next((_STATUSES[code] for code in fact.statuses if code in _STATUSES), "active")
            kind: DiagnosisType = "problem" if _UNCERTAIN.isdisjoint(fact.statuses) else "working"
            diagnoses += (Diagnosis(*coded, type=kind, status=status) for coded in _codes(fact.code))
        elif contained.get("resourceType") == "AllergyIntolerance":
            fact = lenient(contained, _Fact)
            if "refuted" not in map(_STATUSES.get, fact.statuses):
                allergens += (Allergen(*coded) for coded in _codes(fact.code))
    return CodedFacts(tuple(diagnoses), tuple(allergens))


def _codes(concept: CodeableConcept) -> Iterator[tuple[str, str, str]]:
    for coding in concept.coding or ([CodingElement()] if concept.text else []):
        yield coding.code, code_system(coding.system), coding.display or concept.text
