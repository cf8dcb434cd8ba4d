"""The text of a document's OBX segments."""

import re
from collections.abc import Iterator
from importlib.resources import files
from itertools import groupby

from msgspec import Struct

from afternote.errors import PermanentError
from afternote.hl7.er7 import Segment, codes
from afternote.intake.attachments.text import Content, NoText, Text, begins_document, from_base64, markup_text, text_of
from afternote.settings.intake import IntakeSettings

_SECTIONS = frozenset(files(__package__).joinpath("section_labels.txt").read_text("utf-8").splitlines())
_TEXT = {"TX", "FT"}
_ENCODINGS = ("A", "HEX", "BASE64")
_RTF_LINE_END = re.compile(r"\\(par|pard|line|tab|cell|row|plain)$")
_CHUNK = 1000  # characters; unpadded base64 as long as this was cut for size, not at the end of a line


class _Payload(Struct):
    """An ED value, perhaps sent in several pieces."""

    media_type: str
    encoding: str
    pieces: list[str]


def carries_content(obx: Segment) -> bool:
    return obx.code(2) in ("TX", "FT", "ST", "ED", "RP", "") and bool(obx.raw(5))


def text_of_observations(observations: list[Segment], settings: IntakeSettings) -> Text:
    """Raises if there is no text and an encapsulated document says why."""
    parts: list[Text] = []
    fault: PermanentError | None = None
    all_text = bool(observations) and codes(observations, 2) <= _TEXT
    for kind, group in [("text", iter(observations))] if all_text else groupby(observations, _kind):
        if kind == "text":
            parts.append(Text(_narrative(list(group))))
        elif kind == "ED":
            segments = list(group)
            for payload in _payloads(segments):
                try:
                    parts.append(text_of(_content(payload, segments[0].syntax.codec), settings))
                except (NoText, _BadEncoding) as error:
                    fault = error
    words = "\n".join(part.words for part in parts)
    if fault and not words.strip():
        raise fault
    return Text(words, tuple(label for part in parts for label in part.labels))


def _kind(obx: Segment) -> str:
    kind = obx.code(2)
    if kind in _TEXT or (kind in ("ST", "") and not obx.raw(6) and not obx.raw(7)):
        return "text"  # an ST with units or a range is a measurement
    return kind


def _narrative(observations: list[Segment]) -> str:
    syntax = observations[0].syntax
    values = [obx.raw(5) for obx in observations]
    whole = "\n".join(values)
    if "rtf" not in whole and len({obx.raw(3) for obx in observations}) == 1:
        return markup_text(syntax.unescape(whole.replace(syntax.repeat, "\n")))
    values = [syntax.unescape(value.replace(syntax.repeat, "\n")) for value in values]
    rtf = next((index for index, value in enumerate(values) if value.lstrip().startswith("{\\rtf")), len(values))
    text = markup_text("\n".join(_with_headings(observations[:rtf], values)))
    return text if rtf == len(values) else f"{text}\n{_rtf_documents(values[rtf:])}"


def _with_headings(observations: list[Segment], values: list[str]) -> Iterator[str]:
    several = len({obx.raw(3) for obx in observations}) > 1
    previous = ""
    for obx, value in zip(observations, values, strict=False):
        if several and obx.raw(3) != previous:
            previous = obx.raw(3)
            code, name = obx.components(3, 2)
            label = (name or code).removesuffix(" Narrative")
            if label.lower() in _SECTIONS and not value.lstrip().lower().startswith(label.lower()):
                yield f"{label}:"
        yield value


def _rtf_documents(values: list[str]) -> str:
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
    return "\n".join(markup_text("".join(document)) for document in documents)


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


class _BadEncoding(PermanentError):
    """One damaged ED value, which must not cost the text beside it."""


def _content(payload: _Payload, codec: str) -> Content:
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
        raise _BadEncoding(f"an ED value in OBX-5 is not valid {encoding.lower()}") from None
