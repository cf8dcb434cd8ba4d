"""Reads confidentiality codes from HL7 v2, FHIR and C-CDA as labels. An unknown code restricts the note."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from afternote.fhir.elements import CodeableConcept, Meta, Note
from afternote.hl7.er7 import Segment
from afternote.notes import CONFIDENTIALITY, PSYCHOTHERAPY_LABEL, SENSITIVITY, Coding, NoteEvent

_USUAL = {"", "U", "UC", "N", "L", "M", "NORMAL", "USUAL", "USUAL CONTROL", "UNRESTRICTED"}
_VERY_RESTRICTED = {"V", "VR"}
_LEVELS = {"TXA": 18, "MSH": 26, "ORC": 28}  # where each segment has its confidentiality code
_HANDLING = {"MSH": 27, "ARV": 8}
# ARV-3 (table 0717): no restriction, or one on registries, whereabouts or personal details alone.
_NOT_ON_CARE = {"NO", "OI", "OO", "LOC", "DEM", "PID-7", "PID-17"}
_STANDARD_SYSTEMS = (
    "http://terminology.hl7.org/CodeSystem/v3-",
    "http://hl7.org/fhir/v3/",
    "urn:oid:2.16.840.1.113883.5.",
)


def labelled(event: NoteEvent, labels: Iterable[Coding]) -> NoteEvent:
    every = tuple(dict.fromkeys((*event.security_labels, *labels)))
    if not every:
        return event
    codes = {label.code for label in every}
    return replace(
        event,
        security_labels=every,
        restricted=not codes.isdisjoint(("R", "V")),
        psychotherapy=event.psychotherapy or PSYCHOTHERAPY_LABEL in codes,
    )


def restriction(code: str) -> tuple[Coding, ...]:
    """The label for a confidentiality code, or none if it is the usual one."""
    code = code.strip().upper()
    return () if code in _USUAL else (Coding(CONFIDENTIALITY, "V" if code in _VERY_RESTRICTED else "R"),)


def hl7_labels(segments: list[Segment]) -> Iterator[Coding]:
    """Those of a whole message, which apply to each of its documents."""
    for segment in [each for each in segments if each.name in _LEVELS or each.name == "ARV"]:
        if segment.name != "ARV":
            yield from restriction(segment.get(_LEVELS[segment.name]))
        elif segment.code(2) == "D":  # the restriction is deleted
            continue
        else:
            yield from _access_restriction(segment)
        if segment.name in _HANDLING and segment.raw(field := _HANDLING[segment.name]):
            codes = (segment.split(repeat, segment.syntax.component, 1)[0] for repeat in segment.repeats(field))
            yield from (Coding(SENSITIVITY, code) for code in codes if code)


def _access_restriction(arv: Segment) -> tuple[Coding, ...]:
    """ARV-7, the level, came with v2.9. Before that, the segment itself is the restriction."""
    if level := arv.get(7):
        return restriction(level) or restriction("R" if arv.raw(4) else "")
    return () if arv.code(3) in _NOT_ON_CARE else restriction("R")


def fhir_labels(note: Note, bundle_meta: Meta) -> Iterator[Coding]:
    """A local code in `meta.security` restricts nothing, as servers keep their own tags there."""
    codings = [*bundle_meta.security, *note.meta.security]
    codings += (coding for concept in note.security_label for coding in concept.coding)
    yield from (Coding(coding.system, coding.code) for coding in codings if coding.code)
    for concept in note.security_label:
        yield from _local_restriction(concept)


def _local_restriction(concept: CodeableConcept) -> tuple[Coding, ...]:
    if any(coding.code and coding.system.startswith(_STANDARD_SYSTEMS) for coding in concept.coding):
        return ()
    names = [name for coding in concept.coding if (name := coding.code or coding.display)] or [concept.text]
    return min(map(restriction, names), key=len)  # they are translations of each other, so a usual one decides
