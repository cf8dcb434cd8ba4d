"""The text of a document's OBX segments: lines of narrative, and encapsulated documents, in the order sent."""

import re
from collections.abc import Iterator
from importlib.resources import files
from itertools import groupby

from msgspec import Struct

from afternote.errors import PermanentError
from afternote.hl7.er7 import Segment, codes, column
from afternote.intake.attachments.text import begins_document, text_of_characters, text_or_cause
from afternote.intake.attachments.unpacking import from_base64
from afternote.intake.attachments.values import Content, Text, joined
from afternote.settings.intake import IntakeSettings

_SECTIONS = frozenset(files(__package__).joinpath("section_labels.txt").read_text("utf-8").splitlines())
_TEXT = {"TX", "FT"}
_ENCODINGS = ("A", "HEX", "BASE64")
_RTF_LINE_END = re.compile(r"\\(par|pard|line|tab|cell|row|plain)$")
_NO_DOCUMENT = re.compile(r"(?<![a-z])(?:logo|letterhead|signature|pacs|dicom)(?![a-z])", re.IGNORECASE)
_CHUNK = 1000  # characters; unpadded base64 as long as this was cut for size, not at the end of a line
_SHORTEST_PIECE = 60  # characters


class _Payload(Struct):
    """An ED value, perhaps sent in several pieces."""

    media_type: str
    encoding: str
    pieces: list[str]


def carries_content(obx: Segment) -> bool:
    return obx.code(2) in ("TX", "FT", "ST", "ED", "RP", "") and bool(obx.raw(5))


def comment_on(obx: Segment, nte: Segment) -> list[Segment]:
    """An NTE as one more line of the narrative that it follows. One under a measurement is the laboratory's legend."""
    if obx.code(2) not in (*_TEXT, "ED") or obx.raw(6) or obx.raw(7):
        return []
    return [Segment("OBX", ["OBX", "", "FT", obx.raw(3), "", nte.raw(3), *[""] * 5, obx.raw(11)], obx.syntax)]


def with_comments(segments: list[Segment]) -> list[Segment]:
    observations: list[Segment] = []
    for segment in segments:
        if segment.name == "OBX":
            observations.append(segment)
        elif segment.name == "NTE" and observations:
            observations += comment_on(observations[-1], segment)
    return observations


def text_of_observations(observations: list[Segment], settings: IntakeSettings) -> Text:
    """An encapsulated document that gives no text is named in `unread`. If it is damaged and alone, that is raised."""
    all_text = bool(observations) and codes(observations, 2) <= _TEXT
    groups = [("text", iter(observations))] if all_text else groupby(observations, _kind)
    damage: list[PermanentError] = []
    text = joined((part for kind, group in groups for part in _parts(kind, list(group), damage, settings)), settings)
    if damage and not text.words.strip():
        raise damage[0]
    return text


def _parts(
    kind: str, observations: list[Segment], damage: list[PermanentError], settings: IntakeSettings
) -> Iterator[Text]:
    if kind == "text":
        yield from _narrative(observations, settings)
    elif kind in ("CE", "CWE"):
        yield from (Text(line) for obx in observations if (line := _coded_line(obx)))
    elif kind == "RP" and any(map(_may_point_at_text, observations)):
        yield Text("", "an RP pointer is never followed")
    elif kind == "ED":
        for payload in _payloads(observations):
            try:
                content = _content(payload, observations[0].syntax.codec)
            except PermanentError as error:
                damage.append(error)
                yield Text("", str(error))
            else:
                yield text_or_cause(content, settings) if content.data else Text("")


def _may_point_at_text(obx: Segment) -> bool:
    return carries_content(obx) and not _NO_DOCUMENT.search(f"{obx.raw(3)} {obx.raw(5)[:_CHUNK]}")


def _coded_line(obx: Segment) -> str:
    """A coded value under a section's name, such as a final diagnosis. Other coded values are measurements."""
    label, values = obx.components(3, 2)[1], (obx.split(each, obx.syntax.component, 2)[1] for each in obx.repeats(5))
    return f"{label}: {words}" if label.lower() in _SECTIONS and (words := "; ".join(filter(None, values))) else ""


def _kind(obx: Segment) -> str:
    kind = obx.code(2)
    if kind in _TEXT or (kind in ("ST", "") and not obx.raw(6) and not obx.raw(7)):
        return "text"  # an ST with units or a range is a measurement
    return kind


def _narrative(observations: list[Segment], settings: IntakeSettings) -> Iterator[Text]:
    syntax = observations[0].syntax
    values = column(observations, 5)
    whole = ("" if _is_cut_markup(values) else "\n").join(values)
    if "rtf" not in whole and len(set(column(observations, 3))) == 1:
        yield text_of_characters(syntax.unescape(whole.replace(syntax.repeat, "\n")), settings)
        return
    values = [syntax.unescape(value.replace(syntax.repeat, "\n")) for value in values]
    rtf = next((index for index, value in enumerate(values) if value.lstrip().startswith("{\\rtf")), len(values))
    for document in ("\n".join(_with_headings(observations[:rtf], values)), *_rtf_documents(values[rtf:])):
        yield text_of_characters(document, settings)


def _is_cut_markup(values: list[str]) -> bool:
    """Whether XML or HTML was cut into pieces of one size, and so in the middle of tags and words."""
    if len(values) < 2 or not values[0].startswith("<"):
        return False
    size = len(values[0])
    return size >= (_CHUNK if len(values) == 2 else _SHORTEST_PIECE) and all(len(each) == size for each in values[:-1])


def _with_headings(observations: list[Segment], values: list[str]) -> Iterator[str]:
    several = len(set(column(observations, 3))) > 1
    previous = ""
    for obx, value in zip(observations, values, strict=False):
        if several and obx.raw(3) != previous:
            previous = obx.raw(3)
            code, name = obx.components(3, 2)
            label = (name or code).removesuffix(" Narrative")
            if label.lower() in _SECTIONS and not value.lstrip().lower().startswith(label.lower()):
                yield f"{label}:"
        yield value


def _rtf_documents(values: list[str]) -> list[str]:
    """Senders cut RTF at a line's end or anywhere at all, and may follow it with plain lines or more RTF."""
    documents: list[list[str]] = []
    depth = 0
    for value in values:
        if depth <= 0:
            documents.append([])
            depth = 0
        elif _RTF_LINE_END.search(documents[-1][-1][-8:]) and not re.match(r"d\b", value):
            documents[-1].append("\n")
        documents[-1].append(value)
        depth += value.count("{") - value.count("\\{") - value.count("}") + value.count("\\}")
    return ["".join(document) for document in documents]


def _payloads(observations: list[Segment]) -> list[_Payload]:
    payloads: list[_Payload] = []
    for obx in observations:
        for repeat in obx.repeats(5):
            payload = _payload(obx, repeat)
            if payloads and _continues(payloads[-1], payload):
                payloads[-1].pieces += payload.pieces
            else:
                payloads.append(payload)
    return payloads


def _payload(obx: Segment, value: str) -> _Payload:
    """Senders shift ED's five components, so the encoding is found by its name."""
    syntax = obx.syntax
    parts = value.split(syntax.component)
    at = next((at for at in (3, 2, 4, 1, 0) if at < len(parts) and parts[at].upper() in _ENCODINGS), None)
    if at is None:
        return _Payload("", "BASE64", ["".join(parts[4:]) if len(parts) > 1 else value])
    data = syntax.unescape(syntax.component.join(parts[at + 1 :]).rstrip(syntax.component))
    return _Payload("/".join(filter(None, parts[1:at])), parts[at].upper(), [data])


def _continues(earlier: _Payload, later: _Payload) -> bool:
    if later.encoding != earlier.encoding or later.media_type not in ("", earlier.media_type):
        return False
    if begins_document(_start(later)):
        return False
    last = earlier.pieces[-1]
    cut = earlier.encoding == "BASE64" and (len(last) % 4 > 0 or (len(last) >= _CHUNK and not last.endswith("=")))
    return cut or begins_document(_start(earlier))


def _start(payload: _Payload) -> bytes:
    try:
        return _bytes(payload.pieces[0][:64], payload.encoding)
    except PermanentError:
        return b""


def _content(payload: _Payload, codec: str | None) -> Content:
    data = _bytes("".join(payload.pieces), payload.encoding)
    if payload.encoding == "A":  # already decoded with the message
        return Content(data, payload.media_type.partition(";")[0] + ";charset=utf-8", "utf-8")
    return Content(data, payload.media_type, codec)


def _bytes(data: str, encoding: str) -> bytes:
    if encoding == "A":
        return data.encode()
    try:
        return bytes.fromhex(data) if encoding == "HEX" else from_base64(data)
    except (ValueError, PermanentError):
        raise PermanentError(f"an ED value in OBX-5 is not valid {encoding.lower()}") from None
