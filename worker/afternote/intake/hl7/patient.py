"""Reads PID, PV1 and MRG: which of the numbers is the patient's, their demographics, and the visit."""

import re

from msgspec import Struct
from msgspec.structs import replace

from afternote.errors import PermanentError
from afternote.hl7.er7 import Segment
from afternote.intake.codes import DIED, PATIENT_CLASSES, SEXES
from afternote.notes import Demographics, Identity, PersonName, Visit, language_code
from afternote.settings.intake import Source
from afternote.times import birth_date, hl7_time

MAX_IDENTIFIERS = 200
MAX_CHARACTERS = 20_000  # of a PID or PV1, which is copied to each report under it
_OID = re.compile(r"[0-2](\.\d+)+")
_RECORD_NUMBERS = ("MR", "MRN")
# HL7 table 0203's numbers of accounts, visits and insurance, which a family may share, and government papers.
NOT_THE_PATIENTS = {"AN", "VN", "MB", "SN", "MA", "MC", "SS", "SSN", "DL", "PPN", "GN"}


class _Number(Struct, frozen=True):
    """A CX: a number, who assigned it and its type."""

    value: str
    authority: str
    universal_id: str
    type: str

    def mapped(self, systems: dict[str, str]) -> str | None:
        names = [name.upper() for name in (self.authority, self.universal_id) if name] or [""]
        return next((systems[name] for name in names if name in systems), None)

    def identity(self, systems: dict[str, str]) -> Identity:
        system = self.mapped(systems) or universal_system(self.universal_id)
        return Identity(value=self.value, system=system, authority=self.authority or self.universal_id)


def universal_system(universal_id: str) -> str | None:
    """The FHIR identifier system that an OID or URI is by itself."""
    if universal_id.startswith(("http://", "https://", "urn:")):
        return universal_id
    return f"urn:oid:{universal_id}" if _OID.fullmatch(universal_id) else None


def remapped(patient: Identity, source: Source) -> Identity:
    """By today's `identifier_systems`, since a note that failed for want of it is replayed without being read again."""
    if patient.authority is None or patient.system in source.identifier_systems.values():
        return patient
    universal_id = (patient.system or "").removeprefix("urn:oid:")
    system = _Number("", patient.authority, universal_id, "").mapped(source.identifier_systems)
    if source.identifier_systems and not system:
        raise PermanentError("identifier_systems now leaves out the authority that was read: send the note again")
    return replace(patient, system=system or patient.system)


def patient_of(pid: Segment | None, source: Source) -> Identity:
    """By a configured authority if there is one, else the medical record number, else the first."""
    numbers = _numbers(pid, 3) if pid else []
    if not numbers:
        raise PermanentError("no patient identifier in PID-3")
    if source.identifier_type:
        numbers = [number for number in numbers if number.type == source.identifier_type]
    else:
        numbers = [number for number in numbers if number.type not in NOT_THE_PATIENTS]
    if not numbers:
        raise PermanentError("no identifier in PID-3 is of a usable type; see identifier_type")
    systems = source.identifier_systems
    for system in systems.values():
        if mapped := [number for number in numbers if number.mapped(systems) == system]:
            return _preferred(mapped).identity(systems)
    if systems:
        raise PermanentError("no assigning authority in PID-3 is in identifier_systems")
    return _preferred(numbers).identity(systems)


def _preferred(numbers: list[_Number]) -> _Number:
    return next((number for number in numbers if number.type in _RECORD_NUMBERS), numbers[0])


def encounter_of(pv1: Segment | None, source: Source) -> Identity | None:
    numbers = _numbers(pv1, 19) if pv1 else []
    return numbers[0].identity(source.visit_systems) if numbers else None


def patient_if_any(pid: Segment | None, source: Source) -> Identity | None:
    try:
        return patient_of(pid, source)
    except PermanentError:
        return None


def prior_patient_of(mrg: Segment, source: Source) -> Identity:
    """The number that a merge retires, chosen from MRG-1 as the patient's is from PID-3."""
    return patient_of(Segment("PID", ["PID", "", "", mrg.raw(1)], mrg.syntax), source)


def visit_of(pv1: Segment | None, source: Source) -> Visit | None:
    if not pv1:
        return None
    code, zone = pv1.code(2), source.time_zone
    return Visit(PATIENT_CLASSES.get(code), code, pv1.get(3), hl7_time(pv1.get(44), zone), hl7_time(pv1.get(45), zone))


def name_of(pid: Segment) -> PersonName | None:
    surname, given = pid.components(5, 2)
    return PersonName(surname.partition(pid.syntax.subcomponent)[0], given) if surname or given else None


def _numbers(segment: Segment, field: int) -> list[_Number]:
    syntax = segment.syntax
    if sum(map(len, segment.fields)) > MAX_CHARACTERS:
        raise PermanentError(f"{segment.name} has more than {MAX_CHARACTERS:,} characters")
    if segment.raw(field).count(syntax.repeat) >= MAX_IDENTIFIERS:
        raise PermanentError(f"{segment.name}-{field} has more than {MAX_IDENTIFIERS} repeats")
    numbers = []
    for repeat in segment.repeats(field):
        value, _, _, _, kind = segment.split(repeat, syntax.component, 5)
        if value:
            assigner = "".join(repeat.split(syntax.component, 4)[3:4])
            authority, universal_id = segment.split(assigner, syntax.subcomponent, 2)
            numbers.append(_Number(value, authority, universal_id, kind.upper()))
    return numbers


def demographics_of(pid: Segment, pv1: Segment | None) -> Demographics:
    return Demographics(
        birth_date=birth_date(pid.get(7)),
        sex=SEXES.get(pid.code(8)),
        language=language_code(pid.components(15, 2)) if pid.raw(15) else None,
        deceased=has_died(pid, pv1),
    )


def has_died(pid: Segment, pv1: Segment | None) -> bool:
    return pid.code(30) in ("Y", "YES") or bool(pid.get(29)) or bool(pv1 and pv1.code(36) in DIED)
