"""The values that intake makes of any message, and that every later stage reads: `NoteEvent` and its parts."""

from datetime import UTC, date, datetime
from enum import StrEnum
from typing import Literal

from msgspec import Struct

Sex = Literal["female", "male"]
PatientClass = Literal["inpatient", "observation", "emergency", "outpatient", "preadmission"]
DiagnosisType = Literal["admitting", "working", "final", "problem"]  # "problem": on the problem list
DiagnosisStatus = Literal["active", "resolved", "refuted"]
ADOLESCENCE = (12, 18)  # from the 12th birthday to the day before the 18th
CONFIDENTIALITY = "http://terminology.hl7.org/CodeSystem/v3-Confidentiality"
SENSITIVITY = "http://terminology.hl7.org/CodeSystem/v3-ActCode"
PSYCHOTHERAPY_LABEL = "PSYTHPN"
_SIGNING_DAYS = 4
_LANGUAGES = {"es": "es", "spa": "es", "spanish": "es", "español": "es", "en": "en", "eng": "en", "english": "en"}
_NO_LANGUAGE = {"und", "unk", "unknown", "asku", "declined"}


class Outcome(StrEnum):
    PROCESSED = "processed"
    UNSIGNED = "unsigned"
    RETRACTED = "retracted"
    NO_TEXT = "no_text"
    REJECTED = "rejected"
    IGNORED = "ignored"


REPORT_NUMBER = "OBR-3:"  # begins a report's namespace, since its number may equal that of another document
ORDER_NUMBER = "OBR-2:"  # the same, for a report that has only its order's number


class DocumentId(Struct, frozen=True):
    """One document, across all its versions. `value` is the id as sent."""

    source: str
    value: str
    namespace: str = ""


class Identity(Struct, frozen=True, omit_defaults=True):
    """How a message names a patient, an encounter or the note: by FHIR reference, business identifier, or both."""

    reference: str | None = None  # as sent; it may name another server's resource, so never read or write by it
    server_id: str | None = None  # the resource's id on the server we write to, if `reference` can be trusted
    value: str | None = None
    system: str | None = None  # None: nothing says whose number `value` is
    authority: str | None = None  # HL7 v2's assigning authority, as sent; None in FHIR

    @property
    def as_sent(self) -> str:
        return self.reference or self.value or ""


class Coding(Struct, frozen=True):
    system: str
    code: str


# Our output bears these marks, since a record system that echoes it may keep only its text.
OUTPUT_TAG = Coding("urn:afternote:tag", "patient-education")
OWN_DOCUMENT_PREFIX = "AFTN"  # with 14 characters of base 32, it is the TXA-12 of a handout
HANDOUT_HEADING = "Health information chosen for you by Afternote"
SPANISH_HANDOUT_HEADING = "Información de salud elegida para usted por Afternote"


class Demographics(Struct, frozen=True, omit_defaults=True):
    birth_date: date | None = None
    sex: Sex | None = None
    language: str | None = None  # "en", "es", or another's code or name in lower case
    deceased: bool = False

    def age_on(self, day: date) -> float | None:
        """Age in years, whole on each birthday."""
        born = self.birth_date
        if born is None or born > day:
            return None
        return day.year - born.year + (day.month - born.month + (day.day - born.day) / 31) / 12


def language_code(names: list[str]) -> str | None:
    """The language among a coded value's codes and names, such as `es-MX`, `spa` or `Spanish`."""
    plain = [name.lower().replace("_", "-").partition("-")[0].strip() for name in names if name]
    known = next((_LANGUAGES[name] for name in plain if name in _LANGUAGES), None)
    return known or min((name for name in plain if name.isalpha() and name not in _NO_LANGUAGE), key=len, default=None)


class PersonName(Struct, frozen=True, omit_defaults=True):
    family: str = ""
    given: str = ""


class Signer(Struct, frozen=True, omit_defaults=True):
    """Who signed the note or, where the message does not say, who wrote it."""

    id: str = ""  # HL7's provider number, or FHIR's identifier, else the Practitioner's id
    name: str = ""  # for display, the given name first


class Visit(Struct, frozen=True, omit_defaults=True):
    """From PV1, or an Encounter sent with the note. The visit's number is `NoteEvent.encounter`."""

    patient_class: PatientClass | None = None  # None: not sent, or a local code
    class_code: str = ""  # as sent, in capitals
    unit: str = ""  # PV1-3.1, or the Encounter's last location
    admitted: datetime | None = None
    discharged: datetime | None = None


class Hl7Segments(Struct, frozen=True):
    """Whole segments in the standard delimiters, `|^~\\&`, with no line end."""

    pid: str
    pv1: str = ""


class Diagnosis(Struct, frozen=True, omit_defaults=True):
    """A DG1 segment, or a coded problem of a C-CDA document or FHIR resource."""

    code: str = ""
    system: str = ""  # "icd10", "icd9", "snomed", "rxnorm", or else as sent
    text: str = ""
    type: DiagnosisType | None = None
    status: DiagnosisStatus = "active"


class Allergen(Struct, frozen=True, omit_defaults=True):
    code: str = ""
    system: str = ""  # as in Diagnosis
    text: str = ""


class CodedFacts(Struct, frozen=True, omit_defaults=True):
    diagnoses: tuple[Diagnosis, ...] = ()
    allergens: tuple[Allergen, ...] = ()


class Registration(Struct, frozen=True, array_like=True):
    """Which system sent a patient's own record, as ADT or a Patient, and the time of that version."""

    sender: str
    time: datetime


class PatientEvent(Struct, frozen=True, omit_defaults=True, kw_only=True):
    """Something that happened to a patient, and not to a document. A message of any outcome may bring one."""

    kind: Literal["admission", "admission_cancelled", "discharge", "discharge_cancelled", "death", "alive", "merge"]
    source: str
    patient: Identity  # in a merge, the one that survives
    time: datetime | None = None  # when it happened, else the message's time
    encounter: Identity | None = None
    visit: Visit | None = None
    prior: Identity | None = None  # in a merge, the one that is retired
    registered: Registration | None = None  # if the patient's own record says that they have died, or have not


class NoteEvent(Struct, frozen=True, omit_defaults=True, kw_only=True):
    """One thing that happened to one document."""

    outcome: Outcome
    reason: str = ""  # a fixed phrase that quotes no patient data, so failures group by it
    message_id: str = ""  # MSH-10, or the resource's id
    document: DocumentId | None = None
    version: datetime | None = None  # the event's time, with a zone; it orders a document's events
    written: datetime | None = None  # the note's own date
    retracts: tuple[DocumentId, ...] = ()  # itself when `retracted`; its parent, whatever the outcome, if replaced
    retraction: Literal["replaced", "cancelled"] | None = None
    patient: Identity | None = None
    encounter: Identity | None = None
    about: Identity | None = None  # how our output points at the note
    demographics: Demographics = Demographics()
    text: str = ""  # an unsigned draft carries its text too, for a later signature that has none
    note_type: str = ""  # a short code, which keys the counters
    signed: bool = False  # known to be signed; a processed note that is not has all its links held
    report: bool = False  # a diagnostic report
    status_only: bool = False  # it brings no text and changes none: its statuses apply to the text sent before
    restricted: bool = False  # confidentiality R or V
    unavailable: bool = False  # TXA-19 says "not for patient care", which a later event may lift
    psychotherapy: bool = False
    security_labels: tuple[Coding, ...] = ()
    aliases: tuple[DocumentId, ...] = ()  # its identifiers, by which a later message may retract it
    visit: Visit | None = None
    discharge_summary: bool = False
    appends: DocumentId | None = None  # the note to which this one is an addendum
    sender: str = ""  # "MSH-3|MSH-4"; empty in FHIR
    signer: Signer | None = None
    patient_name: PersonName | None = None
    segments: Hl7Segments | None = None
    coded: CodedFacts = CodedFacts()
    patient_events: tuple[PatientEvent, ...] = ()
    local_date: date | None = None  # `visit_date`, kept where the ledger's times, which are in UTC, would give another
    unknown_status: str = ""  # why it counts as unsigned, if that is for a code that we do not know
    name_keys: tuple[str, ...] = ()  # `names.name_keys`, stored if the patient is to be found by number
    partly_read: bool = False  # a part of it, such as a scanned page, gave no text
    change: Literal["status", "edit"] | None = None  # it says that it follows an earlier version, whatever its date
    ignored_patient: Identity | None = None  # the patient of an ignored message, by whom erasure finds its history
    of_ignored_type: bool = False  # its source's settings leave such notes out, though a withdrawal still applies

    @property
    def visit_date(self) -> date | None:
        """The day of discharge, else of arrival at a visit that the note followed soon, else of the note."""
        moment = self._visit_time
        return self.local_date or (moment.date() if moment else None)

    @property
    def local_date_to_keep(self) -> date | None:
        moment = self._visit_time
        return self.visit_date if moment and self.visit_date != moment.astimezone(UTC).date() else None

    @property
    def _visit_time(self) -> datetime | None:
        visit, written = self.visit or Visit(), self.written or self.version
        stay = visit.patient_class in ("inpatient", "observation")
        # A series of appointments may share one visit number, and with it the date of the first.
        recent = visit.admitted and not stay and (not written or abs((written - visit.admitted).days) < _SIGNING_DAYS)
        return visit.discharged or (visit.admitted if recent else written)
