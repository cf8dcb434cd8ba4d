"""Diagnoses (DG1) and allergens (AL1, IAM), read for each document of an MDM or ORU message."""

from collections.abc import Iterator

from afternote.hl7.er7 import Segment
from afternote.intake.codes import code_system
from afternote.notes import Allergen, CodedFacts, Diagnosis, DiagnosisType

CODED_SEGMENTS = frozenset({"DG1", "AL1", "IAM"})
_TYPES: dict[str, DiagnosisType] = {"A": "admitting", "W": "working", "F": "final", "D": "final"}  # DG1-6
_NONE = CodedFacts()


def coded_facts(segments: list[Segment]) -> CodedFacts:
    if not segments:
        return _NONE
    diagnoses = (each for segment in segments if segment.name == "DG1" for each in _diagnoses(segment))
    allergens = (each for segment in segments if segment.name != "DG1" for each in _allergens(segment))
    return CodedFacts(tuple(diagnoses), tuple(allergens))


def _diagnoses(dg1: Segment) -> Iterator[Diagnosis]:
    """One for the code and one for its alternate. Before v2.3 the system was in DG1-2 and the text in DG1-4."""
    if dg1.code(21) == "D":  # deleted
        return
    code, text, system, other_code, other_text, other_system = dg1.components(3, 6)
    text, kind = text or dg1.get(4), _TYPES.get(dg1.code(6)[:1])
    if code or text:
        yield Diagnosis(code, code_system(system or dg1.get(2)), text, kind)
    if other_code:
        yield Diagnosis(other_code, code_system(other_system), other_text or text, kind)


def _allergens(segment: Segment) -> Iterator[Allergen]:
    if segment.name == "IAM" and (segment.code(6) == "D" or segment.code(17) == "E"):  # deleted, or erroneous
        return
    for value in segment.repeats(3):  # the standard has one, but some senders list them all here
        code, text, system, other_code, other_text, other_system, _, _, as_written = segment.split(
            value, segment.syntax.component, 9
        )
        if code or text:  # many senders put the name where the code belongs
            yield Allergen(code, code_system(system), text or ("" if code.isdigit() else code))
        if other_code or other_text:
            yield Allergen(other_code, code_system(other_system), other_text)
        if as_written:
            yield Allergen(text=as_written)
