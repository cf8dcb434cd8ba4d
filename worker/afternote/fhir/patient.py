"""The one reader of a FHIR Patient, whether it came with a note (intake) or from the server (delivery).

An element of the wrong type reads as absent, so it never hides the others, such as a death.
"""

from calendar import monthrange
from datetime import UTC, date, datetime
from typing import Any

from msgspec import field

from afternote.fhir.elements import CodeableConcept, Element, Json, Reference, lenient
from afternote.notes import Demographics, PersonName, Sex, language_code
from afternote.times import birth_date

_SEXES: dict[str, Sex] = {"female": "female", "male": "male"}


class _Communication(Element, frozen=True):
    language: CodeableConcept = CodeableConcept()
    preferred: bool | None = None


class _HumanName(Element, frozen=True):
    use: str = ""
    text: str = ""
    family: str = ""
    given: tuple[str, ...] = ()


class _Link(Element, frozen=True):
    type: str = ""
    other: Reference = Reference()


class _Patient(Element, frozen=True):
    birth_date: str = ""
    gender: str = ""
    deceased_boolean: bool = False
    deceased_date_time: str = ""
    # A death whose date is unknown is sent as this extension alone.
    undated_death: dict[str, Any] | None = field(default=None, name="_deceasedDateTime")
    communication: tuple[_Communication, ...] = ()


class _Named(Element, frozen=True):
    name: tuple[_HumanName, ...] = ()


class _Linked(Element, frozen=True):
    link: tuple[_Link, ...] = ()


def demographics_of(resource: Json, *, estimate_birth: bool = False) -> Demographics:
    """A birth date of only a year or month cannot confirm who someone is, so it is left out unless `estimate_birth`."""
    patient = lenient(resource, _Patient)
    return Demographics(
        birth_date=birth_date(patient.birth_date) or (_estimated_birth(patient.birth_date) if estimate_birth else None),
        sex=_SEXES.get(patient.gender),
        language=_language(patient.communication),
        deceased=patient.deceased_boolean or bool(patient.deceased_date_time) or patient.undated_death is not None,
    )


def name_of(resource: Json) -> PersonName | None:
    """The official or usual name of a Patient or Practitioner, else the first."""
    names = [name for name in lenient(resource, _Named).name if name.family or name.given]
    name = min(names, key=lambda name: (name.use not in ("official", "usual"), name.use != ""), default=None)
    return PersonName(name.family, name.given[0] if name.given else "") if name else None


def family_names(resource: Json) -> list[str]:
    """Every one that the patient has had. A name given only as text counts whole."""
    return [name.family or name.text for name in lenient(resource, _Named).name]


def linked_patients(resource: Json, link_type: str) -> list[Reference]:
    """The records that a merge joined to this one: `replaced-by` or `replaces`."""
    return [link.other for link in lenient(resource, _Linked).link if link.type == link_type]


def _estimated_birth(text: str) -> date | None:
    """Of a year or month alone, the end at which the patient could be an adolescent."""
    try:
        year, *rest = map(int, text[:10].split("-"))
        if len(rest) > 1:
            return None
        if datetime.now(UTC).year - year < 15:
            return date(year, rest[0] if rest else 1, 1)
        month = rest[0] if rest else 12
        return date(year, month, monthrange(year, month)[1])
    except ValueError:
        return None


def _language(communication: tuple[_Communication, ...]) -> str | None:
    """The preferred one, or the only one unless it is marked as not preferred."""
    for each in communication:
        if each.preferred or (each.preferred is None and len(communication) == 1):
            names = [name for coding in each.language.coding for name in (coding.code, coding.display)]
            return language_code([*names, each.language.text])
    return None
