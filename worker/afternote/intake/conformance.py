"""What in a message breaks its standard, by hl7apy and fhir.resources. Reading is more lenient than either."""

import re
from collections.abc import Iterator
from functools import lru_cache
from tempfile import NamedTemporaryFile
from typing import Any

from afternote.errors import PermanentError
from afternote.fhir.elements import parse
from afternote.hl7 import er7
from afternote.hl7.er7 import Segment
from afternote.intake.hl7.message import sender_of
from afternote.intake.splitting import is_hl7, is_json
from afternote.settings.intake import IntakeSettings

_OBX_CHECKED = 50  # hl7apy takes milliseconds over each, and a long note's are all alike
_WORDINGS = {
    r"Missing required child (\S+)": "required, but empty",
    r"Child limit exceeded (\S+)": "repeats more than it may, or is withdrawn from this version",
    r"Datatype None is not correct for (\S+)": "has parts, but is a single value in this version",
    r"Invalid children detected for <\w+ (\w+)": "has more parts than this version defines",
}
_WITH_CONTENT = {"T02", "T04", "T06", "T08", "T10"}


def faults_of(message: bytes, settings: IntakeSettings, source: str | None = None) -> list[str]:
    """Each fault once. They may quote the message's values, so they are for its owner's screen and never a log."""
    message = er7.trimmed(message)
    try:
        if is_hl7(message):
            return list(dict.fromkeys(_hl7_faults(message, settings, source)))
        if is_json(message):
            return list(dict.fromkeys(_fhir_faults(parse(message))))
    except PermanentError as error:
        return [str(error)]
    return ["it is neither HL7 v2 nor FHIR JSON"]


def _hl7_faults(message: bytes, settings: IntakeSettings, source: str | None) -> Iterator[str]:
    import hl7apy

    header = er7.read_header(message)
    character_set = settings.source(settings.source_name(source, sender_of(header))).character_set
    segments = er7.read_segments(message, header, er7.codec_of(header, character_set))
    declared = header.get(12)
    version = max((known for known in hl7apy.SUPPORTED_LIBRARIES if known <= declared), default="2.5.1")
    if version != declared:
        yield f"MSH-12: hl7apy has no definitions for version '{declared}', so those of {version} were used"
    if b"\n" in message.rstrip(er7.PADDING):
        yield "line feeds were found, but a segment ends with a carriage return alone"
    yield from _structure_faults(segments, version)
    observations = [segment for segment in segments if segment.name == "OBX"][:_OBX_CHECKED]
    for segment in [each for each in segments if each.name != "OBX" and not each.name.startswith("Z")] + observations:
        yield from _segment_faults(segment, version)


def _structure_faults(segments: list[Segment], version: str) -> Iterator[str]:
    """Against the definition, since hl7apy's own parse drops the segments that it does not expect."""
    from hl7apy import load_reference
    from hl7apy.exceptions import HL7apyException

    kind, trigger = segments[0].components(9, 2)
    if kind == "MDM":  # all eleven events use these two structures
        trigger = "T02" if trigger in _WITH_CONTENT else "T01"
    structure = f"{kind}_{trigger}"
    try:
        definition = list(_defined_segments(load_reference(structure, "Message", version), required=True))
    except HL7apyException:
        yield f"MSH-9: hl7apy has no structure {structure} in version {version}"
        return
    names = [segment.name for segment in segments]
    yield from (
        f"{name}: required by {structure}, but missing" for name, must in definition if must and name not in names
    )
    allowed = {name for name, _ in definition}
    yield from (f"{name}: not part of {structure}" for name in names if name not in allowed and name[0] != "Z")


def _defined_segments(reference: Any, required: bool) -> Iterator[tuple[str, bool]]:
    for name, child, (least, _), kind in reference[1]:
        must = required and least > 0 and reference[0] != "choice"
        yield from _defined_segments(child, must) if kind == "GRP" else [(name, must)]


def _segment_faults(segment: Segment, version: str) -> Iterator[str]:
    syntax = segment.syntax
    fields = [segment.name, *segment.fields[2:]] if segment.name == "MSH" else list(segment.fields)
    if any("\n" in field for field in fields):
        yield f"{segment.name}: a field holds a raw line break, where \\.br\\ belongs"
    if segment.name == "OBX" and segment.raw(5):
        fields[5] = "x"  # hl7apy has no rules for it, and takes long over a document
    marks = (syntax.field, syntax.component, syntax.subcomponent, syntax.repeat, syntax.escape, "\r", "\r")
    yield from _validate(syntax.field.join(fields), version, marks)


@lru_cache(1024)  # hl7apy takes a millisecond over a segment, and most of a batch's are alike
def _validate(segment: str, version: str, marks: tuple[str, ...]) -> list[str]:
    from hl7apy.parser import parse_segment

    name = segment.partition(marks[0])[0]
    names = ("FIELD", "COMPONENT", "SUBCOMPONENT", "REPETITION", "ESCAPE", "SEGMENT", "GROUP")
    with NamedTemporaryFile("r", errors="replace") as report:  # hl7apy gives all its findings only as a file
        try:
            parse_segment(segment, version, dict(zip(names, marks, strict=True))).validate(report_file=report.name)
        except Exception as error:  # hl7apy raises built-in errors of many kinds besides its own
            # Its warnings are of local codes and lengths, which sites may extend.
            errors = [line.removeprefix("Error: ") for line in report.read().splitlines() if line.startswith("Error: ")]
            return [_in_plain_words(name, each) for each in errors] or [f"{name}: {error}"]
    return []


def _in_plain_words(segment: str, finding: str) -> str:
    for pattern, words in _WORDINGS.items():
        if match := re.match(pattern, finding):
            place = match[1].removeprefix(f"{segment}.")
            place = re.sub(r"\.[A-Z]+_", ".", place).replace(f"{segment}_", f"{segment}-")
            return f"{place if place.startswith(segment) else f'{segment}, {place}'}: {words}"
    return f"{segment}: {finding}"


def _fhir_faults(resource: Any) -> Iterator[str]:
    from fhir.resources.R4B import get_fhir_model_class
    from pydantic import ValidationError

    if isinstance(resource, list):
        for each in resource:
            yield from _fhir_faults(each)
        return
    kind = resource.get("resourceType") if isinstance(resource, dict) else None
    try:
        get_fhir_model_class(str(kind)).model_validate(resource)
    except ValidationError as error:
        for fault in error.errors():
            yield f"{'.'.join(map(str, (kind, *fault['loc'])))}: {fault['msg']}"
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        yield "a resourceType is missing or is not one of FHIR R4"
